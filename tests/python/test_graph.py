"""What programs ask of a recorded graph: its edges, its nodes and the hooks on them."""

import gc
import weakref

import pytest

import tallow
from tallow import nn
from tallow.autograd import Function, backward, grad
from tallow.autograd.graph import GradientEdge, get_gradient_edge, register_multi_grad_hook


def leaf(*values):
    return tallow.tensor(values, dtype=tallow.float64, requires_grad=True)


def test_the_older_name_of_grad_reads_and_sets_it():
    p = nn.Parameter(tallow.zeros(2))
    p._grad = gradient = tallow.ones(2)
    assert p.grad is gradient and p._grad is gradient and not vars(p)
    with pytest.raises(RuntimeError, match="assigned gradient"):
        p._grad = tallow.ones(3)
    p._grad = None
    assert p.grad is None


@pytest.mark.filterwarnings("error")
def test_reading_the_gradient_of_a_non_leaf_warns_unless_it_is_kept():
    x = leaf(1)
    plain, retained, assigned = x * 2, x * 2, x * 2
    retained.retain_grad()
    assigned.grad = tallow.ones_like(x)
    assert x.grad is None and retained.grad is None and assigned.grad == 1
    with pytest.warns(UserWarning, match="not a leaf") as seen:
        assert plain.grad is None
    assert seen[0].filename == __file__


def test_output_nr_says_which_output_of_its_node_a_tensor_is():
    x = leaf(1, 2, 3)
    assert [each.output_nr for each in (x, x * 2, *x.unbind(), x.detach())] == [0, 0, 0, 1, 2, 0]


def test_metadata_lasts_exactly_as_long_as_the_node():
    y, note = leaf(1) * 2, nn.Identity()
    y.grad_fn.metadata.update(note=note, cycle=y.grad_fn)
    watch, z = weakref.ref(note), y + 1
    del y, note
    gc.collect()
    assert z.grad_fn.next_functions[0][0].metadata["note"] is watch() and not z.grad_fn.metadata
    del z
    gc.collect()
    assert watch() is None


def test_an_edge_stands_for_the_value_that_its_tensor_had():
    x = leaf(1, 2)
    hidden = x * 2
    edge = get_gradient_edge(hidden)
    loss = hidden.mul_(3).sum()
    assert grad(loss, edge)[0].tolist() == [3, 3]
    assert grad(edge, get_gradient_edge(x), tallow.ones_like(x))[0].tolist() == [2, 2]
    backward([get_gradient_edge(loss)], inputs=[get_gradient_edge(x)])
    assert x.grad.tolist() == [6, 6]
    for output in (-1, 1):
        with pytest.raises(RuntimeError, match="has no output"):
            grad(loss, GradientEdge(edge.node, output))
    with pytest.raises(TypeError, match="needs a Node"):
        grad(loss, GradientEdge(None, 0))


def test_inputs_may_be_a_dict():
    named = {"a": leaf(2), "b": leaf(3)}
    assert grad(named["a"] * named["b"], named) == {"a": 3, "b": 2}
    (named["a"] * named["b"]).backward(inputs=named)
    assert named["a"].grad == 3


def test_the_node_of_a_chosen_input_runs_its_hooks_under_backward_only():
    x, seen = leaf(1), []
    hidden = x * 2
    hidden.grad_fn.register_prehook(lambda grads: seen.append(grads[0].item()))
    hidden.grad_fn.register_hook(lambda grads, _: seen.append(grads))
    grad(hidden * 5, hidden)
    (hidden * 3).backward(inputs=[hidden])
    assert seen == [3, (None, None)] and x.grad is None


@pytest.mark.parametrize("cut", [lambda t: t.chunk(2), lambda t: t.split(1), tallow.unbind])
def test_the_hook_of_an_unused_piece_gets_none_and_must_leave_it(cut):
    seen = []
    used, unused = cut(leaf(1, 2) * 2)
    unused.register_hook(seen.append)
    used.sum().backward()
    assert seen == [None]
    unused.register_hook(lambda _: tallow.ones_like(unused))
    with pytest.raises(RuntimeError, match="a tensor that has none"):
        used.sum().backward()


def test_a_multi_hook_runs_once_with_all_that_the_pass_reaches():
    a, b, seen = leaf(2), leaf(3), []
    c, d = a * b, a * b
    handle = register_multi_grad_hook(
        (a, b, c, d), lambda grads: seen.append([g if g is None else g.item() for g in grads])
    )
    c.backward(retain_graph=True)
    c.backward(retain_graph=True, inputs=a)
    grad(d, d)
    handle.remove()
    c.backward()
    assert seen == [[3, 2, 1, None], [3, None, 1, None], [None, None, None, 1]]


def test_a_multi_hook_in_mode_any_gets_the_first_gradient():
    a, seen = leaf(2), []
    b = a * 3
    register_multi_grad_hook((a, tallow.ones(1), b), seen.append, mode="any")
    (b * 5).backward()
    (a * 7).backward()
    assert seen == [5, 7]


def test_a_multi_hook_keeps_nothing_of_a_failed_pass_nor_itself_alive():
    a, seen = leaf(2), []
    b = a * 3
    watch = weakref.ref(register_multi_grad_hook((a, b), print))
    b.register_hook(lambda g: seen.append(weakref.ref(g)) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        (b * 5).backward()
    del a, b
    gc.collect()
    assert watch() is None and seen[0]() is None


def test_a_multi_hook_refuses_bad_arguments():
    for tensors, fn, mode, error in [
        ([leaf(1)], print, "some", ValueError),
        ([leaf(1)], None, "all", TypeError),
        ([1], print, "any", TypeError),
        ([tallow.ones(1)], print, "all", RuntimeError),
    ]:
        with pytest.raises(error, match="register_multi_grad_hook"):
            register_multi_grad_hook(tensors, fn, mode=mode)


class Tagged(tallow.Tensor):
    pass


class Keeping(Function):
    @staticmethod
    def forward(ctx, x, *others):
        ctx.save_for_backward(x, *others)
        return x

    @staticmethod
    def vjp(ctx, grad):
        return -grad, *[None] * (len(ctx.saved_tensors) - 1)


def test_a_function_may_name_its_derivative_vjp_but_not_both_ways():
    x = leaf(1)
    assert grad(Keeping.apply(x), x)[0] == -1
    with pytest.raises(RuntimeError, match="both backward and vjp"):
        type("Both", (Keeping,), {"backward": staticmethod(lambda ctx, g: g)}).apply(x)


def test_a_returned_input_keeps_its_class_as_a_view_would():
    y = Keeping.apply(leaf(1).as_subclass(Tagged))
    assert type(y) is Tagged and y.grad_fn.name() == "KeepingBackward"
    assert type(Keeping.apply(nn.Parameter(tallow.ones(1)))) is tallow.Tensor


def test_saved_inputs_come_back_as_themselves_while_they_are_unchanged():
    hidden, buffer = leaf(1) * 2, tallow.ones(1).as_subclass(Tagged)
    buffer.note = "kept"
    node = Keeping.apply(hidden, None, buffer, buffer).grad_fn
    assert list(map(id, node.saved_tensors)) == list(map(id, (hidden, None, buffer, buffer)))
    buffer.data = tallow.zeros(1)
    watch = weakref.ref(hidden)
    del hidden
    first, _, second, third = node.saved_tensors
    assert first.grad_fn.name() == "MulBackward0" and first == 2 and watch() in (None, first)
    assert second is third and second == 1 and (type(second), second.note) == (Tagged, "kept")


@pytest.mark.parametrize(
    "operator",
    [
        tallow.tril,
        lambda x: x.clone().triu_(1),
        lambda x: nn.functional.affine_grid(x, (1, 1, 3, 4), align_corners=False),
    ],
)
def test_linear_operators_save_nothing_and_so_serve_several_passes(operator):
    x = tallow.ones(1, 2, 3, requires_grad=True)
    loss = operator(x).sum()
    assert grad(loss, x)[0].equal(grad(loss, x)[0])


def test_the_older_hook_has_pytorchs_slots():
    for layer, shape, order in [
        (nn.Linear(2, 3), (4, 2), "bxw"),
        (nn.Conv2d(2, 3, 3), (1, 2, 5, 5), "xwb"),
        (nn.ConvTranspose2d(2, 3, 3).bfloat16(), (1, 2, 5, 5), "xwb"),
        (nn.LayerNorm(2), (3, 4, 2), "xwb"),
    ]:
        x, seen = tallow.randn(shape, dtype=layer.weight.dtype, requires_grad=True), []
        layer.register_backward_hook(lambda module, grads, _, seen=seen: seen.extend(grads))
        layer(x).square().sum().backward()
        weight_grad = layer.weight.grad.t() if order[0] == "b" else layer.weight.grad
        expected = {"x": x.grad, "w": weight_grad, "b": layer.bias.grad}
        assert all(got.equal(expected[slot]) for got, slot in zip(seen, order, strict=True))
