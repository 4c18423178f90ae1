"""Methods of Tensor that are glue over the core's operators and its autograd."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tallow import _C, _types
from tallow._C import Tensor
from tallow._C._functions import isclose
from tallow._overrides import attribute, dispatch, method, overridable, unchecked_method
from tallow._tensor import hooks
from tallow._types import layout
from tallow.autograd import _engine
from tallow.utils.hooks import RemovableHandle


@attribute
def T(self: Tensor) -> Tensor:
    """A view with the dimensions in reverse order."""
    return self.permute([*reversed(range(self.ndim))])


def _swapped(name: str, tensor: Tensor) -> Tensor:
    if tensor.ndim == 1:
        raise RuntimeError(f"{name}: shape {list(tensor.shape)} is not that of a matrix or a batch")
    return tensor.transpose(-2, -1) if tensor.ndim else tensor


def _conjugated(tensor: Tensor) -> Tensor:
    return tensor.conj() if tensor.dtype.is_complex else tensor


@attribute
def mT(self: Tensor) -> Tensor:
    """A view with the last two dimensions swapped."""
    return _swapped("mT", self)


@attribute
def mH(self: Tensor) -> Tensor:
    """The conjugate of mT."""
    return _conjugated(_swapped("mH", self))


@method
def adjoint(input: Tensor) -> Tensor:
    """The conjugate of mT."""
    return _conjugated(_swapped("adjoint", input))


@attribute
def H(self: Tensor) -> Tensor:
    """The conjugate transpose of a matrix."""
    if self.ndim > 2:
        raise RuntimeError(f"H: shape {list(self.shape)} is not that of a matrix; use mH")
    return _conjugated(_swapped("H", self))


@attribute
def layout_method(self: Tensor) -> layout:
    """Always `strided`."""
    return _types.strided


@attribute
def is_cpu(self: Tensor) -> bool:
    """Whether the elements are in the CPU's memory."""
    return self.device.type == "cpu"


@attribute
def is_cuda(self: Tensor) -> bool:
    """Whether the elements are in a GPU's memory."""
    return self.device.type == "cuda"


@attribute
def nbytes(self: Tensor) -> int:
    """The size of the elements together, in bytes."""
    return self.numel() * self.dtype.itemsize


@method
def element_size(self: Tensor) -> int:
    """The size of one element, in bytes."""
    return self.dtype.itemsize


@unchecked_method
def __iter__(self: Tensor) -> Iterator[Tensor]:
    if self.ndim == 0:
        raise TypeError("iteration over a tensor with no dimensions")
    return iter(self.unbind(0))


@method
def __reversed__(self: Tensor) -> Tensor:
    return self.flip(0) if self.ndim else self


@method
def __contains__(self: Tensor, element: Tensor | float) -> bool:
    return bool(self.eq(element).any())


@method
def qr(self: Tensor, some: bool = True) -> Any:
    """linalg.qr(), reduced if `some` and complete otherwise."""
    from tallow import _superseded

    return _superseded.qr(self, some)


@method
def __pos__(self: Tensor) -> Tensor:
    if self.dtype is _types.bool_:
        raise RuntimeError("unary +: is not defined for bool")
    return self


@method
def __repr__(self: Tensor) -> str:
    from tallow._printing import describe

    return describe(self)


@method
def __format__(self: Tensor, spec: str) -> str:
    return format(self.item(), spec) if self.ndim == 0 else object.__format__(self, spec)


@method
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two have the same shape and the same values."""
    if not isinstance(input, Tensor) or not isinstance(other, Tensor):
        names = f"{type(input).__name__} and {type(other).__name__}"
        raise TypeError(f"equal: needs two tensors, but got {names}")
    return input.shape == other.shape and bool(input.eq(other).all())


@method
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether isclose() holds for every element."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@method
def nonzero(input: Tensor, *, out: Tensor | None = None, as_tuple: bool = False) -> Any:
    """The indices of the nonzero elements: a row for each, or a tensor for each dimension."""
    if not as_tuple:
        return _C._write_out("nonzero", _C._nonzero(input), out)
    if out is not None:
        raise TypeError("nonzero: takes `out` or as_tuple=True, but got both")
    indices = _C._nonzero(input)
    return indices.unbind(1) if input.ndim else (indices.new_zeros(len(indices)),)


@overridable
def where(
    condition: Tensor, input: Any = None, other: Any = None, *, out: Tensor | None = None
) -> Any:
    """`input` where `condition` holds, and `other` elsewhere; given neither, where it holds."""
    if input is None and other is None:
        return nonzero(condition, out=out, as_tuple=True)
    return _C._write_out("where", _C._where(condition, input, other), out)


def pinned_leaf(leaf: Tensor) -> Tensor:
    """What a function that creates a tensor gives for pin_memory=True."""
    return leaf.detach().pin_memory().requires_grad_(leaf.requires_grad)


@unchecked_method
def backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensor | Sequence[Tensor] | None = None,
) -> None:
    """Adds this tensor's gradient to each leaf behind it, or only to `inputs`."""
    # Checked here, so that the traceback of each failure in backward is one frame shorter.
    if _C._has_override(self):
        dispatch(backward, (self, gradient, retain_graph, create_graph), {"inputs": inputs})
    else:
        _engine.backward(self, gradient, retain_graph, create_graph, inputs=inputs)


@method
def _is_view(self: Tensor) -> bool:
    """Whether it is a view of another tensor, its `_base`."""
    return self._base is not None


@method
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Calls `hook` with this tensor's gradient. What it returns, unless None, replaces that."""
    return hooks.register(self, hook, False)


@method
def register_post_accumulate_grad_hook(
    self: Tensor, hook: Callable[[Tensor], None]
) -> RemovableHandle:
    """Calls `hook` with this leaf once a backward pass has added to its `grad`."""
    return hooks.register(self, hook, True)
