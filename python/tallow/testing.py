"""Assertions on tensors, for users' own tests."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tallow
from tallow import Tensor, _creation, _types
from tallow._overrides import overridable

__all__ = ["assert_close"]

# Relative, then absolute. Every other dtype is compared exactly.
_TOLERANCES = {
    tallow.float16: (1e-3, 1e-5),
    tallow.bfloat16: (1.6e-2, 1e-5),
    tallow.float32: (1.3e-6, 1e-5),
    tallow.float64: (1e-7, 1e-7),
    tallow.complex64: (1.3e-6, 1e-5),
    tallow.complex128: (1e-7, 1e-7),
}
_WIDEST = {float: tallow.float64, complex: tallow.complex128}


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | complex) or _creation.is_numpy(value, "generic")


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    """The innermost items of two like structures, and the subscripts that lead to them."""
    keys: Any
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if odd := actual.keys() ^ expected.keys():
            raise AssertionError(f"only one of the mappings{path} has {sorted(odd, key=str)}")
        keys = actual
    elif all(isinstance(x, Sequence) and not isinstance(x, str) for x in (actual, expected)):
        if len(actual) != len(expected):
            raise AssertionError(
                f"the sequences{path} have {len(actual)} and {len(expected)} items"
            )
        keys = range(len(actual))
    else:
        yield actual, expected, path
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], f"{path or ' at '}[{key!r}]")


def _as_tensors(actual: Any, expected: Any, allow_subclasses: bool) -> tuple[Tensor, Tensor]:
    pair = actual, expected
    if all(map(_is_number, pair)):
        numbers = [x.item() if hasattr(x, "item") else x for x in pair]
        a, b = (tallow.tensor(x, dtype=_WIDEST.get(type(x))) for x in numbers)
        return a, b
    is_related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
    if not (
        (is_related if allow_subclasses else type(actual) is type(expected))
        and all(isinstance(x, Tensor) or _creation.is_numpy(x, "ndarray") for x in pair)
    ):
        names = " and ".join(type(x).__name__ for x in pair)
        raise TypeError(f"assert_close: cannot compare {names}")
    return _creation.converted(actual).detach(), _creation.converted(expected).detach()


def _index_of(position: int, shape: Sequence[int]) -> tuple[int, ...]:
    index: tuple[int, ...] = ()
    for size in reversed(shape):
        position, last = divmod(position, size)
        index = (last, *index)
    return index


def _difference(
    actual: Tensor, expected: Tensor, rtol: float, atol: float, equal_nan: bool
) -> str | None:
    wide = tallow.complex128 if actual.is_complex() or expected.is_complex() else tallow.float64
    is_inexact = wide.is_complex or actual.is_floating_point() or expected.is_floating_point()
    if rtol == atol == 0 and not is_inexact:
        is_close = actual == expected
    else:
        is_close = tallow.isclose(actual.to(wide), expected.to(wide), rtol, atol, equal_nan)
    count = int(is_close.logical_not().sum())
    if count == 0:
        return None
    text = f"{count} of {actual.numel()} elements are not close"
    gaps = (actual.to(wide) - expected.to(wide)).abs()
    shares = gaps / expected.to(wide).abs()
    for kind, sizes, allowed in (("absolute", gaps, atol), ("relative", shares, rtol)):
        size, position = sizes.masked_fill(is_close, -1).flatten().max(0)
        text += (
            f"\ngreatest {kind} difference: {size.item()} at index "
            f"{_index_of(int(position), actual.shape)}, where {allowed} is allowed"
        )
    return text


def _tolerances(*dtypes: _types.dtype) -> tuple[float, float]:
    rtols, atols = zip(*(_TOLERANCES.get(dtype, (0, 0)) for dtype in dtypes), strict=True)
    return max(rtols), max(atols)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raises AssertionError unless |actual - expected| <= atol + rtol * |expected| everywhere.

    Takes tensors, arrays and numbers, also in sequences and mappings. The tolerances follow from
    the dtypes unless both are given. `msg` replaces the message, or is a function that edits it.
    """
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise ValueError(
            f"assert_close: got rtol={rtol} and atol={atol}, but needs both or neither"
        )
    try:
        for ours, theirs, path in _pairs(actual, expected, ""):
            if ours is None and theirs is None:
                continue
            a, b = _as_tensors(ours, theirs, allow_subclasses)
            for name, is_checked, one, other in (
                ("shapes", True, list(a.shape), list(b.shape)),
                ("devices", check_device, a.device, b.device),
                ("dtypes", check_dtype and not _is_number(ours), a.dtype, b.dtype),
                ("strides", check_stride, a.stride(), b.stride()),
            ):
                if is_checked and one != other:
                    raise AssertionError(f"the {name}{path} differ: {one} and {other}")
            limits = _tolerances(a.dtype, b.dtype) if rtol is None or atol is None else (rtol, atol)
            if text := _difference(a.cpu(), b.cpu(), *limits, equal_nan):
                raise AssertionError(f"the values{path} differ: {text}")
    except AssertionError as error:
        if msg is None:
            raise
        raise AssertionError(msg(str(error)) if callable(msg) else msg) from None


@overridable
def _assert(condition: object, message: str) -> None:
    """`assert`, as a function that optimised runs keep."""
    if not condition:
        raise AssertionError(message)


def _assert_async(input: Tensor, assert_msg: str = "") -> None:
    """Raises unless the tensor's one element is non-zero. On a GPU too, it waits for the value."""
    if not input:
        raise RuntimeError(assert_msg or "_assert_async: the tensor is zero")
