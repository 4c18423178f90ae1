"""Wherever PyTorch has an operator between a tensor and something of NumPy's, tallow agrees."""

import itertools
import operator

import numpy as np
import pytest
import torch

import tallow
from arrays import assert_close, dtype_of

ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
]
NAMES = [*ARITHMETIC, *(f"i{name}" for name in ARITHMETIC), "eq", "ne", "lt", "le", "gt", "ge"]
KINDS = [lambda d: np.array([3, 2], d), lambda d: np.array(2, d), lambda d: np.dtype(d).type(2)]


def outcome(T, name, dtype, other, is_reflected):
    tensor = T.tensor([1, 2], dtype=getattr(T, dtype))
    operands = (other.copy(), tensor) if is_reflected else (tensor, other)
    return getattr(operator, f"__{name}__")(*operands), tensor


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", NAMES)
def test_operator(name):
    compared = 0
    for dtype, numpy_dtype, kind, is_reflected in itertools.product(
        ("float32", "int32", "uint8"), ("f4", "f8", "i8", "u1"), KINDS, (False, True)
    ):
        arguments = name, dtype, kind(numpy_dtype), is_reflected
        try:
            expected = outcome(torch, *arguments)
        except (TypeError, ValueError, RuntimeError):
            continue
        if expected[0] is True:  # its `!=` with an array is a bare True, which is a mistake
            continue
        for ours, theirs in zip(outcome(tallow, *arguments), expected, strict=True):
            assert isinstance(ours, tallow.Tensor) and dtype_of(ours) == dtype_of(theirs), arguments
            assert_close(ours, theirs, str(arguments), 1e-6)
        compared += 1
    assert compared
