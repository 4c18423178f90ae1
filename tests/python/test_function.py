"""autograd.Function."""

import gc
import weakref

import pytest

import tallow
import tallow.nn.functional as F
from arrays import leaf
from tallow.autograd import Function, grad, gradcheck, gradgradcheck
from tallow.autograd.function import once_differentiable


def function(forward=lambda ctx, x: x.clone(), backward=lambda ctx, g: g, **members):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (Function,), methods | members).apply


class ScaledExp(Function):
    @staticmethod
    def forward(ctx, x, scale, unused=None):
        y = x.exp() * scale
        ctx.save_for_backward(x, None, y)
        return y

    @staticmethod
    def backward(ctx, gradient):
        x, nothing, y = ctx.saved_tensors
        assert nothing is None
        return gradient * y, gradient * x.exp() if ctx.needs_input_grad[1] else None, None


def test_saved_inputs_and_outputs_carry_history_to_the_second_order():
    for inputs in ((leaf([1, 2]), leaf([3, 4])), (leaf([1, 2]), 3.0)):
        assert gradcheck(ScaledExp.apply, inputs) and gradgradcheck(ScaledExp.apply, inputs)


def test_the_node_is_named_after_the_function_and_shows_its_context():
    x = leaf([1])
    node = ScaledExp.apply(x, tallow.ones(1), "text").grad_fn
    assert node.name() == "ScaledExpBackward"
    assert node.needs_input_grad == (True, False, False)
    assert node.saved_tensors[0] is x


def test_saved_tensors_keep_their_class_and_attributes():
    def backward(ctx, gradient):
        frozen, plain = ctx.saved_tensors
        assert type(frozen) is tallow.nn.Parameter and plain.requires_grad
        return None, gradient * frozen.scale * plain.scale

    frozen, x = tallow.nn.Parameter(tallow.ones(()), requires_grad=False), leaf(1) * 1
    frozen.scale, x.scale = 3, 5
    y = function(lambda ctx, *both: ctx.save_for_backward(*both) or sum(both), backward)(frozen, x)
    assert grad(y, x)[0].item() == 15


def test_setup_context_sees_defaults_and_keywords():
    class Scale(Function):
        @staticmethod
        def forward(x, factor=2.0):
            return x * factor

        @staticmethod
        def setup_context(ctx, inputs, output):
            _, ctx.factor = inputs

        @staticmethod
        def backward(ctx, gradient):
            return gradient * ctx.factor, None

    x = leaf(1)
    assert grad(Scale.apply(x) + Scale.apply(x, factor=5.0), x)[0].item() == 7


def test_forward_records_nothing_and_its_failure_restores_the_mode():
    def forward(ctx, x):
        raise KeyError((x * 2).requires_grad)

    with pytest.raises(KeyError, match="False"):
        function(forward)(leaf(1))
    assert tallow.is_grad_enabled()


def test_nothing_is_recorded_without_need():
    assert function()(tallow.ones(1)).grad_fn is None
    with tallow.no_grad():
        assert not function(lambda ctx, x: x)(leaf(1)).requires_grad


def test_returning_an_input_does_not_change_it():
    x = leaf(1)
    y = function(lambda ctx, x: x, lambda ctx, g: -g)(x)
    assert y is not x and x.is_leaf and grad(y, x)[0].item() == -1


@pytest.mark.parametrize("materializes", [True, False])
def test_outputs_that_are_unused_or_have_no_gradient(materializes):
    received = []

    def forward(ctx, x):
        mask = x.sign()
        ctx.mark_non_differentiable(mask)
        ctx.set_materialize_grads(materializes)
        return x * 2, x * 3, mask, "text"

    def backward(ctx, *gradients):
        received.extend(g if g is None else g.tolist() for g in gradients)
        return gradients[0] * 2

    used, unused, mask, text = function(forward, backward)(leaf([1]))
    assert unused.requires_grad and not mask.requires_grad and text == "text"
    used.backward()
    assert received == ([[1], [0], [0], None] if materializes else [[1], None, None, None])


def triple_in_place(ctx, x):
    ctx.mark_dirty(x)
    return x.mul_(3)


def test_mark_dirty_puts_the_write_in_the_history_of_a_views_base():
    x = leaf([1, 1, 1])
    base = x * 1
    view = base[1:]
    assert function(triple_in_place, lambda ctx, g: g * 3)(view) is view
    assert grad(base.sum(), x)[0].tolist() == [1, 3, 3]
    with pytest.raises(RuntimeError, match="leaf"):
        function(triple_in_place)(x)


def test_a_view_that_forward_returned_cannot_be_written_past_its_backward():
    x = leaf([[1, 2]])
    y = function(lambda ctx, x: x.view(-1), lambda ctx, g: -g.view(1, 2))(x * 1)
    with pytest.raises(RuntimeError, match="CustomBackward"):
        y *= 4
    assert grad(y.sum(), x)[0].tolist() == [[-1, -1]]


def test_none_for_an_input_that_wants_a_gradient_leaves_its_other_paths():
    scale = function(lambda ctx, x, factor: x * factor, lambda ctx, g: (g, None))
    x, factor = leaf(1), leaf(3)
    scale(x, factor).backward()
    assert factor.grad is None
    (scale(x, factor * 2) + factor * factor).backward()
    assert factor.grad.item() == 6


def test_once_differentiable_makes_a_second_order_an_error():
    x = leaf(2)
    y = function(backward=once_differentiable(lambda ctx, g: g * x))(x)
    (slope,) = grad(y, x, create_graph=True)
    assert slope.item() == 2
    with pytest.raises(RuntimeError, match="once_differentiable"):
        slope.backward()


@pytest.mark.parametrize("memory_format", [tallow.contiguous_format, tallow.channels_last])
@pytest.mark.parametrize("wants_contiguous", [True, False])
def test_backward_gets_a_row_major_gradient_unless_it_opts_out(memory_format, wants_contiguous):
    seen = []
    probe = function(
        backward=lambda ctx, g: seen.append(g.is_contiguous()) or g,
        contiguous_grads=wants_contiguous,
    )
    x = tallow.randn(2, 3, 4, 5).contiguous(memory_format=memory_format).requires_grad_()
    weights = tallow.randn(2, 6, 4, 5).contiguous(memory_format=memory_format)
    joined = tallow.cat([probe(x), probe(x)], 1)
    ((joined * weights).sum() + probe(x).permute(3, 0, 2, 1).sum()).backward()
    assert seen == [wants_contiguous] * 3
    assert x.grad.allclose(weights[:, :3] + weights[:, 3:] + 1, atol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tallow.randn(5, 4, 3, 2).permute(3, 2, 1, 0),
        lambda: tallow.randn(4, 6, 8, 10)[::2, ::2, ::-2, ::2],
        lambda: tallow.randn(2, 1, 1, 5).expand(2, 3, 4, 5),
    ],
)
def test_backward_may_return_any_layout(make):
    x, handed = tallow.randn(2, 3, 4, 5, requires_grad=True), make()
    y = F.batch_norm(x, training=True)
    (expected,) = grad(y, x, handed.contiguous(), retain_graph=True)
    (found,) = grad(function(backward=lambda ctx, g: handed)(y).sum(), x)
    assert found.allclose(expected, atol=1e-5)


def test_a_function_that_pools_regions_gets_its_own_part_of_a_cat():
    def forward(ctx, features, rows):
        ctx.save_for_backward(rows)
        ctx.shape = features.shape
        return features[rows].mean(2, keepdim=True)

    def backward(ctx, gradient):
        result = gradient.new_zeros(ctx.shape)
        for i, row in enumerate(ctx.saved_tensors[0].tolist()):
            result[row] += gradient[i] / ctx.shape[2]
        return result, None

    def network(features):
        pool, pooled = function(forward, backward), features.new_zeros(3, 4, 1)
        parts = [pool(features, tallow.tensor(rows)) for rows in ([0, 1], [1, 1])]
        pooled[tallow.tensor([True, False, True])] = tallow.cat(parts, 1)
        return pooled

    assert gradcheck(network, tallow.randn(2, 2, 3, dtype=float, requires_grad=True))


@pytest.mark.parametrize(
    ("backward", "error", "words"),
    [
        (lambda ctx, g: g, RuntimeError, "returned 1 gradients, but forward got 2"),
        (lambda ctx, g: (g, None, g), RuntimeError, "returned 3 gradients"),
        (lambda ctx, g: (g, g), RuntimeError, "argument 1, which was not a tensor"),
        (lambda ctx, g: (1.0, None), TypeError, "gave float"),
        (lambda ctx, g: (tallow.ones(3), None), RuntimeError, r"shape \[3\].*shape \[2\]"),
        (Function.backward, NotImplementedError, "backward"),
    ],
)
def test_a_wrong_backward_is_refused(backward, error, words):
    y = function(lambda ctx, x, factor: x * factor, backward)(leaf([1, 2]), 2)
    with pytest.raises(error, match=words):
        y.sum().backward()


@pytest.mark.parametrize(
    ("forward", "error", "words"),
    [
        (lambda ctx, x: ctx.save_for_backward(3) or x + 1, TypeError, "save_for_backward"),
        (lambda ctx, x: ctx.mark_dirty(x) or x + 1, RuntimeError, "dirty"),
        (lambda ctx, x: ctx.saved_tensors, RuntimeError, "while its backward"),
    ],
)
def test_a_wrong_forward_is_refused(forward, error, words):
    with pytest.raises(error, match=words):
        function(forward)(leaf([1, 2]) * 1)


def test_saved_tensors_are_checked_for_writes_and_freed_by_backward():
    x = leaf([1, 2]) * 1
    overwritten, twice = ScaledExp.apply(x, 2), ScaledExp.apply(leaf(1), 2)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        overwritten.sum().backward()
    twice.backward()
    with pytest.raises(RuntimeError, match="second time"):
        twice.backward()


@pytest.mark.parametrize("keeps_output", [False, True])
def test_a_context_is_freed_with_its_graph_even_in_a_cycle(keeps_output):
    watches = []

    def forward(ctx, x):
        y = x * 2
        ctx.save_for_backward(x, y)
        ctx.output = y if keeps_output else None
        watches.append(weakref.ref(ctx))
        return y

    loss = function(forward)(leaf([1])).sum()
    gc.collect()
    assert watches[0]().needs_input_grad == (True,)
    del loss
    if keeps_output:
        gc.collect()
    assert watches[0]() is None
