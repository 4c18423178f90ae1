"""Small helpers of PyTorch's, mostly private, that libraries call on their ordinary paths."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tallow
from tallow import Tensor


def _flatten(tensors: Iterable[Tensor]) -> Tensor:
    return tallow.cat([each.reshape(-1) for each in tensors])


def _unflatten(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    sizes = [each.numel() for each in tensors]
    pieces = flat[: sum(sizes)].split(sizes)
    return tuple(piece.view(each.shape) for piece, each in zip(pieces, tensors, strict=True))


def _buckets(tensors: Iterable[Tensor], size_limit: int) -> Iterator[list[Tensor]]:
    """Lists of tensors of one type, each within the limit in bytes unless it has only one."""
    filling: dict[str, list[Tensor]] = {}
    for tensor in tensors:
        bucket = filling.setdefault(tensor.type(), [])
        if bucket and sum(each.nbytes for each in bucket) + tensor.nbytes > size_limit:
            yield bucket[:]
            bucket.clear()
        bucket.append(tensor)
    yield from filling.values()


def _recorded_if_differentiable(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def guarded(self: tallow.optim.Optimizer, *args: Any, **kwargs: Any) -> Any:
        with tallow.set_grad_enabled(self.defaults["differentiable"]):
            return step(self, *args, **kwargs)

    return guarded


def _softmax_grad(grad_output: Tensor, output: Tensor, dim: int, input_dtype: Any) -> Tensor:
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(input_dtype)


def _fork(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Outside TorchScript, the call is made at once."""
    future: tallow.futures.Future[Any] = tallow.futures.Future()
    future.set_result(func(*args, **kwargs))
    return future


def _detached(inputs: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(
        each.detach().requires_grad_(each.requires_grad) if isinstance(each, Tensor) else each
        for each in inputs
    )


def _is_fx_tracing() -> bool:
    from tallow.fx._symbolic_trace import is_fx_tracing

    return is_fx_tracing()


_SHAPES = "fx.experimental.symbolic_shapes"

# By address, without "torch.". No size is symbolic, so PyTorch's functions for those are Python's.
BY_ADDRESS: dict[str, object] = {
    "_softmax_backward_data": _softmax_grad,
    "_utils._element_size": operator.attrgetter("itemsize"),
    "_utils._flatten_dense_tensors": _flatten,
    "_utils._take_tensors": _buckets,
    "_utils._unflatten_dense_tensors": _unflatten,
    "dropout": lambda input, p, train: tallow.nn.functional.dropout(input, p, train),
    "fx._symbolic_trace.is_fx_symbolic_tracing": _is_fx_tracing,
    "get_deterministic_debug_mode": lambda: 2 * tallow.are_deterministic_algorithms_enabled(),
    "jit.fork": _fork,
    "jit.wait": lambda future: future.wait(),
    "optim.optimizer._default_to_fused_or_foreach": lambda *args, **kwargs: (False, False),
    "optim.optimizer._use_grad_for_differentiable": _recorded_if_differentiable,
    "sym_float": float,
    "sym_int": int,
    "sym_not": operator.not_,
    "utils.checkpoint.detach_variable": _detached,
    f"{_SHAPES}.guard_or_false": bool,
    f"{_SHAPES}.guard_or_true": bool,
    f"{_SHAPES}.guard_size_oblivious": bool,
    f"{_SHAPES}.statically_known_true": bool,
}
