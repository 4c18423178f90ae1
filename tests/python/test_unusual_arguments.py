"""Unusual arguments to the core operators."""

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import assert_close, leaf


@pytest.mark.parametrize(
    ("key", "words"),
    [
        ((0, 5), "dimension 1 with size 3"),
        ((None, ..., 4), "dimension 2 with size 4"),
        ((0, True, tallow.tensor(5)), "dimension 1 with size 3"),
        ((0, None, None, slice(None), [7]), "dimension 2 of size 4"),
        ((0, tallow.tensor([True, False])), r"sizes \[3\] that it covers from dimension 1"),
    ],
)
def test_an_index_error_numbers_dimensions_as_the_indexed_tensor_does(key, words):
    x = tallow.zeros(2, 3, 4)
    with pytest.raises(IndexError, match=words):
        x[key]
    with pytest.raises(IndexError, match=words):
        x[key] = 1


@pytest.mark.parametrize(
    "choose",
    [
        lambda x: tallow.where(x > 1, 300, x),
        lambda x: tallow.where(x > 1, x, 300),
        lambda x: x.clamp(min=300),
        lambda x: x.clamp(max=-300),
        lambda x: x.clamp_(300, 400),
    ],
)
def test_a_chosen_number_must_fit_the_dtype(choose):
    x = tallow.tensor([1, 2], dtype=tallow.int8)
    with pytest.raises(RuntimeError, match="300 cannot be converted to int8"):
        choose(x)
    assert x.tolist() == [1, 2]


def test_a_bound_that_no_element_can_meet_may_exceed_the_dtype():
    assert tallow.tensor([1, 2], dtype=tallow.int8).clamp(-300, 300).tolist() == [1, 2]


def test_alpha_leaves_bools_as_bools():
    x, other = tallow.tensor([True, False, False]), tallow.tensor([False, True, False])
    assert x.add(other, alpha=2).dtype == tallow.bool
    assert x.add_(other, alpha=2).tolist() == [True, True, False]


def test_the_zero_norm_counts_nan():
    assert tallow.tensor([0.0, float("nan"), -2.0]).norm(0).item() == 2


def test_lerp_refuses_bools_before_backward_would():
    ends = tallow.tensor([True]), tallow.tensor([False])
    with pytest.raises(RuntimeError, match="input is bool"):
        tallow.lerp(*ends, tallow.ones(1, requires_grad=True))


@pytest.mark.parametrize("kind", [list, tuple, np.array, tallow.tensor])
def test_ctc_loss_takes_a_large_batch(kind):
    scores, labels = tallow.zeros(2, 40, 2).log_softmax(2), tallow.ones(40, 1, dtype=tallow.long)
    losses = F.ctc_loss(scores, labels, kind([2] * 40), kind([1] * 40), reduction="none")
    assert_close(losses, [-np.log(0.75)] * 40)


def test_lists_that_are_not_shapes_may_be_long():
    x = tallow.arange(40)
    assert x.roll([1] * 20, [0] * 20).tolist() == x.roll(20).tolist()
    for pieces in (x.split([1] * 40), x.tensor_split([*range(1, 40)]), x.hsplit([*range(1, 40)])):
        assert tallow.cat(pieces).tolist() == x.tolist() and len(pieces) == 40
    assert tallow.block_diag(*x).diagonal().tolist() == x.tolist()
    assert tallow.einsum(",".join("i" * 20), *[tallow.ones(3)] * 20).item() == 3


@pytest.mark.parametrize(
    "call",
    [
        F.max_pool2d,
        F.avg_pool2d,
        F.adaptive_avg_pool2d,
        F.adaptive_max_pool2d,
        F.interpolate,
        F.pad,
        lambda x, size: F.interpolate(x, scale_factor=size),
        lambda x, size: tallow.nn.AdaptiveAvgPool2d(size)(x),
        lambda x, size: F.fractional_max_pool2d(x, 1, size),
        lambda x, size: x.new_zeros(size),
        lambda x, size: x.tensor_split(size, 2)[1],
    ],
)
def test_an_array_stands_for_a_list_of_sizes(call):
    x = tallow.ones(1, 2, 6, 6)
    assert call(x, np.array([2, 3])).tolist() == call(x, (2, 3)).tolist()


def test_an_array_of_sizes_must_hold_integers():
    assert tallow.zeros(np.array(2), np.array(3)).shape == (2, 3)
    for size in (np.array([2.0]), np.array([[2]]), np.array(["2"]), np.array(2.0)):
        with pytest.raises(TypeError, match="must be an int"):
            tallow.zeros(size)


def test_gather_has_only_dense_gradients():
    x, index = tallow.tensor([4.0, 5.0]), tallow.tensor([1])
    assert x.gather(0, index, sparse_grad=False).tolist() == [5]
    with pytest.raises(TypeError, match="no sparse tensors"):
        tallow.gather(x, 0, index, sparse_grad=True)


def test_the_conjugate_transpose_of_real_matrices_is_their_transpose():
    x = tallow.arange(24).view(2, 3, 4)
    assert x.mH.tolist() == x.adjoint().tolist() == tallow.adjoint(x).tolist() == x.mT.tolist()
    assert x[0].H.tolist() == x[0].T.tolist()
    for wrong in (x, x[0, 0]):
        with pytest.raises(RuntimeError, match="matrix"):
            _ = wrong.H


def test_broadcast_tensors_returns_a_tensor_that_has_the_shape():
    x, row = tallow.ones(2, 3), tallow.ones(3)
    same, expanded = tallow.broadcast_tensors(x, row)
    assert same is x and expanded.stride() == (0, 1)


def test_a_shape_hashes_as_its_tuple():
    x = tallow.ones(2, 3)
    assert {hash(size) for size in (x.shape, x.size(), tallow.Size([2, 3]))} == {hash((2, 3))}
    found = x.max(0)
    assert hash(found) == hash((found.values, found.indices))


@pytest.mark.parametrize("name", ["clamp", "clamp_"])
def test_the_gradient_at_a_bound(name):
    x, low, high = leaf([0, 1, 2, 3, 4]), leaf([1] * 5), leaf([3] * 5)

    def gradients(*bounds):
        y = getattr(x.clone(), name)(*bounds).sum()
        wanted = [x, *filter(tallow.is_tensor, bounds)]
        return [grad.tolist() for grad in tallow.autograd.grad(y, wanted)]

    assert gradients(1, 3) == [[0, 0, 1, 0, 0]]
    assert gradients(1) == [[0, 0, 1, 1, 1]]
    assert gradients(None, high) == [[1, 1, 1, 0.5, 0], [0, 0, 0, 0.5, 1]]
    assert gradients(low, high) == [[0, 0.5, 1, 0.5, 0], [1, 0.5, 0, 0, 0], [0, 0, 0, 0.5, 1]]
    assert gradients(low, leaf([1] * 5)) == [[0, 1, 0, 0, 0], [1, 0, 0, 0, 0], [0, 0, 1, 1, 1]]


def test_a_range_of_int64_counts_its_steps_before_truncating():
    def steps(*bounds):
        return tallow.arange(*bounds, dtype=tallow.int64).tolist()

    assert steps(2.5) == [0, 1, 2]
    assert steps(0.0, -8.000001, -4.0) == [0, -4, -8]
    assert steps(-1.5, 2) == [-1, 0, 1, 2]
    assert steps(2**53 + 1, 2**53 + 3, 1.0) == [2**53 + 1, 2**53 + 2]


def test_logit_with_bounds_that_cross():
    odds = tallow.logit(tallow.tensor([0.0, 0.5, 0.7], dtype=tallow.float64), 0.6).exp()
    assert odds.tolist() == pytest.approx([3 / 2, 3 / 2, 2 / 3])


def test_group_norm_takes_an_empty_batch_but_no_empty_samples():
    assert tallow.group_norm(tallow.zeros(0, 2, 3), 1).shape == (0, 2, 3)
    for shape in (2, 0, 3), (2, 2, 0):
        with pytest.raises(RuntimeError, match="only its batch"):
            tallow.group_norm(tallow.zeros(shape), 1)
