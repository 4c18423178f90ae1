"""backward and grad, the modes, higher orders, and writes in place."""

import threading

import pytest

import tallow
import tallow.nn.functional as F
from arrays import leaf
from tallow.autograd import GradcheckError, backward, grad, gradcheck, gradgradcheck


def random_leaves(*shapes):
    generator = tallow.Generator()
    return [tallow.randn(s, generator=generator, dtype=float, requires_grad=True) for s in shapes]


def test_backward_adds_up_several_weighted_outputs():
    x = leaf([1, 2])
    backward([x * x, x.sum()], [tallow.tensor([1.0, 10.0]), None])
    assert x.grad.tolist() == [3, 41]
    x.sum().backward()
    assert x.grad.tolist() == [4, 42]


def test_grad_returns_gradients_and_leaves_the_leaves_alone():
    x, w = leaf(2), leaf(3)
    h = x * w
    assert [g.item() for g in grad([h * h, w], [x, w, h])] == [36, 25, 12]
    assert x.grad is None and w.grad is None


def test_inputs_limits_where_gradients_land():
    x, w = leaf(2), leaf(3)
    h = x * w
    (h * h).backward(inputs=[w, h])
    assert (x.grad, w.grad.item(), h.grad.item()) == (None, 24, 12)


def test_an_unused_input_is_an_error_none_or_zeros():
    x, unused = leaf(2), leaf([1, 1])
    with pytest.raises(RuntimeError, match="allow_unused"):
        grad(x * 2, [x, unused])
    assert grad(x * 2, [x, unused], allow_unused=True)[1] is None
    assert grad(x * 2, [x, unused], materialize_grads=True)[1].tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: (x * 2).backward(), RuntimeError, "scalar outputs"),
        (lambda x: x.backward(tallow.ones(3)), RuntimeError, r"\[2\].*\[3\]"),
        (lambda x: x.detach().sum().backward(), RuntimeError, "does not require grad"),
        (lambda x: x.sum().backward(inputs=[]), RuntimeError, "empty"),
        (lambda x: backward([x, x], [x]), RuntimeError, "2 outputs, but 1"),
        (lambda x: x.sum().backward(1.0), TypeError, "float"),
        (lambda x: grad(x.sum(), [3]), TypeError, "int"),
        (lambda x: x.add_(1), RuntimeError, "leaf"),
        (lambda x: x[0].zero_(), RuntimeError, "leaf"),
        (lambda x: x.long().requires_grad_(), RuntimeError, "float"),
    ],
)
def test_misuse_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call(leaf([1, 2]))


def test_a_graph_runs_again_only_if_it_is_retained():
    x = leaf(3)
    y = x * x
    y.backward(retain_graph=True)
    grad(y, x, create_graph=True)
    grad(y, x, create_graph=True, retain_graph=False)
    with pytest.raises(RuntimeError, match="second time"):
        y.backward()
    assert x.grad.item() == 6


def test_retain_grad_follows_a_tensor_through_a_write():
    x = leaf([1, 2])
    h, unretained = x * 2, x * 2
    h.retain_grad()
    h.mul_(5)
    (h * 3 + unretained).sum().backward()
    with pytest.warns(UserWarning, match="not a leaf"):
        assert h.grad.tolist() == [3, 3] and unretained.grad is None


def test_a_retained_gradient_follows_a_change_of_shape_in_place():
    def reshaped():
        h = leaf([1, 2]) * 2
        h.retain_grad()
        for _ in range(5):
            h.unsqueeze_(0)
        return h

    given_data, detached = reshaped(), reshaped()
    given_data.data = tallow.zeros_like(given_data)
    detached.detach_().requires_grad_()
    for h in (given_data, detached):
        (h * 3).sum().backward()
        assert h.grad.shape == h.shape and h.grad.flatten().tolist() == [3, 3]


def test_detach_and_data_share_memory_but_not_history():
    x = leaf([1, 2])
    for alias in (x.detach(), x.data):
        assert not alias.requires_grad and alias.data_ptr() == x.data_ptr()
    (x * x.detach()).sum().backward()
    x.data.sub_(x.grad)
    assert x.tolist() == [0, 0]


def test_nodes_lead_back_to_the_leaves():
    x = leaf([1, 2])
    y = x * tallow.ones(2)
    assert x.grad_fn is None and y.grad_fn is y.grad_fn
    assert y.grad_fn.name() == type(y.grad_fn).__name__ == "MulBackward0"
    (accumulator, output), nowhere = y.grad_fn.next_functions
    assert accumulator.variable is x and output == 0 and nowhere == (None, 0)
    assert tallow.autograd.graph.get_gradient_edge(x).node is accumulator
    assert not hasattr(y.grad_fn, "variable")


# Modes


def test_modes_nest_and_are_restored_after_an_exception():
    x = leaf(1)
    with pytest.raises(KeyError), tallow.no_grad():
        with tallow.enable_grad():
            assert (x * 2).requires_grad
        assert not (x * 2).requires_grad
        raise KeyError
    assert (x * 2).requires_grad


@pytest.mark.parametrize(
    "make",
    [
        lambda: tallow.no_grad,
        tallow.no_grad,
        lambda: tallow.inference_mode,
        tallow.inference_mode,
        lambda: tallow.set_grad_enabled(False),
    ],
)
def test_modes_decorate_functions_and_generators(make):
    @make()
    def function(depth):
        return function(depth - 1) if depth else tallow.is_grad_enabled()

    @make()
    def generator():
        try:
            sent = yield tallow.is_grad_enabled()
            yield sent
        except KeyError:
            yield tallow.is_grad_enabled()

    assert function(2) is False and function.__name__ == "function"
    running = generator()
    assert next(running) is False and tallow.is_grad_enabled()
    assert running.send("sent") == "sent"
    assert running.throw(KeyError()) is False
    running.close()
    assert tallow.is_grad_enabled()


def test_set_grad_enabled_is_a_function_and_a_block():
    tallow.set_grad_enabled(False)
    try:
        with tallow.set_grad_enabled(True):
            assert tallow.is_grad_enabled()
        assert not tallow.is_grad_enabled()
    finally:
        tallow.set_grad_enabled(True)


def test_inference_tensors_cannot_be_saved_or_written_later():
    x = leaf([1, 2])
    with tallow.inference_mode():
        y = x * 2
    assert y.is_inference() and not y.requires_grad and not tallow.is_inference_mode_enabled()
    for misuse in (lambda: x * y, lambda: y.add_(1)):
        with pytest.raises(RuntimeError, match="inference"):
            misuse()
    assert grad((x * y.clone()).sum(), x)[0].tolist() == [2, 4]


@pytest.mark.parametrize("mode", [tallow.no_grad, tallow.inference_mode])
def test_modes_belong_to_one_thread(mode):
    x = leaf(3)
    with mode():
        other = threading.Thread(target=lambda: (x * x).backward())
        other.start()
        other.join()
        assert not tallow.is_grad_enabled()
    assert x.grad.item() == 6


# Higher orders


def test_any_order():
    x = leaf(2)
    y, derivatives = x**5, []
    for _ in range(5):
        (y,) = grad(y, x, create_graph=True)
        derivatives.append(y.item())
    assert derivatives == [80, 160, 240, 240, 120]


def test_backward_can_record_the_gradient_that_it_leaves():
    x = leaf(2)
    (x**3).backward(create_graph=True)
    assert grad(x.grad, x)[0].item() == 12


def test_a_gradient_penalty_through_a_strided_convolution_with_a_remainder():
    x, weight = random_leaves((2, 2, 6, 8), (3, 2, 3, 3))

    def penalty(weight):
        score = F.conv2d(x, weight, stride=2, padding=1).tanh().sum()
        (slope,) = grad(score, x, create_graph=True)
        return (slope.flatten(1).norm(dim=1) - 1).square().mean()

    assert gradcheck(penalty, weight, atol=1e-6, rtol=1e-6)


def test_second_order_through_batch_norm_linear_and_exp():
    def network(x, scale, shift, weight):
        normalised = F.batch_norm(x, None, None, scale, shift, training=True)
        return F.linear(normalised.flatten(1), weight / 8).exp()

    inputs = random_leaves((4, 3, 2, 2), (3,), (3,), (2, 12))
    assert gradcheck(network, inputs) and gradgradcheck(network, inputs)
    assert gradgradcheck(lambda *args: network(*args).sum(), inputs)


def test_batch_norm_agrees_with_its_formula_to_fourth_order():
    x, direction, weights = random_leaves(*[(4, 2, 3)] * 3)
    centred = x - x.mean((0, 2), keepdim=True)
    formula = centred / (centred.square().mean((0, 2), keepdim=True) + 1e-5).sqrt()
    values = [(y * weights).sum() for y in (F.batch_norm(x, training=True), formula)]
    for _ in range(4):
        values = [(grad(y, x, create_graph=True)[0] * direction).sum() for y in values]
        assert values[0].item() == pytest.approx(values[1].item(), rel=1e-8)


def test_a_pooling_window_of_minus_infinity_picks_its_first_element_at_both_orders():
    x, weight = leaf([[[[-tallow.inf] * 2] * 2]]), leaf([[[[3]]]])
    (slope,) = grad(F.max_pool2d(x, 2), x, weight, create_graph=True)
    (slope.flatten() * tallow.tensor([5, 6, 7, 8])).sum().backward()
    assert slope.flatten().tolist() == [3, 0, 0, 0] and weight.grad.item() == 5


class WrongSquare(tallow.autograd.Function):
    """Right at first order unless `factor` is not 2; its gradient has no history."""

    @staticmethod
    def forward(ctx, x, factor):
        ctx.slope = factor * x
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.slope, None


def test_gradcheck_catches_a_wrong_gradient_and_restores_its_inputs():
    x = leaf([1, 2])
    assert gradcheck(WrongSquare.apply, (x, 2))
    with pytest.raises(GradcheckError, match="backward gives 3, but finite differences give 2"):
        gradcheck(WrongSquare.apply, (x, 3))
    assert not gradcheck(WrongSquare.apply, (x, 3), raise_exception=False)
    assert not gradcheck(lambda x: x.detach() * 2, x, raise_exception=False)
    assert x.tolist() == [1, 2] and x.grad is None


def test_gradgradcheck_catches_a_gradient_without_history():
    assert not gradgradcheck(WrongSquare.apply, (leaf([1, 2]), 2), raise_exception=False)
    assert gradgradcheck(lambda x: (x * x, x.argmax(), x + 1), leaf([1, 2]))


def test_gradcheck_needs_a_float64_input_that_requires_grad():
    with pytest.raises(ValueError, match="requires grad"):
        gradcheck(tallow.exp, tallow.ones(2))
    with pytest.warns(UserWarning, match="float32"):
        gradcheck(tallow.neg, tallow.zeros(1, requires_grad=True))


# Writes in place


@pytest.mark.parametrize("arrange", [lambda x: x, lambda x: x.t().contiguous().t()])
def test_a_write_through_a_view_reaches_the_base_and_earlier_views(arrange):
    def function(x, scale):
        base = arrange(x) * 2
        column = base[:, 1]
        base[2].mul_(scale)
        return base, column

    inputs = random_leaves((3, 4), (4,))
    assert gradcheck(function, inputs) and gradgradcheck(function, inputs)


def test_a_write_through_a_view_of_one_output_of_unbind():
    x = leaf([[1, 1, 1], [1, 1, 1]])
    first, second = (x * 1).unbind(0)
    first[:2].mul_(5)
    (first + 2 * second).sum().backward()
    assert x.grad.tolist() == [[5, 5, 1], [2, 2, 2]]


@pytest.mark.parametrize(("width", "step"), [(5, 2), (7, 3), (2, 2)])
def test_assigning_through_a_step_that_does_not_divide_the_axis(width, step):
    def function(x, values):
        y = x * 1
        y[:, ::step] = values
        return y

    assert gradcheck(function, random_leaves((3, width), (3, -(-width // step))))


def test_backward_uses_the_statistics_that_forward_used():
    (x,), norm = random_leaves((4, 3, 2)), tallow.nn.BatchNorm1d(3).double()
    y = norm.eval()(x)
    norm.train()(x.detach() * 10)
    assert grad(y.sum(), x)[0].allclose(tallow.full_like(x, (1 + 1e-5) ** -0.5))


def region_features(maps, levels, head):
    """Pools one row for each region from its level, as a feature pyramid does."""
    pooled = tallow.zeros(len(levels), 4, 1, 1, dtype=float)
    for level, features in enumerate(maps):
        mask = tallow.tensor(levels) == level
        if mask.any():
            crops = features[mask.nonzero()[:, 0]]
            halves = [F.avg_pool2d(crops[..., 1:3, 1:3], 2), F.avg_pool2d(crops, 4)]
            pooled[mask] = tallow.cat(halves, 1)
        else:
            pooled += head.view(-1)[0] * 0.0 + features.sum() * 0.0
    return pooled


@pytest.mark.parametrize("levels", [[0, 1, 0], [1, 1, 1]])
def test_gradients_reach_each_level_through_cat_and_a_mask(levels):
    head, *maps = random_leaves((2, 2), (3, 2, 4, 4), (3, 2, 4, 4))
    assert gradcheck(lambda *maps: region_features(maps, levels, head), maps)


def test_a_level_without_regions_gives_gradients_of_zero():
    head, *maps = random_leaves((2, 2), (3, 2, 4, 4), (3, 2, 4, 4))
    region_features(maps, [1, 1, 1], head).sum().backward()
    assert not head.grad.any() and not maps[0].grad.any() and maps[1].grad.all()
