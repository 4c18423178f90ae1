"""Python's operators between a tensor and one of NumPy's arrays."""

from typing import Any

from tallow._C import Tensor
from tallow._C._functions import result_type
from tallow._creation import as_tensor

COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")


def operate(name: str, tensor: Tensor, array: Any) -> Any:
    """The operator method `name`, which may decline.

    As in PyTorch, arithmetic with the tensor on the left is then NumPy's, whose result comes back
    through __array_wrap__(). With the array on the left there is only division.
    """
    if name in COMPARISONS:
        return getattr(tensor, name)(as_tensor(array, device=tensor.device))
    if name == "__rtruediv__":
        import numpy

        return numpy.true_divide(array, tensor.to(result_type(tensor, 1.0)))
    return NotImplemented
