"""The names by which PyTorch's plain pickles know tensors and operators, and two of its checks."""

import tallow
from tallow import overrides

TensorBase, _VariableFunctions, _VariableFunctionsClass = tallow.Tensor, tallow, tallow
_has_torch_function_unary = overrides.has_torch_function_unary
_has_torch_function_variadic = overrides.has_torch_function_variadic
