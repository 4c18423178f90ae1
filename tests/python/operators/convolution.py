"""Convolution and transposed convolution."""

import numpy as np

from .row import given, real, refuses, row


class Convolution:
    """The three passes in float64, from a table of the input position under each tap.

    Position -1 is a zero that is appended to the input, and stands for all padding.
    """

    def __init__(self, input_size, kernel, output_size, stride, padding, dilation, groups):
        self.sizes, self.groups = (tuple(input_size), tuple(kernel), tuple(output_size)), groups
        rank = len(kernel)
        stride, padding, dilation = (
            np.broadcast_to(v, rank).reshape(rank, 1, 1) for v in (stride, padding, dilation)
        )
        outputs = np.indices(output_size).reshape(rank, -1, 1)
        at = outputs * stride + np.indices(kernel).reshape(rank, 1, -1) * dilation - padding
        inside = ((at >= 0) & (at < np.reshape(input_size, (rank, 1, 1)))).all(0)
        self.under = np.where(inside, np.ravel_multi_index(at, input_size, mode="clip"), -1)

    def _grouped(self, a):
        shape = len(a), self.groups, a.shape[1] // self.groups, np.prod(a.shape[2:])
        return a.astype("f8").reshape(shape)

    def _filters(self, w):
        return w.astype("f8").reshape(self.groups, len(w) // self.groups, w.shape[1], -1)

    def _windows(self, x):
        return np.pad(self._grouped(x), [(0, 0)] * 3 + [(0, 1)])[..., self.under]

    def forward(self, x, w):
        y = np.einsum("ngcpk,gock->ngop", self._windows(x), self._filters(w), optimize=True)
        return y.reshape(len(x), len(w), *self.sizes[2])

    def input_gradient(self, y, w):
        shares = np.einsum("ngop,gock->pkngc", self._grouped(y), self._filters(w), optimize=True)
        x = np.zeros((np.prod(self.sizes[0]) + 1, *shares.shape[2:]))
        for tap in range(self.under.shape[1]):  # under one tap, only the padding repeats
            x[self.under[:, tap]] += shares[:, tap]
        channels = self.groups * w.shape[1]
        return np.moveaxis(x[:-1], 0, -1).reshape(len(y), channels, *self.sizes[0])

    def weight_gradient(self, x, y):
        w = np.einsum("ngcpk,ngop->gock", self._windows(x), self._grouped(y), optimize=True)
        return w.reshape(y.shape[1], x.shape[1] // self.groups, *self.sizes[1])


def plan(x, w, stride=1, padding=0, dilation=1, groups=1):
    """The Convolution for an input and a weight of these shapes."""
    size, reach = np.array(x[2:]), (np.array(w[2:]) - 1) * dilation
    if isinstance(padding, str):
        before, total = (reach // 2, reach) if padding == "same" else (0, 0)
    else:
        before, total = padding, 2 * np.array(padding)
    output = (size + total - reach - 1) // stride + 1
    return Convolution(size, w[2:], output, stride, before, dilation, groups)


def plan_transposed(x, w, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    """The Convolution whose input gradient is this transposed one."""
    reach = (np.array(w[2:]) - 1) * dilation
    size = (np.array(x[2:]) - 1) * stride + reach + 1 - 2 * np.array(padding) + output_padding
    return Convolution(size, w[2:], x[2:], stride, padding, dilation, groups)


def with_bias(y, bias):
    return y if bias is None else y + np.reshape(bias, (-1,) + (1,) * (y.ndim - 2))


def conv(x, w, bias=None, **options):
    if x.ndim < w.ndim:
        return conv(x[None], w, bias, **options)[0]
    return with_bias(plan(x.shape, w.shape, **options).forward(x, w), bias)


def conv_transpose(x, w, bias=None, **options):
    if x.ndim < w.ndim:
        return conv_transpose(x[None], w, bias, **options)[0]
    return with_bias(plan_transposed(x.shape, w.shape, **options).input_gradient(x, w), bias)


IMAGES, FILTERS = real(2, 4, 7, 6), real(6, 4, 3, 3)

row("conv1d", conv, real(2, 3, 19), real(5, 3, 4), real(5), stride=2, padding=3, dilation=2)
row("conv1d", conv, real(4, 9), real(2, 2, 3), groups=2, padding="same")
row("conv2d", conv, IMAGES, FILTERS, real(6), padding=1)
row("conv2d", conv, IMAGES, real(6, 2, 3, 2), stride=(2, 1), dilation=(1, 3), groups=2)
row("conv2d", conv, IMAGES, real(8, 1, 3, 3), real(8), stride=2, padding=1, groups=4)
row("conv2d", conv, IMAGES, real(17, 4, 1, 1), real(17))
row("conv2d", conv, IMAGES, real(3, 4, 2, 4), padding="same")
row("conv2d", conv, real(4, 7, 6), FILTERS, real(6), padding="valid")
row("conv2d", conv, real(0, 4, 7, 6), FILTERS, real(6))
row("conv3d", conv, real(2, 2, 4, 5, 3), real(3, 2, 2, 3, 1), real(3), stride=(1, 2, 2), padding=1)
row("conv3d", conv, real(1, 2, 3, 4, 3), real(2, 1, 3, 2, 3), padding="same", groups=2)

row("conv_transpose1d", conv_transpose, real(2, 3, 6), real(3, 4, 3), real(4), stride=3, dilation=2)
row("conv_transpose1d", conv_transpose, real(2, 5), real(2, 3, 2), output_padding=2, dilation=3)
row(
    "conv_transpose2d",
    conv_transpose,
    IMAGES,
    real(4, 3, 3, 2),
    real(6),
    stride=(2, 3),
    padding=(1, 2),
    output_padding=(1, 0),
    groups=2,
)
row("conv_transpose3d", conv_transpose, real(2, 2, 2, 3, 2), real(2, 3, 2, 1, 3), real(3), stride=2)

for options, complaint in [
    ({"stride": 0}, "stride is [0]"),
    ({"stride": (1, 1, 1)}, "one for each of 2 axes"),
    ({"padding": -1}, "padding is [-1]"),
    ({"padding": "full"}, 'padding is "full"'),
    ({"padding": "same", "stride": 2}, "needs a stride of 1"),
    ({"dilation": 0}, "dilation is [0]"),
    ({"dilation": 4}, "smaller than the kernel"),
    ({"groups": 2}, "with groups=2 needs 8"),
    ({"groups": 0}, "groups is 0"),
    ({"bias": real(5)}, "bias is [5]"),
]:
    refuses(RuntimeError, "conv2d", IMAGES, FILTERS, **options).saying(complaint)
refuses(RuntimeError, "conv2d", real(7, 6), FILTERS).saying("input [7, 6] must have 4 dimensions")
refuses(RuntimeError, "conv2d", IMAGES, real(6, 4, 3)).saying("weight [6, 4, 3] must have 4")
refuses(RuntimeError, "conv2d", IMAGES, real(6, 4, 0, 3)).saying("is empty in dimension 2")
refuses(RuntimeError, "conv2d", IMAGES, given(np.ones((6, 4, 3, 3)), "float64")).saying(
    "weight is float64"
)
refuses(RuntimeError, "conv_transpose2d", IMAGES, FILTERS).saying("with groups=1 needs 6")
refuses(
    RuntimeError, "conv_transpose2d", IMAGES, real(4, 2, 3, 3), stride=2, output_padding=2
).saying("must be less than stride")
refuses(RuntimeError, "conv_transpose2d", IMAGES, real(4, 2, 3, 3), padding=5).saying(
    "leaves no output"
)


def input_gradient(size, w, y, **options):
    return plan(size, w.shape, **options).input_gradient(y, w)


def weight_gradient(x, size, y, **options):
    return plan(x.shape, size, **options).weight_gradient(x, y)


def of_integers(reference):
    return lambda *arrays, **options: np.rint(reference(*arrays, **options)).astype("int64")


GEOMETRY = {"stride": 2, "padding": 1, "dilation": (1, 2), "groups": 2}
row(
    "nn.grad.conv2d_input",
    input_gradient,
    (2, 4, 7, 6),
    real(6, 2, 3, 3),
    real(2, 6, 4, 2),
    **GEOMETRY,
).covers("_conv_input_grad")
row(
    "nn.grad.conv2d_weight",
    weight_gradient,
    real(2, 4, 7, 6),
    (6, 2, 3, 3),
    real(2, 6, 4, 2),
    **GEOMETRY,
).covers("_conv_weight_grad")
row("nn.grad.conv1d_input", input_gradient, (1, 2, 5), real(3, 2, 2), real(1, 3, 4))
row("conv3d", of_integers(conv), real(1, 8, 5, 5, 5), real(8, 8, 3, 3, 3), real(8)).only("int64")
refuses(RuntimeError, "nn.grad.conv1d_input", (1, 2, 5), real(3, 2, 2), real(1, 3, 5)).saying(
    "grad_output is [1, 3, 5]", by="conv_input_grad"
)
refuses(NotImplementedError, "conv1d", given([[[2**30]]]), given([[[2**30]]])).saying(
    "exact only below 2^40"
).unlike_pytorch(everything="it has kernels for integers")


def convolution(x, w, bias, stride, padding, dilation, transposed, output_padding, groups):
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        return conv_transpose(x, w, bias, output_padding=output_padding, **options)
    return conv(x, w, bias, **options)


row(
    "convolution",
    convolution,
    IMAGES,
    real(6, 2, 3, 2),
    None,
    (2, 1),
    (1, 0),
    (1, 2),
    False,
    (0, 0),
    2,
)
row(
    "convolution",
    convolution,
    real(2, 3, 6),
    real(3, 4, 3),
    real(4),
    (3,),
    (1,),
    (2,),
    True,
    (1,),
    1,
)
refuses(
    RuntimeError, "convolution", real(2, 3), real(2, 3), None, [1], [0], [1], False, [0], 1
).saying("need 3, 4 or 5 dimensions")
