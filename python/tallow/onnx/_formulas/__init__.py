"""Operators that ONNX lacks, written with others. `_rules` has the ones that it has.

A formula takes the operator's C parameters, and is itself traced, so it may compute with sizes.
To take a size's value, as `int` and comparisons do, is to require that it never changes. A formula
returns NotImplemented to leave the call to its rule. None may write in place.
"""

from tallow.onnx._formulas import indexing, layers, pointwise, pooling, reductions, shapes
from tallow.onnx._formulas.common import FORMULAS

__all__ = ["FORMULAS", "indexing", "layers", "pointwise", "pooling", "reductions", "shapes"]
