"""Layers and optimisers beside PyTorch's: signatures, printing, state, results and gradients."""

import importlib
import inspect
import re
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest
import torch
from layer_rows import IMAGE, LAYERS, MATRIX, flattened

import tallow

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def noise(shape, seed=0):
    return np.asarray(np.random.default_rng(seed).standard_normal(tuple(shape)))


def observe(framework, name, args, options, inputs, wrap=None):
    """What can be seen of a layer over two calls in training and one in evaluation."""

    def converted(value):
        return framework.tensor(value) if isinstance(value, np.ndarray) else value

    def arguments(call):
        return [
            converted(3 * noise(x, 2 * call + i) if isinstance(x, tuple) else x)
            for i, x in enumerate(inputs)
        ]

    options = {key: converted(value) for key, value in options.items()}
    layer = getattr(framework.nn, name)(*map(converted, args), **options).double()
    layer = wrap(framework.nn.utils, layer) if wrap else layer
    fresh = repr(layer), type(layer).__module__.partition(".")[2], layer.state_dict()._metadata
    if name.startswith("Lazy"):
        layer(*arguments(0))
    for key, tensor in layer.state_dict().items():
        if "Loss" not in name and not re.search("running|num_batches|samples", key):
            tensor.copy_(converted(noise(tensor.shape, len(key))))
    seen = {}
    for call in range(3):
        first, *rest = arguments(call)
        first.requires_grad_(first.is_floating_point())
        given = first.log_softmax(-1) if name == "CTCLoss" else first.clone()
        result = layer.train(call < 2)(given, *rest)
        output, *others = flattened(result)
        output.backward(converted(noise(output.shape)))
        tensors = [output, *others, first.grad, *(p.grad for p in layer.parameters())]
        for key, tensor in [*enumerate(tensors), *layer.state_dict().items()]:
            if tensor is not None:
                seen[call, key] = tensor.detach().numpy().copy()
    attributes = {key for key in (*vars(layer), *layer._parameters) if not key.startswith("_")}
    return (fresh, repr(layer), attributes), seen


def assert_layers_agree(*row):
    (looks, ours), (expected_looks, theirs) = observe(tallow, *row), observe(torch, *row)
    assert looks == expected_looks and list(ours) == list(theirs)
    # PyTorch rounds Hardsigmoid's slope of 1/6 to float32, even for float64.
    rtol = 2**-24 if row[0] == "Hardsigmoid" else 1e-9
    for key, expected in theirs.items():
        np.testing.assert_allclose(ours[key], expected, rtol, 1e-11, err_msg=str(key), strict=True)


@pytest.mark.parametrize("row", LAYERS, ids=lambda row: row[0])
def test_a_layer_agrees_with_pytorch(row):
    assert_layers_agree(*row)


@pytest.mark.parametrize("layer", ["Conv2d", "ConvTranspose2d"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda utils, layer: utils.weight_norm(layer),
        lambda utils, layer: utils.weight_norm(utils.weight_norm(layer, dim=None), "bias"),
        lambda utils, layer: utils.spectral_norm(layer, n_power_iterations=2),
        lambda utils, layer: utils.parametrizations.weight_norm(layer, dim=1),
        lambda utils, layer: utils.parametrizations.spectral_norm(layer),
        lambda utils, layer: utils.parametrizations.spectral_norm(layer, "bias", dim=0),
        lambda utils, layer: utils.remove_weight_norm(utils.weight_norm(layer)),
    ],
)
def test_a_normalised_weight_agrees_with_pytorch(layer, wrap):
    assert_layers_agree(layer, (4, 3, 2), {}, [IMAGE], wrap)


def test_repeated_pruning_agrees_with_pytorch():
    def states(framework):
        prune = importlib.import_module(f"{framework.__name__}.nn.utils.prune")
        conv, linear = model = framework.nn.Sequential(
            framework.nn.Conv1d(4, 6, 2), framework.nn.Linear(3, 5)
        )
        for seed, parameter in enumerate(model.parameters()):
            parameter.data = framework.tensor(noise(parameter.shape, seed))
        both = [(conv, "weight"), (linear, "weight")]
        for step in (
            lambda: prune.ln_structured(conv, "weight", 0.3, 2, 0),
            lambda: prune.l1_unstructured(conv, "weight", 0.25),
            lambda: prune.ln_structured(conv, "weight", 1, 1, 0),
            lambda: prune.l1_unstructured(conv, "bias", 2, framework.arange(6.0)),
            lambda: prune.global_unstructured(both, prune.L1Unstructured, amount=0.5),
            lambda: prune.remove(conv, "weight"),
        ):
            step()
            yield [(key, value.tolist()) for key, value in model.state_dict().items()]

    assert list(states(tallow)) == list(states(torch))


@pytest.mark.parametrize("size", [(13, 17), (80, 90)])
@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_resized_bytes_differ_from_pytorchs_only_by_its_short_weights(mode, antialias, size):
    picture = np.random.default_rng(0).integers(0, 256, (1, 3, 41, 53), "uint8")
    ours, theirs = (
        f.nn.functional.interpolate(f.tensor(picture), size, mode=mode, antialias=antialias).numpy()
        for f in (tallow, torch)
    )
    gaps = abs(ours.astype(int) - theirs)
    assert ours.dtype == theirs.dtype and gaps.max() <= 2 and gaps.mean() < 0.03


def test_containers_of_parameters_print_and_order_as_in_pytorch():
    def look(framework):
        values = {"b": framework.ones(2, 3), "c": "text", "a": framework.ones(1).double()}
        both = framework.nn.ParameterDict(values), framework.nn.ParameterList(values.values())
        return [(repr(each).replace("tallow", "torch"), list(each.state_dict())) for each in both]

    assert look(tallow) == look(torch)


@pytest.mark.parametrize("norm_type", [1, 2.0, "inf"])
def test_clipping_agrees_with_pytorch(norm_type):
    def clipped(framework):
        weights = [
            framework.tensor(noise(shape), requires_grad=True) for shape in (IMAGE, (), (3,))
        ]
        sum((weight**3).sum() for weight in weights[:2]).backward()
        norm = framework.nn.utils.clip_grad_norm_(iter(weights), 1.5, norm_type)
        framework.nn.utils.clip_grad_value_(weights, 0.01)
        return [norm.numpy(), *(weight.grad.numpy() for weight in weights[:2])]

    for ours, theirs in zip(clipped(tallow), clipped(torch), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-12, strict=True)


@pytest.mark.parametrize(
    ("name", "shape", "args"),
    [("eye_", (3, 5), ()), ("dirac_", (6, 2, 3, 4), (2,)), ("dirac_", (2, 3, 3), ())],
)
def test_an_exact_initialiser_agrees_with_pytorch(name, shape, args):
    ours, theirs = (getattr(f.nn.init, name)(f.ones(shape), *args) for f in (tallow, torch))
    assert ours.tolist() == theirs.tolist()


def public(package, test):
    """The names that a package offers, which leaves out what it imports for its own use."""
    return sorted(
        name
        for name in dir(package)
        if test(value := getattr(package, name))
        and name[0] != "_"
        and name not in ("Tensor", "Sequence", "overridable")
        and "tallow lacks" not in (value.__doc__ or "")
    )


CLASSES = public(tallow.nn, inspect.isclass)


def test_every_layer_has_a_row():
    containers = {
        "Module",
        "ModuleDict",
        "ModuleList",
        "ParameterDict",
        "ParameterList",
        "Sequential",
    }
    layers = {name for name in CLASSES if issubclass(getattr(tallow.nn, name), tallow.nn.Module)}
    # Rows of other layers hold these.
    layers -= {"RNNBase", "RNNCellBase", "TransformerEncoder", "TransformerDecoder"}
    # These two need several devices or processes, and have tests of their own.
    assert layers - containers - {"DataParallel", "SyncBatchNorm"} == {row[0] for row in LAYERS}


def parameters_of(function):
    """A default that is one of the framework's functions counts by its name."""
    return [
        (p.name, p.kind, p.default.__name__ if inspect.isroutine(p.default) else p.default)
        for p in inspect.signature(function).parameters.values()
    ]


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_takes_pytorchs_arguments(name):
    ours, theirs = getattr(tallow.nn, name), getattr(torch.nn, name)
    make = "__init__" if issubclass(ours, tallow.nn.Module) else "__new__"
    got, expected = parameters_of(getattr(ours, make)), parameters_of(getattr(theirs, make))
    if name in ("RNN", "GRU", "LSTM"):  # PyTorch's take *args, and declare them in an overload
        got = [each for each in got if each[1] != inspect.Parameter.KEYWORD_ONLY]
        expected = parameters_of(typing.get_overloads(theirs.__init__)[0])
    assert got == expected
    if make == "__init__" and theirs.forward is not torch.nn.Module.forward:
        assert parameters_of(ours.forward) == parameters_of(theirs.forward)
    bases = {base.__name__ for base in theirs.__mro__}.intersection(CLASSES)
    assert bases == {base.__name__ for base in ours.__mro__}.intersection(CLASSES)


def documented_parameters(package, name):
    """A function in C may have its signature only in the first line of its docstring."""
    function = getattr(package, f"{name}_with_indices", None) or getattr(package, name)
    if not inspect.isbuiltin(function) or function.__text_signature__:
        return parameters_of(function)
    text = re.search(r"\((.*?)\)\s*(->|\n)", function.__doc__.replace("\\*", "*"), re.DOTALL)[1]
    return parameters_of(eval(f"lambda {' '.join(text.split())}: None"))


PACKAGES = ["nn.functional", "nn.init", "nn.grad", "nn.utils", "nn.utils.parametrize"]
PACKAGES += [
    "nn.utils.parametrizations",
    "nn.utils.rnn",
    "nn.utils.prune",
    "nn.parallel",
    "autograd.functional",
]


@pytest.mark.parametrize("package", PACKAGES)
def test_functions_take_pytorchs_arguments(package):
    ours, theirs = (importlib.import_module(f"{root}.{package}") for root in ("tallow", "torch"))
    names = vars(ours).get("__all__") or public(ours, callable)
    different = {}
    for name in (name for name in names if not inspect.isclass(getattr(ours, name))):
        # The older name of an initialiser is a wrapper without a signature.
        is_older = package == "nn.init" and hasattr(theirs, name + "_")
        expected = documented_parameters(theirs, name + "_" * is_older)
        got = documented_parameters(ours, name)
        if [each for each in got if each in expected or each[0] != "out"] != expected:
            different[name] = [
                (p[0], p[2]) for p in (*got, *expected) if (p in got) != (p in expected)
            ]
    # Our batch_norm has two more defaults, and PyTorch's other two docstrings belie its parser.
    known = {"batch_norm", "one_hot", "scaled_dot_product_attention"}
    assert different.keys() == known.intersection(names), different


def test_module_has_pytorchs_methods():
    for name, method in vars(torch.nn.Module).items():
        if inspect.isfunction(method) and name[0] != "_" and name not in ("ipu", "mtia", "xpu"):
            ours = parameters_of(getattr(tallow.nn.Module, name))
            # These two name their arguments differently, inside *args.
            assert name in ("forward", "state_dict") or ours == parameters_of(method), name


def train(framework, name, options, state=None):
    weight = framework.nn.Parameter(framework.tensor(noise(MATRIX)))
    optimizer = getattr(framework.optim, name)([weight], lr=0.05, **options)
    if state:
        optimizer.load_state_dict(state)
    for _ in range(5):
        optimizer.zero_grad()
        weight.sin().sum().backward()
        optimizer.step()
    return optimizer, weight.detach().numpy()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "dampening": 0.2, "maximize": True}),
        ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("Adam", {"weight_decay": 0.1, "amsgrad": True, "betas": (0.8, 0.5)}),
        ("AdamW", {"maximize": True}),
    ],
)
def test_an_optimizer_agrees_with_pytorch_and_resumes_from_its_state(name, options):
    (ours, weight), (theirs, expected) = (train(f, name, options) for f in (tallow, torch))
    np.testing.assert_allclose(weight, expected, 1e-12)
    assert repr(ours) == repr(theirs)
    saved = theirs.state_dict()
    state = {
        i: {k: tallow.tensor(v.numpy()) for k, v in s.items()} for i, s in saved["state"].items()
    }
    _, resumed = train(tallow, name, {}, {**saved, "state": state})
    np.testing.assert_allclose(resumed, train(torch, name, {}, saved)[1], 1e-12)


def test_the_benchmark_finds_agreement_and_prints_its_table():
    script = Path(__file__).parents[2] / "bench/compare.py"
    command = [sys.executable, script, "tiny_ops", "--rounds=1", "--turn-seconds=0"]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert [line.split()[1] for line in table.splitlines()[2:]] == ["tiny_ops", "geometric"]
