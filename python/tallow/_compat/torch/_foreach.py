"""The _foreach_ operators, which optimisers and moving averages of other libraries call.

Each applies a method of Tensor to every tensor of a list. An argument that is a list too gives
each call its own element.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tallow import Tensor

_OPERATORS = """abs add addcdiv addcmul clamp_max clamp_min copy div exp lerp log maximum minimum
    mul neg norm pow reciprocal rsqrt sign sqrt sub zero"""


def _method_for(name: str) -> str:
    return name.replace("maximum", "clamp_min").replace("minimum", "clamp_max")


def _over_lists(name: str) -> Callable[..., Any]:
    def apply(tensor: Tensor, *operands: Any, **options: Any) -> Any:
        if name.startswith("addc") and len(operands) == 3:
            options["value"], operands = operands[-1], operands[:-1]
        return getattr(tensor, _method_for(name))(*operands, **options)

    def foreach(tensors: Sequence[Tensor], *operands: Any, **options: Any) -> Any:
        operands += tuple(
            options.pop(key) for key in ("scalar", "scalars", "ord") if key in options
        )
        columns = [
            each if isinstance(each, list | tuple) else [each] * len(tensors) for each in operands
        ]
        if any(len(column) != len(tensors) for column in columns):
            lengths = [len(each) for each in (tensors, *columns)]
            raise RuntimeError(f"_foreach_{name}: the lists have lengths {lengths}, which differ")
        results = tuple(apply(*row, **options) for row in zip(tensors, *columns, strict=True))
        return tensors if name.endswith("_") else results

    return foreach


FUNCTIONS = {
    f"_foreach_{name}": _over_lists(name)
    for operator in _OPERATORS.split()
    for name in (operator, f"{operator}_")
    if hasattr(Tensor, _method_for(name))
}
