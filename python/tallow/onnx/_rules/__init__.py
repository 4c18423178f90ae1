"""How each operator that ONNX has is written there. `_formulas` reduces the others to these.

A rule takes the builder and the operator's C parameters, and gives the names of its results.
"""

from tallow.onnx._rules import layers, pointwise, shapes
from tallow.onnx._rules.common import RULES

__all__ = ["RULES", "layers", "pointwise", "shapes"]
