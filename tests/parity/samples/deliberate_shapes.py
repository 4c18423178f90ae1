"""Shapes, indexing, creation and random numbers."""

from .deliberate import differs

differs(
    r"cat|gather|take|masked_select",
    r"out=.*succeeds.*single memory location",
    "an `out` that overlaps an input gets the result of the old values",
)
differs(
    r"(lin|log)space.*|narrow",
    r"\[error\].*raises TypeError",
    "a tensor that is not one number, in the place of a number, is a TypeError everywhere",
)
differs(r"arange", r"0\.5, out=int64", "a step of zero is a RuntimeError, however it came about")
differs(
    r"multinomial|gather",
    r"\[error\].*out=float64",
    "`out` may have any dtype that the result casts to",
)
differs(r"normal.*", r"\[out\].*succeeds", "`out` is resized, as by every other operator")
differs(
    r"take_along_dim|nn.functional.max_pool3d",
    r"\[(strided|channels_last)\].*succeeds.*(view size is not|Unsupported memory format)",
    "every operator takes any strides",
)
