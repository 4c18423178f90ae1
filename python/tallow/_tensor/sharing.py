"""Methods of Tensor that share its memory: as a storage, with processes, and through DLPack."""

from __future__ import annotations

from typing import Any

from tallow import _C
from tallow._C import Tensor
from tallow._overrides import attach, method, unchecked_method


@method
def untyped_storage(self: Tensor) -> Any:
    """The UntypedStorage that the tensor and its views lie in."""
    from tallow.storage import UntypedStorage

    return UntypedStorage._on(_C._storage_bytes(self))


@method
def storage(self: Tensor) -> Any:
    """The same memory as untyped_storage(), as a TypedStorage of the tensor's dtype."""
    from tallow.storage import TypedStorage

    return TypedStorage(wrap_storage=self.untyped_storage(), dtype=self.dtype)


attach("_typed_storage", storage)


@unchecked_method
def __setstate__(self: Tensor, state: Any) -> None:
    """Takes a pickle's attributes, or the contents as PyTorch wrote them before version 0.4."""
    from tallow._utils import restore_tensor

    restore_tensor(self, state)


@method
def share_memory_(self: Tensor) -> Tensor:
    """Moves a CPU storage, with every view of it, to memory that other processes can write too."""
    from tallow._shared_memory import share

    if self.is_cpu:
        share(self)
    return self


@method
def is_shared(self: Tensor) -> bool:
    """Whether the storage is in memory that other processes can write too."""
    from tallow._shared_memory import segment_of

    return segment_of(self) is not None


@method
def __dlpack__(
    self: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A DLPack capsule on the tensor's memory, for another library's from_dlpack()."""
    from tallow.utils.dlpack import export

    return export(self, stream, max_version, dl_device, copy)


@method
def __dlpack_device__(self: Tensor) -> tuple[int, int]:
    """DLPack's type and index of the tensor's device."""
    from tallow.utils.dlpack import device_code

    return device_code(self.device)
