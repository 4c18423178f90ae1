"""Trading time for memory: a function's activations are computed again in the backward pass."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from tallow import _C
from tallow._C import Tensor
from tallow._C._functions import empty, get_rng_state, is_grad_enabled, set_rng_state
from tallow.autograd import Function, _engine, enable_grad
from tallow.autograd.graph import saved_tensors_hooks

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]


class CheckpointError(RuntimeError):
    """The second run of a checkpointed function did not repeat the first."""


class _Replay:
    """Runs a function again as it first ran: on the same random numbers, in the same module."""

    def __init__(self, function: Callable[..., Any], args: Sequence[Any], with_rng: bool) -> None:
        self._function = function
        self._places = [i for i, arg in enumerate(args) if isinstance(arg, Tensor)]
        self._others = [None if isinstance(arg, Tensor) else arg for arg in args]
        self._rng_state = get_rng_state() if with_rng else None
        self._path = _C._swap_path(0)
        _C._swap_path(self._path)

    def arguments(self, tensors: Sequence[Tensor]) -> list[Any]:
        """The first run's arguments, with a fresh leaf for each of its `tensors`."""
        args = list(self._others)
        for place, tensor in zip(self._places, tensors, strict=True):
            args[place] = tensor.detach().requires_grad_(tensor.requires_grad)
        return args

    @contextlib.contextmanager
    def _as_at_first(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            undo.callback(_C._swap_path, _C._swap_path(self._path))
            if self._rng_state is not None:
                undo.callback(set_rng_state, get_rng_state())
                set_rng_state(self._rng_state)
            yield

    def __call__(self, args: Sequence[Any]) -> Any:
        with self._as_at_first(), enable_grad():
            return self._function(*args)


def _tensors_in(args: Iterable[Any]) -> list[Tensor]:
    return [arg for arg in args if isinstance(arg, Tensor)]


class CheckpointFunction(Function):
    """The reentrant form: one node, whose backward records the function and runs a pass on it."""

    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], with_rng: bool, *args: Any) -> Any:
        ctx.replay = _Replay(function, args, with_rng)
        ctx.save_for_backward(*_tensors_in(args))
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if _engine.is_selective() or is_grad_enabled():
            raise RuntimeError(
                "checkpoint: use_reentrant=True works only under a plain backward(), with no "
                "`inputs` and no create_graph; pass use_reentrant=False"
            )
        args = ctx.replay.arguments(ctx.saved_tensors)
        result = ctx.replay(args)
        outputs = result if isinstance(result, tuple) else (result,)
        wanted = [i for i, y in enumerate(outputs) if isinstance(y, Tensor) and y.requires_grad]
        if not wanted:
            raise RuntimeError("checkpoint: none of the function's outputs requires grad")
        _engine.backward([outputs[i] for i in wanted], [grads[i] for i in wanted])
        return None, None, *(arg.grad if isinstance(arg, Tensor) else None for arg in args)


class CheckpointInputs(Function):
    """Saves the inputs as any node would, so that writes are noticed and checkpoints can nest."""

    @staticmethod
    def forward(ctx: Any, anchor: Tensor, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(*inputs)
        return anchor.new_empty(0)


class _AllSaved(BaseException):
    """Ends a second run as soon as it has produced all that the first one saved."""


class _Region:
    """The other form: the graph is recorded as usual, but saves only numbers for its tensors."""

    def __init__(self, replay: _Replay, inputs: Sequence[Tensor], stops_early: bool) -> None:
        self._replay, self._stops_early = replay, stops_early
        self._inputs = CheckpointInputs.apply(empty(0, requires_grad=True), *inputs).grad_fn
        self._descriptions: list[str] = []
        self._cache: tuple[int, dict[int, tuple[Tensor, int]]] = (-1, {})

    @staticmethod
    def _describe(tensor: Tensor) -> str:
        return f"{tensor.dtype} {list(tensor.shape)} on {tensor.device}"

    def pack(self, tensor: Tensor) -> int:
        self._descriptions.append(self._describe(tensor))
        return len(self._descriptions) - 1

    def unpack(self, number: int) -> Tensor:
        pass_id, saved = self._cache
        if pass_id != _C._current_backward_id() or number not in saved:
            saved = self._recompute()
            self._cache = _C._current_backward_id(), saved
        tensor, version = saved.pop(number)
        if tensor._version != version:
            raise CheckpointError(
                f"checkpoint: the function saved {self._describe(tensor)} for backward, and it has "
                "since been modified by an inplace operation"
            )
        return tensor

    def _recompute(self) -> dict[int, tuple[Tensor, int]]:
        saved: dict[int, tuple[Tensor, int]] = {}
        expected = self._descriptions

        def keep(tensor: Tensor) -> Tensor:
            if len(saved) < len(expected) and self._describe(tensor) != expected[len(saved)]:
                raise CheckpointError(
                    f"checkpoint: saved tensor {len(saved)} was {expected[len(saved)]} in the "
                    f"forward pass, but is {self._describe(tensor)} when recomputed"
                )
            saved[len(saved)] = tensor, tensor._version
            if self._stops_early and len(saved) == len(expected):
                raise _AllSaved
            return tensor

        args = self._replay.arguments(self._inputs.saved_tensors)
        with contextlib.suppress(_AllSaved), saved_tensors_hooks(keep, lambda tensor: tensor):
            self._replay(args)
        if len(saved) != len(expected):
            raise CheckpointError(
                f"checkpoint: the function saved {len(expected)} tensors in the forward pass, "
                f"but {len(saved)} when recomputed"
            )
        return saved


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[Any, Any]] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """function(*args, **kwargs), keeping only its inputs for the backward pass.

    The function runs again in that pass, on the default generator's same random numbers if
    `preserve_rng_state`. With `use_reentrant=False` it works under autograd.grad and at any order.
    The reentrant form, which is the default as in PyTorch, needs an input that requires grad.

    Without reentrance, `context_fn` gives a context manager for each of the two runs, and with
    `early_stop` the second ends once it has all that backward needs. The runs are always compared,
    whatever `determinism_check` and `debug` say.
    """
    if use_reentrant is None or use_reentrant:
        if keywords := [*kwargs, *["context_fn"] * (context_fn is not None)]:
            raise ValueError(f"checkpoint: the keywords {keywords} need use_reentrant=False")
        if is_grad_enabled() and not any(arg.requires_grad for arg in _tensors_in(args)):
            import warnings

            warnings.warn("checkpoint: no input requires grad, so none will flow", stacklevel=2)
        return CheckpointFunction.apply(function, preserve_rng_state, *args)

    if not is_grad_enabled():
        return function(*args, **kwargs)
    first, second = context_fn() if context_fn else [contextlib.nullcontext()] * 2

    def run_again(*again: Any) -> Any:
        with second:
            return function(*again, **kwargs)

    region = _Region(_Replay(run_again, args, preserve_rng_state), _tensors_in(args), early_stop)
    with saved_tensors_hooks(region.pack, region.unpack), first:
        return function(*args, **kwargs)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Applies `functions` in turn, in `segments` runs, checkpointing all but the last."""
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(
            f"checkpoint_sequential: cannot cut {len(steps)} functions into {segments} segments"
        )

    def run(start: int, stop: int, value: Any) -> Any:
        for step in steps[start:stop]:
            value = step(value)
        return value

    length = len(steps) // segments
    last = length * (segments - 1)
    for start in range(0, last, length):
        input = checkpoint(
            run,
            start,
            start + length,
            input,
            use_reentrant=use_reentrant,
            preserve_rng_state=preserve_rng_state,
        )
    return run(last, len(steps), input)
