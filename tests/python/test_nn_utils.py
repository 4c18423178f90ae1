"""nn.utils, lazy layers and DataParallel. tests/parity compares their numbers with PyTorch's."""

import copy
import math
import pickle

import pytest

import tallow
from tallow import nn
from tallow.nn.utils import parametrizations, parametrize


def same(a, b):
    return a.shape == b.shape and tallow.allclose(a, b, atol=1e-5)


def with_gradients(*gradients):
    parameters = [nn.Parameter(tallow.zeros(len(values))) for values in gradients]
    for parameter, values in zip(parameters, gradients, strict=True):
        parameter.grad = tallow.tensor(values, dtype=tallow.float32)
    return parameters


def test_clipping_scales_all_gradients_by_one_factor_and_returns_their_norm():
    a, b, empty = with_gradients([3, 0], [-4], [])
    unused = nn.Parameter(tallow.ones(2))
    assert nn.utils.clip_grad_norm_([a, unused, b, empty], 10).item() == 5
    assert a.grad.tolist() == [3, 0]
    assert nn.utils.clip_grad_norm_(iter([a, b, empty]), 1, math.inf).item() == 4
    assert same(tallow.cat([a.grad, b.grad]), tallow.tensor([0.75, 0, -1]))
    nn.utils.clip_grad_value_(b, 0.5)
    assert b.grad.item() == -0.5 and nn.utils.clip_grad_norm_([unused], 1).item() == 0


def test_a_norm_that_is_not_finite_can_be_refused_before_any_write():
    a, b = with_gradients([math.inf], [2])
    with pytest.raises(RuntimeError, match="is inf, which is non-finite"):
        nn.utils.clip_grad_norm_([a, b], 1, error_if_nonfinite=True)
    assert b.grad.item() == 2


def test_parameters_go_to_a_vector_and_back():
    source, target = (nn.Conv2d(2, 3, 2).to(memory_format=tallow.channels_last) for _ in range(2))
    vector = nn.utils.parameters_to_vector(source.parameters())
    with pytest.raises(RuntimeError, match=r"vec \[26\].* 27 elements"):
        nn.utils.vector_to_parameters(vector[1:], target.parameters())
    nn.utils.vector_to_parameters(vector, target.parameters())
    assert same(target.weight, source.weight) and same(target.bias, source.bias)


@pytest.mark.parametrize(
    ("layer", "norm", "shape"),
    [
        (nn.Conv2d(4, 6, 3, groups=2, bias=False), nn.BatchNorm2d(6), (2, 4, 5, 5)),
        (nn.ConvTranspose1d(4, 6, 3, groups=2), nn.BatchNorm1d(6, affine=False), (2, 4, 5)),
        (nn.Linear(4, 6), nn.BatchNorm1d(6, eps=0.5), (3, 4)),
    ],
)
def test_a_fused_layer_does_the_work_of_both(layer, norm, shape):
    x = tallow.randn(shape)
    for tensor in (*norm.parameters(), norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    fuse = nn.utils.fuse_linear_bn_eval if len(shape) == 2 else nn.utils.fuse_conv_bn_eval
    with pytest.raises(AssertionError, match="evaluation mode"):
        fuse(layer, norm)
    assert same(fuse(layer.eval(), norm.eval())(x), norm(layer(x)))


@pytest.mark.parametrize("name", ["weight_norm", "spectral_norm"])
def test_a_hook_on_a_weight_comes_off_without_a_trace(name):
    add, remove = getattr(nn.utils, name), getattr(nn.utils, f"remove_{name}")
    layer, x = add(nn.Linear(4, 3)), tallow.randn(2, 4)
    with pytest.raises(RuntimeError, match="already"):
        add(layer)
    expected = layer(x)
    assert same(remove(layer)(x), expected) and sorted(layer.state_dict()) == ["bias", "weight"]
    assert not layer._forward_pre_hooks and not layer._state_dict_hooks
    with pytest.raises(ValueError, match="has no"):
        remove(layer)


@pytest.mark.parametrize("normalise", [nn.utils.spectral_norm, parametrizations.spectral_norm])
def test_spectral_norm_converges_and_allows_two_calls_before_backward(normalise):
    layer = nn.Linear(3, 2, bias=False)
    layer.weight.data = tallow.tensor([[0.0, 4, 0], [1, 0, 0]])
    layer = pickle.loads(pickle.dumps(normalise(layer, n_power_iterations=20)))
    (layer(tallow.eye(3)) + layer(tallow.eye(3))).sum().backward()
    assert same(layer.weight, tallow.tensor([[0, 1, 0], [0.25, 0, 0]]))


def test_the_newer_weight_norm_loads_the_checkpoints_of_the_older():
    older, newer = (
        nn.utils.weight_norm(nn.Linear(4, 3)),
        parametrizations.weight_norm(nn.Linear(4, 3)),
    )
    newer.load_state_dict(older.state_dict())
    assert same(newer.weight, older.weight)


class Exp(nn.Module):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x.exp()

    def right_inverse(self, value):
        return value.log()


def test_a_parametrization_computes_a_tensor_from_the_parameter_that_was_there():
    layer, exp = nn.PReLU(2), Exp()
    original = layer.weight
    parametrize.register_parametrization(layer, "weight", exp)
    assert list(layer.parameters()) == [original] and same(layer.weight, tallow.full((2,), 0.25))
    layer.weight = tallow.ones(2)
    assert original.tolist() == [0, 0] and isinstance(layer, nn.PReLU)
    before = exp.calls
    with parametrize.cached():
        assert layer.weight is layer.weight
    assert layer.weight is not layer.weight and exp.calls == before + 3

    twin = parametrize.remove_parametrizations(copy.deepcopy(layer), "weight", False)
    assert type(twin) is nn.PReLU and twin.weight.tolist() == [0, 0]
    assert parametrize.type_before_parametrizations(layer) is nn.PReLU
    parametrize.register_parametrization(layer, "weight", nn.Threshold(2, 7))
    with pytest.raises(RuntimeError, match="Threshold has no right_inverse"):
        layer.weight = tallow.ones(2)
    assert parametrize.remove_parametrizations(layer, "weight").weight is original
    assert original.tolist() == [7, 7] and not parametrize.is_parametrized(layer)


def test_a_parametrization_that_changes_the_shape_is_refused_and_changes_nothing():
    layer = nn.Linear(2, 3)
    with pytest.raises(ValueError, match=r"\[6\] in place of .*\[3, 2\]"):
        parametrize.register_parametrization(layer, "weight", nn.Flatten(0))
    assert type(layer) is nn.Linear and list(layer.state_dict()) == ["weight", "bias"]
    with pytest.raises(ValueError, match="no parameter or buffer 'gain'"):
        parametrize.register_parametrization(layer, "gain", Exp())


def test_pruned_weights_stay_zero_and_get_no_gradient():
    prune, layer = nn.utils.prune, nn.Linear(4, 6)
    with pytest.raises(ValueError, match="count up to 24"):
        prune.random_unstructured(layer, "weight", 25)
    assert not prune.is_pruned(layer) and list(layer.state_dict()) == ["weight", "bias"]
    prune.random_unstructured(prune.random_structured(layer, "weight", 2, 0), "weight", 0.25)
    assert layer.weight_mask.sum() == 12 and prune.is_pruned(nn.Sequential(layer))
    layer(tallow.ones(4)).sum().backward()
    assert same(layer.weight_orig.grad, layer.weight_mask)
    twin = prune.identity(nn.Linear(4, 6), "weight")
    twin.load_state_dict(layer.state_dict())
    assert same(prune.remove(twin, "weight").weight, layer.weight)


def test_sequences_are_padded_on_either_side_and_cut_again():
    sequences = [tallow.tensor([[1], [2]]), tallow.tensor([[3]])]
    rnn = nn.utils.rnn
    assert rnn.pad_sequence(sequences, True, 9, "left").tolist() == [[[1], [2]], [[9], [3]]]
    again = rnn.unpad_sequence(rnn.pad_sequence(sequences), tallow.tensor([2, 1]))
    assert [each.tolist() for each in again] == [each.tolist() for each in sequences]


def lazy_model():
    return nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(2))


def test_a_lazy_layer_keeps_its_parameters_as_it_learns_their_shapes():
    model = pickle.loads(pickle.dumps(copy.deepcopy(lazy_model().double())))
    parameters = list(model.parameters())
    with pytest.raises(ValueError, match="no shape yet"):
        parameters[0] + 1
    model(tallow.randn(2, 3, 5, 5, dtype=tallow.float64)).sum().backward()
    assert [type(layer) for layer in model] == [nn.Conv2d, nn.BatchNorm2d, nn.Flatten, nn.Linear]
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert model[3].weight.grad.shape == (2, 36) and type(model[1].running_var) is tallow.Tensor


def test_a_lazy_layer_takes_its_shapes_from_a_state_dict():
    trained, fresh, x = lazy_model(), lazy_model(), tallow.randn(2, 3, 5, 5)
    fresh.load_state_dict(lazy_model().state_dict())
    trained(x)
    fresh.load_state_dict(trained.state_dict())
    assert same(fresh.eval()(x), trained.eval()(x)) and repr(fresh) == repr(trained)
    with pytest.raises(RuntimeError, match="only one side"):
        trained.load_state_dict(lazy_model().state_dict())


class Report(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = nn.Linear(3, 2), nn.BatchNorm1d(3, momentum=1)

    def forward(self, x, *, scale):
        self.norm(x)
        y = self.linear(x) * scale
        return {"y": y, "parts": (y.sum(), None)}


def test_data_parallel_splits_the_batch_and_adds_up_the_gradients(sealed):
    model, x = Report(), tallow.randn(5, 3)
    twin = copy.deepcopy(model)
    result = nn.DataParallel(model, ["cpu", sealed])(x, scale=2)
    expected = twin(x, scale=2)["y"]
    assert same(result["y"], expected) and result["parts"][1] is None
    assert same(result["parts"][0], tallow.stack([expected[:3].sum(), expected[3:].sum()]))
    result["y"].square().sum().backward()
    expected.square().sum().backward()
    assert same(model.linear.weight.grad, twin.linear.weight.grad)
    assert same(model.norm.running_mean, x[:3].mean(0))
    with pytest.raises(RuntimeError, match="linear.weight is on cpu"):
        nn.parallel.data_parallel(model, x, [sealed, "cpu"])


def test_a_subclass_of_data_parallel_may_split_and_join_in_its_own_way(sealed):
    class Listed(nn.DataParallel):
        def scatter(self, inputs, kwargs, device_ids):
            parts = zip(inputs[0], device_ids, strict=True)
            return [(part.to(device),) for part, device in parts], [{}, {}]

        def gather(self, outputs, output_device):
            return [output.tolist() for output in outputs]

    assert Listed(nn.ReLU(), ["cpu", sealed])([tallow.ones(1), -tallow.ones(2)]) == [[1], [0, 0]]


def test_data_parallel_on_one_device_moves_the_model_and_its_inputs_there(sealed):
    model = nn.DataParallel(nn.Linear(3, 2), [sealed])
    assert model(tallow.ones(4, 3)).device == sealed
    state = model.state_dict()
    assert list(state) == ["module.weight", "module.bias"]
    nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
    assert list(state) == ["weight", "bias"] and list(state._metadata) == [""]


def test_data_parallel_without_a_device_calls_the_model():
    model, x = nn.Linear(3, 2), tallow.ones(4, 3)
    assert same(nn.DataParallel(model, [])(x), model(x))


def test_skip_init_makes_the_tensors_and_draws_no_random_numbers():
    before = tallow.get_rng_state()
    layer = nn.utils.skip_init(nn.Conv2d, 2, 3, 1, dtype=tallow.float64)
    assert tallow.equal(tallow.get_rng_state(), before)
    assert layer.weight.shape == (3, 2, 1, 1) and layer.weight.dtype == tallow.float64
    assert isinstance(layer.bias, nn.Parameter) and layer.bias.requires_grad
    with pytest.raises(RuntimeError, match="ReLU must take an argument `device`"):
        nn.utils.skip_init(nn.ReLU)


def test_the_weights_of_convolutions_alone_can_change_their_layout():
    model = nn.Sequential(nn.ConvTranspose2d(2, 3, 2), nn.Conv3d(2, 3, 2), nn.LayerNorm([2] * 4))
    values = model[0].weight.tolist()
    assert nn.utils.convert_conv2d_weight_memory_format(model, tallow.channels_last) is model
    assert [layer.weight.is_contiguous() for layer in model] == [False, True, True]
    nn.utils.convert_conv3d_weight_memory_format(model, tallow.channels_last_3d)
    assert model[1].weight.stride(1) == 1 and model[0].weight.tolist() == values
