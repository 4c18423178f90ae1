"""Users subclass these classes, so which of their methods call which is part of the API.

A spy overrides each method of a class, and notes the calls that reach it in both libraries.
"""

import copy
import importlib
import inspect
import itertools
import pickle

import numpy as np
import pytest
import torch
from layer_rows import LAYERS
from test_pickled_objects import OPTIMISERS, SCHEDULES, converted, descend, noise, sub

import tallow

pytestmark = pytest.mark.filterwarnings("ignore")

# The private methods that programs are known to override.
PRIVATE = """_apply _call_impl _named_members _save_to_state_dict _load_from_state_dict
    _conv_forward _output_padding _check_input_dim _apply_instance_norm _handle_no_batch_input
    _reset_parameters _get_abs_string_index
    _fill_padding_idx_with_zero _infer_parameters _lazy_load_hook _get_item_by_idx _get_iterator
    _register_load_state_dict_pre_hook _initial_step _update_lr _get_closed_form_lr _reduce_lr
    _is_better _reset _init_is_better _anneal_func _init_scale_fn _gather_flat_grad _add_grad
    _unscale_grads_ _maybe_opt_step"""
SPECIAL = """len iter getitem getitems setitem delitem contains reversed iadd imul mul
    getstate setstate call"""
WATCHED = {*PRIVATE.split(), *(f"__{name}__" for name in SPECIAL.split())}


def is_own_method(member):
    """Module's calls are written in C."""
    owner = inspect.ismethoddescriptor(member) and getattr(member, "__objclass__", None)
    return inspect.isfunction(member) or owner is tallow.nn.Module


def spy_on(cls, calls, also=()):
    def noting(name, method):
        def override(self, *args, **kwargs):
            calls.append(name)
            return method(self, *args, **kwargs)

        return override

    members = {
        name: noting(name, method)
        for name in dir(cls)
        if (name[0] != "_" or name in WATCHED or name in also)
        and not name.endswith("extra_state")  # overriding these two switches them on
        and is_own_method(method := inspect.getattr_static(cls, name))
    }
    return type(cls.__name__, (cls,), members)


def traces(T, cls, make, actions, also=()):
    """For making an object and for each action on a new one, the methods that were called."""
    calls = []
    spy = spy_on(cls, calls, also)
    make(spy)
    found = {"making": calls[:]}
    for action in actions:
        scope = {"T": T, "nn": T.nn, "copy": copy, "descend": descend, "x": make(spy)}
        calls.clear()
        exec(action, scope)
        found[action] = calls[:]
    return found


def assert_same_calls(trace):
    """The same methods, in the order of their first calls. How often a length is asked may vary."""

    def outline(T):
        return {
            action: [name for name in dict.fromkeys(calls) if name != "__len__"]
            + ["__len__"] * ("__len__" in calls)
            for action, calls in trace(T).items()
        }

    ours, theirs = outline(tallow), outline(torch)
    differing = {
        action: (ours[action], calls) for action, calls in theirs.items() if ours[action] != calls
    }
    assert not differing, str(differing)


ON_A_MODULE = """
    x.new = nn.Tanh() | x.child = nn.Tanh() | x.child = None | x.buffer = nn.Tanh()
    x.new = nn.Parameter(T.ones(1)) | x.weight = nn.Parameter(T.ones(1)) | x.weight = None
    x.child = nn.Parameter(T.ones(1)) | x.buffer = nn.Parameter(T.ones(1))
    x.buffer = T.ones(1) | x.buffer = None | x.new = nn.Buffer(T.ones(1)) | x.new = 3
    del x.child | del x.weight | del x.buffer | x.register_module("new", nn.Tanh())
    x(T.ones(1)) | x.register_forward_hook(lambda *_: None); x(T.ones(1))
    x.cpu() | x.float() | x.double() | x.half() | x.bfloat16() | x.to("cpu") | x.type(T.float64)
    x.to_empty(device="cpu") | x.share_memory() | x.eval() | x.train() | x.zero_grad()
    x.requires_grad_(False) | x.apply(id) | [*x.modules()] | [*x.children()] | [*x.parameters()]
    [*x.buffers()] | [*x.parameters(False)] | x.get_submodule("child") | x.get_parameter("weight")
    x.get_buffer("buffer") | x.set_submodule("child", nn.Tanh()) | repr(x) | dir(x)
    x.state_dict() | x.load_state_dict(x.state_dict())
    x.load_state_dict(x.state_dict(), assign=True)
    x.register_load_state_dict_pre_hook(print) | copy.deepcopy(x) | copy.copy(x)
    [*nn.Sequential(x).modules()] | [*nn.Sequential(x).parameters()]
    nn.Sequential(x).double().eval()
    nn.Sequential(x)(T.ones(1)) | p = nn.Sequential(x); p.load_state_dict(p.state_dict())
"""


def listed(text):
    return [action.strip() for line in text.strip().splitlines() for action in line.split(" | ")]


def test_a_module_calls_what_pytorchs_does():
    def trace(T):
        class Model(T.nn.Module):
            def __init__(self):
                super().__init__()
                self.weight, self.child = T.nn.Parameter(T.ones(1)), T.nn.Linear(1, 1)
                self.register_buffer("buffer", T.ones(1))

            def forward(self, x):
                return self.child(x)

        return traces(T, Model, lambda cls: cls(), listed(ON_A_MODULE), ["__delattr__"])

    assert_same_calls(trace)


def test_assigning_a_child_or_a_plain_value_reads_no_attribute():
    def trace(T):
        actions = ["x.new = nn.Tanh()", "x.new = 3", "x.new = None"]
        return traces(T, T.nn.Module, lambda cls: cls(), actions, ["__getattr__", "__setattr__"])

    assert_same_calls(trace)


SEQUENCE = """
    x[0] | x[-1] | x[:1] | x[0] = nn.Tanh() | del x[0] | del x[:1] | x.pop(0) | x.append(nn.Tanh())
    x.insert(0, nn.Tanh()) | x.extend([nn.Tanh()]) | x += nn.Sequential(nn.Tanh()) | [*iter(x)]
    x.eval() | x.state_dict() | type(x)()
"""
MAPPING = """
    x["a"] | x["c"] = {0} | del x["a"] | x.pop("a") | x.update(dict(c={0})) | x.update([("c", {0})])
    x.clear() | [*x.keys()] | [*x.values()] | [*x.items()] | "a" in x | repr(x) | type(x)()
"""
CONTAINERS = {
    "Sequential": (
        lambda T, cls: cls(T.nn.Tanh(), T.nn.ReLU()),
        SEQUENCE + "x(T.ones(1)) | x *= 2 | repr(x)",
    ),
    "ModuleList": (lambda T, cls: cls([T.nn.Tanh(), T.nn.ReLU()]), SEQUENCE),
    "ModuleDict": (lambda T, cls: cls({"a": T.nn.Tanh()}), MAPPING.format("nn.Tanh()")),
    "ParameterList": (
        lambda T, cls: cls([T.ones(1), T.ones(2)]),
        """x[0] | x[:1] | x[0] = T.ones(1) | x.append(T.ones(1)) | x.extend([T.ones(1)])
        x += [T.ones(1)] | [*iter(x)] | repr(x) | type(x)()""",
    ),
    "ParameterDict": (
        lambda T, cls: cls({"a": T.ones(1)}),
        MAPPING.format("T.ones(1)")
        + """x.get("a") | x.setdefault("c", T.ones(1)) | x.popitem() | x.copy() | x |= dict(c=1)""",
    ),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_container_calls_what_pytorchs_does(name):
    make, actions = CONTAINERS[name]
    assert_same_calls(
        lambda T: traces(T, getattr(T.nn, name), lambda cls: make(T, cls), listed(actions))
    )


@pytest.mark.parametrize("row", LAYERS, ids=lambda row: row[0])
def test_a_layer_calls_what_pytorchs_does(row):
    name, args, options, inputs = row

    def trace(T):
        calls = []
        spy = spy_on(getattr(T.nn, name), calls)
        keywords = {key: converted(T, value) for key, value in options.items()}
        layer = spy(*(converted(T, each) for each in args), **keywords)
        found = {"making": sorted(calls)}
        layer.double()
        calls.clear()
        layer(*(noise(T, x) if isinstance(x, tuple) else converted(T, x) for x in inputs))
        # PyTorch's circular paddings have a private check of their own.
        found["calling"] = [c for c in calls if not (c == "_check_input_dim" and "Pad" in name)]
        return found

    assert_same_calls(trace)


@pytest.mark.parametrize(("name", "options"), OPTIMISERS, ids=str)
def test_an_optimiser_calls_what_pytorchs_does(name, options):
    actions = listed("descend(x) | x.load_state_dict(x.state_dict()) | copy.deepcopy(x) | repr(x)")

    def trace(T):
        def make(cls):
            return cls([T.nn.Parameter(T.ones(2))], **options)

        return traces(T, getattr(T.optim, name), make, actions)

    assert_same_calls(trace)


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_calls_what_pytorchs_does(name):
    kind = name.split()[0]
    step = "x.step(1.0)" if kind == "ReduceLROnPlateau" else "x.step()"
    actions = [f"for _ in range(5): {step}", "x.get_last_lr()"]
    if "scale_fn" not in name and kind != "MultiplicativeLR":  # PyTorch needs their __dict__
        actions.append("x.load_state_dict(x.state_dict())")
    if kind not in ("ReduceLROnPlateau", "SequentialLR", "ChainedScheduler"):
        actions.append("x.step(3)")

    def trace(T):
        home = T.optim.swa_utils if kind == "SWALR" else T.optim.lr_scheduler

        def make(cls):
            scope = type("Scope", (), vars(home) | {kind: cls})
            return SCHEDULES[name](scope, T.optim.SGD([T.nn.Parameter(T.ones(1))], 0.1, 0.5))

        return traces(T, getattr(home, kind), make, actions)

    assert_same_calls(trace)


def rows(T):
    return T.utils.data.TensorDataset(T.arange(4))


def stream(T):
    return type("Stream", (T.utils.data.IterableDataset,), {"__iter__": lambda _: iter([1, 2])})()


LOAD = "[*T.utils.data.DataLoader(x, 2)] | [*T.utils.data.DataLoader(x, 2, True)] | x[1]"
SAMPLE = "[*T.utils.data.DataLoader(range(4), 2, sampler=x)] | next(iter(x))"
TRAIN = """p = nn.Parameter(T.ones(1)); o = T.optim.SGD([p]); \
x.scale(p).backward(); x.step(o); x.update()
    x.load_state_dict(x.state_dict()) | copy.copy(x)"""
OTHERS = {
    "utils.data.TensorDataset": (lambda T, cls: cls(T.arange(4)), LOAD),
    "utils.data.StackDataset": (lambda T, cls: cls(rows(T), rows(T)), LOAD),
    "utils.data.ConcatDataset": (lambda T, cls: cls([rows(T)] * 2), LOAD + " | x[-1]"),
    "utils.data.Subset": (lambda T, cls: cls(rows(T), [0, 2]), LOAD),
    "utils.data.ChainDataset": (
        lambda T, cls: cls([stream(T)]),
        "[*iter(T.utils.data.DataLoader(x, 2))]",
    ),
    "utils.data.SequentialSampler": (lambda T, cls: cls(range(4)), SAMPLE),
    "utils.data.RandomSampler": (lambda T, cls: cls(range(4)), SAMPLE),
    "utils.data.SubsetRandomSampler": (lambda T, cls: cls(range(4)), SAMPLE),
    "utils.data.WeightedRandomSampler": (lambda T, cls: cls([1, 2], 4), SAMPLE),
    "utils.data.DistributedSampler": (lambda T, cls: cls(range(4), 2, 0), SAMPLE),
    "utils.data.BatchSampler": (
        lambda T, cls: cls(range(4), 2, False),
        "[*T.utils.data.DataLoader(range(4), batch_sampler=x)]",
    ),
    "utils.data.DataLoader": (lambda T, cls: cls(rows(T), 2), "[*iter(x)] | len(x)"),
    "utils.data.DataLoader of workers": (
        lambda T, cls: cls(rows(T), 2, num_workers=1, persistent_workers=True),
        "[*iter(x)]; [*iter(x)]",
    ),
    "nn.DataParallel": (lambda T, cls: cls(T.nn.Tanh()), "x(T.ones(1))"),
    "optim.swa_utils.AveragedModel": (
        lambda T, cls: cls(T.nn.Linear(1, 1), "cpu", use_buffers=True),
        "x.update_parameters(nn.Linear(1, 1)); x(T.ones(1))",
    ),
    "amp.GradScaler": (lambda T, cls: cls("cpu"), TRAIN),
    "nn.utils.prune.L1Unstructured": (
        lambda T, cls: cls(0.5),
        """x.prune(T.ones(2)) | m = nn.Linear(2, 2); x.apply(m, "weight", 1); m(T.ones(2))
        m = nn.Linear(2, 2); x.apply(m, "bias", 1); T.nn.utils.prune.remove(m, "bias")""",
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_another_class_calls_what_pytorchs_does(name):
    home, _, kind = name.split()[0].rpartition(".")
    make, actions = OTHERS[name]
    assert_same_calls(
        lambda T: traces(T, getattr(sub(T, home), kind), lambda cls: make(T, cls), listed(actions))
    )


def classes_in(T):
    homes = "nn nn.utils.prune nn.utils.parametrize optim optim.lr_scheduler optim.swa_utils"
    for home in [*homes.split(), "utils.data", "amp", "nn.parallel"]:
        for name in dir(package := importlib.import_module(f"{T.__name__}.{home}")):
            if name[0].isupper() and inspect.isclass(cls := getattr(package, name)):
                yield f"{home}.{name}", cls


def test_a_private_member_that_pytorch_lacks_cannot_be_overridden_by_chance():
    theirs = dict(classes_in(torch))
    known = {name for cls in theirs.values() for name in dir(cls)}
    known |= vars(torch.nn.RNN(1, 1)).keys()  # its list of weights is a property here
    unmarked = {
        f"{path}.{name}"
        for path, cls in classes_in(tallow)
        if path in theirs and not issubclass(cls, tallow.Tensor)
        for name in dir(cls)
        if name[0] == "_" and not name.startswith(("__", "_tl_")) and name not in known
    }
    assert unmarked == set()


@pytest.mark.parametrize(("name", "options"), [r for r in OPTIMISERS if r[0] != "LBFGS"], ids=str)
def test_a_group_may_hold_options_that_a_constructor_refuses(name, options):
    changes = [{"lr": -1e-19}, {"lr": -0.01}, {"weight_decay": -0.1}, {"rho": 0.0}]
    changes += [{"momentum": -0.5}, {"momentum": 0}, {"dampening": 0.5}, {"lr_decay": -0.01}]
    changes += [{"betas": [-0.1, 0.9]}, {"etas": (0.5, 0.9)}, {"lr": np.float32(0.25)}]
    flags = ["nesterov", "maximize", "amsgrad", "centered", "decoupled_weight_decay"]
    changes += [{flag: value} for flag, value in itertools.product(flags, (None, 0, 1.0, "yes"))]

    def path(T, change):
        group = {"params": [T.nn.Parameter(noise(T, (5,)))], **change}
        optimizer = getattr(T.optim, name)([group], **options)
        descend(optimizer, 2)
        optimizer.load_state_dict(optimizer.state_dict())
        return descend(optimizer, 2)

    for change in changes:
        assert path(tallow, change) == pytest.approx(path(torch, change), rel=1e-6), change


def test_an_optimiser_is_pickled_without_a_subclasss_attributes():
    for T in (tallow, torch):
        optimizer = T.optim.SGD([T.nn.Parameter(T.ones(1))])
        optimizer.report = lambda: None
        assert not hasattr(pickle.loads(pickle.dumps(optimizer)), "report")
