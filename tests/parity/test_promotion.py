"""The dtype and value of every mixture of tensors and numbers."""

import itertools
import operator

import pytest
import torch

import tallow
from arrays import assert_close, dtype_of

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64"]
DTYPES += ["float16", "bfloat16", "float32", "float64"]
OPERANDS = [(dtype, values) for dtype in DTYPES for values in ([1, 2, 3], 2)]
OPERANDS += [(None, number) for number in (True, 3, 2.5)]


def operand(T, dtype, values):
    return T.tensor(values).to(getattr(T, dtype)) if dtype else values


def assert_alike(function, *operands):
    """Where PyTorch has a result, tallow has the same."""
    try:
        theirs = function(torch, *(operand(torch, *o) for o in operands))
    except (RuntimeError, TypeError):
        return False
    ours = function(tallow, *(operand(tallow, *o) for o in operands))
    assert dtype_of(ours) == dtype_of(theirs), operands
    assert_close(ours, theirs, str(operands))
    return True


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "eq", "and_", "xor"]
)
def test_binary_operators(name):
    pairs = [(a, b) for a, b in itertools.product(OPERANDS, repeat=2) if a[0] or b[0]]
    compared = [assert_alike(lambda T, a, b: getattr(operator, name)(a, b), *p) for p in pairs]
    assert sum(compared) > 100


@pytest.mark.parametrize(
    "function",
    [
        lambda T, a, b: T.where(T.tensor([True, False, True]), a, b),
        lambda T, a, b: T.maximum(a, b),
        lambda T, a, b: T.clamp(a, b),
        lambda T, a, b: T.cat([a, b]),
    ],
    ids=["where", "maximum", "clamp", "cat"],
)
def test_binary_functions(function):
    assert sum(assert_alike(function, *p) for p in itertools.product(OPERANDS, repeat=2)) >= 100


@pytest.mark.parametrize("name", ["add_", "mul_", "div_"])
def test_writing_in_place_is_allowed_for_the_same_dtypes(name):
    for a, b in itertools.product([(dtype, [1, 2, 3]) for dtype in DTYPES], OPERANDS):
        if not assert_alike(lambda T, a, b: getattr(a, name)(b), a, b):
            with pytest.raises(RuntimeError):
                getattr(operand(tallow, *a), name)(operand(tallow, *b))


@pytest.mark.parametrize(
    "name", ["sum", "prod", "mean", "max", "any", "argmax", "abs", "square", "exp", "floor", "sign"]
)
def test_functions_of_one_tensor(name):
    assert sum(assert_alike(lambda T, a: getattr(a, name)(), a) for a in OPERANDS if a[0]) >= 8
