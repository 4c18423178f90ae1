"""What is present but switched off, and what is absent and says so."""

import pytest

import tallow
from tallow import nn


@pytest.mark.parametrize(
    ("use", "feature"),
    [
        (lambda: nn.EmbeddingBag(3, 4), "sparse tensors"),
        (lambda: nn.functional.embedding_bag, "sparse tensors"),
        (lambda: tallow.sparse_coo_tensor, "sparse tensors"),
        (lambda: tallow.ones(2).to_sparse(), "sparse tensors"),
        (lambda: tallow.complex32, "complex numbers of half"),
        (lambda: tallow.quantize_per_tensor, "quantisation"),
        (lambda: tallow.linalg.ldl_factor, "this matrix factorisation"),
        (lambda: tallow.export.export, "graph capture"),
    ],
)
def test_a_lacking_feature_is_named(use, feature):
    with pytest.raises(NotImplementedError, match=f"tallow lacks {feature}"):
        use()


def test_a_program_can_ask_what_there_is():
    assert not hasattr(tallow, "sparse") and not hasattr(tallow.ones(1), "to_sparse")
    assert not hasattr(tallow.Tensor, "geqrf")
    assert not isinstance(nn.Linear(1, 1), nn.EmbeddingBag | nn.Conv1d)
    assert nn.EmbeddingBag is nn.EmbeddingBag


def test_a_misspelling_is_not_called_lacking():
    with pytest.raises(AttributeError, match="has no attribute 'zeroes'"):
        tallow.zeroes  # noqa: B018


@pytest.mark.parametrize(
    "mark",
    [
        tallow.compile(disable=True),
        tallow.jit.script,
        tallow.jit.export,
        tallow.jit.ignore,
        tallow.jit.ignore(),
    ],
)
def test_marks_for_a_compiler_return_their_argument(mark):
    # An empty Sequential is false, and must not be taken for a missing argument.
    for target in nn.Sequential(), abs:
        assert mark(target) is target


def test_jit_isinstance_looks_inside_containers():
    x, fits = tallow.ones(1), tallow.jit.isinstance
    assert fits("a", str) and fits([x], list[tallow.Tensor]) and fits(None, list[int] | None)
    assert fits({"a": (1, x)}, dict[str, tuple[int, tallow.Tensor]])
    assert not fits([x, 1], list[tallow.Tensor]) and not fits((1,), tuple[int, int])


def test_importing_the_layers_does_not_compile_the_table(run_python):
    code = "import tallow.nn; print(tallow._lacking._matchers.cache_info().currsize)"
    assert run_python("-c", code).stdout == "0\n"
