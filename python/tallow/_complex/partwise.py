"""Operators that only move or add elements, and so apply to each part on its own."""

from __future__ import annotations

from typing import Any

from tallow._C import Tensor
from tallow._C._functions import zeros_like
from tallow._complex.forms import FORMS, Form
from tallow._complex.pairs import as_dtype, involves_complex, is_complex_dtype, join, parts

# The operators with their parameters, as far as the last that holds values. Those have a star.
_SIGNATURES = {
    "input*": """flip fliplr flipud rot90 roll repeat tile repeat_interleave diag diag_embed
        diagflat tril triu trace sum mean cumsum sum_to_size index_select gather take take_along_dim
        masked_select nan_to_num pixel_shuffle pixel_unshuffle channel_shuffle F.unfold fold""",
    "tensors*": """cat concat concatenate stack hstack vstack row_stack dstack column_stack
        _block_diag""",
    "input* n dim prepend* append*": "diff",
    "input* pad mode value*": "pad",
    "input* pad value*": "constant_pad_nd",
    "input* mask value*": "masked_fill",
    "input* mask source*": "masked_scatter",
    "input* condition other*": "where",
    "condition input* other*": "_where",
    "input* indices values*": "index_put",
    "input* index source*": "put",
    "input* dim index source*": "index_add index_copy",
    "input* dim index value*": "index_fill",
    "input* dim index src* value*": "scatter scatter_add",
    "start* end*": "linspace",
}


def _split(value: Any) -> tuple[Any, Any]:
    if value is None:
        return None, None
    if isinstance(value, list | tuple):
        pairs = list(map(_split, value))
        return [real for real, _ in pairs], [imag for _, imag in pairs]
    real, imag = parts(value)
    return real, zeros_like(real) if isinstance(real, Tensor) and real is value else imag


def _form_for(signature: str) -> Form:
    operands: set[int | str] = set()
    for place, name in enumerate(signature.split()):
        operands |= {place, name[:-1]} if name.endswith("*") else set()

    def form(function: Form, *args: Any, **kwargs: Any) -> Any:
        name, dtype = function.__name__, as_dtype(kwargs.get("dtype"))
        if kwargs.get("reduce") not in (None, "add"):
            raise NotImplementedError(f"{name}: complex values can only be added")
        if dtype is not None and isinstance(args[0], Tensor):
            args = (args[0].to(dtype), *args[1:])
            if not is_complex_dtype(dtype):
                return function(*args, **kwargs)
        if is_complex_dtype(dtype):
            kwargs["dtype"] = dtype.to_real()
        requires_grad = kwargs.pop("requires_grad", False)
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        if any(involves_complex(value) for key, value in given.items() if key not in operands):
            raise TypeError(f"{name}: a complex value was given where a real one belongs")
        halves = {key: _split(x) if key in operands else (x, x) for key, x in given.items()}
        real, imag = (
            function(*(halves[i][k] for i in range(len(args))), **{n: halves[n][k] for n in kwargs})
            for k in (0, 1)
        )
        return join(real, imag).detach().requires_grad_() if requires_grad else join(real, imag)

    return form


for _signature, _names in _SIGNATURES.items():
    FORMS.update(dict.fromkeys(_names.split(), _form_for(_signature)))
