"""Collectives of Python objects. They travel as pickles, so the ranks must trust each other."""

from collections.abc import Sequence
from typing import Any

import tallow
from tallow import _C, Tensor
from tallow.distributed import _collectives
from tallow.distributed._collectives import Group, root_of
from tallow.distributed._groups import ProcessGroup, is_left_out, resolve
from tallow.distributed._messages import send, sender

__all__ = [
    "all_gather_object",
    "broadcast_object_list",
    "gather_object",
    "recv_object_list",
    "scatter_object_list",
    "send_object_list",
]


def _pickled(value: object) -> bytearray:
    import pickle

    return bytearray(pickle.dumps(value))


def _unpickled(data: bytearray | memoryview) -> Any:
    import pickle

    return pickle.loads(data)


def _over(data: bytearray) -> Tensor:
    return tallow.frombuffer(data, dtype=tallow.uint8)


def _broadcast(value: object, group: ProcessGroup, root: int) -> Any:
    data = _pickled(value) if group.rank() == root else bytearray()
    size = tallow.tensor(len(data), device="cpu")
    _collectives.broadcast(size, group=group, group_src=root)
    data = data or bytearray(int(size))
    _collectives.broadcast(_over(data), group=group, group_src=root)
    return value if group.rank() == root else _unpickled(data)


def _gather(value: object, group: ProcessGroup) -> list[memoryview]:
    own = _pickled(value)
    sizes = _C._dist_run("all_gather", group._handle, tallow.tensor(len(own), device="cpu"))
    longest = int(sizes.max())
    everything = bytearray(longest * group.size())
    _collectives.all_gather_into_tensor(_over(everything), _over(own.ljust(longest)), group)
    return [memoryview(everything)[i * longest :] for i in range(group.size())]


def _check_length(name: str, given: Sequence[Any] | None, length: int) -> None:
    if given is None or len(given) != length:
        found = "is None" if given is None else f"has {len(given)} items"
        raise ValueError(f"{name} {found}, but needs {length}")


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: object = None,
    group_src: int | None = None,
) -> None:
    """Fills every rank's list with the objects on `src`, which is rank 0 unless given."""
    if not is_left_out(group):
        group = resolve(group)
        objects = _broadcast(list(object_list), group, root_of(group, "src", src, group_src))
        _check_length("object_list", object_list, len(objects))
        object_list[:] = objects


def all_gather_object(object_list: list[Any], obj: object, group: Group = None) -> None:
    """Fills the list with each rank's object."""
    if not is_left_out(group):
        _check_length("object_list", object_list, resolve(group).size())
        object_list[:] = map(_unpickled, _gather(obj, resolve(group)))


def gather_object(
    obj: object,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: Group = None,
    group_dst: int | None = None,
) -> None:
    """`all_gather_object`, with a list only on `dst`, which is rank 0 unless given."""
    if is_left_out(group):
        return
    group = resolve(group)
    is_root = root_of(group, "dst", dst, group_dst) == group.rank()
    if is_root:
        _check_length("object_gather_list", object_gather_list, group.size())
    pickles = _gather(obj, group)
    if is_root and object_gather_list:
        object_gather_list[:] = map(_unpickled, pickles)


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: Sequence[Any] | None = None,
    src: int | None = None,
    group: Group = None,
    group_src: int | None = None,
) -> None:
    """Puts first in each rank's output its object of the input list on `src`."""
    if is_left_out(group):
        return
    group = resolve(group)
    root = root_of(group, "src", src, group_src)
    if root == group.rank():
        _check_length("scatter_object_input_list", scatter_object_input_list, group.size())
    objects = _broadcast(scatter_object_input_list, group, root)
    scatter_object_output_list[:1] = [objects[group.rank()]]


def send_object_list(
    object_list: Sequence[Any],
    dst: int | None = None,
    group: Group = None,
    device: object = None,
    group_dst: int | None = None,
) -> None:
    """Sends the objects to `dst`."""
    data = _pickled((resolve(None).rank(), list(object_list)))
    send(_over(data), dst, group, group_dst=group_dst)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: Group = None,
    device: object = None,
    group_src: int | None = None,
) -> int:
    """Fills the list with the objects from `src`, or any rank. Returns the sender's rank."""
    if is_left_out(group):
        return -1
    group = resolve(group)
    received = _C._dist_run("recv", group._handle, peer=sender(group, src, group_src))
    data = bytearray(received.numel())
    _over(data).copy_(received)
    origin, objects = _unpickled(data)
    _check_length("object_list", object_list, len(objects))
    object_list[:] = objects
    return int(origin)
