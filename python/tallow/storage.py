"""The memory behind tensors, as objects."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import tallow
from tallow import _C, Tensor, _shared_memory, _types
from tallow._file_users import PrivateMapping

__all__ = ["TypedStorage", "UntypedStorage"]


class _Storage:
    """A range of memory, seen as elements of one dtype."""

    dtype: _types.dtype
    _bytes: Tensor  # one dimension of uint8, on exactly that range
    is_sparse = False

    def _fill_from(self, values: Any, device: Any) -> None:
        """`values` is a count, or the elements themselves."""
        device = "cpu" if device is None else device
        if isinstance(values, int):
            elements = tallow.empty(values, dtype=self.dtype, device=device)
        else:
            elements = tallow.tensor(list(values), dtype=self.dtype, device=device)
        self._bytes = _C._storage_bytes(elements)

    def _like(self, memory: Tensor) -> Self:
        other = object.__new__(type(self))
        other.dtype, other._bytes = self.dtype, memory
        return other

    def _view(
        self, dtype: _types.dtype, shape: tuple[int, ...], strides: tuple[int, ...], offset: int
    ) -> Tensor:
        """Raises RuntimeError if an element would lie outside."""
        start, misfit = divmod(self._bytes.storage_offset(), dtype.itemsize)
        if misfit:
            raise RuntimeError(f"the storage at {self.data_ptr():#x} is not aligned for {dtype}")
        return _C._from_storage(self._bytes, dtype, shape, strides, start + offset)

    def _as_tensor(self, dtype: _types.dtype | None = None) -> Tensor:
        """One dimension on the whole storage."""
        dtype = dtype or self.dtype
        return self._view(dtype, (self.nbytes() // dtype.itemsize,), (1,), 0)

    @property
    def device(self) -> _types.device:
        """Where the memory is."""
        return self._bytes.device

    @property
    def is_cuda(self) -> bool:
        """Whether that is a GPU."""
        return self._bytes.is_cuda

    def data_ptr(self) -> int:
        """The address of the first byte; 0 if there is none."""
        return self._bytes.data_ptr() if self.nbytes() else 0

    def _address(self) -> int:
        """data_ptr() as an identity, which does not mark the memory as exposed."""
        return _C._address_to_read(self._bytes) if self.nbytes() else 0

    def nbytes(self) -> int:
        """The length in bytes."""
        return self._bytes.numel()

    def element_size(self) -> int:
        """Bytes in one element."""
        return self.dtype.itemsize

    def size(self) -> int:
        """The length in elements."""
        return self.nbytes() // self.dtype.itemsize

    __len__ = size

    def __getitem__(self, key: int | slice) -> Any:
        """An element, or a storage on a part of this one."""
        if not isinstance(key, slice):
            return self._as_tensor()[key].item()
        start, stop, step = key.indices(len(self))
        if step != 1:
            raise RuntimeError(f"a slice of a storage has the step 1, but got {step}")
        size = self.element_size()
        part = self._bytes[start * size : stop * size]
        if not part.is_cpu:
            return self._like(part)
        # On a storage of its own, so that views are checked against the part alone.
        return self._like(_C._from_buffer(_C._memory_of(part)))

    def __setitem__(self, key: int | slice, value: float) -> None:
        self._as_tensor()[key] = value

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __repr__(self) -> str:
        kind = f"{type(self).__name__}(dtype={self.dtype}, device={self.device})"
        return f"[{kind} of size {len(self)}]"

    def tolist(self) -> list[Any]:
        """The elements."""
        return list(self._as_tensor().tolist())

    def fill_(self, value: float) -> Self:
        """Sets every element."""
        self._as_tensor().fill_(value)
        return self

    def copy_(self, source: _Storage, non_blocking: bool = False) -> Self:
        """Takes the elements of a storage of the same length."""
        if len(source) != len(self):
            raise RuntimeError(f"copy_: got {len(source)} elements for a storage of {len(self)}")
        self._as_tensor().copy_(source._as_tensor())
        return self

    def clone(self) -> Self:
        """A copy."""
        return self._like(self._bytes.clone())

    __copy__ = clone

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        # Many objects stand for one storage, so it is known by its memory, which the memo keeps.
        key = _Storage, self.device, self._address(), self.nbytes() or id(self)
        if key not in memo:
            memo[key] = self, self._bytes.clone()
        return self._like(memo[key][1])

    def __sizeof__(self) -> int:
        return super().__sizeof__() + self.nbytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return _storage_on, (self._bytes, None if isinstance(self, UntypedStorage) else self.dtype)

    def to(self, *, device: _types.device | str, non_blocking: bool = False) -> Self:
        """The storage on `device`; itself if it is there."""
        moved = self._bytes.to(device)
        return self if moved is self._bytes else self._like(moved)

    def cpu(self) -> Self:
        """The storage on the CPU."""
        return self.to(device="cpu")

    def cuda(
        self, device: _types.device | str | int | None = None, non_blocking: bool = False
    ) -> Self:
        """The storage on a GPU."""
        return self.to(device=f"cuda:{device}" if isinstance(device, int) else device or "cuda")

    def share_memory_(self) -> Self:
        """See Tensor.share_memory_()."""
        self._bytes.share_memory_()
        return self

    def is_shared(self) -> bool:
        """See Tensor.is_shared()."""
        return self._bytes.is_shared()

    def _new_shared(self, size: int, *, device: _types.device | str | None = None) -> Self:
        """A new one of `size` elements, in shared memory. Copies of PyTorch's collate call it."""
        if size < 0:
            raise RuntimeError(f"a storage cannot have {size} elements")
        nbytes, place = size * self.element_size(), _types.device(device or self.device)
        if place.type != "cpu":
            return self._like(tallow.empty(nbytes, dtype=_types.uint8, device=place))
        return self._like(_shared_memory.Segment(_shared_memory.new_file(nbytes), nbytes).lend())

    def new(self) -> Self:
        """An empty one of the same dtype, on the same device."""
        return self._like(self._bytes.new_empty(0))

    def get_device(self) -> int:
        """See Tensor.get_device()."""
        return self._bytes.get_device()

    def is_pinned(self) -> bool:
        """See Tensor.is_pinned()."""
        return self._bytes.is_pinned()

    def pin_memory(self) -> Self:
        """See Tensor.pin_memory()."""
        return self._like(self._bytes.pin_memory())

    def resizable(self) -> bool:
        """A storage keeps its size in tallow."""
        return False

    def resize_(self, size: int) -> Self:
        """Accepts only the present size."""
        if size != len(self):
            raise NotImplementedError("tallow lacks resizing a storage; resize the tensor instead")
        return self


class UntypedStorage(_Storage):
    """Bytes: UntypedStorage(count) or UntypedStorage(values)."""

    dtype = _types.uint8

    def __init__(self, values: Any = 0, /, *, device: _types.device | str | None = None) -> None:
        self._fill_from(values, device)

    @classmethod
    def _on(cls, memory: Tensor) -> Self:
        storage = object.__new__(cls)
        storage._bytes = memory
        return storage

    @classmethod
    def from_file(
        cls, filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0
    ) -> Self:
        """Maps the start of a file. Writes reach it only if `shared`, which also lets it grow."""
        descriptor = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o666)
        try:
            length = os.fstat(descriptor).st_size
            if nbytes < 0 or (length < nbytes and not shared):
                raise RuntimeError(
                    f"from_file: asked for {nbytes} bytes, but '{filename}' has {length}"
                )
            if length < nbytes:
                os.posix_fallocate(descriptor, 0, nbytes)
            if shared:
                return cls._on(_shared_memory.Segment(os.dup(descriptor), nbytes).lend())
            return cls._on(PrivateMapping(descriptor, nbytes).lend())
        finally:
            os.close(descriptor)

    def untyped(self) -> Self:
        """Itself."""
        return self

    def byteswap(self, dtype: _types.dtype) -> None:
        """Reverses the bytes of each element of `dtype`."""
        swap_bytes(self._bytes, dtype.to_real().itemsize)


class TypedStorage(_Storage):
    """Elements of one dtype, as Tensor.storage() gives them."""

    def __init__(
        self,
        values: Any = 0,
        /,
        *,
        wrap_storage: UntypedStorage | None = None,
        dtype: _types.dtype | None = None,
        device: _types.device | str | None = None,
    ) -> None:
        self.dtype = dtype or tallow.get_default_dtype()
        if wrap_storage is None:
            self._fill_from(values, device)
        else:
            self._bytes = wrap_storage._bytes

    def untyped(self) -> UntypedStorage:
        """The same memory as bytes."""
        return UntypedStorage._on(self._bytes)

    _untyped = untyped
    _untyped_storage = property(untyped)


def _storage_on(memory: Tensor, dtype: _types.dtype | None) -> _Storage:
    untyped = UntypedStorage._on(memory)
    return untyped if dtype is None else TypedStorage(wrap_storage=untyped, dtype=dtype)


def _load_from_bytes(data: bytes) -> Any:
    """What PyTorch's plain pickles of tensors call."""
    import io

    return tallow.load(io.BytesIO(data), weights_only=True)


class StorageType(type):
    """FloatStorage and the like: they make storages, and isinstance() tests for their dtype."""

    dtype: _types.dtype
    by_dtype: ClassVar[dict[_types.dtype, StorageType]] = {}

    def __call__(cls, values: Any = 0, /) -> TypedStorage:
        return TypedStorage(values, dtype=cls.dtype)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, TypedStorage) and value.dtype is cls.dtype

    def from_buffer(cls, buffer: Any, byte_order: str = "native") -> TypedStorage:
        """A copy of a buffer's bytes, whose order is "native", "little" or "big"."""
        if byte_order not in ("native", "little", "big"):
            raise ValueError(
                f"from_buffer: byte_order is native, little or big, not {byte_order!r}"
            )
        memory = tallow.frombuffer(buffer, dtype=_types.uint8).clone()
        if len(memory) % cls.dtype.itemsize:
            raise ValueError(f"from_buffer: {len(memory)} bytes are not whole {cls.dtype} elements")
        if byte_order == "big":
            swap_bytes(memory, cls.dtype.to_real().itemsize)
        return TypedStorage(wrap_storage=UntypedStorage._on(memory), dtype=cls.dtype)


def swap_bytes(memory: Tensor, width: int) -> None:
    """Reverses each group of `width` bytes."""
    groups = memory.view(len(memory) // width, width)
    groups.copy_(groups.flip(1))


def _storage_type(name: str, dtype: _types.dtype) -> StorageType:
    doc = f"Makes a TypedStorage of {dtype._name}: of values, or unset with the given count."
    members = {"dtype": dtype, "__module__": "tallow", "__doc__": doc}
    StorageType.by_dtype[dtype] = StorageType(name, (), members)
    return StorageType.by_dtype[dtype]


BoolStorage = _storage_type("BoolStorage", _types.bool_)
ByteStorage = _storage_type("ByteStorage", _types.uint8)
CharStorage = _storage_type("CharStorage", _types.int8)
ShortStorage = _storage_type("ShortStorage", _types.int16)
IntStorage = _storage_type("IntStorage", _types.int32)
LongStorage = _storage_type("LongStorage", _types.int64)
HalfStorage = _storage_type("HalfStorage", _types.float16)
BFloat16Storage = _storage_type("BFloat16Storage", _types.bfloat16)
FloatStorage = _storage_type("FloatStorage", _types.float32)
DoubleStorage = _storage_type("DoubleStorage", _types.float64)
ComplexFloatStorage = _storage_type("ComplexFloatStorage", _types.complex64)
ComplexDoubleStorage = _storage_type("ComplexDoubleStorage", _types.complex128)


def is_storage(obj: object) -> bool:
    """Whether `obj` is a storage, typed or not."""
    return isinstance(obj, _Storage)
