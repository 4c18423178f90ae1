"""Holding one convolution, and its derivatives, to the float64 reference."""

import numpy as np

import tallow
from arrays import assert_close, leaf_of, normal, tensor_of
from operators.convolution import plan, plan_transposed, with_bias

ROW_MAJOR = ("row_major",) * 4


class Expected:
    """Random operands for a convolution with a bias, and all that should come of them.

    The second derivatives are those of <dx, u> + <dw, v>, for a random u and v.
    """

    def __init__(self, x_shape, w_shape, transposed=False, seed=0, **options):
        self.name = f"conv{'_transpose' if transposed else ''}{len(x_shape) - 2}d"
        self.options = options
        self.label = f"{self.name} of {x_shape} and {w_shape}, {options}"
        passes = (plan_transposed if transposed else plan)(x_shape, w_shape, **options)
        there, back = passes.forward, passes.input_gradient
        if transposed:
            there, back = back, there

        def across(x, g):
            return passes.weight_gradient(g, x) if transposed else passes.weight_gradient(x, g)

        x, w, u, v = normal(seed, x_shape, w_shape, x_shape, w_shape)
        y = there(x, w)
        b, g = normal(seed + 1, y.shape[1], y.shape)
        self.operands, self.directions = (x, w, b, g), (u, v)
        self.output = with_bias(y, b)
        self.first = back(g, w), across(x, g), g.sum((0, *range(2, g.ndim)), dtype="f8")
        self.second = back(g, v), across(u, g), there(u, w) + there(x, v)

    def check(self, dtype, layouts=ROW_MAJOR, note=""):
        """`layouts` are those of the input, the weight, the bias and the incoming gradient."""

        def close(actual, expected, what):
            assert_close(actual, expected, f"{what}: {self.label}, {layouts} {note}", scale=1)

        x, w, b, g = (
            leaf_of(tallow, a.astype(dtype), layout)
            for a, layout in zip(self.operands, layouts, strict=True)
        )
        y = getattr(tallow.nn.functional, self.name)(x, w, b, **self.options)
        assert y.dtype == x.dtype
        close(y, self.output, f"{dtype} output")
        first = tallow.autograd.grad(y, (x, w, b), g, create_graph=True)
        for name, actual, expected in zip("xwb", first, self.first, strict=True):
            close(actual, expected, f"{dtype} gradient for {name}")
        u, v = (
            tensor_of(tallow, a.astype(dtype), layout)
            for a, layout in zip(self.directions, layouts[::-3], strict=True)
        )
        second = tallow.autograd.grad(first[:2], (x, w, g), (u, v))
        for name, actual, expected in zip("xwg", second, self.second, strict=True):
            close(actual, expected, f"{dtype} second derivative for {name}")
        for tensor, array in zip((x, w, b, g), self.operands, strict=True):
            assert np.array_equal(tensor.detach().numpy(), array), f"an operand changed: {note}"


def check_convolution(x_shape, w_shape, layouts=ROW_MAJOR, **options):
    expected = Expected(x_shape, w_shape, **options)
    for dtype in ("float32", "float64"):
        expected.check(dtype, layouts)
