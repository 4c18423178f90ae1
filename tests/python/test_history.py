"""History that follows writes through views, `.data` and custom functions."""

import gc

import pytest

import tallow


def leaf(*shape):
    return tallow.ones(shape, dtype=tallow.float64, requires_grad=True)


def function(forward, backward):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (tallow.autograd.Function,), methods).apply


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("view_of", "factors"),
    [
        (lambda y: y.view(6)[1:3], [[1, 2], [2, 1], [1, 1]]),
        (lambda y: y.expand(4, 3, 2).view(4, 6)[0, 1:3], [[1, 2], [2, 1], [1, 1]]),
        (lambda y: y.unfold(0, 2, 1).transpose(1, 2).view(2, 4)[1], [[1, 1], [2, 2], [2, 2]]),
    ],
    ids=["reshaped", "expanded", "windows"],
)
def test_a_gradient_whose_strides_allow_no_such_view_follows_a_write(
    view_of, factors, create_graph
):
    x = leaf(3, 2)
    y = x.clone()
    view_of(y).mul_(2)
    incoming = tallow.arange(1.0, 7.0, dtype=x.dtype).view(2, 3).t().requires_grad_()
    (grad,) = tallow.autograd.grad(y, x, incoming, create_graph=create_graph)
    assert grad.tolist() == (incoming * tallow.tensor(factors)).tolist()
    if create_graph:
        assert tallow.autograd.grad(grad.sum(), incoming)[0].tolist() == factors


@pytest.mark.parametrize("touched", ["base", "view"])
def test_augmented_assignment_to_data_keeps_a_view_tied_to_its_base(touched):
    x = leaf(2, 2)
    base = x.clone()
    view = base[0]
    (base if touched == "base" else view).data += 1
    view.mul_(2)
    base.sum().backward()
    assert x.grad.tolist() == [[2, 2], [1, 1]]


def test_a_view_of_a_leaf_stays_unwritable_after_an_update_through_data():
    x = leaf(2, 2)
    view = x[0]
    x.data -= 1
    with pytest.raises(RuntimeError, match="a view of a leaf"):
        view.mul_(2)


@pytest.mark.parametrize("alias", [lambda y: y, lambda y: y[:]], ids=["same", "view"])
def test_a_write_cannot_slip_between_outputs_that_share_memory(alias):
    def forward(ctx, x):
        doubled = x * 2
        return doubled, alias(doubled)

    x = leaf(2)
    first, second = function(forward, lambda ctx, g, h: 2 * (g + h))(x)
    assert tallow.autograd.grad((first + 3 * second).sum(), x)[0].tolist() == [8, 8]
    with pytest.raises(RuntimeError, match="would bypass CustomBackward"):
        second.mul_(3)
    first.mul_(3)
    assert tallow.autograd.grad(first.sum(), x)[0].tolist() == [6, 6]
    with pytest.raises(RuntimeError, match="base has since been written"):
        second.sum()


def test_outputs_that_are_separate_parts_of_one_tensor_can_be_written():
    x = leaf(2, 2)
    rows = function(lambda ctx, x: (x * 2).unbind(), lambda ctx, *grads: 2 * tallow.stack(grads))
    top, bottom = rows(x)
    bottom.mul_(3)
    (top + bottom).sum().backward()
    assert x.grad.tolist() == [[2, 2], [6, 6]]


def test_a_function_may_return_a_view_of_the_input_that_it_wrote():
    def forward(ctx, x):
        ctx.mark_dirty(x.mul_(2))
        return x, x[:]

    x = leaf(2)
    written, view = function(forward, lambda ctx, g, h: 2 * (g + h))(x.clone())
    (written + 3 * view).sum().backward()
    assert x.grad.tolist() == [8, 8]


def test_a_leaf_that_a_function_saved_goes_with_its_recorded_gradient():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    def backward(ctx, grad):
        assert ctx.saved_tensors[0] is x
        return 2 * grad * ctx.saved_tensors[0]

    gc.collect()
    before = tallow.cpu.memory_allocated()
    x = leaf(1 << 16)
    function(forward, backward)(x).square().sum().backward(create_graph=True)
    assert tallow.cpu.memory_allocated() > before
    x = None
    gc.collect()
    assert tallow.cpu.memory_allocated() == before


def test_a_pack_hook_may_not_write_to_what_it_packs():
    hooks = tallow.autograd.graph.saved_tensors_hooks(lambda t: t.mul_(2), lambda t: t)
    with hooks, pytest.raises(RuntimeError, match="a pack hook wrote in place"):
        leaf(2).exp()


def test_values_moved_aside_in_inference_mode_still_serve_a_second_order():
    x = leaf(2)
    y = tallow.nn.functional.relu6(x * 2, inplace=True)
    total = y.sum()
    with tallow.inference_mode():
        y.zero_()
    (grad,) = tallow.autograd.grad(total * total, x, create_graph=True)
    assert tallow.autograd.grad(grad.sum(), x)[0].tolist() == [16, 16]


def test_a_view_whose_base_was_written_and_then_given_other_data_is_refused():
    base = tallow.ones(3, requires_grad=True) * 1
    view = base[:2]
    base.mul_(3)
    base.data = tallow.zeros(3)
    with pytest.raises(RuntimeError, match="take the view again"):
        view.sum()


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_a_view_of_a_reshaped_base_does_not_pass_for_a_constant_after_a_write(order):
    base, x = tallow.zeros(2, 2, dtype=tallow.float64), leaf(2)
    row, steps = base[0], [base.t_, lambda: base.add_(x)]
    for step in order:
        steps[step]()
    with pytest.raises(RuntimeError, match="take the view again"):
        row * x


BASES = {
    "row-major": lambda x: x * 1,
    "transposed": lambda x: (x.t() * 1).t().clone(),
    "gaps": lambda x: tallow.zeros(6, 12, dtype=x.dtype)[:, ::2].detach().copy_(x),
    "reversed": lambda x: tallow.zeros(6, 6, dtype=x.dtype)[::-1].detach().copy_(x),
}


@pytest.mark.parametrize("make_base", BASES.values(), ids=BASES)
@pytest.mark.parametrize("depth", [7, 8, 9, 20])
def test_writes_through_a_long_chain_of_views_have_true_derivatives(make_base, depth):
    def program(x):
        view = base = make_base(x)
        for level in range(depth):
            view = (view.t(), view[::-1], view[None][0], view[level % 8 == 3 :])[level % 4]
        repeated, empty = view[0].expand(2, -1), view[:0]
        view.mul_(x[0, 0]).sin_()
        empty.mul_(2)
        base[1:] *= x[:-1]
        return base * 1, view * 1, repeated * 1

    x = tallow.rand(6, 6, dtype=tallow.float64, requires_grad=True)
    assert tallow.autograd.gradcheck(program, x, fast_mode=True)
    assert tallow.autograd.gradgradcheck(program, x, fast_mode=True)
