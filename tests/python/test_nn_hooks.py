import gc
import weakref

import pytest

import tallow
from tallow import nn


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.factor = nn.Parameter(tallow.tensor(3.0))

    def forward(self, x, offset=0):
        return self.factor * x + offset


def leaf(value):
    return tallow.tensor(float(value), requires_grad=True)


def values(grads):
    return [None if grad is None else grad.item() for grad in grads]


def test_forward_hooks_replace_arguments_and_outputs_in_order_until_removed():
    scale = Scale()
    with (
        scale.register_forward_pre_hook(lambda module, args: args[0] + 1),
        scale.register_forward_hook(lambda module, args, output: output * 10),
        scale.register_forward_hook(lambda module, args, output: output + args[0], prepend=True),
    ):
        assert scale(leaf(1)).item() == (3 * 2 + 2) * 10
    assert scale(leaf(1)).item() == 3


def test_hooks_with_kwargs_see_and_replace_them():
    scale, seen = Scale(), []
    scale.register_forward_pre_hook(
        lambda m, args, kwargs: (args, {"offset": 2 * kwargs["offset"]}), with_kwargs=True
    )
    scale.register_forward_hook(lambda m, args, kwargs, y: seen.append(kwargs), with_kwargs=True)
    assert scale(leaf(1), offset=5).item() == 13 and seen == [{"offset": 10}]
    scale.register_forward_pre_hook(lambda m, args, kwargs: kwargs, with_kwargs=True)
    with pytest.raises(RuntimeError, match=r"None or \(args, kwargs\)"):
        scale(leaf(1), offset=5)


def test_a_hook_may_remove_itself():
    scale = Scale()
    handle = scale.register_forward_hook(lambda *_: handle.remove() or 0)
    assert scale(leaf(1)) == 0 and scale(leaf(1)).item() == 3


def test_always_call_runs_once_after_a_failure_and_does_not_hide_it():
    scale, seen = Scale(), []
    scale.register_forward_hook(lambda m, args, output: seen.append(output), always_call=True)
    scale.register_forward_hook(lambda *_: seen.append("ordinary"))
    scale.register_forward_hook(lambda *_: 1 / 0, always_call=True)
    with pytest.raises(TypeError) as caught:
        scale("text")
    assert seen == [None] and "ZeroDivisionError" in caught.value.__notes__[-1]
    with pytest.raises(ZeroDivisionError):
        scale(leaf(1))
    assert len(seen) == 3


def test_backward_hooks_see_and_replace_gradients():
    scale, x, seen = Scale(), leaf(2), []

    def hook(module, grad_input, grad_output):
        seen.append((module, values(grad_input), values(grad_output)))
        return grad_input[0] + 1, None

    scale.register_full_backward_pre_hook(lambda module, grad_output: (grad_output[0] * 10,))
    scale.register_full_backward_hook(hook)
    scale(x, 7).backward()
    assert seen == [(scale, [30, None], [10])]
    assert (x.grad.item(), scale.factor.grad.item()) == (31, 20)


def test_a_backward_hook_runs_even_if_no_input_needs_a_gradient():
    scale, seen = Scale(), []
    scale.register_full_backward_hook(lambda m, gi, go: seen.append((gi, values(go))))
    scale(tallow.tensor(2.0)).backward()
    assert seen == [((None,), [1])]
    scale.register_full_backward_hook(lambda m, gi, go: go)
    with pytest.raises(RuntimeError, match="no input needs one"):
        scale(tallow.tensor(2.0)).backward()


def test_each_call_gets_its_own_gradients_and_higher_orders_pass_through():
    tanh, x, seen = nn.Tanh(), leaf(0.5), []
    tanh.register_full_backward_hook(lambda m, gi, go: seen.append(go[0].item()))
    (slope,) = tallow.autograd.grad(2 * tanh(x) + 5 * tanh(x), x, create_graph=True)
    assert seen == [5, 2]
    y = x.tanh().item()
    assert tallow.autograd.grad(slope, x)[0].item() == pytest.approx(-14 * y * (1 - y * y))


def test_a_tuple_of_outputs_keeps_its_type_and_its_other_items():
    class Largest(nn.Module):
        def forward(self, x):
            return x.max(0)

    largest, seen = Largest(), []
    largest.register_full_backward_pre_hook(lambda m, go: seen.append(values(go)))
    result = largest(tallow.tensor([1.0, 4.0], requires_grad=True))
    result.values.backward()
    assert result.indices.item() == 1 and seen == [[1, None]]


def test_misused_backward_hooks_are_explained():
    scale, identity = Scale(), nn.Identity()
    scale.register_full_backward_hook(lambda m, gi, go: gi * 2)
    with pytest.raises(RuntimeError, match="returned 2 gradients, but got 1"):
        scale(leaf(1)).backward()
    identity.register_full_backward_hook(print)
    with pytest.warns(UserWarning, match="returned list") as caught:
        identity([leaf(1)])
    assert caught[0].filename == __file__


def test_a_module_that_keeps_its_hooked_output_is_collected():
    scale = Scale()
    scale.register_full_backward_hook(lambda *_: None)
    scale.last = scale(leaf(1))
    reference = weakref.ref(scale)
    del scale
    gc.collect()
    assert reference() is None


def test_a_backward_hook_that_outlives_its_module_says_so():
    scale = Scale()
    scale.register_full_backward_hook(lambda *_: None)
    output = scale(leaf(1))
    del scale
    with pytest.raises(RuntimeError, match="no longer exists"):
        output.backward()


def test_global_hooks_run_for_every_module_before_its_own():
    model, log, hooks = nn.Sequential(nn.Tanh()), [], nn.modules.module
    model.register_forward_hook(lambda *_: log.append("own"))
    with (
        hooks.register_module_forward_pre_hook(
            lambda m, args: log.append(f"before {m._get_name()}")
        ),
        hooks.register_module_forward_hook(lambda m, args, y: log.append(f"after {m._get_name()}")),
        hooks.register_module_full_backward_hook(lambda m, *_: log.append(f"back {m._get_name()}")),
    ):
        model(tallow.ones(1, requires_grad=True)).backward()
    model(tallow.ones(1))
    assert ", ".join(log) == (
        "before Sequential, before Tanh, after Tanh, after Sequential, own, "
        "back Tanh, back Sequential, own"
    )


def test_a_registration_hook_may_replace_a_new_member():
    hooks = nn.modules.module
    with hooks.register_module_buffer_registration_hook(lambda m, name, x: x.double()):
        layer = nn.BatchNorm1d(2)
    assert layer.running_mean.dtype == tallow.float64 and layer.weight.dtype == tallow.float32


def test_the_older_backward_hook_serves_a_layer_that_works_in_place():
    relu, x = nn.ReLU(inplace=True), tallow.tensor([1.0, 2, -3], requires_grad=True)
    relu.register_backward_hook(lambda m, grad_input, grad_output: (grad_input[0].clamp(min=0),))
    relu(x * 1).backward(tallow.tensor([-1.0, 5, 7]))
    assert x.grad.tolist() == [0, 5, 0]


def test_the_older_state_dict_hooks_may_replace_the_dict_and_do_without_the_module():
    layer = nn.PReLU()
    layer._register_state_dict_hook(lambda m, state, *_: {"slope": state["weight"] * 2})
    layer._register_load_state_dict_pre_hook(
        lambda state, *_: state.update(weight=state.pop("slope"))
    )
    layer.load_state_dict(layer.state_dict())
    assert layer.weight.item() == 0.5
    layer.register_state_dict_post_hook(lambda m, state, *_: state)
    with pytest.raises(RuntimeError, match="returns None"):
        layer.state_dict()
