"""Derivatives of functions whose arguments and results are tensors, or nests of them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import tallow
from tallow import Tensor
from tallow.autograd._forward_level import Level
from tallow.autograd._tape import Maybe, Tape, or_zeros, recording
from tallow.autograd.graph import allow_mutation_on_saved_tensors
from tallow.func._vmap import check_chunk_size, check_randomness
from tallow.utils._pytree import tree_flatten, tree_map, tree_unflatten

Function = Callable[..., Any]
Argnums = int | tuple[int, ...]


def _positions(name: str, argnums: Argnums, count: int) -> list[int]:
    given = argnums if isinstance(argnums, tuple) else (argnums,)
    if not given or not all(isinstance(i, int) and -count <= i < count for i in given):
        raise RuntimeError(f"{name}: argnums={argnums} must name some of the {count} arguments")
    positions = [i % count for i in given]
    if len(set(positions)) < len(positions):
        raise RuntimeError(f"{name}: argnums={argnums} names an argument twice")
    return positions


class _Call:
    """One recorded call of a function, with its chosen arguments and its result as flat lists."""

    def __init__(
        self,
        name: str,
        func: Function,
        args: Sequence[Any],
        argnums: Argnums,
        has_aux: bool,
        is_forward: bool = False,
    ) -> None:
        self.name, self.tape, self.has_aux = name, Tape(), has_aux
        positions, args = _positions(name, argnums, len(args)), list(args)
        chosen = tuple(args[i] for i in positions)
        leaves, self.input_spec = tree_flatten(chosen if isinstance(argnums, tuple) else chosen[0])
        watched = [self._watch(x) for x in leaves]
        with recording(), ExitStack() as modes:
            if is_forward:  # it lets a function write to any tensor, its arguments included
                modes.enter_context(allow_mutation_on_saved_tensors())
                watched = [*map(modes.enter_context(Level()).dual, watched)]
            rebuilt = tree_unflatten(watched, self.input_spec)
            for n, i in enumerate(positions):
                args[i] = rebuilt[n] if isinstance(argnums, tuple) else rebuilt
            self.result = func(*args)
        if self.tape.were_inputs_written():
            raise RuntimeError(
                f"{name}: the function wrote in place to an argument; clone it first"
            )
        if has_aux:
            if not isinstance(self.result, tuple) or len(self.result) != 2:
                raise RuntimeError(f"{name}: with has_aux, the function must return (output, aux)")
            self.result, aux = self.result
            self.aux = tree_map(self.tape.release, aux)
        self.outputs, self.output_spec = tree_flatten(self.result)
        if not self.outputs or not all(isinstance(y, Tensor) for y in self.outputs):
            raise RuntimeError(f"{name}: the function must return tensors, not {self.result!r:.80}")
        if not is_forward and not all(map(_is_differentiable, self.outputs)):
            raise RuntimeError(f"{name}: the function's results must be floating point")

    def _watch(self, x: Any) -> Tensor:
        if not isinstance(x, Tensor):
            raise ValueError(f"{self.name}: can differentiate for tensors, not {type(x).__name__}")
        if not _is_differentiable(x):
            raise RuntimeError(f"{self.name}: can differentiate for floating point, not {x.dtype}")
        return self.tape.watch(x)

    def released(self) -> Any:
        return tree_map(self.tape.release, self.result)

    def like_inputs(self, values: Sequence[Maybe]) -> Any:
        return tree_unflatten(or_zeros(values, self.tape.inputs), self.input_spec)

    def like_outputs(self, values: Sequence[Maybe]) -> Any:
        return tree_unflatten(or_zeros(values, self.outputs), self.output_spec)

    def with_aux(self, *results: Any) -> Any:
        results = (*results, self.aux) if self.has_aux else results
        return results if len(results) > 1 else results[0]

    def vectors(self, role: str, nest: Any, spec: Any, models: Sequence[Tensor]) -> list[Tensor]:
        """Tangents or cotangents, as a flat list."""
        leaves, own_spec = tree_flatten(nest)
        if own_spec != spec or not all(isinstance(x, Tensor) for x in leaves):
            raise RuntimeError(f"{self.name}: the {role} must be tensors, nested as {spec}")
        for x, model in zip(leaves, models, strict=True):
            if x.shape != model.shape:
                shapes = f"{list(x.shape)} for a tensor {list(model.shape)}"
                raise RuntimeError(f"{self.name}: one of the {role} is {shapes}")
        return leaves


def _is_differentiable(x: Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


def _call_on_all(name: str, func: Function, primals: Any, has_aux: bool, is_forward: bool) -> _Call:
    if not isinstance(primals, tuple):
        raise RuntimeError(f"{name}: primals must be a tuple, not {type(primals).__name__}")
    return _Call(name, func, primals, tuple(range(len(primals))), has_aux, is_forward)


def _gradient(call: _Call) -> Any:
    if not isinstance(call.result, Tensor) or call.result.dim() != 0:
        got = getattr(call.result, "shape", type(call.result).__name__)
        raise RuntimeError(
            f"{call.name}: the function must return a tensor without dimensions, not {got}; "
            "jacrev and vjp take any result"
        )
    pull = call.tape.pull_back(call.outputs, retains=False)
    return call.like_inputs(pull([tallow.ones_like(call.result)]))


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of the scalar `func` for the arguments at `argnums`.

    With `has_aux`, `func` returns (output, aux), and the result is (gradient, aux).
    """

    @functools.wraps(func, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        call = _Call("grad", functools.partial(func, **kwargs), args, argnums, has_aux)
        return call.with_aux(_gradient(call))

    return gradient


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Like grad(), and the function returns (gradient, what `func` returned)."""

    @functools.wraps(func, updated=())
    def both(*args: Any, **kwargs: Any) -> Any:
        call = _Call("grad_and_value", functools.partial(func, **kwargs), args, argnums, has_aux)
        value = call.with_aux(call.released())
        return _gradient(call), value

    return both


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    """func(*primals), and a function from its cotangents to a tuple of those of `primals`."""
    call = _call_on_all("vjp", func, primals, has_aux, is_forward=False)
    pull = call.tape.pull_back(call.outputs)

    def pull_back(
        cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> Any:
        weights = call.vectors("cotangents", cotangents, call.output_spec, call.outputs)
        with tallow.set_grad_enabled(
            tallow.is_grad_enabled() if create_graph is None else create_graph
        ):
            return call.like_inputs(pull(weights))

    return call.with_aux(call.released(), pull_back)


def _pushed(call: _Call, push: Function, tangents: Any) -> Sequence[Maybe]:
    return push(call.vectors("tangents", tangents, call.input_spec, call.tape.inputs))  # type: ignore[no-any-return]


def jvp(
    func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False
) -> Any:
    """func(*primals), and its derivative along `tangents`. It costs two backward passes.

    With `strict`, a result that does not depend on the arguments is an error.
    """
    call = _call_on_all("jvp", func, primals, has_aux, is_forward=True)
    found = _pushed(call, call.tape.push_forward(call.outputs), tangents)
    if strict and any(each is None for each in found):
        raise RuntimeError("jvp: a result does not depend on the arguments, and strict is set")
    return call.with_aux(call.released(), call.like_outputs(found))


def linearize(func: Function, *primals: Any) -> tuple[Any, Function]:
    """func(*primals), and a function that gives jvp() there for any tangents, in one pass each."""
    call = _call_on_all("linearize", func, primals, has_aux=False, is_forward=True)
    push = call.tape.push_forward(call.outputs)
    return call.released(), lambda *tangents: call.like_outputs(_pushed(call, push, tangents))


def _basis(models: Sequence[Tensor], index: int) -> Iterator[list[Maybe]]:
    """For each element of one of the tensors: 1 there, 0 elsewhere, and None for the others."""
    model = models[index]
    for position in range(model.numel()):
        unit = model.new_zeros(model.numel())
        unit[position] = 1
        yield [unit.view(model.shape) if i == index else None for i in range(len(models))]


def _blocks(
    linear: Function, sources: Sequence[Tensor], results: Sequence[Tensor], dim: int
) -> list[list[Tensor]]:
    """For each source and each result of a linear function, its matrix, with the source's
    dimensions first if `dim` is 0, and last if it is -1."""
    table = []
    for index, source in enumerate(sources):
        passes = [or_zeros(linear(unit), results) for unit in _basis(sources, index)]
        row = []
        for n, result in enumerate(results):
            shape = (*source.shape, *result.shape) if dim == 0 else (*result.shape, *source.shape)
            parts = [found[n] for found in passes]
            row.append(
                tallow.stack(parts, dim).reshape(shape) if parts else result.new_zeros(shape)
            )
        table.append(row)
    return table


def _jacobian(name: str, func: Function, argnums: Argnums, has_aux: bool) -> Function:
    @functools.wraps(func, updated=())
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        is_forward = name == "jacfwd"
        call = _Call(name, functools.partial(func, **kwargs), args, argnums, has_aux, is_forward)
        inputs, outputs = call.tape.inputs, call.outputs
        if any(x.is_complex() for x in (*inputs, *outputs)):
            raise RuntimeError(f"{name}: arguments and results must be real")
        rows: Sequence[Sequence[Tensor]]
        if is_forward:
            columns = _blocks(call.tape.push_forward(outputs), inputs, outputs, -1)
            rows = list(zip(*columns, strict=True))
        else:
            rows = _blocks(call.tape.pull_back(outputs), outputs, inputs, 0)
        nests = [tree_unflatten(list(row), call.input_spec) for row in rows]
        return call.with_aux(tree_unflatten(nests, call.output_spec))

    return jacobian


def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """A function that gives the Jacobian of `func`, by a backward pass for each element of its
    result. Each block has the dimensions of a result, then those of an argument."""
    check_chunk_size("jacrev", chunk_size)
    return _jacobian("jacrev", func, argnums, has_aux)


def jacfwd(
    func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """Like jacrev(), by a pass for each element of the arguments. `func` is called only once."""
    check_randomness("jacfwd", randomness)
    return _jacobian("jacfwd", func, argnums, has_aux)


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """A function that gives the Jacobian of the Jacobian of `func`."""
    return jacfwd(jacrev(func, argnums), argnums)
