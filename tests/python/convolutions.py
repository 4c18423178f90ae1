"""Holding one convolution, and its derivatives, to the float64 reference."""

import numpy as np

import tallow
from arrays import array_of, assert_close, leaf_of, normal, tensor_of
from operators.convolution import plan, plan_transposed, with_bias

ROW_MAJOR = ("row_major",) * 4
ERROR_BOUNDS = {"float32": 1e-4, "float64": 1e-12}
# The most that one rounding moves a number: a share of it, and half the least subnormal.
ROUNDINGS = {"bfloat16": (2.0**-8, 2.0**-134), "float16": (2.0**-11, 2.0**-25)}


def cut_hole(a, rng):
    corner = [rng.integers(size) for size in a.shape[2:]]
    a[(..., *(slice(max(at - 3, 0), at + 3) for at in corner))] = 0


def scale(a, factors):
    a *= factors.astype(a.dtype)


def scale_some(a, rng, shape, share, factor):
    scale(a, np.where(rng.random(shape) < share, factor, 1))


def per_channel(a):
    return a.shape[1], *(1,) * (a.ndim - 2)


def light_one_channel_over_a_hole(a, rng):
    cut_hole(a, rng)
    a[:, 0] = 100


# Each changes an array of standard normal values in place.
IMAGES = {
    "even": lambda a, rng: None,
    "rectified": lambda a, rng: np.maximum(a, 0, out=a),
    "sparse": lambda a, rng: np.maximum(a - 1.5, 0, out=a),
    "hole": cut_hole,
    "hole but for one channel": light_one_channel_over_a_hole,
    "bright pixels": lambda a, rng: scale_some(a, rng, a.shape[2:], 0.005, 1e7),
    "bright elements": lambda a, rng: scale_some(a, rng, a.shape, 0.001, 1e4),
    "wide range of pixels": lambda a, rng: scale(a, np.exp(2 * rng.standard_normal(a.shape[2:]))),
    "wide range of channels": lambda a, rng: scale(a, np.exp(rng.normal(0, 3, per_channel(a)))),
}
FILTERS = {
    "dense": lambda w, rng: None,
    "dead channels": lambda w, rng: (w[0].fill(0), w[:, 0].fill(0), scale(w[-1], np.array(1e-9))),
    "pruned": lambda w, rng: scale_some(w, rng, w.shape, 0.9, 0),
    "pruned by kernel": lambda w, rng: scale_some(w, rng, (len(w), *per_channel(w)), 0.5, 1e-7),
    "masked": lambda w, rng: scale_some(w, rng, w.shape[2:], 0.4, 1e-6),
    "wide range": lambda w, rng: scale(w, np.exp(4 * rng.standard_normal(w.shape))),
}


class Expected:
    """Random operands for a convolution with a bias, and all that should come of them.

    The second derivatives are those of <dx, u> + <dw, v>, for a random u and v. Each result is also
    judged by the summed magnitudes of its own terms. With `half`, the operands are of that dtype.
    """

    def __init__(
        self,
        x_shape,
        w_shape,
        transposed=False,
        seed=0,
        images="even",
        filters="dense",
        half=None,
        **options,
    ):
        self.name = f"conv{'_transpose' if transposed else ''}{len(x_shape) - 2}d"
        self.options = options
        self.label = f"{self.name} of {x_shape} and {w_shape}, {images}, {filters}, {options}"
        passes = (plan_transposed if transposed else plan)(x_shape, w_shape, **options)
        there, back = passes.forward, passes.input_gradient
        if transposed:
            there, back = back, there

        def across(x, g):
            return passes.weight_gradient(g, x) if transposed else passes.weight_gradient(x, g)

        def results(x, w, b, g, u, v):
            first = back(g, w), across(x, g), g.sum((0, *range(2, g.ndim)), dtype="f8")
            second = back(g, v), across(u, g), there(u, w) + there(x, v)
            return with_bias(there(x, w), b), *first, *second

        x, w, u, v = normal(seed, x_shape, w_shape, x_shape, w_shape)
        y_shape = there(x, w).shape
        b, g = normal(seed + 1, y_shape[1], y_shape)
        rng = np.random.default_rng(seed)
        for image in (x, g, u):
            IMAGES[images](image, rng)
        for weight in (w, v):
            FILTERS[filters](weight, rng)
        b[::2] = 0  # a bias is a term too, and would hide errors in an empty window
        if half:
            for a in (x, w, b, g, u, v):
                a[...] = tallow.from_numpy(a).to(getattr(tallow, half)).float().numpy()
        self.operands, self.directions = (x, w, b, g), (u, v)
        self.results = results(x, w, b, g, u, v)
        self.output, self.first, self.second = self.results[0], self.results[1:4], self.results[4:]
        self.terms = results(*map(np.abs, (x, w, b, g, u, v)))

    def check(self, dtype, layouts=ROW_MAJOR, note=""):
        """`layouts` are those of the input, the weight, the bias and the incoming gradient."""
        x, w, b, g = (
            leaf_of(tallow, a.astype(dtype), layout)
            for a, layout in zip(self.operands, layouts, strict=True)
        )
        y = getattr(tallow.nn.functional, self.name)(x, w, b, **self.options)
        assert y.dtype == x.dtype
        first = tallow.autograd.grad(y, (x, w, b), g, create_graph=True)
        u, v = (
            tensor_of(tallow, a.astype(dtype), layout)
            for a, layout in zip(self.directions, layouts[::-3], strict=True)
        )
        second = tallow.autograd.grad(first[:2], (x, w, g), (u, v))
        names = (
            "output",
            *(f"gradient for {name}" for name in "xwb"),
            *(f"second derivative for {name}" for name in "xwg"),
        )
        for name, actual, expected, terms in zip(
            names, (y, *first, *second), self.results, self.terms, strict=True
        ):
            what = f"{dtype} {name}: {self.label}, {layouts} {note}"
            assert_close(actual, expected, what, scale=1)
            is_within = np.abs(array_of(actual) - expected) <= ERROR_BOUNDS[dtype] * terms
            assert is_within.all(), f"{(~is_within).sum()} stray from their own terms in {what}"
        for tensor, array in zip((x, w, b, g), self.operands, strict=True):
            assert np.array_equal(tensor.detach().numpy(), array), f"an operand changed: {note}"

    def check_half(self, half, layouts=ROW_MAJOR, note=""):
        """Each result is a float32 one rounded once, but for the last, which adds two such."""
        x, w, b, g, u, v = (
            tensor_of(tallow, a, layout).to(getattr(tallow, half)).requires_grad_()
            for a, layout in zip(
                (*self.operands, *self.directions), (*layouts, *layouts[::-3]), strict=True
            )
        )
        y = getattr(tallow.nn.functional, self.name)(x, w, b, **self.options)
        first = tallow.autograd.grad(y, (x, w, b), g, create_graph=True)
        second = tallow.autograd.grad(first[:2], (x, w, g), (u, v))
        share, least = ROUNDINGS[half]
        results = zip((y, *first, *second), self.results, self.terms, strict=True)
        for number, (actual, expected, terms) in enumerate(results):
            limit = ERROR_BOUNDS["float32"] * terms
            if actual is second[-1]:
                limit = limit + share * (terms + limit) + 2 * least
            limit = limit + share * (np.abs(expected) + limit) + least
            is_within = np.abs(array_of(actual.float()) - expected) <= limit
            assert actual.dtype == x.dtype
            assert is_within.all(), f"{half} result {number}: {self.label}, {layouts} {note}"


def check_convolution(x_shape, w_shape, layouts=ROW_MAJOR, **options):
    expected = Expected(x_shape, w_shape, **options)
    for dtype in ("float32", "float64"):
        expected.check(dtype, layouts)
