"""Tries other sizes of the dynamic axes, to find a size that the trace has baked in."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tallow
from tallow import Tensor
from tallow._capture import TraceError, TracerWarning, operators, trees
from tallow._capture.graph import Graph, Node, Origin, Value
from tallow._capture.operators import Arguments, FailedGuard
from tallow._capture.replay import Call, Program, counted, keeping_random_state
from tallow.onnx._axes import Axes, example_sizes

Sizes = dict[str, int]

# An input may grow to this many elements, or to this multiple of its example.
_MAX_ELEMENTS, _MAX_GROWTH = 1 << 22, 8
_COUNT_VARIES = ("split", "chunk", "unbind")


class BakedSize(TraceError):
    """`names` are those of the axes that were being tried."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = names


class _Run:
    """A graph at one set of sizes. It goes on past a guard that fails."""

    def __init__(self, program: Program, inputs: list[Tensor]) -> None:
        self.failed_guards: list[Origin] = []
        self.origin, self.results = Origin(), None
        self.error: Exception | None = None
        given = {each: each.tensor for each in program.constants}
        given |= zip(program.inputs, map(Tensor.clone, inputs), strict=True)
        try:
            self.results = program.run(given, self._through)
        except (RuntimeError, ValueError, IndexError, ArithmeticError) as error:
            self.error = error

    def _through(self, node: Node, call: Call, args: Arguments) -> Any:
        self.origin = node.origin
        try:
            result = call(args)
        except FailedGuard:
            self.failed_guards.append(node.origin)
            return None
        return counted(node, result) if isinstance(result, tuple) else result


def _agree(ours: Any, theirs: Any, may_differ: float) -> bool:
    """`may_differ` is a share of the elements, since rounding can change an argmax."""
    found, expected = (trees.leaves(tree, Tensor | int | float) for tree in (ours, theirs))
    if len(found) != len(expected):
        return False
    for a, b in zip(map(tallow.as_tensor, found), map(tallow.as_tensor, expected), strict=True):
        if a.shape != b.shape:
            return False
        if a.numel():
            error = max(1e-4, 4 * tallow.finfo(b.dtype).eps) if b.is_floating_point() else 0
            scale = b.double().nan_to_num(0, 0, 0).abs().max().item()
            is_close = tallow.isclose(a.double(), b.double(), 0, error * scale, equal_nan=True)
            if (~is_close).sum().item() > may_differ * a.numel():
                return False
    return True


def _resized(example: Tensor, shape: list[int], noise: tallow.Generator | None) -> Tensor:
    """Repeats the example, since not every value is a valid one. Noise tells the copies apart."""
    result = example.detach()
    if not result.numel():
        return result.new_zeros(shape)
    for axis, size in enumerate(shape):
        places = tallow.arange(size, device=result.device) % result.size(axis)
        result = result.index_select(axis, places)
    if noise and result.is_floating_point():
        return result + (tallow.rand(shape, generator=noise, device="cpu") / 8).to(result)
    return result


class Prober:
    """`traced` is the model's graph. `lowered` is what ONNX gets, whose guards must always hold."""

    def __init__(
        self,
        model: Callable[..., Any],
        traced: Graph,
        lowered: Graph,
        inputs: list[Tensor],
        axes: Axes,
        is_data_baked: bool,
    ) -> None:
        self._model, self._inputs, self._axes = model, inputs, axes
        self._is_data_baked = is_data_baked
        self._example = example_sizes(axes, inputs)
        self._dims = {dim.root.__name__: dim.root for dims in axes for dim in dims.values()}
        # Random operators stay, so that the graph draws what the model does.
        self._guards = [n for n in (*traced.nodes, *lowered.nodes) if n.op == "guard"]
        kept = [n for n in traced.nodes if n.op == "guard" or operators.is_random(n.op, n.args)]
        self._traced = Program(traced.pruned(kept))
        has_guards = any(node.op == "guard" for node in lowered.nodes)
        self._lowered = Program(lowered) if has_guards else None
        self._is_thorough = bool(self._guards) or any(
            node.op in _COUNT_VARIES and isinstance(node.inputs[0].dims[node.args["dim"]], Value)
            for node in self._traced.graph.nodes
        )
        self._worked: set[str] = set()
        self._failures: dict[str, tuple[Sizes, Origin, Exception]] = {}

    def check(self) -> None:
        """Raises BakedSize."""
        with tallow.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            untried = [name for name in self._example if not self._vary([name])]
            # Axes may have to change together, such as those of a square or of two images.
            for size in dict.fromkeys(self._example[name] for name in self._stuck()):
                self._vary([name for name, each in self._example.items() if each == size])
            if len(self._example) > 1 and (self._stuck() or self._is_thorough):
                self._try({name: 2 * size for name, size in self._example.items()})
        for name in self._stuck():
            sizes, origin, error = self._failures[name]
            what = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise BakedSize(
                f"export: '{name}' is declared dynamic, but the model runs at no other size that "
                f"was tried. At {_describe(sizes)}: {what}{origin.describe()}",
                [name],
            )
        for name in untried:
            warnings.warn(
                f"export: the model compares a size with one that is too large to try for "
                f"'{name}'. Beyond it the file may be wrong; bound the axis with Dim(max=...).",
                TracerWarning,
                stacklevel=4,
            )

    def _stuck(self) -> list[str]:
        return [name for name in self._failures if name not in self._worked]

    def _thresholds(self, name: str) -> Iterator[int]:
        """Where a guard may change, if the size that it compares grows in step with the axis."""
        for guard in self._guards:
            left, right = guard.args["left"], guard.args["right"]
            size, limit = (left, right) if isinstance(left, Value) else (right, left)
            if isinstance(limit, Value) or size.number <= 0 or not 0 < limit < math.inf:
                continue
            if name in self._sources(size) and (size.number, guard.args["comparison"]) != (
                limit,
                "eq",
            ):
                step = self._example[name] / size.number
                yield from (round(step * (limit + offset)) for offset in (0, 1, -1))

    def _sources(self, size: Value) -> set[str]:
        """The axes that a size may depend on."""
        node = size.node
        assert node
        if node.op == "arithmetic":
            return set().union(*map(self._sources, node.inputs))
        for value, dims in zip(self._traced.inputs, self._axes, strict=True):
            if size in value.dims:
                return {dims[value.dims.index(size)].root.__name__}
        return set(self._example)

    def _vary(self, names: list[str]) -> bool:
        """Returns whether every size of interest was small enough to try."""
        size, dim = self._example[names[0]], self._dims[names[0]]
        usual = [2 * size, size + 1, 1, size // 2, size + 2, size + 3, size - 1]
        usual += [size + 32, size + 64] if size >= 16 else []
        usual = [min(max(n, dim.min, 1), dim.max or n) for n in usual]
        thresholds = [n for n in self._thresholds(names[0]) if n > 0 and dim.admits(n)]
        is_complete = True
        for each in dict.fromkeys(usual + thresholds):
            if each != size and (self._is_thorough or not self._worked.issuperset(names)):
                is_complete &= self._try(dict.fromkeys(names, each))
        return is_complete

    def _try(self, changed: Sizes) -> bool:
        """Returns whether the inputs were small enough."""
        if not all(self._dims[name].admits(size) for name, size in changed.items()):
            return True
        sizes, inputs = self._example | changed, []
        noise = None if self._is_data_baked else tallow.Generator().manual_seed(0)
        for example, dims in zip(self._inputs, self._axes, strict=True):
            shape = list(example.shape)
            for axis, dim in dims.items():
                shape[axis] = max(sizes[dim.root.__name__] * dim.scale + dim.offset, 0)
            if math.prod(shape) > max(_MAX_ELEMENTS, _MAX_GROWTH * example.numel()):
                return False
            inputs.append(_resized(example, shape, noise))
        self._judge(changed, inputs)
        return True

    def _judge(self, changed: Sizes, inputs: list[Tensor]) -> None:
        with keeping_random_state():
            run = _Run(self._traced, inputs)
        if run.error or run.failed_guards or not self._worked.issuperset(changed):
            args, kwargs = trees.replaced(self._traced.graph.arguments, Value, inputs)
            try:
                with keeping_random_state():
                    expected = self._model(*args, **kwargs)
            except Exception as error:  # the model refuses this size, so the graph need not take it
                origin = run.failed_guards[0] if run.failed_guards else run.origin
                for name in changed:
                    self._failures.setdefault(name, (changed, origin, error))
                return
            may_differ = 0 if run.failed_guards else 1 if self._is_data_baked else 0.01
            if run.error or not _agree(run.results, expected, may_differ):
                raise self._baked(changed, run.failed_guards or [run.origin] * bool(run.error))
        if self._lowered:
            with keeping_random_state():
                run = _Run(self._lowered, inputs)
            if run.failed_guards:
                raise self._baked(changed, run.failed_guards, "ONNX needs a fixed size")
        self._worked.update(changed)

    def _baked(self, sizes: Sizes, origins: list[Origin], what: str = "") -> BakedSize:
        places = "".join(origin.describe() for origin in list(dict.fromkeys(origins))[:3])
        return BakedSize(
            f"export: {_describe(sizes)} is declared possible, but the file would be wrong there. "
            f"{what or 'A size of the example is baked in'}"
            f"{' at' + places if places else ', by way of a cache or another library'}\n"
            "Sizes follow arithmetic, min(), max(), len() and math.floor(), but not int(), range() "
            "or `if`. To rule sizes out, give dynamic_shapes a Dim with bounds, or a multiple.",
            list(sizes),
        )


def _describe(sizes: Sizes) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())
