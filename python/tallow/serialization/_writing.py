"""Pickling in PyTorch's terms, with the storages kept aside."""

from __future__ import annotations

import io
import pickle
from collections import OrderedDict
from types import ModuleType
from typing import IO, Any

from tallow import _C, Tensor, _types, _utils
from tallow.nn.parameter import Parameter
from tallow.serialization._globals import layout_named
from tallow.serialization._names import is_method, spelling_of
from tallow.storage import StorageType, TypedStorage, UntypedStorage, _Storage


def _identity(storage: _Storage) -> object:
    """Empty storages have no address to tell them apart, and nothing to share."""
    return storage.device, storage._address(), storage.nbytes() or storage.dtype


def _no_hooks() -> OrderedDict[int, Any]:
    """The format has a place for a tensor's hooks, which PyTorch leaves empty too."""
    return OrderedDict()


def _is_private(cls: type) -> bool:
    return cls.__name__.startswith("_")


def bytes_to_write(storage: _Storage) -> memoryview:
    return _C._memory_to_read(storage._bytes.cpu())


class Output:
    """Writes all that it is given. It cannot seek, so zipfile treats every stream alike."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._written = 0
        self.flush = getattr(stream, "flush", lambda: None)

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        while rest:  # an unbuffered stream takes only a part when its disk fills up
            rest = rest[self._stream.write(rest) or len(rest) :]
        self._written += len(data)
        return len(data)

    def tell(self) -> int:
        return self._written


class Writer:
    """`storages` gains each storage that dump() meets. Its position there is its key."""

    def __init__(self, pickle_module: ModuleType, protocol: int) -> None:
        # Only a pickler in Python can write the name of a module that it cannot import.
        given = pickle._Pickler if pickle_module is pickle else pickle_module.Pickler
        is_in_python = issubclass(given, pickle._Pickler)
        self._base = given if is_in_python else pickle._Pickler
        # One that is built on the pickler in C, as cloudpickle's is, only lends its reducers.
        self._lender: Any = None if is_in_python else given(io.BytesIO(), protocol)
        if protocol in (0, 1):
            raise ValueError(f"save: pickle_protocol must be 2 or later, but got {protocol}")
        self.protocol = protocol
        self.storages: list[_Storage] = []
        self._keys: dict[object, int] = {}

    def _key_of(self, storage: _Storage) -> int:
        key = self._keys.setdefault(_identity(storage), len(self.storages))
        if key == len(self.storages):
            self.storages.append(storage)
        return key

    def _reference(self, storage: _Storage) -> tuple[Any, ...]:
        if storage.dtype not in StorageType.by_dtype:
            raise TypeError(
                f"save: the format has no storage of {storage.dtype}; save a tensor, or untyped()"
            )
        key = self._key_of(storage)
        first = self.storages[key]
        if storage.dtype is not first.dtype:
            raise RuntimeError(
                f"save: one storage cannot be both {first.dtype} and {storage.dtype}"
            )
        is_typed = isinstance(first, TypedStorage)
        kind = StorageType.by_dtype[first.dtype] if is_typed else UntypedStorage
        return "storage", kind, str(key), str(first.device), len(first)

    def _reduce_values(self, tensor: Tensor, requires_grad: bool) -> tuple[Any, tuple[Any, ...]]:
        plain = Tensor._make_subclass(Tensor, tensor)
        if plain.is_meta:
            return _utils.reduce_meta(plain, requires_grad)
        if min(plain.stride(), default=0) < 0:  # PyTorch has no negative strides
            plain = plain.clone()
        offered = plain.storage()
        if offered.nbytes() % plain.element_size() or plain.dtype not in StorageType.by_dtype:
            # Not untyped, which PyTorch cannot read in the legacy format.
            offered = TypedStorage(wrap_storage=offered.untyped(), dtype=_types.uint8)
        storage = self.storages[self._key_of(offered)]
        layout = (plain.storage_offset(), tuple(plain.shape), plain.stride())
        arguments = (storage, *layout, requires_grad, _no_hooks())
        if storage.dtype is plain.dtype:
            return _utils._rebuild_tensor_v2, arguments
        return _utils._rebuild_tensor_v3, (*arguments, plain.dtype)

    def _reduce(self, tensor: Tensor) -> tuple[Any, ...]:
        if type(tensor) is not Parameter:
            return _utils.reduce_around(tensor, *self._reduce_values(tensor, tensor.requires_grad))
        arguments = (tensor.detach(), tensor.requires_grad, _no_hooks())
        if state := tensor.__getstate__():
            return _utils._rebuild_parameter_with_state, (*arguments, state)
        return _utils._rebuild_parameter, arguments

    def dump(self, value: object, stream: IO[bytes], id_suffix: tuple[Any, ...] = ()) -> None:
        writer, lent_reducer = self, getattr(self._lender, "reducer_override", None)

        class Pickler(self._base):  # type: ignore[name-defined,misc]
            def persistent_id(self, value: object) -> tuple[Any, ...] | None:
                return writer._reference(value) + id_suffix if isinstance(value, _Storage) else None

            def reducer_override(self, value: Any) -> Any:
                if _utils.pickles_plainly(value):
                    return writer._reduce(value)
                if type(value) is _C.Size:
                    return _C.Size, (tuple(value),)
                if value is _types.strided:
                    return layout_named, ("torch.strided",)
                if type(value).__module__ == "tallow.return_types" and _is_private(type(value)):
                    return tuple, (tuple(value),)  # which is what PyTorch returns there
                # A string makes pickle treat it as a global, whatever dill would have done.
                if spelling := spelling_of(value) if callable(value) else None:
                    return spelling[1]
                if is_method(value):
                    return getattr, (Tensor, value.__name__)
                return lent_reducer(value) if lent_reducer else NotImplemented

            def save_global(self, value: Any, name: str | None = None) -> None:
                if spelling := spelling_of(value, name):
                    self.write(pickle.GLOBAL + "{}\n{}\n".format(*spelling).encode())
                    self.memoize(value)
                else:
                    super().save_global(value, name)

        pickler = Pickler(stream, self.protocol)
        if hasattr(self._lender, "dispatch_table"):
            pickler.dispatch_table = self._lender.dispatch_table
        pickler.dump(value)
