"""Transformer layers beside PyTorch's."""

import itertools

import pytest
import torch
from test_recurrent_parity import assert_agree, filled, noise, with_gradients

import tallow

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def padding(T, *lengths):
    return T.arange(5) >= T.tensor(lengths)[:, None]


@pytest.mark.parametrize("is_causal", [None, True])
@pytest.mark.parametrize(
    "options",
    [{}, {"norm_first": True, "activation": "gelu", "bias": False}, {"batch_first": True}],
)
def test_masks_and_two_orders_of_derivative(options, is_causal):
    def run(T):
        model = filled(T, T.nn.Transformer(4, 2, 2, 2, 6, 0.0, **options))
        src, tgt = noise(T, 5, 2, 4), noise(T, 3, 2, 4, seed=1)
        masks = {
            "src_mask": noise(T, 4, 5, 5).detach(),
            "tgt_mask": model.generate_square_subsequent_mask(3, dtype=T.float64),
            "memory_mask": T.eye(3, 5).bool(),
            "src_key_padding_mask": padding(T, 5, 3),
            "memory_key_padding_mask": padding(T, 4, 5),
            "tgt_is_causal": is_causal,
        }
        inputs = [x.transpose(0, 1) if model.batch_first else x for x in (src, tgt)]
        return with_gradients(T, model(*inputs, **masks), [src, tgt, *model.parameters()], 2)

    # PyTorch's other kernels have no second derivative.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert_agree(run)


@pytest.mark.parametrize(
    ("heads", "nested", "norm_first"),
    [(2, True, False), (1, True, False), (2, False, False), (2, True, True)],
)
def test_inference_gives_the_padding_the_same_values(heads, nested, norm_first):
    def run(T):
        layer = T.nn.TransformerEncoderLayer(4, heads, 6, batch_first=True, norm_first=norm_first)
        model = filled(T, T.nn.TransformerEncoder(layer, 2, T.nn.LayerNorm(4), nested)).eval()
        at_ends, seen = padding(T, 5, 2), []
        masks = at_ends, at_ends.flip(1), at_ends.to(noise(T, 1).dtype) * -1e9
        for mask, records in itertools.product(masks, [False, True]):
            with T.set_grad_enabled(records):
                seen.append(model(noise(T, 2, 5, 4).detach(), src_key_padding_mask=mask))
        T.backends.mha.set_fastpath_enabled(False)
        try:
            with T.no_grad():
                seen.append(model(noise(T, 2, 5, 4), src_key_padding_mask=at_ends))
        finally:
            T.backends.mha.set_fastpath_enabled(True)
        return seen

    assert_agree(run)


def test_a_layer_of_the_users_gets_the_same_masks_and_hint():
    def received(T):
        class Spy(T.nn.TransformerEncoderLayer):
            def forward(self, src, src_mask, src_key_padding_mask, is_causal):
                seen.append((src_mask.tolist(), src_key_padding_mask.tolist(), is_causal))
                return src

        seen, model = [], T.nn.TransformerEncoder(Spy(4, 2), 1)
        for mask in T.ones(5, 5).triu(1).bool(), T.eye(5).bool():
            model(T.ones(5, 2, 4), mask, padding(T, 5, 3))
        return seen

    assert received(tallow) == received(torch)


def test_custom_parts_and_modules_as_activations_print_and_save_alike():
    def look(T):
        layer = T.nn.TransformerDecoderLayer(4, 2, 6, activation=T.nn.PReLU())
        decoder = T.nn.TransformerDecoder(layer, 2)
        model = T.nn.Transformer(4, 2, 1, activation=T.nn.GELU(), custom_decoder=decoder)
        return repr(model), list(model.state_dict())

    assert look(tallow) == look(torch)


@pytest.mark.parametrize(
    "mistake",
    [
        "nn.TransformerEncoderLayer(4, 3)",
        "nn.TransformerEncoderLayer(4, 2, activation='silu')",
        "nn.TransformerEncoderLayer(4, 2, 4)(x, is_causal=True)",
        "nn.TransformerEncoderLayer(4, 2, 4)(x, T.ones(3, 3))",
        "nn.TransformerEncoderLayer(4, 2, 4)(x, T.ones(5, 5).long())",
        "nn.TransformerEncoderLayer(6, 2, 4)(x)",
        "nn.TransformerDecoderLayer(4, 2, 4)(x, x, memory_mask=T.ones(5, 5).byte())",
        "nn.Transformer(4, 2, 1, 1, 4)(x, x[:, :1])",
        "nn.Transformer(4, 2, 1, 1, 4)(x, x[..., :2])",
    ],
)
def test_a_mistake_raises_the_same_exception(mistake):
    def raised(T):
        with pytest.raises(Exception) as caught:  # noqa: B017
            eval(mistake, {"T": T, "nn": T.nn, "x": T.ones(5, 2, 4)})
        return caught.type

    assert raised(tallow) is raised(torch)
