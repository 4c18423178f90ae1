"""Pickles an object of every class whole, beside what it goes on to compute.

Run as a script, it writes a release's files into the current folder. A case is a tuple: the name of
a function in USES, and its arguments. Tests load each case, use it again, and compare the numbers.
"""

import copy
import io
import lzma
import math
import pickle
import sys
import warnings
from pathlib import Path

import tallow
import tallow.nn.functional as F
from tallow import nn, optim
from tallow.nn.utils import parametrizations, prune, rnn
from tallow.optim import lr_scheduler, swa_utils

sys.path.append(str(Path(__file__).resolve().parents[1] / "parity"))

IMAGE = (2, 4, 6, 5)


def waves(*shape):
    return tallow.arange(1.0, tallow.Size(shape).numel() + 1).sin().view(shape)


def digest(value):
    """A few numbers that depend on every element."""
    if isinstance(value, tuple | list):
        return [number for item in value if item is not None for number in digest(item)]
    flat = value.detach().double().flatten()
    return [*value.shape, (flat * (waves(len(flat)) + 2)).sum().item(), flat.abs().sum().item()]


def use_layer(layer, inputs):
    numbers = []
    for training in (True, False):
        tallow.manual_seed(1)
        given = [waves(*each) if type(each) is tuple else each for each in inputs]
        output = layer.train(training)(*given)
        first = output[0] if isinstance(output, tuple) else output
        if first.requires_grad:
            (first * waves(*first.shape)).sum().backward()
        numbers += digest(output)
    gradients = [parameter.grad for parameter in layer.parameters()]
    state = [tensor for _, tensor in sorted(layer.state_dict().items())]
    return numbers + digest(gradients) + digest(state)


def use_containers(modules, named_modules, parameters, named_parameters):
    layers = [*modules, *named_modules.values()]
    numbers = [number for layer in layers for number in use_layer(layer, [IMAGE])]
    return numbers + digest([*parameters, *named_parameters.values()])


def take_step(optimizer):
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]

    def closure():
        optimizer.zero_grad()
        loss = sum((parameter - 2).pow(4).sum() for parameter in parameters) / 64
        loss.backward()
        return loss

    optimizer.step(closure)
    return digest(parameters)


def use_optimizer(optimizer):
    return [number for _ in range(2) for number in take_step(optimizer)]


def use_schedule(schedule, optimizer, steps=5):
    numbers = []
    for _ in range(steps):
        take_step(optimizer)
        schedule.step(*[1.0] * isinstance(schedule, lr_scheduler.ReduceLROnPlateau))
        numbers += [group[key] for group in optimizer.param_groups for key in ("lr", "momentum")]
    return numbers


def use_optimizer_state(name, parameters, state):
    optimizer = getattr(optim, name)(parameters)
    optimizer.load_state_dict(state)
    return use_optimizer(optimizer)


def use_schedule_state(name, optimizer_state, state):
    optimizer = new_sgd()
    schedule = SCHEDULES[name](optimizer)
    optimizer.load_state_dict(optimizer_state)
    schedule.load_state_dict(state)
    return use_schedule(schedule, optimizer)


def use_average(averaged, model):
    averaged.update_parameters(model)
    return use_layer(averaged, [IMAGE])


def use_generator(generator):
    draws = tallow.randint(1 << 16, (3,), generator=generator).tolist()
    return [generator.initial_seed(), *draws, *tallow.rand(2, generator=generator).tolist()]


def use_random_state(state):
    tallow.set_rng_state(state)
    return use_generator(tallow.default_generator)


def use_scaler(scaler):
    weight = nn.Parameter(waves(3))
    optimizer = optim.SGD([weight], lr=0.5)
    scaler.scale(weight.square().sum() / 8).backward()
    scaler.step(optimizer)
    scaler.update()
    return digest(weight)


def use_scaler_state(state):
    scaler = tallow.GradScaler("cpu")
    scaler.load_state_dict(state)
    return use_scaler(scaler)


def use_compiled_state(state):
    model = tallow.compile(nn.Conv2d(4, 2, 3))
    model.load_state_dict(state)
    return digest(model(waves(*IMAGE)))


def use_function(function):
    return digest(function(waves(3, 4)))


def use_tensor(tensor):
    return [*digest(tensor), *tensor.stride(), int(tensor.requires_grad), tensor.element_size()]


def use_complex_tensor(tensor):
    return use_tensor(tallow.view_as_real(tensor))


def use_complex_optimizer(optimizer):
    (weight,) = optimizer.param_groups[0]["params"]
    optimizer.zero_grad()
    (weight - 2j).abs().sum().backward()
    optimizer.step()
    return use_complex_tensor(weight)


def use_meta_layer(layer):
    assert layer.weight.is_meta
    return [*layer(tallow.empty(IMAGE, device="meta")).shape]


def use_packed_sequence(sequence):
    return digest(rnn.pad_packed_sequence(sequence))


def use_working_scaler(scaler):
    """Its scale grows as it is used, so the count of good steps must have been kept."""
    if isinstance(state := scaler, dict):
        scaler = tallow.GradScaler("cpu")
        scaler.load_state_dict(state)
    return [number for _ in range(3) for number in (*use_scaler(scaler), scaler.get_scale())]


def use_autocast(block):
    with block:
        product = waves(2, 2) @ waves(2, 2)
        return [tallow.finfo(product.dtype).eps, int(tallow.is_autocast_cache_enabled())]


def use_distribution(distribution, value):
    return [*distribution.sample((2,)).shape, *digest(distribution.log_prob(value))]


def use_transform(transform, x):
    return digest([transform(x), transform.inv(transform(x))])


USES = {name.removeprefix("use_"): use for name, use in globals().items() if name[:4] == "use_"}


def use(case):
    return USES[case[0]](*case[1:])


def new_sgd():
    return optim.SGD([nn.Parameter(waves(3))], lr=0.25, momentum=0.5)


SCHEDULES = {
    "ChainedScheduler": lambda o: lr_scheduler.ChainedScheduler(
        [lr_scheduler.ConstantLR(o, 0.5, 3), lr_scheduler.ExponentialLR(o, 0.9)]
    ),
    "ConstantLR": lambda o: lr_scheduler.ConstantLR(o, 0.5, 4),
    "CosineAnnealingLR": lambda o: lr_scheduler.CosineAnnealingLR(o, 6, 0.01),
    "CosineAnnealingWarmRestarts": lambda o: lr_scheduler.CosineAnnealingWarmRestarts(o, 2, 2),
    "CyclicLR": lambda o: lr_scheduler.CyclicLR(o, 0.01, 0.1, 1, 2, "triangular2"),
    "CyclicLR exp_range": lambda o: lr_scheduler.CyclicLR(o, 0.01, 0.1, 2, 1, "exp_range", 0.9),
    "ExponentialLR": lambda o: lr_scheduler.ExponentialLR(o, 0.9),
    "LinearLR": lambda o: lr_scheduler.LinearLR(o, 0.25, 0.75, 4),
    "MultiStepLR": lambda o: lr_scheduler.MultiStepLR(o, [1, 4, 4], 0.5),
    "OneCycleLR": lambda o: lr_scheduler.OneCycleLR(o, 0.1, 10),
    "OneCycleLR linear": lambda o: lr_scheduler.OneCycleLR(
        o, 0.1, 10, anneal_strategy="linear", three_phase=True
    ),
    "PolynomialLR": lambda o: lr_scheduler.PolynomialLR(o, 6, 2.0),
    "ReduceLROnPlateau": lambda o: lr_scheduler.ReduceLROnPlateau(o, patience=2, cooldown=1),
    "SequentialLR": lambda o: lr_scheduler.SequentialLR(
        o, [lr_scheduler.LinearLR(o), lr_scheduler.StepLR(o, 1, 0.5)], [4]
    ),
    "StepLR": lambda o: lr_scheduler.StepLR(o, 2, 0.5),
    "SWALR": lambda o: swa_utils.SWALR(o, 0.05, 4),
    "SWALR linear": lambda o: swa_utils.SWALR(o, 0.05, 4, "linear"),
    # Functions from the standard library, which a pickle finds from any program.
    "LambdaLR": lambda o: lr_scheduler.LambdaLR(o, math.erfc),
    "MultiplicativeLR": lambda o: lr_scheduler.MultiplicativeLR(o, math.tanh),
}

OPTIMIZERS = [
    *((name, {}) for name in ("Adadelta", "Adagrad", "Adam", "Adamax", "AdamW", "NAdam", "RAdam")),
    *((name, {}) for name in ("RMSprop", "Rprop", "SGD")),
    ("Adam", {"amsgrad": True, "weight_decay": 0.1, "maximize": True}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    ("LBFGS", {"lr": 0.1, "max_iter": 2}),
    ("LBFGS", {"max_iter": 1, "line_search_fn": "strong_wolfe"}),
    ("LBFGS", {"lr": 0.01, "max_iter": 1, "maximize": True}),
]


def converted(value):
    if type(value).__name__ != "ndarray":
        return value
    return tallow.tensor(value, dtype=tallow.float32 if value.dtype.kind == "f" else None)


def conv():
    return nn.Conv2d(4, 2, 3)


def pruned(*methods):
    layer = conv()
    for method, *arguments in methods:
        method(layer, "weight", *arguments)
    return layer


class Swapped(nn.Module):
    """fx traces into it, so no pickle names it."""

    def forward(self, x):
        return tallow.cat([x[:, 1:], F.relu(x[:, :1]) * 2], dim=1).flatten(1)


def composed_layers():
    mask = waves(2, 4, 3, 3) > 0
    yield "Sequential", nn.Sequential(conv(), nn.BatchNorm2d(2), nn.ReLU())
    yield "SyncBatchNorm", nn.SyncBatchNorm(4)
    yield "Dropout", nn.Dropout(0.5)
    yield "Upsample", nn.Upsample(scale_factor=1.5, mode="bicubic", recompute_scale_factor=True)
    yield "Conv2d replicate", nn.Conv2d(4, 2, 3, padding=(1, 2), padding_mode="replicate")
    yield "Conv2d reflect", nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect")
    yield "Conv2d channels_last", conv().to(memory_format=tallow.channels_last)
    yield "DataParallel", nn.DataParallel(conv())
    yield "compiled", tallow.compile(conv())
    yield "GraphModule", tallow.fx.symbolic_trace(nn.Sequential(conv(), Swapped()))
    yield "spectral_norm", nn.utils.spectral_norm(conv(), n_power_iterations=2)
    yield "spectral_norm transposed", nn.utils.spectral_norm(nn.ConvTranspose2d(4, 2, 3))
    yield "weight_norm", nn.utils.weight_norm(conv())
    yield "weight_norm whole", nn.utils.weight_norm(conv(), dim=None)
    yield "parametrized spectral_norm", parametrizations.spectral_norm(conv())
    yield "parametrized weight_norm", parametrizations.weight_norm(conv())
    yield "parametrized", nn.utils.parametrize.register_parametrization(conv(), "bias", nn.Tanh())
    yield "pruned identity", pruned((prune.identity,))
    yield "pruned l1", pruned((prune.l1_unstructured, 0.5))
    yield "pruned random", pruned((prune.random_unstructured, 7))
    yield "pruned ln", pruned((prune.ln_structured, 0.5, 2, 1))
    yield "pruned random slices", pruned((prune.random_structured, 1, 0))
    yield "pruned mask", pruned((prune.custom_from_mask, mask))
    yield "pruned twice", pruned((prune.l1_unstructured, 0.25), (prune.ln_structured, 1, 1, 1))


def distribution_cases():
    from distribution_rows import FAMILIES, TRANSFORMS, Maker

    for name, make in FAMILIES.items():
        distribution = make(Maker(tallow, requires_grad=False))
        yield f"distribution {name}", ("distribution", distribution, distribution.sample())
    for name, make in TRANSFORMS.items():
        x = waves(2 if name == "Stack" else 3, 3).double() / 4 + 1.5
        yield f"transform {name}", ("transform", make(Maker(tallow, requires_grad=False)), x)


def tensor_cases():
    yield "transposed", ("tensor", waves(2, 3).t())
    yield "requiring grad", ("tensor", waves(3).requires_grad_())
    yield "Parameter", ("tensor", nn.Parameter(waves(3).half(), requires_grad=False))
    for dtype in (tallow.uint16, tallow.uint32, tallow.uint64):
        yield str(dtype), ("tensor", tallow.tensor([1, 40000, 65535], dtype=dtype))
    yield "complex64", ("complex_tensor", tallow.view_as_complex(waves(2, 3, 2)).t())
    yield "complex128", ("complex_tensor", tallow.view_as_complex(waves(3, 2).double()))
    optimizer = optim.Adam([nn.Parameter(tallow.view_as_complex(waves(3, 2)))], lr=0.25)
    use_complex_optimizer(optimizer)
    yield "complex Adam", ("complex_optimizer", optimizer)
    yield "meta", ("meta_layer", conv().to("meta"))
    sequences = [waves(2, 3), waves(4, 3), waves(1, 3)]
    yield "PackedSequence", ("packed_sequence", rnn.pack_sequence(sequences, enforce_sorted=False))


def precision_cases():
    yield "GradScaler", ("scaler", tallow.GradScaler("cpu"))
    yield "cuda GradScaler", ("scaler", tallow.cuda.amp.GradScaler())
    yield "GradScaler state", ("scaler_state", tallow.GradScaler("cpu").state_dict())
    scaler = tallow.GradScaler("cpu", init_scale=8.0, growth_factor=4.0, growth_interval=3)
    use_scaler(scaler)
    yield "working GradScaler state", ("working_scaler", scaler.state_dict())
    yield "working GradScaler", ("working_scaler", scaler)
    yield "autocast", ("autocast", tallow.autocast("cpu", tallow.float16, cache_enabled=False))
    yield "cpu.amp.autocast", ("autocast", tallow.cpu.amp.autocast())


def layer_cases():
    from layer_rows import LAYERS

    for index, (name, args, options, inputs) in enumerate(LAYERS):
        options = {key: converted(value) for key, value in options.items()}
        layer = getattr(nn, name)(*map(converted, args), **options)
        yield f"{name} {index}", ("layer", layer, [converted(each) for each in inputs])


def cases():
    yield from layer_cases()
    for name, layer in composed_layers():
        yield name, ("layer", layer, [IMAGE])
    lazy = nn.Sequential(nn.LazyConv2d(2, 3), nn.LazyBatchNorm2d())
    lazy(waves(*IMAGE))
    yield "lazy, once called", ("layer", lazy, [IMAGE])
    modules = nn.ModuleList([conv()]), nn.ModuleDict({"a": conv()})
    parameters = nn.ParameterList([waves(2), waves(3)]), nn.ParameterDict({"a": waves(4)})
    yield "containers", ("containers", *modules, *parameters)

    for index, (name, options) in enumerate(OPTIMIZERS):
        optimizer = getattr(optim, name)(
            [nn.Parameter(waves(3)), nn.Parameter(waves(2))], **options
        )
        use_optimizer(optimizer)
        yield f"{name} {index}", ("optimizer", optimizer)
        twin = copy.deepcopy(optimizer)
        state = twin.param_groups[0]["params"], twin.state_dict()
        yield f"{name} {index} state", ("optimizer_state", name, *state)
    for name, make in SCHEDULES.items():
        optimizer = new_sgd()
        schedule = make(optimizer)
        use_schedule(schedule, optimizer, 2)
        states = copy.deepcopy((optimizer.state_dict(), schedule.state_dict()))
        yield name, ("schedule", schedule, optimizer)
        yield f"{name} state", ("schedule_state", name, *states)
    for name, options in {
        "AveragedModel": {},
        "AveragedModel of buffers": {"use_buffers": True},
        "AveragedModel ema": {"avg_fn": swa_utils.get_ema_avg_fn(0.75)},
        "AveragedModel multi ema": {"multi_avg_fn": swa_utils.get_ema_multi_avg_fn(0.75)},
        "AveragedModel swa": {"avg_fn": swa_utils.get_swa_avg_fn()},
        "AveragedModel multi swa": {"multi_avg_fn": swa_utils.get_swa_multi_avg_fn()},
    }.items():
        models = [nn.Sequential(conv(), nn.BatchNorm2d(2)) for _ in range(2)]
        averaged = swa_utils.AveragedModel(models[0], **options)
        averaged.update_parameters(models[0])
        yield name, ("average", averaged, models[1])

    generator = tallow.Generator().manual_seed(11)
    tallow.rand(5, generator=generator)
    yield "Generator", ("generator", generator)
    yield "random state", ("random_state", generator.get_state())
    yield "compiled state", ("compiled_state", tallow.compile(conv()).state_dict())
    for name, function in {
        "tanh": tallow.tanh,
        "flatten": tallow.flatten,
        "nonzero": tallow.nonzero,
        "Tensor.relu": tallow.Tensor.relu,
        "Tensor.double": tallow.Tensor.double,
        "F.gelu": F.gelu,
        "F.relu": F.relu,
        "F.normalize": F.normalize,
        "F.softsign": F.softsign,
        "linalg.norm": tallow.linalg.norm,
        "special.expm1": tallow.special.expm1,
        "special.i0": tallow.special.i0,
        "fft.fftshift": tallow.fft.fftshift,
        "linalg.pinv": tallow.linalg.pinv,
    }.items():
        yield name, ("function", function)
    yield from tensor_cases()
    yield from precision_cases()
    yield from distribution_cases()


def constants():
    """Values that come back equal to these."""
    dtypes = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
    formats = "preserve_format contiguous_format channels_last channels_last_3d strided"
    named = [getattr(tallow, name) for name in f"{dtypes} {formats} FloatTensor Tensor".split()]
    return [*named, tallow.Size([2, 3]), tallow.device("cpu"), tallow.device("cuda:1")]


def by_save(value):
    stream = io.BytesIO()
    tallow.save(value, stream)
    return stream.getvalue()


def write():
    """Each case is pickled alone, so that one which fails to load names itself."""
    tallow.manual_seed(3)
    saved, pickled, numbers = {}, {}, {}
    for name, case in cases():
        assert name not in numbers
        saved[name], pickled[name] = by_save(case), pickle.dumps(case)
        numbers[name] = use(case)
    values = {
        "constants": constants(),
        "max": waves(2, 3).max(1),
        "storages": [waves(3).storage(), tallow.UntypedStorage([1, 2, 3])],
    }
    saved["values"], pickled["values"] = by_save(values), pickle.dumps(values)
    files = {"save": saved, "pickle": pickled, "numbers": numbers}
    Path("objects.pkl.xz").write_bytes(lzma.compress(pickle.dumps(files, 4)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    write()
