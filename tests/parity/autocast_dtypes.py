"""The dtypes that every operator and layer gives under autocast, in tallow and in PyTorch.

test_autocast_parity.py compares them on the CPU, and tests/gpu on a real GPU.
"""

import contextlib
import warnings
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from layer_rows import LAYERS

from arrays import dtype_of
from operators import ROWS
from operators.row import results_of

# Which of the floating point arguments, by position, come in the lower precision.
MIXES = {
    "none": lambda position: False,
    "all": lambda position: True,
    "first": lambda position: position == 0,
    "others": lambda position: position > 0,
}

# Mixes that PyTorch refuses for these operators in general, but that some of its kernels let by.
ACCIDENTS = {
    "nn.grad.conv1d_input": ("first", "others"),
    "nn.grad.conv2d_input": ("first", "others"),
    "F.batch_norm": ("others",),
    "instance_norm, tracking": ("others",),
}


@dataclass
class Side:
    """A framework, where its tensors go, and `block(dtype)`, which turns autocast on."""

    T: object
    device: str
    block: object
    surroundings: object = contextlib.nullcontext
    differentiates: bool = False

    @property
    def is_fake(self):
        """Fake tensors are made in `surroundings`, and cannot be moved within a module."""
        return self.surroundings is not contextlib.nullcontext

    def place(self, arrays, mix, lower):
        tensors = [self.T.tensor(array).to(self.device) for array in arrays]
        reals = [i for i, tensor in enumerate(tensors) if tensor.is_floating_point()]
        for position, i in enumerate(reals):
            if dtype_of(tensors[i]) == "float32" and MIXES[mix](position):
                tensors[i] = tensors[i].to(getattr(self.T, lower))
        return tensors

    def outcome(self, run, mix, lower):
        """A list of dtypes, or the exception."""
        try:
            with self.surroundings(), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                results = [y for y in run(self, mix, lower) if hasattr(y, "requires_grad")]
                if self.differentiates and (roots := [y for y in results if y.requires_grad]):
                    sum(y.double().sum() for y in roots).backward()
                return [dtype_of(y) for y in results]
        except Exception as error:
            return error


def operator_call(row):
    def run(side, mix, lower):
        tensors = side.place(row.arrays("float32"), mix, lower)
        for data, tensor in zip(row.data, tensors, strict=True):
            tensor.requires_grad_(side.differentiates and data.is_differentiable)
        with side.block(getattr(side.T, lower)):
            return row.run(side.T, tensors)

    return run


def layer_call(name, args, options, inputs):
    """The layer's own tensors stay in float32."""

    def array(value):
        value = np.random.default_rng(0).normal(size=value) if isinstance(value, tuple) else value
        return value.astype("f4") if value.dtype.kind == "f" else value

    def run(side, mix, lower):
        def converted(value):
            is_array = isinstance(value, np.ndarray)
            return side.place([array(value)], "none", lower)[0] if is_array else value

        given = {key: converted(value) for key, value in options.items()}
        with side.T.device(side.device) if side.is_fake else contextlib.nullcontext():
            layer = getattr(side.T.nn, name)(*map(converted, args), **given)
        layer = layer if side.is_fake else layer.to(side.device)
        places = [i for i, x in enumerate(inputs) if isinstance(x, tuple | np.ndarray)]
        placed = side.place([array(inputs[i]) for i in places], mix, lower)
        placed[0].requires_grad_(side.differentiates and placed[0].is_floating_point())
        tensors = dict(zip(places, placed, strict=True))
        results = []
        for trains in True, False:
            values = [tensors[i].clone() if i in tensors else x for i, x in enumerate(inputs)]
            with side.block(getattr(side.T, lower)):
                results += results_of(layer.train(trains)(*values))
        return results

    return run


OPERATOR_CALLS = [
    (row.id, operator_call(row))
    for row in ROWS
    if row.data and "float32" in row.dtypes and "everything" not in row.differences
]
# These need torchvision, as PyTorch's `vision`.
VISION_CALLS = [(row.id, operator_call(row)) for row in ROWS if row.name.startswith("vision.")]
LAYER_CALLS = [(f"nn.{row[0]}-{i}", layer_call(*row)) for i, row in enumerate(LAYERS)]


def lacks_a_kernel(side, name, mix, lower):
    """PyTorch lowers the float32 state beside an LSTM's half input only in oneDNN's kernel.

    That trains only in bfloat16, and only on some CPUs. tallow lowers it everywhere.
    """
    if (side.device, name, mix) != ("cpu", "lstm", "first"):
        return False
    return lower != "bfloat16" or not side.T.ops.mkldnn._is_mkldnn_bf16_supported()


def disagreements(calls, ours, theirs, lower):
    """A line for each operator and kind of disagreement, and how many calls were compared.

    tallow may accept what PyTorch refuses, unless it is autocast that refuses. Fake tensors also
    accept half-precision arguments that a GPU refuses, so there tallow may refuse those.
    """
    found, compared = defaultdict(list), 0
    for label, run in calls:
        name, _, number = label.rpartition("-")
        for mix in MIXES:
            if lacks_a_kernel(theirs, name, mix, lower):
                continue
            expected = theirs.outcome(run, mix, lower)
            if isinstance(expected, Exception) and "unsafe to autocast" not in str(expected):
                continue
            actual = ours.outcome(run, mix, lower)
            may_refuse = mix in ACCIDENTS.get(name, ()) or (theirs.is_fake and mix != "none")
            if may_refuse and isinstance(actual, Exception) and isinstance(expected, list):
                continue
            compared += 1
            if describe(actual) != describe(expected):
                found[name, describe(actual), describe(expected)].append(f"{number}:{mix}")
    lines = [
        f"{name} [{' '.join(cases[:4])}] gives {actual}, not {expected}"
        for (name, actual, expected), cases in found.items()
    ]
    return lines, compared


def describe(outcome):
    if isinstance(outcome, list):
        return " ".join(outcome)
    return "a refusal" if "unsafe to autocast" in str(outcome) else repr(str(outcome)[:70])
