"""Turns PyTorch's samples into cases, each with the outcome that it has in PyTorch."""

import functools
import math
import warnings
from dataclasses import replace
from unittest import mock

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db

from .case import Case, Named, Stored, Values, dtype_name, leaves, mapped, perform

# The fewest dimensions for which each differs from the sample as it came.
LAYOUTS = {"strided": 1, "channels_last": 2}

FORMS = {
    "float32": ("function", "alias", "method", "in_place", "out", *LAYOUTS),
    "float64": ("gradient",),
    "int64": ("function", "in_place", "out"),
    "bool": ("function",),
}

# Few operators have a complex form, so these are judged apart, and on fewer samples.
COMPLEX_FORMS = {
    "complex64": ("function", "in_place", "out", "strided"),
    "complex128": ("gradient",),
}
MAX_COMPLEX_SAMPLES = 8

# The samples of these give the first two arguments in the other order.
SWAPPED = {"einsum", "where", "nn.functional.embedding", "normal.number_mean", "polygamma"}

# These are sampled under a name that is no function's.
METHODS = {
    "cauchy": "cauchy_",
    "exponential": "exponential_",
    "geometric": "geometric_",
    "log_normal": "log_normal_",
    "normal.in_place": "normal_",
    "uniform": "uniform_",
    "__rdiv__": "__rtruediv__",
}

# Sparse tensors and functions cannot be handed from one framework to the other.
PLAIN = (bool, int, float, complex, str, range, type(None), type(...), np.generic, np.ndarray)


class NotPortable(Exception):
    pass


def entry_of(op):
    """The name of what the operator's samples are meant for."""
    method = METHODS.get(op.full_name) or METHODS.get(op.name)
    is_function = "." in op.name or callable(getattr(torch, op.name, None))
    is_function &= op.name not in ("resize_as_", "zero_")
    return op.name if is_function and not method else f"Tensor.{method or op.name}"


def method_of(op):
    has_one = op.method_variant is not None and "." not in op.name and op.name not in METHODS
    return f"Tensor.{op.name}" if has_one else None


def catalogue():
    """Each operator that has samples here, with the names under which a framework may offer it."""
    dtypes = {getattr(torch, dtype) for dtype in FORMS}
    sampled = (op for op in op_db if dtypes & set(op.supported_dtypes("cpu")))
    return {op.full_name: {entry_of(op), method_of(op)} - {None} for op in sampled}


def portable(value):
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.device.type != "cpu":
            raise NotPortable
        count = value.untyped_storage().nbytes() // value.element_size()
        flat = value.detach().as_strided((count,), (1,), 0).resolve_conj()
        flat = flat.float() if flat.dtype == torch.bfloat16 else flat
        layout = tuple(value.shape), value.stride(), value.storage_offset()
        return Stored(flat.numpy().copy(), dtype_name(value), *layout, value.requires_grad)
    if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
        return Named(str(value).removeprefix("torch."))
    if isinstance(value, torch.device):
        return Named("device", str(value))
    if isinstance(value, torch.Size):
        return Named("Size", tuple(value))
    if not isinstance(value, PLAIN):
        raise NotPortable
    return value


def rearranged(value, order, spacing):
    """The same values, with the dimensions in `order` from the outermost, `spacing` apart."""
    steps = [stride * value.storage.itemsize for stride in value.strides]
    values = np.lib.stride_tricks.as_strided(value.storage[value.offset :], value.shape, steps)
    sizes = [value.shape[dim] for dim in order]
    strides = [spacing * math.prod(sizes[order.index(dim) + 1 :]) for dim in range(len(order))]
    storage = values.transpose(order).ravel().repeat(spacing)
    return replace(value, storage=storage, strides=tuple(strides), offset=0)


def in_layout(form, value):
    """Column-major and in every other element if "strided", and else channels-last."""
    if not isinstance(value, Stored) or not value.shape or 0 in value.shape:
        return value
    dims = [*range(len(value.shape))]
    if form == "strided":
        return rearranged(value, dims[::-1], 2)
    return rearranged(value, [0, *dims[2:], 1] if len(dims) > 2 else dims[::-1], 1)


def blank_outputs(outcome):
    """Empty tensors for `out=`, which the operator has to resize."""
    blanks = tuple(
        Stored(result.array.ravel()[:0], result.dtype, (0,), (1,), 0, False)
        for result in outcome.parts["results"]
        if isinstance(result, Values)
    )
    return blanks if outcome.parts["is a sequence"] or not blanks else blanks[0]


def is_random(op):
    names = getattr(getattr(op.op, "__code__", None), "co_names", ())
    return op.has_nondeterministic_output or ("wrapper_set_seed" in names and op.name != "item")


def case_of(op, form, dtype, sample):
    args = (sample.input, *sample.args)
    if op.name in SWAPPED or op.full_name in SWAPPED:
        args = (*args[1::-1], *args[2:])
    # A tensor that is given twice stays one.
    known = {}
    args, kwargs = mapped(
        lambda leaf: (
            known.setdefault(id(leaf), portable(leaf)) if torch.is_tensor(leaf) else portable(leaf)
        ),
        (args, dict(sample.kwargs)),
    )
    return Case(op.full_name, form, dtype, entry_of(op), args, kwargs, is_random(op))


def variants(op, case, form):
    """The forms of a call that has run as a function."""
    is_on_tensor = isinstance(case.args[0], Stored) and op.name not in SWAPPED
    rank = max((len(x.shape) for x in leaves(case.args) if isinstance(x, Stored)), default=0)
    if form == "alias":
        yield from (replace(case, name=each.name.removeprefix("torch.")) for each in op.aliases)
    elif form == "method" and is_on_tensor and method_of(op) not in (None, case.name):
        yield replace(case, name=method_of(op))
    elif form == "in_place" and is_on_tensor and op.inplace_variant and method_of(op):
        yield replace(case, name=method_of(op) + "_")
    elif form == "out" and op.supports_out and not case.expected.error:
        yield replace(case, kwargs=case.kwargs | {"out": blank_outputs(case.expected)})
    elif form in LAYOUTS and rank >= LAYOUTS[form] and not op.name.startswith("as_strided"):
        yield replace(case, args=mapped(functools.partial(in_layout, form), case.args))


def recorded(case, **changes):
    case = replace(case, **changes)
    case.expected = perform(torch, case)
    return case


def sampled_cases(op, forms_by_dtype=FORMS, limit=math.inf):
    for dtype, forms in forms_by_dtype.items():
        if getattr(torch, dtype) not in op.supported_dtypes("cpu"):
            continue
        derives = "gradient" in forms and op.supports_autograd
        # Each sample is seeded, and seeding for GPUs formats the stack, which is slow under pytest.
        with mock.patch("torch.manual_seed", torch.default_generator.manual_seed):
            torch.manual_seed(0)
            samples = list(op.sample_inputs("cpu", getattr(torch, dtype), requires_grad=derives))
        for sample in samples[:: max(1, math.ceil(len(samples) / limit))]:
            try:
                first = recorded(case_of(op, "gradient" if derives else "function", dtype, sample))
            except NotPortable:
                continue
            yield first
            for form in forms:
                for case in (recorded(case, form=form) for case in variants(op, first, form)):
                    # A TypeError says only that this form has another signature.
                    if "TypeError" not in case.expected.error:
                        yield case


def error_cases(op):
    for error_input in op.error_inputs("cpu") if op.error_inputs_func else ():
        if op.name.startswith("__") and not torch.is_tensor(error_input.sample_input.input):
            continue  # a method of something that is no tensor
        try:
            yield recorded(case_of(op, "error", "", error_input.sample_input))
        except NotPortable:
            continue


def cases_of(operator):
    (op,) = (op for op in op_db if op.full_name == operator)
    with warnings.catch_warnings(action="ignore"):
        return [*sampled_cases(op), *error_cases(op)]


def complex_cases_of(operator):
    (op,) = (op for op in op_db if op.full_name == operator)
    with warnings.catch_warnings(action="ignore"):
        return list(sampled_cases(op, COMPLEX_FORMS, MAX_COMPLEX_SAMPLES))
