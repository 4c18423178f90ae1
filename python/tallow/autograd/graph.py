"""Looking at a recorded graph, and changing how it saves tensors."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tallow import _C
from tallow._C import Tensor
from tallow.autograd._engine import ComplexEdge, GradientEdge, Tensors, as_tensors, as_tuple
from tallow.autograd._multi_hooks import register_multi_grad_hook
from tallow.utils.hooks import RemovableHandle, add_core_hook

__all__ = [
    "GradientEdge",
    "Node",
    "allow_mutation_on_saved_tensors",
    "get_gradient_edge",
    "increment_version",
    "register_multi_grad_hook",
    "save_on_cpu",
    "saved_tensors_hooks",
    "to_dot",
]


class Node(_C._Node):
    """A tensor's `grad_fn`. That of a custom function also shows the attributes of its `ctx`."""

    __slots__ = ()

    def register_prehook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """Calls fn(grad_outputs) before the node runs. It may return a tuple to replace them."""
        return add_core_hook(_C._register_node_hook, self, fn, True)

    def register_hook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """Calls fn(grad_inputs, grad_outputs) afterwards. It may return new grad_inputs."""
        return add_core_hook(_C._register_node_hook, self, fn, False)

    def __getattr__(self, name: str) -> Any:
        ctx = self._context
        if ctx is not None:
            return ctx._dressed(self._saved()) if name == "saved_tensors" else getattr(ctx, name)
        if name == "variable" and self.name() == "AccumulateGrad":
            return self._leaf()
        raise AttributeError(f"{self.name()!r} object has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"


@functools.cache
def _node_class(name: str) -> type[Node]:
    return type(name, (Node,), {"__slots__": (), "__module__": __name__})


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """Where the tensor's gradient goes: for a leaf, to its AccumulateGrad node."""
    node, output = _C._gradient_edge(tensor)
    if node is None:
        raise RuntimeError("get_gradient_edge: the tensor does not require grad")
    return (ComplexEdge if tensor.dtype.is_complex else GradientEdge)(node, output)


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Reports a write that tallow did not make, so that a graph which saved the values fails."""
    for each in as_tuple(tensor):
        _C._increment_version(each)


@contextlib.contextmanager
def allow_mutation_on_saved_tensors() -> Iterator[None]:
    """What this thread saves inside the block may be written in place: it is copied away first."""
    _C._push_copy_on_write()
    try:
        yield
    finally:
        _C._pop_saved_tensor_hooks()


class saved_tensors_hooks:
    """Inside the block, this thread's nodes keep pack_hook(tensor) in place of each saved tensor.

    A backward pass gets the tensor back from unpack_hook(what was kept).
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        _C._push_saved_tensor_hooks(self.pack_hook, self.unpack_hook)

    def __exit__(self, *exception: object) -> None:
        _C._pop_saved_tensor_hooks()


class save_on_cpu(saved_tensors_hooks):
    """Inside the block, saved tensors wait for backward on the CPU, which spares a GPU's memory."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        def pack(tensor: Tensor) -> tuple[object, Any]:
            kept = tensor.cpu()
            kept = kept.pin_memory() if pin_memory and not tensor.is_cpu else kept
            # One that was on the CPU already is copied only if it is written to.
            return _C._take_snapshot(kept.data), tensor.device

        super().__init__(pack, lambda packed: _C._snapshot_values(packed[0]).to(packed[1]))


def to_dot(
    outputs: Tensors, names: Mapping[str, Tensor] | Iterable[tuple[str, Tensor]] = ()
) -> str:
    """The graph behind `outputs` in Graphviz's DOT language, with shapes and origins.

    A node that failed in a backward pass is marked. `names` labels tensors, and may be a model's
    named_parameters().
    """
    named = dict(names)
    return _C._graph_dot(as_tensors(outputs), tuple(named.values()), tuple(named))
