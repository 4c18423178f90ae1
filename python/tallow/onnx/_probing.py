"""Tries other sizes of the dynamic axes, to find a size that the trace has baked in."""

from __future__ import annotations

import collections
import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tallow
from tallow import Tensor
from tallow._capture import TraceError, TracerWarning, numbers, operators, trees
from tallow._capture.graph import Graph, Node, Origin, Value
from tallow._capture.replay import Program
from tallow._capture.restoring import keeping_random_state, keeping_state
from tallow._capture.tracer import Tracer, owner_of
from tallow.onnx._axes import Axes, example_sizes
from tallow.onnx._searching import Run, Search, checks_of

Sizes = dict[str, int]

# An input may grow to this many elements, or to this multiple of its example.
_MAX_ELEMENTS, _MAX_GROWTH = 1 << 22, 8
_BEYOND_MEMORY = 1 << 40
# The search goes on to this size. Beyond the likely sizes, the model runs at so many of those at
# which the same guards fail. It is traced again on so many other paths.
_FARTHEST, _MAX_TRIES, _MAX_PATHS = 1 << 16, 4, 8


class BakedSize(TraceError):
    """`names` are those of the axes that were being tried."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = names


def _copies(inputs: list[Tensor]) -> list[Tensor]:
    return [each.clone() for each in inputs]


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


def _likely(size: int) -> list[int]:
    return [2 * size, size + 1, 1, size // 2, size + 2, size + 3, size - 1, size + 32, size + 64]


def _others(size: int) -> Iterator[int]:
    yield from (size << n for n in range(2, _FARTHEST.bit_length()) if size << n <= _FARTHEST)
    yield from (*range(size + 4, size + 16), *range(2, min(size, 5)), size // 4, size // 8)


class Prober:
    """`recorder` has the model's graph, and `trace` gives another. `lowered` is what ONNX gets.

    `written` names the state that the model changes.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        recorder: Tracer,
        trace: Callable[..., Tracer],
        lowered: Graph,
        inputs: list[Tensor],
        axes: Axes,
        written: list[str],
    ) -> None:
        self._model, self._trace, self._inputs, self._axes = model, trace, inputs, axes
        self._written, self._taken = written, recorder.taken
        self._is_data_baked = recorder.has_warned or bool(written)
        self._example = example_sizes(axes, inputs)
        self._dims = {dim.root.__name__: dim.root for dims in axes for dim in dims.values()}
        traced = recorder.graph
        # Random operators stay, so that the graph draws what the model does.
        kept = [n for n in traced.nodes if n.op == "guard" or operators.is_random(n.op, n.args)]
        self._traced = Program(traced.pruned(kept))
        self._lowered = Program(lowered) if checks_of(lowered) else None
        searches = [
            Search(each, checks) for each in (traced, lowered) if (checks := checks_of(each))
        ]
        # Sizes to start from, and the guards to watch. Each path through the model has its own.
        self._starts = [(self._example, searches)]
        self._seen = collections.Counter(node.origin for node in traced.nodes if node.op == "guard")
        self._paths: set[frozenset[Node]] = set()
        self._tries = collections.Counter[tuple[Sequence[str], frozenset[Node]]]()
        self._worked: set[str] = set()
        self._failures: dict[str, tuple[Sizes, Exception]] = {}
        self._tried: set[Node] = set()
        self._passed: list[Node] = []  # guards that failed where the results were right
        self._too_far: dict[Node, Sizes] = {}

    def repeats(self) -> bool:
        """Whether the model, as it is now, still gives the graph's results for the example."""
        with warnings.catch_warnings(action="ignore"):
            is_alike, _ = self._try(self._inputs)
        self._is_data_baked |= not is_alike
        return is_alike

    def is_steady(self, results: Any) -> bool:
        """False if calls from one state differ, as they do with a clock or a private generator."""
        nodes = self._traced.graph.nodes
        if self._is_data_baked or any(operators.is_random(n.op, n.args) for n in nodes):
            return True
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
            first = self._call(self._results, self._inputs)
            if not _agree(first, trees.mapped(numbers.example, results), 0):
                self._is_data_baked = not _agree(first, self._call(self._results, self._inputs), 0)
        return not self._is_data_baked

    def _try(self, inputs: list[Tensor]) -> tuple[bool, list[Node]]:
        """Whether the graph and the model agree, and the guards that fail."""
        run = self._run(self._traced, inputs)
        try:
            expected = self._call(self._results, inputs)
        except Exception:
            return False, run.failed_guards
        return not run.broken and _agree(run.results, expected, 0), run.failed_guards

    def _check_layout(self) -> None:
        """The file's inputs are contiguous, whatever the example's are."""
        relies = any("reliance" in node.args for node in self._traced.graph.nodes)
        if relies and not all(each.is_contiguous() for each in self._inputs):
            is_alike, failed = self._try([each.contiguous() for each in self._inputs])
            if failed and not is_alike:
                raise TraceError(
                    "export: the results depend on the layout of the example, but the file's "
                    f"inputs are contiguous. Export with a contiguous example{_places(failed)}"
                )

    def check(self) -> None:
        """Raises BakedSize."""
        with tallow.no_grad(), keeping_random_state(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._check_layout()
            for start, searches in self._starts:  # which grows meanwhile
                for names in self._groups():
                    if searches or not self._worked.issuperset(names):
                        self._vary(names, start, searches)
        for name, (sizes, error) in self._failures.items():
            if name not in self._worked:
                raise self._stuck(name, sizes, error)
        for node, sizes in self._too_far.items():
            if node not in self._tried:
                _warn(
                    node.origin,
                    f"the model takes another path at {_describe(sizes)}, which is too large to "
                    "try. The file may be wrong there; bound the axis with Dim(max=...).",
                )
        for origin in dict.fromkeys(
            n.origin for n in self._passed if n.args["left"] in self._taken
        ):
            _warn(
                origin,
                "a dynamic size is read into Python. That changed no result at the sizes that "
                "were tried, but the file may be wrong at others.",
            )

    def _groups(self) -> list[tuple[str, ...]]:
        """Axes may have to change together, such as those of a square or of two images."""
        sizes = self._example
        alike = [tuple(name for name in sizes if sizes[name] == size) for size in sizes.values()]
        batch = {dims[0].root.__name__ for dims in self._axes if 0 in dims}
        groups = [
            *zip(sizes),
            *alike,
            tuple(name for name in sizes if name not in batch),
            (*sizes,),
        ]
        return list(dict.fromkeys(filter(None, groups)))

    def _candidates(
        self, names: Sequence[str], start: Sizes, searches: list[Search]
    ) -> Iterator[tuple[Sizes, bool]]:
        """Each with whether it is a likely one. The other axes keep in step with the first."""
        size = max(start[names[0]], 1)
        near_limits = [round(size * ratio) for each in searches for ratio in each.ratios()]
        likely, seen = _likely(size), [{name: start[name] for name in names}]
        for n in (*likely, *near_limits, *_others(size)) if searches else likely:
            changed: Sizes = {}
            for name in names:
                dim, new = self._dims[name], max(start[name], 1) * n // size
                changed[name] = max(min(new, dim.max or new), dim.min, 1)
            if changed not in seen:
                seen.append(changed)
                yield changed, n in likely

    def _shapes(self, sizes: Sizes) -> list[list[int]]:
        shapes = [list(example.shape) for example in self._inputs]
        for shape, dims in zip(shapes, self._axes, strict=True):
            for axis, dim in dims.items():
                shape[axis] = max(sizes[dim.root.__name__] * dim.scale + dim.offset, 0)
        return shapes

    def _vary(self, names: Sequence[str], start: Sizes, searches: list[Search]) -> None:
        """The model runs until it takes one other size, and wherever a guard fails.

        It runs at size 1 too, where a copy may become a view, or an operator raise an error that
        the model catches.
        """
        for changed, is_likely in self._candidates(names, start, searches):
            sizes = start | changed
            shapes = self._shapes(sizes)
            if max(map(math.prod, shapes)) > _BEYOND_MEMORY:
                continue
            failing = frozenset(node for each in searches for node in each.failing(shapes))
            is_needed = list(changed.values()) == [1] or not self._worked.issuperset(names)
            if not failing and not (is_likely and is_needed):
                continue
            limits = (max(_MAX_ELEMENTS, _MAX_GROWTH * each.numel()) for each in self._inputs)
            if any(math.prod(shape) > limit for shape, limit in zip(shapes, limits, strict=True)):
                for node in failing:
                    if node.op == "guard":
                        self._too_far.setdefault(node, changed)
                continue
            is_counted = bool(failing) and not (is_likely and len(names) == 1)
            if not is_counted or self._tries[names, failing] < _MAX_TRIES:
                self._tries[names, failing] += is_counted
                self._tried |= failing
                self._judge(sizes)

    def _inputs_at(self, sizes: Sizes) -> list[Tensor]:
        noise = None if self._is_data_baked else tallow.Generator().manual_seed(0)
        pairs = zip(self._inputs, self._shapes(sizes), strict=True)
        return [_resized(example, shape, noise) for example, shape in pairs]

    def _call(self, function: Callable[..., Any], inputs: list[Tensor]) -> Any:
        args, kwargs = trees.replaced(self._traced.graph.arguments, Value, _copies(inputs))
        with keeping_state(owner_of(self._model), self._written):
            return function(args, kwargs)

    def _run(self, program: Program, inputs: list[Tensor]) -> Run:
        given = {each: each.tensor for each in program.constants}
        with keeping_state(owner_of(self._model)):  # a norm updates its statistics
            return Run(program, given | dict(zip(program.inputs, _copies(inputs), strict=True)))

    def _results(self, args: Any, kwargs: Any) -> list[Any]:
        """Copies, since they may be views of the state."""
        found = trees.leaves(self._model(*args, **kwargs), Tensor | int | float)
        return [tallow.as_tensor(each).clone() for each in found]

    def _judge(self, sizes: Sizes) -> None:
        changed = {name: size for name, size in sizes.items() if size != self._example[name]}
        inputs = self._inputs_at(sizes)
        try:
            expected = self._call(self._results, inputs)
        except Exception as error:  # the model refuses this size, so the graph need not take it
            for name in changed:
                self._failures.setdefault(name, (changed, error))
            return
        run = self._run(self._traced, inputs)
        may_differ = 0 if run.failed_guards else 1 if self._is_data_baked else 0.01
        if run.broken or not _agree(run.results, expected, may_differ):
            raise _baked(changed, run.failed_guards or run.broken)
        if self._lowered and (lowered := self._run(self._lowered, inputs)).failed_guards:
            # To keep an axis that squeeze() would drop is harmless if a reshape follows.
            only_keeps = all(_is_not_one(node) for node in lowered.failed_guards)
            if not only_keeps or lowered.broken or not _agree(lowered.results, expected, 0):
                what = "ONNX needs a fixed size, or a fixed number of dimensions,"
                raise _baked(changed, lowered.failed_guards, what)
        self._worked.update(changed)
        self._passed += run.failed_guards
        if run.failed_guards:
            self._follow(frozenset(run.failed_guards), sizes, inputs)

    def _follow(self, path: frozenset[Node], sizes: Sizes, inputs: list[Tensor]) -> None:
        """Another path may have tests of its own, as the second in `h > 512 and w > 512` is."""
        if path in self._paths or len(self._paths) >= _MAX_PATHS:
            return
        self._paths.add(path)
        try:
            graph = self._call(self._trace, inputs).graph
        except TraceError:  # its results were right, and that is all that can be known
            return
        counts, fresh = collections.Counter[Origin](), []
        for node in graph.nodes:
            counts[node.origin] += node.op == "guard"
            if node.op == "guard" and counts[node.origin] > self._seen[node.origin]:
                fresh.append(node)
        self._seen |= counts
        if fresh:
            self._starts.append((sizes, [Search(graph, fresh)]))

    def _stuck(self, name: str, changed: Sizes, error: Exception) -> BakedSize:
        with tallow.no_grad():
            run = self._run(self._traced, self._inputs_at(self._example | changed))
        place = _places((run.failed_guards + run.broken)[:1])
        what = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        return BakedSize(
            f"export: '{name}' is declared dynamic, but the model runs at no other size that was "
            f"tried. At {_describe(changed)}: {what}{place}",
            [name],
        )


def _is_not_one(guard: Node) -> bool:
    return (guard.args["comparison"], guard.args["right"]) == ("ne", 1)


def _places(nodes: list[Node]) -> str:
    return "".join(each.describe() for each in [*dict.fromkeys(n.origin for n in nodes)][:3])


def _baked(sizes: Sizes, nodes: list[Node], what: str = "") -> BakedSize:
    if nodes and "reliance" in nodes[0].args:
        return BakedSize(
            f"export: {_describe(sizes)} is declared possible, but the file would be wrong there. "
            f"Python relied on {nodes[0].args['reliance']}{_places(nodes)}",
            list(sizes),
        )
    return BakedSize(
        f"export: {_describe(sizes)} is declared possible, but the file would be wrong there. "
        f"{what or 'A size of the example is baked in'}"
        f"{' at' + _places(nodes) if nodes else ', by way of a cache or another library'}\n"
        "Sizes follow arithmetic, min(), max(), len() and math.floor(), but not int(), range() or "
        "`if`. Give squeeze() the dimensions to drop. To rule sizes out, give dynamic_shapes a Dim "
        "with bounds, or a multiple.",
        list(sizes),
    )


def _warn(origin: Origin, message: str) -> None:
    module = Origin("", 0, *origin[2:]).describe()
    warnings.warn_explicit(f"export: {message}{module}", TracerWarning, origin.file, origin.line)


def _describe(sizes: Sizes) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())
