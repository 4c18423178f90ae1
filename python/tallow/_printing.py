"""How a tensor prints."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._functions import cat, get_default_dtype


@dataclass
class Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


options = Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """A tensor of over `threshold` elements shows only `edgeitems` at each end of a dimension.

    A `profile` that is not "default", "short" or "full" changes nothing, as in PyTorch.
    """
    profiles = {
        "default": Options(),
        "short": Options(precision=2, edgeitems=2),
        "full": Options(threshold=math.inf),
    }
    given = {
        "precision": precision,
        "threshold": threshold,
        "edgeitems": edgeitems,
        "linewidth": linewidth,
    }
    chosen = {name: value for name, value in given.items() if value is not None}
    vars(options).update(vars(profiles.get(profile or "", options)) | chosen, sci_mode=sci_mode)


def _leaves(values: Any) -> Iterator[Any]:
    if isinstance(values, list):
        for item in values:
            yield from _leaves(item)
    else:
        yield values


def _real_format(values: list[float]) -> tuple[Callable[[float], str], int]:
    """One notation for all the values, and its width. Zeros, NaN and Inf do not affect either."""
    telling = [value for value in values if value and math.isfinite(value)]
    sizes = [abs(value) for value in telling] or [1.0]
    are_whole = all(size.is_integer() for size in sizes)
    is_wide = max(sizes) > 1000 * min(sizes) or max(sizes) > 1e8 or min(sizes) < 1e-4
    if is_wide if options.sci_mode is None else options.sci_mode:
        spec = f".{options.precision}e"
    else:
        spec = "#.0f" if are_whole else f".{options.precision}f"
    width = max((len(format(value, spec)) for value in telling), default=1)
    return (lambda value: format(value, spec)), width


def _complex_format(values: list[complex]) -> tuple[Callable[[complex], str], int]:
    """Each part has its own notation, and only the real one is aligned."""
    real, real_width = _real_format([value.real for value in values])
    imag, imag_width = _real_format([value.imag for value in values])

    def show(value: complex) -> str:
        second = imag(value.imag)
        return f"{real(value.real).rjust(real_width)}{'' if second[0] == '-' else '+'}{second}j"

    return show, real_width + imag_width + 1


def _rows(
    values: Any, cuts: list[bool], indent: int, show: Callable[[Any], str], width: int
) -> str:
    if not cuts:
        return show(values)
    items = [_rows(item, cuts[1:], indent + 1, show, width) for item in values]
    if cuts[0]:
        items.insert(options.edgeitems, "..." if len(cuts) > 1 else " ...")
    if len(cuts) == 1:
        count = max(1, (options.linewidth - indent) // (width + 2))
        items = [", ".join(items[i : i + count]) for i in range(0, len(items), count)]
    separator = "," + "\n" * max(1, len(cuts) - 1) + " " * (indent + 1)
    return f"[{separator.join(items)}]"


def _values_text(tensor: Tensor, indent: int) -> str:
    edge = options.edgeitems
    cuts = [tensor.numel() > options.threshold and size > 2 * edge for size in tensor.shape]
    for dim, size in enumerate(tensor.shape):
        if cuts[dim]:
            tensor = cat([tensor.narrow(dim, 0, edge), tensor.narrow(dim, size - edge, edge)], dim)
    values = tensor.tolist()
    flat = list(_leaves(values))
    if tensor.is_complex():
        return _rows(values, cuts, indent, *_complex_format(flat))
    if tensor.is_floating_point():
        show, width = _real_format(flat)
    else:
        show, width = str, max((len(str(value)) for value in flat), default=1)
    return _rows(values, cuts, indent, lambda value: show(value).rjust(width), width)


def _remarks(tensor: Tensor) -> Iterator[str]:
    """What the values alone do not tell."""
    if not tensor.is_cpu:
        yield f"device='{tensor.device}'"
    if tensor.is_meta or (tensor.numel() == 0 and tensor.ndim != 1):
        yield f"size={tuple(tensor.shape)}"
    defaults = _types.int64, _types.bool_, get_default_dtype().to_complex()
    evident = defaults if tensor.numel() and not tensor.is_meta else ()
    if tensor.dtype not in (get_default_dtype(), *evident):
        yield f"dtype={tensor.dtype}"
    if tensor.grad_fn is not None:
        yield f"grad_fn=<{tensor.grad_fn.name()}>"
    elif tensor.requires_grad:
        yield "requires_grad=True"


def describe(tensor: Tensor) -> str:
    acts_plainly = type(tensor).__torch_function__ is _C._disabled_torch_function_impl
    text = "tensor(" if type(tensor) is Tensor or acts_plainly else f"{type(tensor).__name__}("
    indent = len(text)
    if tensor.is_meta:
        text += "..."
    else:
        text += _values_text(tensor.data, indent) if tensor.numel() else "[]"
    for remark in _remarks(tensor):
        fits = len(text.rpartition("\n")[2]) + len(remark) + 4 <= options.linewidth
        text += f", {remark}" if fits else f",\n{' ' * indent}{remark}"
    return text + ")"


def describe_size(size: _C.Size) -> str:
    return f"{_types.package_name}.Size({list(size)})"
