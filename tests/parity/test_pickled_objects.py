"""Layers, optimisers and schedules that are pickled whole in one library go on in the other."""

import functools
import importlib
import io
import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from layer_rows import IMAGE, LAYERS

import tallow

pytestmark = pytest.mark.filterwarnings("ignore")

DIRECTIONS = [
    pytest.param(tallow, torch, id="to-pytorch"),
    pytest.param(torch, tallow, id="from-pytorch"),
]
both_ways = pytest.mark.parametrize(("source", "target"), DIRECTIONS)


def sub(T, name):
    return importlib.import_module(f"{T.__name__}.{name}")


def carried(value, source, target, protocol=2):
    file = io.BytesIO()
    source.save(value, file, pickle_protocol=protocol)
    file.seek(0)
    return target.load(file, weights_only=False)


def converted(T, value):
    if isinstance(value, np.ndarray):
        return T.tensor(value)
    return value


def noise(T, shape):
    return T.tensor(np.asarray(np.random.default_rng(len(shape)).standard_normal(tuple(shape))))


def work_of(T, layer, inputs=(IMAGE,)):
    """Outputs, gradients and state, after a call in training and one in evaluation."""
    seen = []
    for training in (True, False):
        given = [noise(T, x) if isinstance(x, tuple) else converted(T, x) for x in inputs]
        result = layer.train(training)(*given)
        output = result[0] if isinstance(result, tuple) else result
        if output.requires_grad:
            output.backward(noise(T, output.shape))
        seen.append(output)
    gradients = {name: p.grad for name, p in layer.named_parameters() if p.grad is not None}
    layer.load_state_dict(layer.state_dict())
    tensors = {"train": seen[0], "eval": seen[1], **layer.state_dict()}
    tensors |= {f"grad of {name}": grad for name, grad in gradients.items()}
    return repr(layer), {name: each.detach().numpy() for name, each in tensors.items()}


def assert_same_work(got, expected):
    assert got[0] == expected[0] and got[1].keys() == expected[1].keys()
    for name, values in expected[1].items():
        np.testing.assert_allclose(got[1][name], values, 1e-7, 1e-9, err_msg=name, strict=True)


def layer_of(T, name, args, options):
    options = {key: converted(T, value) for key, value in options.items()}
    return getattr(T.nn, name)(*(converted(T, each) for each in args), **options).double()


@both_ways
@pytest.mark.parametrize("row", LAYERS, ids=lambda row: row[0])
def test_a_layer_goes_on(row, source, target):
    name, args, options, inputs = row
    layer = layer_of(source, name, args, options)
    moved = carried(layer, source, target)
    assert type(moved) is getattr(target.nn, name)
    if name.startswith("Lazy"):
        # Each library draws other starting values, so both are given the same by their load hook.
        model = layer_of(source, name, args, options)
        work_of(source, model, inputs)
        layer.load_state_dict(model.state_dict())
        moved.double()  # PyTorch pickles a tensor that has no shape without its dtype
        moved.load_state_dict(carried(model.state_dict(), source, target))
        layer.num_features = moved.num_features = 4  # which its norms do not learn by loading
        got, expected = work_of(target, moved, inputs), work_of(source, layer, inputs)
        assert type(moved).__name__ == type(layer).__name__ == name.removeprefix("Lazy")
        assert_same_work(("", got[1]), ("", expected[1]))
    else:
        assert_same_work(work_of(target, moved, inputs), work_of(source, layer, inputs))


def conv(T):
    return T.nn.Conv2d(4, 2, 3).double()


def pruned(*steps):
    def make(T):
        layer = conv(T)
        for name, *arguments in steps:
            arguments = [converted(T, each) for each in arguments]
            getattr(sub(T, "nn.utils.prune"), name)(layer, "weight", *arguments)
        return layer

    return make


def halve_input(module, args):
    return args[0] / 2


def add_one(module, args, kwargs, output):
    return output + 1


def double_gradient(module, grad_input, grad_output):
    return tuple(None if grad is None else 2 * grad for grad in grad_input)


def double_saved(module, state_dict, prefix, local_metadata):
    state_dict[prefix + "bias"] = state_dict[prefix + "bias"] * 2


def negate_loaded(module, state_dict, prefix, *rest):
    state_dict[prefix + "bias"] = -state_dict[prefix + "bias"]


def hooked(T):
    model = T.nn.Sequential(conv(T), T.nn.Tanh(), T.nn.Sigmoid())
    model.register_forward_pre_hook(halve_input)
    model.register_forward_hook(add_one, with_kwargs=True)
    model[0].register_state_dict_post_hook(double_saved)
    model[0].register_load_state_dict_pre_hook(negate_loaded)
    model[1].register_full_backward_hook(double_gradient)
    model[2].register_backward_hook(double_gradient)
    return model


COMPOSED = {
    "Sequential": lambda T: T.nn.Sequential(conv(T), T.nn.BatchNorm2d(2), T.nn.ReLU()).double(),
    "SyncBatchNorm": lambda T: T.nn.SyncBatchNorm(4).double(),
    "DataParallel": lambda T: T.nn.DataParallel(conv(T)),
    "AveragedModel": lambda T: T.optim.swa_utils.AveragedModel(conv(T)),
    "compiled": lambda T: T.compile(conv(T), backend="eager"),
    "hooks": hooked,
    "spectral_norm": lambda T: T.nn.utils.spectral_norm(conv(T), n_power_iterations=2),
    "weight_norm": lambda T: T.nn.utils.weight_norm(conv(T)),
    "identity": pruned(["identity"]),
    "l1": pruned(["l1_unstructured", 0.5]),
    "random": pruned(["random_unstructured", 7]),
    "ln": pruned(["ln_structured", 0.5, 2, 1]),
    "random slices": pruned(["random_structured", 1, 0]),
    "mask": pruned(["custom_from_mask", np.arange(72).reshape(2, 4, 3, 3) % 3 > 0]),
    "pruned thrice": pruned(["l1_unstructured", 0.2], ["ln_structured", 1, 1, 1], ["identity"]),
}


@pytest.fixture(autouse=True)
def without_compiling():
    with torch.compiler.set_stance("force_eager"):
        yield


@both_ways
@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("name", COMPOSED)
def test_a_composed_model_goes_on_and_comes_back(name, protocol, source, target):
    model = COMPOSED[name](source)
    moved = carried(model, source, target, protocol)
    back = carried(moved, target, source, protocol)
    expected = work_of(source, model)
    assert_same_work(work_of(target, moved), expected)
    assert_same_work(work_of(source, back), expected)
    moved.register_forward_hook(add_one, prepend=True).remove()


def test_a_model_compiled_for_pytorchs_default_backend_loads():
    model = torch.compile(conv(torch))
    assert_same_work(work_of(tallow, carried(model, torch, tallow)), work_of(torch, model))


@both_ways
@pytest.mark.parametrize(
    ("name", "undo"),
    [
        ("spectral_norm", lambda T, layer: T.nn.utils.remove_spectral_norm(layer)),
        ("weight_norm", lambda T, layer: T.nn.utils.remove_weight_norm(layer)),
        ("pruned thrice", lambda T, layer: sub(T, "nn.utils.prune").remove(layer, "weight")),
        ("l1", lambda T, layer: sub(T, "nn.utils.prune").l1_unstructured(layer, "weight", 3)),
    ],
)
def test_a_hook_from_the_other_library_can_be_worked_on(name, undo, source, target):
    layer = COMPOSED[name](source)
    moved = undo(target, carried(layer, source, target))
    undo(source, layer)
    assert list(moved.state_dict()) == list(layer.state_dict())
    assert len(moved._forward_pre_hooks) == len(layer._forward_pre_hooks)
    ours, theirs = moved(noise(target, IMAGE)), layer(noise(source, IMAGE))
    np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), 1e-9, 1e-11)


@pytest.mark.parametrize("wrap", ["weight_norm", "spectral_norm"])
def test_a_parametrized_layer_goes_to_pytorch_which_cannot_pickle_its_own(wrap):
    layer = getattr(tallow.nn.utils.parametrizations, wrap)(conv(tallow))
    tallow.nn.utils.parametrize.register_parametrization(layer, "bias", tallow.nn.Tanh())
    moved = carried(layer, tallow, torch)
    assert_same_work(work_of(torch, moved), work_of(tallow, layer))
    for name in ("weight", "bias"):
        torch.nn.utils.parametrize.remove_parametrizations(moved, name)
    assert type(moved) is torch.nn.Conv2d


@pytest.mark.parametrize(
    "maker", ["swa_avg_fn", "swa_multi_avg_fn", "ema_avg_fn", "ema_multi_avg_fn"]
)
def test_an_averaging_function_goes_to_pytorch_which_cannot_pickle_its_own(maker):
    swa, model = tallow.optim.swa_utils, conv(tallow)
    function = getattr(swa, f"get_{maker}")(*[0.75] * maker.startswith("ema"))
    average = swa.AveragedModel(model, **{maker[4:]: function})
    average.update_parameters(conv(tallow))
    moved, moved_model = carried((average, model), tallow, torch)
    average.update_parameters(model)
    moved.update_parameters(moved_model)
    assert_same_work(work_of(torch, moved), work_of(tallow, average))


@both_ways
def test_containers_can_be_added_to(source, target):
    def grown(T, held):
        modules, named_modules, parameters, named_parameters = held
        modules.insert(0, T.nn.Tanh())
        named_modules["b"] = T.nn.Tanh()
        parameters.append(T.ones(1))
        named_parameters["b"] = T.ones(1)
        return repr(held).replace("tallow", "torch"), list(held.state_dict())

    nn = source.nn
    held = nn.ModuleList([nn.ModuleList([conv(source)]), nn.ModuleDict({"a": conv(source)})])
    held += [nn.ParameterList([source.ones(2)]), nn.ParameterDict({"a": source.ones(3)})]
    assert grown(target, carried(held, source, target)) == grown(source, held)


@pytest.mark.parametrize(
    ("name", "args", "lacking"),
    [
        ("Conv2d", (4, 2, 3), "padding_mode _reversed_padding_repeated_twice"),
        ("ConvTranspose2d", (4, 2, 3), "padding_mode _reversed_padding_repeated_twice"),
        ("AvgPool3d", (2,), "padding ceil_mode count_include_pad"),
        ("Softmax", (), "dim"),
        ("Softmin", (), "dim"),
        ("LogSoftmax", (), "dim"),
        ("Upsample", (None, 1.7, "bilinear"), "recompute_scale_factor"),
        ("MultiheadAttention", (4, 2), "_qkv_same_embed_dim"),
        ("BatchNorm2d", (4,), "_non_persistent_buffers_set _forward_pre_hooks _state_dict_hooks"),
    ],
)
def test_an_old_layer_gets_the_defaults_that_pytorch_gives_it(name, args, lacking):
    layer = layer_of(torch, name, args, {})
    for attribute in lacking.split():
        del vars(layer)[attribute]
    inputs = [(3, 2, 4)] * 3 if name == "MultiheadAttention" else [IMAGE]
    ours, theirs = (work_of(T, carried(layer, torch, T), inputs) for T in (tallow, torch))
    assert_same_work(ours, theirs)


def test_a_layer_that_holds_the_oldest_dispatcher_loads_and_goes_back():
    class Backend:
        def __reduce__(self):
            return sub(torch, "nn.backends.thnn")._get_thnn_function_backend, ()

    layer = conv(torch)
    layer._backend = Backend()
    back = carried(carried(layer, torch, tallow), tallow, torch)
    assert_same_work(work_of(torch, back), work_of(torch, layer))


def test_spectral_norm_state_without_the_second_vector_loads():
    old = torch.nn.utils.spectral_norm(conv(torch))
    old(noise(torch, IMAGE))
    state = dict(old.state_dict(), weight=old.weight.detach())
    del state["weight_v"]

    def outputs(T):
        layer = T.nn.utils.spectral_norm(conv(T))
        layer.load_state_dict(carried(state, torch, T))
        return [
            layer.train(mode)(noise(T, IMAGE)).detach().numpy() for mode in (False, True, False)
        ]

    np.testing.assert_allclose(outputs(tallow), outputs(torch), 1e-9, 1e-11)


OPTIMISERS = [
    *(
        (name, {})
        for name in sorted(set(tallow.optim.__all__) - {"Optimizer", "lr_scheduler", "swa_utils"})
    ),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
]


def descend(optimizer, steps=3):
    (weight,) = optimizer.param_groups[0]["params"]

    def closure():
        optimizer.zero_grad()
        loss = (weight - 2).pow(4).sum() / 64
        loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return weight.tolist()


def optimizer_of(T, name="SGD", **options):
    options |= {"max_iter": 2, "max_eval": 3} if name == "LBFGS" else {}
    return getattr(T.optim, name)([T.nn.Parameter(noise(T, (5,)))], lr=0.05, **options)


@both_ways
@pytest.mark.parametrize(("name", "options"), OPTIMISERS, ids=str)
def test_an_optimiser_goes_on(name, options, source, target):
    optimizer = optimizer_of(source, name, **options)
    descend(optimizer)
    moved = carried(optimizer, source, target)
    assert descend(moved) == pytest.approx(descend(optimizer), rel=1e-6)


@pytest.mark.parametrize("how", ["whole", "state"])
@pytest.mark.parametrize(
    "name", [name for name, options in OPTIMISERS if not options and name != "LBFGS"]
)
def test_an_old_optimiser_gets_the_defaults_that_pytorch_gives_it(name, how):
    old = optimizer_of(torch, name)
    descend(old)
    later = "maximize foreach differentiable capturable fused decoupled_weight_decay amsgrad"
    later += {"SGD": " nesterov", "RMSprop": " momentum centered"}.get(name, "")
    for options in (old.defaults, *old.param_groups):
        for option in later.split():
            options.pop(option, None)
    for state in old.state.values():
        state.update({key: float(state[key]) for key in state.keys() & {"step", "mu_product"}})

    def resumed(T):
        if how == "whole":
            optimizer = carried(old, torch, T)
        else:
            optimizer = optimizer_of(T, name, maximize=True)
            T.optim.lr_scheduler.StepLR(optimizer, 2)
            optimizer.load_state_dict(carried(old.state_dict(), torch, T))
        kinds = {
            key: T.is_tensor(value) for s in optimizer.state.values() for key, value in s.items()
        }
        return optimizer.state_dict()["param_groups"], kinds, descend(optimizer)

    ours, theirs = resumed(tallow), resumed(torch)
    assert ours[:2] == theirs[:2] and ours[2] == pytest.approx(theirs[2], rel=1e-6)


SCHEDULES = {
    "ChainedScheduler": lambda L, o: L.ChainedScheduler([L.ConstantLR(o), L.StepLR(o, 2)]),
    "ConstantLR": lambda L, o: L.ConstantLR(o, 0.5, 4),
    "CosineAnnealingLR": lambda L, o: L.CosineAnnealingLR(o, 6, 0.01),
    "CosineAnnealingWarmRestarts": lambda L, o: L.CosineAnnealingWarmRestarts(o, 2, 2),
    "CyclicLR": lambda L, o: L.CyclicLR(o, 0.01, 0.1, 2),
    "CyclicLR triangular2": lambda L, o: L.CyclicLR(o, 0.01, 0.1, 1, 2, "triangular2"),
    "CyclicLR exp_range": lambda L, o: L.CyclicLR(o, 0.01, 0.1, 2, 1, "exp_range", 0.9),
    "CyclicLR scale_fn": lambda L, o: L.CyclicLR(o, 0.01, 0.1, 2, scale_fn=math.erf),
    "ExponentialLR": lambda L, o: L.ExponentialLR(o, 0.9),
    "LambdaLR": lambda L, o: L.LambdaLR(o, functools.partial(math.pow, 0.9)),
    "LinearLR": lambda L, o: L.LinearLR(o, 0.25, 0.75, 4),
    "MultiStepLR": lambda L, o: L.MultiStepLR(o, [1, 4, 4], 0.5),
    "MultiplicativeLR": lambda L, o: L.MultiplicativeLR(o, math.tanh),
    "OneCycleLR": lambda L, o: L.OneCycleLR(o, 0.1, 10),
    "OneCycleLR linear": lambda L, o: L.OneCycleLR(o, 0.1, 10, anneal_strategy="linear"),
    "PolynomialLR": lambda L, o: L.PolynomialLR(o, 6, 2.0),
    "ReduceLROnPlateau": lambda L, o: L.ReduceLROnPlateau(o, patience=2, cooldown=1),
    "SequentialLR": lambda L, o: L.SequentialLR(o, [L.LinearLR(o), L.StepLR(o, 1, 0.5)], [4]),
    "SequentialLR from 0": lambda L, o: L.SequentialLR(o, [L.LinearLR(o), L.StepLR(o, 1)], [0]),
    "StepLR": lambda L, o: L.StepLR(o, 2, 0.5),
    "SWALR": lambda L, o: L.SWALR(o, 0.01, 4),
    "SWALR linear": lambda L, o: L.SWALR(o, 0.01, 4, "linear"),
}


def schedule_of(T, name):
    home = T.optim.swa_utils if "SWALR" in name else T.optim.lr_scheduler
    schedule = SCHEDULES[name](home, optimizer_of(T, momentum=0.5))
    follow(schedule, 2)
    return schedule


def follow(schedule, steps=6):
    history = []
    for _ in range(steps):
        history += descend(schedule.optimizer, 1)
        schedule.step(*[1.0] * (type(schedule).__name__ == "ReduceLROnPlateau"))
        history += [*schedule.get_last_lr(), schedule.optimizer.param_groups[0]["momentum"]]
    return history


def test_every_schedule_has_a_row():
    assert {name.split()[0] for name in SCHEDULES} == {
        *tallow.optim.lr_scheduler.__all__,
        "SWALR",
    } - {"LRScheduler"}


@both_ways
@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_goes_on(name, protocol, source, target):
    moved = carried(schedule_of(source, name), source, target, protocol)
    assert follow(moved) == pytest.approx(follow(schedule_of(target, name)), rel=1e-10)


def test_a_one_cycle_schedule_that_holds_its_method_goes_on():
    old = schedule_of(torch, "OneCycleLR linear")
    old.anneal_func = old._annealing_linear
    del old._anneal_func_type
    assert follow(carried(old, torch, tallow)) == pytest.approx(follow(old), rel=1e-10)


@both_ways
def test_a_loader_goes_on(source, target):
    data = source.utils.data
    rows = data.Subset(data.ConcatDataset([data.TensorDataset(source.arange(5))] * 2), range(7))
    moved = carried(data.DataLoader(rows, 4), source, target)
    assert len(moved) == 2 and [b.tolist() for (b,) in moved] == [[0, 1, 2, 3], [4, 0, 1]]


TAKE_A_TURN = """
import importlib, os, sys
T, path = importlib.import_module(sys.argv[1]), sys.argv[2]
importlib.import_module(f"{sys.argv[1]}.distributed").init_process_group(
    "gloo", f"file://{path}.{os.getpid()}", rank=0, world_size=1
)
if os.path.exists(path):
    model = T.load(path, weights_only=False)
else:
    layers = T.nn.Sequential(T.nn.BatchNorm1d(1), T.nn.PReLU(init=0.5))
    model = T.nn.parallel.DistributedDataParallel(layers)
for _ in range(2):
    model.zero_grad()
    model(T.tensor([[-1.0], [1.0]])).sum().backward()
    T.optim.SGD(model.module[1].parameters(), 1.0).step()
print(round(model.module[1].weight.item(), 3))
T.save(model, path)
"""


@both_ways
def test_a_distributed_model_goes_on_and_comes_back(source, target, tmp_path):
    def take_a_turn(T):
        command = [sys.executable, "-c", TAKE_A_TURN, T.__name__, tmp_path / "model.pt"]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        output = subprocess.check_output(command, env=environment, text=True, timeout=200)
        return float(output.splitlines()[-1])

    assert [take_a_turn(T) for T in (source, target, source)] == [2.5, 4.5, 6.5]


def test_a_plain_pickle_of_a_handle_removes_the_hook_of_its_own_copy():
    layer = tallow.nn.Tanh()
    twin, handle = pickle.loads(pickle.dumps((layer, layer.register_forward_pre_hook(halve_input))))
    handle.remove()
    assert layer._forward_pre_hooks and not twin._forward_pre_hooks


@pytest.mark.parametrize(("name", "dtype"), [("finfo", "bfloat16"), ("iinfo", "int16")])
def test_limits_go_to_pytorch_which_cannot_pickle_its_own(name, dtype):
    ours, theirs = (getattr(T, name)(getattr(T, dtype)) for T in (tallow, torch))
    assert carried(ours, tallow, torch) == theirs and carried(ours, tallow, tallow) == ours


@both_ways
@pytest.mark.parametrize(
    "mode",
    [
        *("no_grad()", "enable_grad()", "inference_mode()", "inference_mode(False)"),
        *("set_grad_enabled(False)", "set_grad_enabled(True)", "set_multithreading_enabled(True)"),
        *("detect_anomaly()", "set_detect_anomaly(False)"),
    ],
)
def test_a_mode_goes_on(mode, source, target):
    def switches(T):
        return T.is_grad_enabled(), T.is_inference_mode_enabled(), T.is_anomaly_enabled()

    def inside(T, manager):
        with manager:
            seen = switches(T)
        return seen, switches(T)

    with source.enable_grad():
        original = eval(mode, vars(source.autograd))
    moved = carried(original, source, target)
    back = carried(moved, target, source)
    expected = inside(target, eval(mode, vars(target.autograd)))
    assert inside(target, moved) == inside(source, back) == expected


@both_ways
@pytest.mark.parametrize("make", ["autocast", "cpu.amp.autocast"])
@pytest.mark.parametrize("enabled", [True, False])
def test_an_autocast_block_goes_on(make, enabled, source, target):
    block = functools.reduce(getattr, make.split("."), source)(
        *["cpu"] * (make == "autocast"), dtype=source.float16, enabled=enabled, cache_enabled=False
    )
    with block:  # PyTorch's gains attributes when it is entered
        pass
    with carried(block, source, target):
        product = target.ones(1, 1) @ target.ones(1, 1)
        assert product.dtype == (target.float16 if enabled else target.float32)
        assert not target.is_autocast_cache_enabled()
