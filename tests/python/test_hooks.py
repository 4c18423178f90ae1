"""Hooks on tensors, nodes and saved tensors, and callbacks at the end of a pass."""

import gc
import weakref

import pytest

import tallow
from arrays import leaf
from tallow.autograd import grad, queue_callback
from tallow.autograd.graph import saved_tensors_hooks
from tallow.utils.hooks import RemovableHandle


def test_tensor_hooks_see_the_whole_gradient_in_the_order_they_were_added():
    x, seen = leaf(1), []
    h = x * 2
    h.register_hook(lambda g: g + 1)
    h.register_hook(lambda g: seen.append(g.item()))
    h.register_hook(lambda g: g * 10)
    assert grad(h * 3 + h, x)[0].item() == 100 and seen == [5]


def test_a_hook_that_removes_itself_counts_once():
    x = leaf(1)

    def once(gradient):
        handle.remove()
        return gradient * 10

    handle = x.register_hook(once)
    assert [grad(x * 2, x)[0].item() for _ in range(2)] == [20, 2]
    handle.remove()


def test_a_handle_is_a_context_manager_and_may_outlive_its_tensor():
    x = leaf(1)
    with x.register_hook(tallow.neg) as handle:
        assert grad(x * 2, x)[0].item() == -2
    assert grad(x * 2, x)[0].item() == 2
    handle = (x * 2).register_hook(tallow.neg)
    handle.remove()


def test_a_hook_on_a_view_that_was_just_changed_through_another():
    x = leaf([[1, 1], [1, 1]])
    flat = (x * 1).view(4)
    flat[:3].mul_(3)
    flat.register_hook(lambda g: g * 2)
    assert grad(flat.sum(), x)[0].tolist() == [[6, 6], [6, 2]]


def test_a_hook_belongs_to_the_value_before_a_later_write():
    h, seen = leaf(1) * 1, []
    h.register_hook(lambda g: seen.append(g.item()))
    h.mul_(7).backward()
    assert seen == [7]


def test_a_gradient_that_a_hook_keeps_is_not_overwritten():
    x, kept = leaf([1, 2]), []
    h = x.tanh()
    h.register_hook(kept.append)
    x.register_hook(kept.append)
    (h * 3).sum().backward()
    before = kept[1].tolist()
    x.sum().backward()
    assert kept[0].tolist() == [3, 3] and kept[1].tolist() == before


def test_a_post_accumulate_hook_gets_the_leaf_with_its_new_gradient():
    x, seen = leaf(1), []
    x.register_post_accumulate_grad_hook(lambda t: seen.append((t is x, t.grad.item())))
    for _ in range(2):
        (x * 2).backward()
    assert seen == [(True, 2), (True, 4)]


def test_node_hooks_replace_gradients_before_and_after():
    x, seen = leaf(2), []
    y = x * tallow.tensor(3.0)
    y.grad_fn.register_prehook(lambda outputs: (outputs[0] * 10,))
    y.grad_fn.register_hook(lambda inputs, outputs: seen.extend(inputs + outputs))
    y.grad_fn.register_hook(lambda inputs, outputs: (inputs[0] + 1, None))
    y.backward()
    assert [g if g is None else g.item() for g in seen] == [30, None, 10]
    assert x.grad.item() == 31


def test_a_module_hook_sees_and_replaces_gradients():
    layer, x, seen = tallow.nn.ReLU(), leaf([1, -1]), []

    def hook(module, inputs, outputs):
        seen.extend([module, outputs[0].tolist()])
        return (inputs[0] * 10,)

    layer.register_full_backward_hook(hook)
    (layer(x) * 2).sum().backward()
    assert seen == [layer, [2, 2]] and x.grad.tolist() == [20, 0]


@pytest.mark.parametrize(
    ("register", "error", "words"),
    [
        (lambda x, y: y.register_hook(3), TypeError, "callable"),
        (lambda x, y: y.detach().register_hook(print), RuntimeError, "require grad"),
        (lambda x, y: y.register_post_accumulate_grad_hook(print), RuntimeError, "leaf"),
        (lambda x, y: y.register_hook(lambda g: 1), TypeError, "gave int"),
        (lambda x, y: y.register_hook(lambda g: g[:1]), RuntimeError, r"\[1\]"),
        (lambda x, y: y.register_hook(lambda g: g.float()), RuntimeError, "float32"),
        (lambda x, y: x.register_post_accumulate_grad_hook(abs), RuntimeError, "None"),
        (lambda x, y: y.grad_fn.register_prehook(lambda g: g * 2), RuntimeError, "2 gradients"),
        (lambda x, y: y.grad_fn.register_hook(lambda i, o: i[0]), TypeError, "tuple"),
    ],
)
def test_a_wrong_hook_is_refused(register, error, words):
    x = leaf([1, 2])
    y = x.exp()
    with pytest.raises(error, match=words):
        register(x, y)
        y.sum().backward()


@pytest.mark.parametrize(
    "tie",
    [
        lambda x: x.register_hook(lambda g: x),
        lambda x: x.register_hook(x.mul),
        lambda x: x.grad_fn.register_hook(lambda *gradients: x),
        lambda x: x.grad_fn.next_functions[0][0].register_prehook(lambda gradients: x),
    ],
)
def test_the_collector_frees_a_cycle_through_a_hook(tie):
    y = leaf([1]).exp().exp()
    watch, handle = weakref.ref(y), tie(y)
    del y
    assert watch() is not None
    gc.collect()
    assert watch() is None
    handle.remove()


def test_the_collector_spares_a_hook_that_the_graph_still_needs():
    x = leaf(1)

    def build():
        h = x * 2
        h.register_hook(lambda g: g * h.detach())
        return h * 3

    loss = build()
    gc.collect()
    assert grad(loss, x)[0].item() == 12


def test_saved_tensors_go_through_the_innermost_hooks():
    x, log = leaf([1, 2]), []

    def hooks(name):
        return saved_tensors_hooks(lambda t: log.append(name) or t.tolist(), tallow.DoubleTensor)

    with hooks("outer"):
        with hooks("inner"):
            h = x.sin()
        y = h.exp()
    loss = y.sin().sum()
    assert log == ["inner", "outer"]
    (slope,) = grad(loss, x, create_graph=True)
    (expected,) = grad(x.sin().exp().sin().sum(), x, create_graph=True)
    assert grad(slope.sum(), x)[0].allclose(grad(expected.sum(), x)[0])


def test_packed_values_are_freed_by_backward():
    watches = []

    def pack(tensor):
        watches.append(weakref.ref(tensor))
        return tensor

    with saved_tensors_hooks(pack, lambda tensor: tensor):
        y = leaf(1).exp()
    assert watches[0]() is not None
    y.backward()
    assert watches[0]() is None


def test_wrong_saved_tensor_hooks_are_refused():
    with saved_tensors_hooks(lambda t: 1 / 0, print), pytest.raises(ZeroDivisionError):
        leaf(1).exp()
    for unpack, error in ((lambda kept: None, TypeError), (lambda kept: kept[:1], RuntimeError)):
        with saved_tensors_hooks(lambda t: t, unpack):
            y = leaf([1, 2]).exp()
        with pytest.raises(error, match="unpack hook"):
            y.sum().backward()


def test_a_queued_callback_runs_once_the_gradients_are_in_place():
    x, seen = leaf(1), []
    y = x * 2
    y.register_hook(lambda g: queue_callback(lambda: seen.append(x.grad.item())))
    y.backward()
    assert seen == [2]
    with pytest.raises(RuntimeError, match="backward pass"):
        queue_callback(print)


def test_a_queued_callback_does_not_run_after_a_failure():
    x, seen = leaf(1), []
    y = x * 2
    y.register_hook(lambda g: queue_callback(lambda: seen.append("ran")))
    x.register_hook(lambda g: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        y.backward()
    assert not seen


def test_a_handle_serves_a_programs_own_table_of_hooks():
    hooks, marks = {}, {}
    first, second = (RemovableHandle(hooks, extra_dict=marks) for _ in range(2))
    hooks.update({first.id: abs, second.id: len})
    marks[first.id] = True
    first.remove()
    first.remove()
    assert hooks == {second.id: len} and not marks
