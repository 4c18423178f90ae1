"""Dual tensors. A tangent is computed when it is asked for, from the recorded graph."""

import threading
from contextlib import ContextDecorator, ExitStack
from typing import Any, NamedTuple

import tallow
from tallow import Tensor
from tallow.autograd._forward_level import Level, suspended
from tallow.autograd._tape import Tape, recording

__all__ = [
    "UnpackedDualTensor",
    "dual_level",
    "enter_dual_level",
    "exit_dual_level",
    "make_dual",
    "unpack_dual",
]


class UnpackedDualTensor(NamedTuple):
    """A value, and its derivative along the tangents that were given to make_dual()."""

    primal: Tensor
    tangent: Tensor | None


class _Level(threading.local):
    tape: Tape | None = None
    mode: Level
    tangents: list[Tensor]
    stops: list[Any]  # the nodes of unpacked primals, which pass gradients but no tangent


_level = _Level()


def enter_dual_level() -> int:
    """Lets make_dual() be called. Levels do not nest, so this returns 0."""
    if _level.tape is not None:
        raise RuntimeError("dual_level: levels do not nest, but calls of func.jvp do")
    with tallow.enable_grad():
        _level.tape, _level.tangents, _level.stops = Tape(), [], []
    _level.mode = Level().__enter__()
    return 0


def exit_dual_level(*, level: int | None = None) -> None:
    """Forgets all tangents."""
    if _level.tape is None:
        raise RuntimeError("exit_dual_level: no level has been entered")
    _level.mode.__exit__()
    vars(_level).clear()


class dual_level(ContextDecorator):
    """The block within which tensors can have tangents."""

    def __enter__(self) -> int:
        return enter_dual_level()

    def __exit__(self, *exception: object) -> None:
        exit_dual_level()


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A copy of `tensor` that has a tangent. It requires grad, so that its uses are recorded."""
    if _level.tape is None:
        raise RuntimeError("make_dual: needs a dual_level")
    if not (tensor.is_floating_point() and tangent.is_floating_point()):
        raise ValueError(f"make_dual: needs floating point, not {tensor.dtype} and {tangent.dtype}")
    if tensor.shape != tangent.shape:
        raise RuntimeError(f"make_dual: got a tangent {tangent.shape} for a tensor {tensor.shape}")
    _level.tangents.append(tangent)
    is_recorded = tallow.is_grad_enabled()
    with recording():
        dual = _level.mode.dual(_level.tape.watch(tensor))
        return dual if is_recorded else _level.mode.fenced(dual).clone()


@suspended()
def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The tangent is None if the tensor depends on no dual of the present level."""
    tape = _level.tape
    if tape is None or not tensor.requires_grad:
        return UnpackedDualTensor(tensor, None)
    with ExitStack() as hooks:
        for node in _level.stops:
            hooks.enter_context(node.register_prehook(lambda grads: (grads[0].detach() * 0,)))
        push = tape.push_forward([tensor])
    (tangent,) = push(_level.tangents)
    if tangent is None:
        return UnpackedDualTensor(tensor, None)
    primal = tape.release(tensor.clone())
    if primal.grad_fn is not None:
        _level.stops.append(primal.grad_fn)
    return UnpackedDualTensor(primal, tangent)
