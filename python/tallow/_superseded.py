"""Functions that PyTorch has since replaced, and that older programs still call."""

import math
from typing import Any

from tallow import _C, linalg
from tallow._C import Tensor
from tallow._C._functions import arange, get_default_dtype


def range(start: float, end: float, step: float = 1, **options: Any) -> Tensor:
    """arange() that includes `end`, and has the default floating dtype even for whole numbers."""
    if step == 0 or not 0 <= (end - start) / step < math.inf:
        raise RuntimeError(f"range: steps of {step} do not lead from {start} to {end}")
    if options.get("dtype") is None and options.get("out") is None:
        options["dtype"] = get_default_dtype()
    steps = int((end - start) / step)
    is_whole = all(isinstance(number, int) for number in (start, step))
    return arange(start, start + (steps + (1 if is_whole else 0.5)) * step, step, **options)


def qr(input: Tensor, some: bool = True, *, out: Any = None) -> Any:
    """linalg.qr(), reduced if `some` and complete otherwise."""
    return _C._write_out("qr", linalg.qr(input, "reduced" if some else "complete"), out)


def typename(obj: Any) -> str:
    """A tensor's type(), or the full name of a class, of a function, or of an object's class."""
    if isinstance(obj, Tensor):
        return str(obj.type())
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")
