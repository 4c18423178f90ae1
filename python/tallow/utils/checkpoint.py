"""Trading time for memory: a function's activations are computed again in the backward pass."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from tallow import _C, _autocast, _types
from tallow._C import Tensor
from tallow._C._functions import empty, get_rng_state, is_grad_enabled, set_rng_state
from tallow.autograd import Function, _engine, enable_grad
from tallow.autograd.graph import allow_mutation_on_saved_tensors, saved_tensors_hooks

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential", "set_checkpoint_early_stop"]

_early_stop: ContextVar[bool | None] = ContextVar("early_stop", default=None)


class CheckpointError(RuntimeError):
    """The second run of a checkpointed function did not repeat the first."""


@contextlib.contextmanager
def set_checkpoint_early_stop(enable: bool) -> Iterator[None]:
    """Overrides `early_stop` for the checkpoints whose forward pass runs inside the block."""
    outer = _early_stop.set(enable)
    try:
        yield
    finally:
        _early_stop.reset(outer)


class _Replay:
    """Runs a function again with the same random numbers, module, default device and autocast."""

    def __init__(self, function: Callable[..., Any], with_rng: bool) -> None:
        self._function = function
        self._rng_state = get_rng_state() if with_rng else None
        self._autocast = _autocast.state()
        self._device = _types.device(_C._default_device() or "cpu")
        self._path = _C._swap_path(0)
        _C._swap_path(self._path)

    @contextlib.contextmanager
    def _as_at_first(self) -> Iterator[None]:
        with self._device, contextlib.ExitStack() as undo:
            undo.callback(_C._swap_path, _C._swap_path(self._path))
            if self._rng_state is not None:
                undo.callback(set_rng_state, get_rng_state())
                set_rng_state(self._rng_state)
            yield

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._as_at_first(), _autocast.resumed(self._autocast), enable_grad():
            return self._function(*args, **kwargs)


def _tensors_in(args: Iterable[Any]) -> list[Tensor]:
    return [arg for arg in args if isinstance(arg, Tensor)]


def _tensors_within(value: Any, seen: set[int]) -> Iterator[Tensor]:
    """Each tensor in any nesting of plain lists, tuples and dicts, once."""
    if id(value) in seen:
        return
    if isinstance(value, Tensor):
        seen.add(id(value))
        yield value
    elif type(value) in (list, tuple, dict):
        seen.add(id(value))
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors_within(item, seen)


def _substituted(value: Any, replacements: dict[int, Any]) -> Any:
    """With `replacements`, by id, throughout. A container that holds none of them stays itself."""
    if id(value) not in replacements and type(value) in (list, tuple, dict):
        replacements[id(value)] = value  # in case it holds itself
        old = list(value.values() if isinstance(value, dict) else value)
        new = [_substituted(item, replacements) for item in old]
        if any(a is not b for a, b in zip(old, new, strict=True)):
            items = zip(value, new, strict=True) if isinstance(value, dict) else new
            replacements[id(value)] = type(value)(items)
    return replacements.get(id(value), value)


class _Arguments:
    """A call's arguments, less the positional tensors that are saved elsewhere."""

    def __init__(self, args: Sequence[Any], places: Sequence[int]) -> None:
        self._places = places
        self._others = [None if i in places else arg for i, arg in enumerate(args)]

    def completed_by(self, tensors: Iterable[Tensor]) -> list[Any]:
        args = list(self._others)
        for place, tensor in zip(self._places, tensors, strict=True):
            args[place] = tensor
        return args


def _fresh_leaf(tensor: Tensor) -> Tensor:
    leaf = Tensor._make_subclass(type(tensor), tensor, tensor.requires_grad)
    vars(leaf).update(vars(tensor))
    return leaf


class CheckpointFunction(Function):
    """The reentrant form: one node, whose backward records the function and runs a pass on it."""

    contiguous_grads = False

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], with_rng: bool, *args: Any) -> Any:
        ctx.replay = _Replay(function, with_rng)
        ctx.args = _Arguments(args, [i for i, arg in enumerate(args) if isinstance(arg, Tensor)])
        ctx.save_for_backward(*_tensors_in(args))
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if _engine.is_selective() or is_grad_enabled():
            raise RuntimeError(
                "checkpoint: use_reentrant=True works only under a plain backward(), with no "
                "`inputs` and no create_graph; pass use_reentrant=False"
            )
        saved = ctx.saved_tensors
        leaves = {id(tensor): _fresh_leaf(tensor) for tensor in saved}
        args = ctx.args.completed_by(leaves[id(tensor)] for tensor in saved)
        result = ctx.replay(*args)
        outputs = result if isinstance(result, tuple) else (result,)
        wanted = [i for i, y in enumerate(outputs) if isinstance(y, Tensor) and y.requires_grad]
        if not wanted:
            raise RuntimeError("checkpoint: none of the function's outputs requires grad")
        _engine.backward([outputs[i] for i in wanted], [grads[i] for i in wanted])
        # A tensor that was passed twice gets its whole gradient at the first place.
        found = {id(leaf): leaf.grad for leaf in leaves.values()}
        return None, None, *(found.pop(id(arg), None) for arg in args)


class CheckpointInputs(Function):
    """Saves the inputs as any node would, so that writes are noticed and checkpoints can nest."""

    @staticmethod
    def forward(ctx: Any, anchor: Tensor, *inputs: Tensor) -> Tensor:
        ctx.save_for_backward(*inputs)
        return anchor.new_empty(0)


def _saved_by_a_node(tensors: Sequence[Tensor]) -> Any:
    return CheckpointInputs.apply(empty(0, device="cpu", requires_grad=True), *tensors).grad_fn


class _Inputs:
    """Gives the second run the objects of the first, or the old values of those overwritten."""

    def __init__(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        # Tensors in containers and keywords stay alive anyway, and may be written in place.
        others = [arg for arg in args if not isinstance(arg, Tensor)]
        found = _tensors_within((others, kwargs), set())
        self._held = [tensor for tensor in found if not tensor.is_inference()]
        if self._held:
            with allow_mutation_on_saved_tensors():
                self._held_node = _saved_by_a_node(self._held)
        held = set(map(id, self._held))
        places = [i for i, x in enumerate(args) if isinstance(x, Tensor) and id(x) not in held]
        self._node = _saved_by_a_node([args[i] for i in places])
        # The node hands back the objects that are still alive. Keeping them costs no memory, unless
        # hooks, such as those of an outer checkpoint, are to drop their values.
        self._alive = () if _C._is_packing_saved_tensors() else args
        self._args, self._kwargs = _Arguments(args, places), kwargs

    def restored(self) -> Any:
        """(args, kwargs)."""
        call = self._args.completed_by(self._node.saved_tensors), self._kwargs
        if not self._held:
            return call
        pairs = zip(self._held, self._held_node.saved_tensors, strict=True)
        overwritten = {id(held): saved for held, saved in pairs if saved is not held}
        return _substituted(call, overwritten) if overwritten else call


class _AllSaved(BaseException):
    """Ends a second run as soon as it has produced all that the first one saved."""


class _Region:
    """The other form: the graph is recorded as usual, but saves only numbers for its tensors."""

    def __init__(self, replay: _Replay, inputs: _Inputs, stops_early: bool) -> None:
        self._replay, self._inputs, self._stops_early = replay, inputs, stops_early
        self._descriptions: list[str] = []
        self._cache: tuple[int, dict[int, object]] = (-1, {})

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
        try:
            return _C._snapshot_values(saved.pop(number))
        except RuntimeError as error:
            raise CheckpointError(f"checkpoint: in the function's second run, {error}") from None

    def _recompute(self) -> dict[int, object]:
        saved: dict[int, object] = {}
        expected = self._descriptions

        def keep(tensor: Tensor) -> object:
            if len(saved) < len(expected) and self._describe(tensor) != expected[len(saved)]:
                raise CheckpointError(
                    f"checkpoint: saved tensor {len(saved)} was {expected[len(saved)]} in the "
                    f"forward pass, but is {self._describe(tensor)} when recomputed"
                )
            snapshot = saved[len(saved)] = _C._take_snapshot(tensor)
            if self._stops_early and len(saved) == len(expected):
                raise _AllSaved
            return snapshot

        args, kwargs = self._inputs.restored()
        with contextlib.suppress(_AllSaved), saved_tensors_hooks(keep, _C._snapshot_values):
            self._replay(*args, **kwargs)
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

    Without reentrance, the second run gets the very objects that the first did. `context_fn` gives
    a context manager for each of the two, and with `early_stop` the second ends once it has all
    that backward needs. The runs are always compared, whatever `determinism_check` and `debug` say.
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

    def run_again(*again: Any, **keywords: Any) -> Any:
        with second:
            return function(*again, **keywords)

    stops_early = early_stop if (override := _early_stop.get()) is None else override
    region = _Region(_Replay(run_again, preserve_rng_state), _Inputs(args, kwargs), stops_early)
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
