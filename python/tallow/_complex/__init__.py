"""Complex tensors, composed from real operators on their parts.

No operator of the core takes a complex tensor, number or dtype, and no overridable function in
Python does unless it says so. Such a call comes here, and is refused unless it has a complex form.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tallow import _C, _autocast
from tallow._C import Tensor
from tallow._C._functions import is_grad_enabled
from tallow._complex import arithmetic as arithmetic
from tallow._complex import conversion as conversion
from tallow._complex import creation as creation
from tallow._complex import elementary as elementary
from tallow._complex import partwise as partwise
from tallow._complex import products as products
from tallow._complex import reductions as reductions
from tallow._complex import views as views
from tallow._complex.forms import FORMS, Form
from tallow._complex.pairs import involves_complex, is_operand
from tallow._creation import is_numpy

# Functions in Python whose bodies only arrange calls of operators, and so are right as they are.
_COMPOSED_NAMES = """__array__ __array_wrap__ __bool__ __contains__ __dlpack_device__ __format__
    __pos__ __reduce_ex__ __repr__ __reversed__ _is_view adjoint allclose apply_ atleast_1d
    atleast_2d atleast_3d bfloat16 block_diag bool broadcast_tensors byte char cpu cuda double
    dsplit einsum element_size equal float get_device half hsplit int is_nonzero is_same_size
    is_set_to is_shared is_signed l1_loss long meshgrid new new_empty_strided new_tensor nonzero
    norm pin_memory record_stream register_hook register_post_accumulate_grad_hook resize resize_as
    set_ share_memory_ short std std_mean storage tensor_split tensordot to_dense type
    untyped_storage var var_mean vsplit where"""
_COMPOSED = frozenset(_COMPOSED_NAMES.split())

_BINARY = ("add", "sub", "mul", "truediv", "pow", "matmul")
_OPERATORS = {f"__{kind}{name}__" for name in _BINARY for kind in ("", "r", "i")}
_OPERATORS |= {"__eq__", "__ne__"}
_IN_PLACE_OPERATORS = {f"__i{name}__": f"__{name}__" for name in _BINARY}
_FIRST_PARAMETERS = ("input", "tensor", "tensors", "x", "A")
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


def _in_place(name: str) -> Form | None:
    """The form of a method such as mul_(), from that of mul()."""
    base = _IN_PLACE_OPERATORS.get(name) or name.removesuffix("_")
    if base == name or base not in FORMS or not hasattr(Tensor, base):
        return None

    def form(function: Callable[..., Any], self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        # The derivative may need the values that are about to be overwritten.
        old = self.clone() if is_grad_enabled() else self
        result = getattr(Tensor, base)(old, *(old if x is self else x for x in args), **kwargs)
        if result.shape != self.shape or result.dtype.is_complex > self.dtype.is_complex:
            raise RuntimeError(
                f"{name}: the result is {result.dtype._name} {list(result.shape)}, which does not "
                f"fit into {self.dtype._name} {list(self.shape)}"
            )
        return self.copy_(result)

    return form


def _form_of(function: Callable[..., Any]) -> Form:
    name = function.__name__
    is_layer = getattr(function, "__module__", None) == "tallow.nn.functional"
    if form := (is_layer and FORMS.get(f"F.{name}")) or FORMS.get(name) or _in_place(name):
        return form
    raise NotImplementedError(
        f"{name.lstrip('_') if name[-1] != '_' else name}: got a complex value, but tallow has no "
        "complex form of this operator; apply it to abs(), to .real and .imag, or to view_as_real()"
    )


def call(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs the complex form of a function or method."""
    name = function.__name__
    if name in _OPERATORS and not is_operand(args[1]):
        from tallow._tensor.numpy_operators import operate

        return operate(name, *args) if is_numpy(args[1], "ndarray") else NotImplemented
    kwargs = {_NUMPY_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
    if not args and (first := next((key for key in _FIRST_PARAMETERS if key in kwargs), None)):
        args = (kwargs.pop(first),)
    out = kwargs.pop("out", None)
    if out is not None and name in creation.FACTORIES and kwargs.get("dtype") is None:
        kwargs["dtype"] = out.dtype
    if out is not None and not any(map(involves_complex, [*args, *kwargs.values()])):
        return _C._write_out(name, function(*args, **kwargs), out)
    form = _form_of(function)
    with _autocast.suspended(*_autocast.DEVICE_TYPES):
        result = form(function, *args, **kwargs)
    return result if out is None else _C._write_out(name, result, out)


def call_written(body: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The same, for the body of an overridable function."""
    if hasattr(body, "takes_complex") or body.__name__ in _COMPOSED:
        return body(*args, **kwargs)
    return call(body, args, kwargs)
