"""Random programs of convolutions for inference, with random observers and writers in between.

Every value is a small multiple of a power of two, so sums are exact in any order, and the logs with
fusion on and off must be equal although the layouts and the algorithms differ.
"""

import contextlib
import gc

import numpy as np

import tallow
from fusion_programs import (
    Program,
    activate_a_view,
    keep_a_view,
    read,
    read_on_a_thread,
    save,
    use_again,
)
from tallow import nn
from tallow.nn import functional as F

EXACT_ACTIVATIONS = [
    F.relu,
    F.relu6,
    lambda x, inplace: F.leaky_relu(x, 2.0, inplace),
    lambda x, inplace: F.hardtanh(x, -3, 5, inplace),
    lambda x, inplace: x.abs_() if inplace else x.abs(),
]
INEXACT_ACTIVATIONS = [F.silu, F.hardswish, lambda x, inplace: F.gelu(x)]


class InferenceProgram(Program):
    def __init__(self, seed, device):
        super().__init__(seed, device)
        pick = self.random.choice
        self.dtype = pick([tallow.float32] * 5 + [tallow.float64, tallow.bfloat16])
        sides = pick([(105,), (5, 7), (9, 12), (12, 13), (3, 5, 7)])
        self.shape = (pick([1, 1, 2]), pick([3, 20, 20, 24, 72]), *sides)
        self.is_channels_last = len(sides) == 2 and self.chance(0.25)
        self.layers = [self.new_layer() for _ in range(self.random.randint(1, 3))]

    def note(self, value):
        """-0 counts as 0, and so do subnormal numbers, which an epilogue flushes."""
        if isinstance(value, tallow.Tensor):
            numbers = value.detach().to(tallow.float64, copy=True).numpy()
            value = (
                value.dtype,
                value.stride(),
                np.where(abs(numbers) < 1e-30, 0, numbers).tobytes(),
            )
        self.log.append(value)

    def fresh(self, shape, dtype):
        return tallow.tensor(self.values.integers(-2, 3, shape), dtype=dtype)

    def new_layer(self):
        pick, channels, rank = self.random.choice, self.shape[1], len(self.shape) - 2
        kernel, dilation = pick([1, 1, 3]), pick([1, 1, 2])
        groups = pick([1, 1, channels, 2 - channels % 2])
        conv = getattr(nn, f"Conv{rank}d")(
            channels, channels, kernel, 1, "same", dilation, groups, bias=self.chance(0.5)
        )
        norm = getattr(nn, f"BatchNorm{rank}d")(channels, eps=0.25, affine=self.chance(0.8))
        layer = nn.Sequential(conv, norm).to(self.dtype).eval().requires_grad_(self.chance(0.3))
        for tensor in (*layer.parameters(), norm.running_mean):
            tensor.data.copy_(self.fresh(tensor.shape, self.dtype))
        norm.running_var.copy_(self.fresh(channels, self.dtype).gt(0) * 3 + 0.75)
        return layer

    def operand(self):
        conv, norm = self.random.choice(self.layers)
        tensors = [*conv.parameters(), *conv.parameters(), *norm.parameters(), norm.running_mean]
        return self.random.choice([*tensors, *self.seen[-3:]])

    def look_around(self):
        while self.chance(self.curiosity):
            x = self.seen[-1] if self.chance(0.6) else self.random.choice(self.seen)
            self.random.choice(OBSERVERS)(self, x)

    def block(self, x, layer):
        def convolve(conv, norm):
            out = self.observed(conv(x))
            return self.observed(norm(out)) if self.chance(0.75) else out

        out = convolve(*layer)
        if self.chance(0.5):
            others = [lambda: x, self.image, lambda: convolve(*self.random.choice(self.layers))]
            out = self.add(out, self.random.choice(others)())
        if self.chance(0.2):
            self.kept.append(self.random.choice(INEXACT_ACTIVATIONS)(out, inplace=False))
        if self.chance(0.8):
            out = self.observed(self.random.choice(EXACT_ACTIVATIONS)(out, self.chance(0.6)))
        if self.chance(0.3):
            self.kept.append(self.random.choice(CONSUMERS)(out))
        return out.clamp(-4, 4).round()

    def predict(self):
        x = self.observed(self.image())
        for layer in self.layers:
            x = self.observed(self.block(x, layer))
        if self.chance(0.5):
            self.seen[:] = self.seen[-1:]  # results that are dropped unread

    def run(self):
        modes = [tallow.no_grad] * 4 + [tallow.inference_mode, contextlib.nullcontext]
        with self.random.choice(modes)():
            for _ in range(4):
                try:
                    self.predict()
                    if self.chance(0.4):
                        self.random.choice(WRITERS)(self, None)
                except (RuntimeError, ValueError) as error:
                    self.note(str(error))
        for x in [*self.seen, *self.kept]:
            self.note(x)
        return self.log


CONSUMERS = [
    lambda x: tallow.cat([x, x], 1),
    lambda x: x.flatten(1),
    lambda x: x.amax(1),
    lambda x: x[:, [0, 2]],
    lambda x: x.transpose(1, -1).contiguous(),
    lambda x: F.pad(x, (1, 2)),
    lambda x: x.flip(-1) * x,
    lambda x: F.interpolate(x, scale_factor=2),
    lambda x: F.max_pool2d(x, 3, 2, 1) if x.dim() == 4 else x.sort(1).values,
]


def write_to_data(program, x):
    program.operand().data.neg_()


def write_to_a_part(program, x):
    with tallow.no_grad():
        program.operand()[0] = 1


def write_through_numpy(program, x):
    target = program.operand().detach()
    if target.dtype != tallow.bfloat16:
        array = target.numpy()
        program.predict() if x is None else program.note(x)
        np.negative(array, out=array)


def step_an_optimiser(program, x):
    conv = program.random.choice(program.layers)[0]
    for parameter in conv.parameters():
        parameter.grad = program.fresh(parameter.shape, program.dtype).sign()
    tallow.optim.SGD(conv.parameters(), lr=1).step()


def load_a_state(program, x):
    layer = program.random.choice(program.layers)
    state = {
        name: -value if "var" not in name else value for name, value in layer.state_dict().items()
    }
    layer.load_state_dict(
        state, assign=program.chance(0.3) and not tallow.is_inference_mode_enabled()
    )


def replace_the_bias(program, x):
    conv = program.random.choice(program.layers)[0]
    conv.bias = None
    gc.collect(0)  # so that the new one may take the old one's address
    conv.bias = nn.Parameter(program.fresh(conv.out_channels, program.dtype), requires_grad=False)


WRITERS = [
    write_to_data,
    write_to_a_part,
    write_through_numpy,
    step_an_optimiser,
    load_a_state,
    replace_the_bias,
]
OBSERVERS = [read, read, keep_a_view, activate_a_view, use_again, save, read_on_a_thread, *WRITERS]
