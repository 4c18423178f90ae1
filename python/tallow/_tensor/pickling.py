"""Methods of Tensor for the copy and pickle modules."""

from __future__ import annotations

from typing import Any

from tallow import _C
from tallow._C import Tensor
from tallow._overrides import DisableTorchFunctionSubclass, method, unchecked_method


@unchecked_method
def __copy__(self: Tensor) -> Tensor:
    """A leaf on the same memory, with the same attributes and no gradient."""
    import copy

    from tallow import _utils

    if not _utils.pickles_plainly(self):
        return copy._reconstruct(self, None, *self.__reduce_ex__(4))  # type: ignore[attr-defined,no-any-return]
    with DisableTorchFunctionSubclass():
        twin = Tensor._make_subclass(type(self), self.data, self.requires_grad)
    return _utils._with_state(twin, self.__getstate__())


@unchecked_method
def __deepcopy__(self: Tensor, memo: dict[int, Any]) -> Tensor:
    """Tensors that share a storage, and are copied together, share its copy.

    As in PyTorch, a parameter gets memory of its own, and starts without a gradient.
    """
    import copy

    from tallow import _utils
    from tallow.nn.parameter import Parameter

    with DisableTorchFunctionSubclass():
        if not self.is_leaf:
            raise RuntimeError("deepcopy: only a leaf can be copied; detach this tensor first")
        if isinstance(self, Parameter):
            values, grad = self.detach().clone(), None
        else:
            layout = tuple(self.shape), self.stride(), self.storage_offset()
            values = self.untyped_storage().__deepcopy__(memo)._view(self.dtype, *layout)
            grad = self.grad
        twin = memo[id(self)] = Tensor._make_subclass(type(self), values, self.requires_grad)
        if grad is not None:
            twin.grad = copy.deepcopy(grad, memo)
    _utils._set_attributes(twin, copy.deepcopy(object.__getstate__(self), memo))
    return twin


@method
def __reduce_ex__(self: Tensor, protocol: Any) -> tuple[Any, ...]:
    from tallow._utils import _rebuild_from_bytes, reduce_around, reduce_meta

    if self.is_meta:
        return reduce_around(self, *reduce_meta(self, self.requires_grad))
    order = sorted(range(self.ndim), key=lambda dim: -abs(self.stride()[dim]))
    data = _C._memory_to_read(self.detach().cpu().permute(order).contiguous()).tobytes()
    arguments = (
        type(self),
        data,
        self.dtype,
        [*self.shape],
        order,
        self.device,
        self.requires_grad,
    )
    return _rebuild_from_bytes, arguments, vars(self) or None
