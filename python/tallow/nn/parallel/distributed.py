"""One copy of a model in each process, trained as one."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import tallow
from tallow import _C, Tensor
from tallow.distributed._groups import GroupMember, ProcessGroup, resolve
from tallow.nn.modules.module import Module
from tallow.nn.parallel import _pickling
from tallow.nn.parallel._join import Join
from tallow.nn.parallel._pickling import _BucketCapacityConfig as _BucketCapacityConfig
from tallow.nn.parallel.scatter_gather import AnyDevice, _rebuilder, _values, as_device

__all__ = ["DistributedDataParallel"]


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors_in(item)
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from _tensors_in(getattr(value, field.name, None))


def _find_tensors(value: Any) -> list[Tensor]:
    return list(_tensors_in(value))


class _Reducer:
    """For a library that runs backward inside forward, as Lightning's manual optimisation does."""

    def __init__(self, handle: object) -> None:
        self._handle = handle

    def prepare_for_backward(self, outputs: Sequence[Tensor]) -> None:
        """Has the next backward pass average its gradients."""
        _C._reducer_set_enabled(self._handle, True)
        _C._reducer_after_forward(self._handle, list(outputs))

    def _rebuild_buckets(self) -> bool:
        """Nothing to do: each pass plans its own."""
        return False

    def _delay_all_reduce(self) -> None:
        """Nothing to do: no pass leaves its averaging for later."""


def _moved(value: Any, device: tallow.device) -> Any:
    if isinstance(value, Tensor):
        return value.to(device)
    if isinstance(value, dict | list | tuple) and any(True for _ in _tensors_in(value)):
        return _rebuilder(value)([_moved(item, device) for item in _values(value)])
    return value


class DistributedDataParallel(Module):
    """Runs `module` on this process's batch, and averages its gradients over the group.

    It starts from rank 0's parameters and buffers. Gradients are averaged while backward still
    runs: large ones where they lie, and small ones in buckets of `bucket_cap_mb` MiB, 4 unless
    given. A rank that did not use a parameter counts as zero, and a parameter that no rank used
    keeps its gradient. So `find_unused_parameters`, `static_graph` and `gradient_as_bucket_view`
    change nothing. With `device_ids`, the inputs are moved to that device.

    Buffers are copied again before each forward pass that follows a training one, unless
    `forward_sync_buffers` is False. Without `broadcast_buffers` they are never copied.
    """

    _tl_join: Join | None = None

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[AnyDevice] | None = None,
        output_device: AnyDevice | None = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        *,
        forward_sync_buffers: bool | None = None,
    ) -> None:
        super().__init__()
        if device_ids is not None and len(device_ids) > 1:
            raise ValueError(f"device_ids is {device_ids}, but a process has at most one device")
        self.module = module
        self.device_ids, self.output_device, self.dim = device_ids, output_device, dim
        self.process_group: ProcessGroup | None = resolve(process_group)
        self.broadcast_buffers = broadcast_buffers or forward_sync_buffers is not None
        self.forward_sync_buffers = self.broadcast_buffers and forward_sync_buffers is not False
        self.bucket_cap_mb = bucket_cap_mb
        self.find_unused_parameters, self.static_graph = find_unused_parameters, static_graph
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        self.require_backward_grad_sync = True
        if not any(
            tensor.requires_grad for _, tensor in self._tl_shared(module.named_parameters())
        ):
            raise RuntimeError(
                f"DistributedDataParallel: {type(module).__name__} has no parameter that requires "
                "grad, so there is nothing to average"
            )
        self._reducer: object = self._tl_new_reducer(init_sync)

    def _tl_shared(self, named: Iterator[tuple[str, Tensor]]) -> tuple[tuple[str, Tensor], ...]:
        return tuple(pair for pair in named if pair[0] not in self.parameters_to_ignore)

    def _tl_new_reducer(self, copies_start: bool) -> object:
        return _C._reducer_new(
            resolve(self.process_group)._handle,
            self._tl_shared(self.module.named_parameters()),
            self._tl_shared(self.module.named_buffers()),
            None if self.bucket_cap_mb is None else int(self.bucket_cap_mb * 2**20),
            not copies_start,
            not self.broadcast_buffers,
        )

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            inputs, kwargs = _moved((inputs, kwargs), as_device(self.device_ids[0]))
        if self._tl_join is not None:
            self._tl_join.announce_step()
        return self._tl_run(self.module, *inputs, **kwargs)

    def _tl_run(self, function: Callable[..., Any], /, *inputs: Any, **kwargs: Any) -> Any:
        """Calls the module, or what stands in for it, in step with the other ranks."""
        if self._reducer is None:
            if not tallow.is_grad_enabled():
                return function(*inputs, **kwargs)
            self._reducer = self._tl_new_reducer(copies_start=False)
        _C._reducer_before_forward(self._reducer, self._tl_synced_buffers())
        output = function(*inputs, **kwargs)
        # Read only now, since a module that ran its own backward pass may have cleared it.
        _C._reducer_set_enabled(self._reducer, self.require_backward_grad_sync)
        _C._reducer_after_forward(self._reducer, _find_tensors(output))
        return output

    @property
    def reducer(self) -> _Reducer:
        """What averages the gradients."""
        return _Reducer(self._reducer)

    def _get_ddp_logging_data(self) -> dict[str, Any]:
        group = resolve(self.process_group)
        return {"backend_name": group.name(), "rank": group.rank(), "world_size": group.size()}

    def _tl_synced_buffers(self) -> list[Tensor]:
        buffers = self._tl_shared(self.module.named_buffers()) if self.forward_sync_buffers else ()
        return [buffer for _, buffer in buffers]

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """Gradients of forward passes made here add up locally, until one is made outside."""
        return self._tl_syncing(False)

    @contextlib.contextmanager
    def _tl_syncing(self, mode: bool) -> Iterator[None]:
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, mode
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    @contextlib.contextmanager
    def join(
        self,
        divide_by_initial_world_size: bool = True,
        enable: bool = True,
        throw_on_early_termination: bool = False,
    ) -> Iterator[None]:
        """Lets the ranks run different numbers of steps inside the block.

        A rank that has finished counts as zero gradients until all have, and all then take the
        parameters and buffers of the last to finish. With `throw_on_early_termination` every rank
        raises RuntimeError instead, which a step with collectives of its own needs.
        """
        if not enable:
            yield
            return
        if not divide_by_initial_world_size:
            raise NotImplementedError(
                "DistributedDataParallel.join: tallow lacks divide_by_initial_world_size=False"
            )
        self._tl_join = join = Join(self, throw_on_early_termination)
        try:
            yield
            join.follow_to_the_end()
        finally:
            self._tl_join = None

    def register_comm_hook(self, state: object, hook: object) -> NoReturn:
        """Raises NotImplementedError."""
        raise NotImplementedError("tallow lacks communication hooks; gradients are always averaged")

    def __getstate__(self) -> dict[str, Any]:
        """A copy joins its peers at its first recorded forward pass, so one rank can make it."""
        state = _pickling.for_pytorch(self.module) | super().__getstate__()
        if self.process_group is None or self.process_group is GroupMember.WORLD:
            del state["process_group"]
        return state | {"_reducer": None, "_tl_join": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_pickling.for_tallow(state))
