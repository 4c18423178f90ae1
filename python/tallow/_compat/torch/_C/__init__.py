"""The names by which PyTorch's plain pickles know tensors and operators."""

import tallow

TensorBase, _VariableFunctions, _VariableFunctionsClass = tallow.Tensor, tallow, tallow
