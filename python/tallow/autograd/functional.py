"""Derivatives of a function at a point, with no graph to handle.

`inputs` is a tensor or a tuple of them, as is what `func` returns, and results are nested alike.
They have a history only with `create_graph`. Where an output does not depend on an input, the
derivative is zero, or an error if `strict`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tallow
from tallow import Tensor
from tallow._errors import refuse
from tallow.autograd._engine import as_tuple, grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Func = Callable[..., Any]


def _tensors(given: Any, role: str) -> tuple[Tensor, ...]:
    items = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not items or not all(isinstance(item, Tensor) for item in items):
        refuse(role, "a Tensor or a tuple of one or more Tensors", given)
    return items


def _outputs_of(func: Func, variables: Sequence[Tensor]) -> Any:
    result = func(*variables)
    _tensors(result, "what `func` returns")
    return result


def _vectors(v: Any, models: Sequence[Tensor], role: str) -> Sequence[Tensor]:
    """`v`, checked against the inputs or outputs that it must be shaped like."""
    if v is None:
        if len(models) != 1 or models[0].numel() != 1:
            raise RuntimeError(f"`v` may be None only for a single {role} with one element")
        return [tallow.ones_like(models[0])]
    vectors = _tensors(v, "`v`")
    if len(vectors) != len(models):
        raise RuntimeError(f"v has {len(vectors)} tensors, but needs {len(models)}")
    for place, (vector, model) in enumerate(zip(vectors, models, strict=True)):
        if vector.shape != model.shape:
            raise RuntimeError(
                f"v has shape {list(vector.shape)} for {role} {place}, "
                f"but needs its shape, {list(model.shape)}"
            )
    return vectors


def _check_strategy(strategy: str) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(
            f"the strategy is {strategy!r}, but must be 'reverse-mode' or 'forward-mode'"
        )


def _nested_like(model: Any, items: Sequence[Any]) -> Any:
    return items[0] if isinstance(model, Tensor) else tuple(items)


def _delivered(model: Any, tensors: Sequence[Tensor], create_graph: bool) -> Any:
    return _nested_like(model, [each if create_graph else each.detach() for each in tensors])


def _variables(inputs: Any, create_graph: bool) -> list[Tensor]:
    """A tensor of its own for each input, even if one is given twice."""
    return [
        x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in _tensors(inputs, "`inputs`")
    ]


def _pull_back(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    weights: Any,
    create_graph: bool,
    strict: bool,
) -> list[Tensor]:
    weights = [None] * len(outputs) if weights is None else as_tuple(weights)
    live = [i for i, y in enumerate(outputs) if y.requires_grad]
    found: Sequence[Tensor | None] = [None] * len(inputs)
    if live:
        roots, seeds = [outputs[i] for i in live], [weights[i] for i in live]
        found = grad(roots, inputs, seeds, True, create_graph, allow_unused=True)
    if strict and (len(live) < len(outputs) or any(each is None for each in found)):
        raise RuntimeError("an output does not depend on an input, and strict is set")
    return [tallow.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]


def _gradient_of(func: Func, inputs: Any, strict: bool, values: list[Tensor]) -> Func:
    """The function that gives the gradient of `func`, and appends its value to `values`."""

    def gradient(*variables: Tensor) -> Any:
        value = _outputs_of(func, variables)
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise RuntimeError("a Hessian needs a function that returns a tensor of one element")
        values.append(value)
        return _nested_like(inputs, _pull_back([value], variables, None, True, strict))

    return gradient


@tallow.enable_grad()
def vjp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The outputs, and `v`, which is shaped like them, times the Jacobian."""
    variables = _variables(inputs, create_graph)
    result = _outputs_of(func, variables)
    v = _vectors(v, as_tuple(result), "output")
    products = _pull_back(as_tuple(result), variables, v, create_graph, strict)
    return _delivered(result, as_tuple(result), create_graph), _delivered(
        inputs, products, create_graph
    )


@tallow.enable_grad()
def jvp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The outputs, and the Jacobian times `v`, which is shaped like the inputs."""
    variables = _variables(inputs, create_graph)
    v = _vectors(v, variables, "input")
    result = _outputs_of(func, variables)
    # u J is linear in u, so its own derivative for any u is the transpose that is wanted.
    probes = [tallow.zeros_like(y, requires_grad=True) for y in as_tuple(result)]
    pulled = _pull_back(as_tuple(result), variables, probes, True, strict)
    products = _pull_back(pulled, probes, v, create_graph, strict)
    return _delivered(result, as_tuple(result), create_graph), _delivered(
        result, products, create_graph
    )


@tallow.enable_grad()
def jacobian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output, for each input: the derivatives, with both their shapes end to end.

    It takes a backward pass for each element of the outputs, whatever the last two arguments say.
    """
    _check_strategy(strategy)
    variables = _variables(inputs, create_graph)
    result, blocks = _outputs_of(func, variables), []
    for y in as_tuple(result):
        rows = [_pull_back([each], variables, None, create_graph, strict) for each in y.reshape(-1)]
        stacked = [
            tallow.stack([row[i] for row in rows]) if rows else x.new_empty(0)
            for i, x in enumerate(variables)
        ]
        shaped = [
            block.reshape(y.shape + x.shape) for block, x in zip(stacked, variables, strict=True)
        ]
        blocks.append(_delivered(inputs, shaped, create_graph))
    return _nested_like(result, blocks)


def hessian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian of the gradient of a function that returns one number."""
    _check_strategy(outer_jacobian_strategy)
    return jacobian(_gradient_of(func, inputs, strict, []), inputs, create_graph, strict)


def vhp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The value of a function that returns one number, and `v` times its Hessian."""
    values: list[Tensor] = []
    v = _vectors(v, _tensors(inputs, "`inputs`"), "input")
    _, products = vjp(_gradient_of(func, inputs, strict, values), inputs, v, create_graph, strict)
    return _delivered(values[0], values, create_graph), products


def hvp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The value, and the Hessian times `v`. A Hessian is symmetric, so this is `vhp`."""
    return vhp(func, inputs, v, create_graph, strict)
