"""Random programs of batch norms, adds and activations, with random observers in between.

A program is a function of its seed alone, and logs all that it can see. The logs with fusion on and
off must be equal, bit for bit.
"""

import contextlib
import copy
import io
import random
import threading

import numpy as np

import tallow
from tallow import nn
from tallow.nn import functional as F
from tallow.utils.checkpoint import checkpoint

ACTIVATIONS = [
    F.relu,
    F.relu,
    F.relu6,
    F.silu,
    F.hardswish,
    F.hardsigmoid,
    lambda x, inplace: F.gelu(x),
    lambda x, inplace: F.leaky_relu(x, 0.1, inplace),
    lambda x, inplace: F.leaky_relu(x, -0.5, inplace),
    lambda x, inplace: F.hardtanh(x, -0.3, 0.7, inplace),
]


class Program:
    def __init__(self, seed, device):
        self.random, self.values = random.Random(seed), np.random.default_rng(seed)
        self.device, self.log = device, []
        pick = self.random.choice
        self.dtype = pick([tallow.float32] * 3 + [tallow.float64, tallow.bfloat16, tallow.float16])
        sides = pick([(), (37,), (5, 7), (5, 7), (1, 1), (8, 8), (19, 20)])
        self.shape = (pick([2, 3]), pick([1, 3, 16, 35]), *sides)
        self.is_channels_last = len(sides) == 2 and self.chance(0.5)
        self.curiosity = pick([0, 0, 0.1, 0.4])
        self.norms, self.leaves, self.seen, self.kept = [], [], [], []

    def chance(self, probability):
        return self.random.random() < probability

    def note(self, value):
        if isinstance(value, tallow.Tensor):
            numbers = np.array(value.detach().double().cpu().tolist())
            value = (
                value.dtype,
                value.stride(),
                np.where(np.isnan(numbers), np.nan, numbers).tobytes(),
            )
        self.log.append(value)

    def fresh(self, shape, dtype):
        return tallow.tensor(self.values.standard_normal(shape), dtype=dtype, device=self.device)

    def image(self):
        x = self.fresh(self.shape, self.dtype)
        if len(self.shape) == 4 and self.is_channels_last != self.chance(0.05):
            x = x.contiguous(memory_format=tallow.channels_last)
        return x

    def leaf(self):
        x = self.image().requires_grad_(self.chance(0.9))
        self.leaves.append(x)
        return x * 1

    def new_norm(self, channels=None):
        is_half = self.dtype.itemsize == 2
        dtype = tallow.float32 if is_half and self.chance(0.7) else self.dtype
        kind = nn.BatchNorm2d if len(self.shape) == 4 else nn.BatchNorm1d
        options = {"affine": self.chance(0.9), "track_running_stats": self.chance(0.9)}
        norm = kind(channels or self.shape[1], **options, device=self.device, dtype=dtype)
        for parameter in norm.parameters():
            parameter.data.copy_(self.fresh(parameter.shape, dtype))
            parameter.requires_grad_(self.chance(0.9))
        self.norms.append(norm.train(self.chance(0.75)))
        return norm

    def norm(self, x):
        fitting = [norm for norm in self.norms if norm.num_features == x.size(1)]
        norm = self.random.choice(fitting) if fitting and self.chance(0.1) else self.new_norm()
        return self.observed(norm(x))

    def add(self, out, other):
        if self.chance(0.05):
            other = self.random.choice([out, other[:1], other.float(), 1.5])
        forms = [
            lambda: out.add_(other),
            lambda: out.__iadd__(other),
            lambda: out + other,
            lambda: other + out,
            lambda: tallow.add(out, other, alpha=self.random.choice([1, 1, 2])),
        ]
        return self.observed(self.random.choice(forms)().to(self.dtype))

    def activate(self, x):
        return self.observed(self.random.choice(ACTIVATIONS)(x, inplace=self.chance(0.6)))

    def block(self, x):
        out = self.norm(x * 1.5 if self.chance(0.7) else x)
        if self.chance(0.5):
            out = self.add(
                out, self.random.choice([lambda: x, lambda: x, lambda: self.norm(x), self.leaf])()
            )
        if self.chance(0.05):
            out = self.add(out, x)
        out = self.activate(out) if self.chance(0.9) else out
        return self.gate(out) if len(self.shape) == 4 and self.chance(0.15) else out

    def gate(self, x):
        return self.observed(self.observed(F.adaptive_avg_pool2d(x, 1)).sigmoid() * x)

    def checkpointed(self, x):
        norm, activation = self.new_norm(), self.random.choice(ACTIVATIONS)
        inplace, adds = self.chance(0.5), self.chance(0.5)

        def block(x):
            return activation(norm(x) + x if adds else norm(x), inplace=inplace)

        return checkpoint(block, x, use_reentrant=False)

    def observed(self, x):
        self.seen.append(x)
        self.note((x.stride(), x.dtype, x.requires_grad, x.grad_fn and x.grad_fn.name()))
        self.look_around()
        return x

    def look_around(self):
        while self.chance(self.curiosity):
            x = self.seen[-1] if self.chance(0.6) else self.random.choice(self.seen + self.leaves)
            self.random.choice(OBSERVERS)(self, x)

    def operand_of_a_norm(self):
        norm = self.random.choice(self.norms[-2:])
        return self.random.choice([*norm.parameters(), *norm.buffers(), self.seen[-1]])

    def saving_mode(self):
        if self.chance(0.9):
            return contextlib.nullcontext()
        if self.chance(0.3):
            return tallow.autograd.graph.allow_mutation_on_saved_tensors()

        def pack_lossily(x):
            self.note(("packed", x.shape))
            return x.bfloat16()

        return tallow.autograd.graph.saved_tensors_hooks(pack_lossily, lambda x: x)

    def forward(self):
        x = self.observed(self.leaf())
        for _ in range(self.random.randint(1, 4)):
            with self.saving_mode():
                x = self.checkpointed(x) if self.chance(0.05) else self.block(x)
        if self.chance(0.1):
            x = x + self.random.choice([y for y in self.seen if y.shape == x.shape])
        ends = [
            lambda: (x * self.image()).sum(),
            lambda: (x * self.image()).sum(),
            lambda: x.sum(),
            lambda: (tallow.cat([x, self.image()], 1) ** 2).sum(),
            lambda: (F.pad(x, (1, 2)) ** 2).sum(),
        ]
        return self.random.choice(ends)()

    def backward(self, loss):
        inputs = [*self.leaves, *(p for norm in self.norms for p in norm.parameters())]
        inputs = [x for x in inputs if x.requires_grad]
        if self.chance(0.1):
            grads = tallow.autograd.grad(loss, inputs, create_graph=True, allow_unused=True)
            loss = loss + sum((grad**2).sum() for grad in grads if grad is not None)
        if self.chance(0.1):
            wanted = [x for x in self.seen + inputs if x.requires_grad and self.chance(0.5)]
            for grad in tallow.autograd.grad(loss, wanted, retain_graph=True, allow_unused=True):
                self.kept.append(grad)
            self.look_around()
        loss.backward()
        self.kept += [x.grad for x in inputs]

    def run(self):
        modes = [tallow.enable_grad] * 10 + [tallow.no_grad, tallow.inference_mode]
        try:
            with self.random.choice(modes)():
                loss = self.forward()
                self.look_around()
                self.note(loss)
                if loss.requires_grad:
                    self.backward(loss)
        except (RuntimeError, ValueError) as error:
            self.note(str(error))
        retained = [x.grad for x in self.seen if x.retains_grad]
        buffers = [buffer for norm in self.norms for buffer in norm.buffers()]
        for x in [*self.seen, *self.kept, *retained, *buffers]:
            self.note(x)
        self.note([x._version for x in self.seen + buffers if not x.is_inference()])
        return self.log


class Square(tallow.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return grad * 2 * ctx.saved_tensors[0]


class ForgetfulProgram(Program):
    """It drops most of its results, as a network does, so backward has to compute them again."""

    def observed(self, x):
        if len(self.seen) > 1 and self.chance(0.85):
            self.seen.pop()
        return super().observed(x)

    def parameter(self, *shape):
        x = (self.fresh(shape, self.dtype) / 2).requires_grad_(self.chance(0.9))
        self.leaves.append(x)
        return x

    def mixed(self, x):
        """A layer that saves its input, and gives the program's number of channels."""
        weight = self.parameter(self.shape[1], x.size(1))
        if x.dim() == 2 or self.chance(0.2):
            return F.linear(x.movedim(1, -1), weight).movedim(-1, 1)
        convolve = F.conv1d if x.dim() == 3 else F.conv2d
        return convolve(x, weight.view(*weight.shape, *(1,) * (x.dim() - 2)))

    def scaled(self, x):
        ones = (1,) * (x.dim() - 2)
        shape = self.random.choice([(x.size(1), *ones), (x.size(0), 1, *ones), x.shape])
        return self.observed(
            x.mul_(self.parameter(*shape)) if self.chance(0.2) else self.parameter(*shape) * x
        )

    def dense(self, x):
        parts = [x]
        for _ in range(self.random.randint(1, 3)):
            joined = self.observed(tallow.cat(parts, 1))
            if self.chance(0.8):
                joined = self.activate(self.observed(self.new_norm(joined.size(1))(joined)))
            parts.append(self.observed(self.mixed(joined)))
        return self.mixed(self.observed(tallow.cat(parts, 1)))

    def block(self, x):
        steps = [super().block] * 3 + [self.dense, self.scaled, self.activate, Square.apply]
        for step in self.random.sample(steps, self.random.randint(1, 3)):
            x = step(x)
        return self.observed(self.mixed(x))


def read(program, x):
    program.note(x)


def keep_a_view(program, x):
    program.kept.append(program.random.choice([x[0], x.detach(), x.data, x.transpose(0, 1)]))


def activate_a_view(program, x):
    view = program.random.choice([x[1:], x.view_as(x), x.data])
    program.kept.append(F.relu(view, inplace=program.chance(0.5) and not x.is_leaf))


def use_again(program, x):
    program.kept.append(program.random.choice([F.silu, tallow.square, lambda x: x + x])(x))


def save(program, x):
    stream = io.BytesIO()
    tallow.save(x.detach(), stream)
    program.note(tallow.load(io.BytesIO(stream.getvalue())))
    program.note(copy.deepcopy(x.detach()))


def write(program, x):
    x = program.random.choice([x, program.operand_of_a_norm()]) if program.norms else x
    with tallow.no_grad():
        (x.data if program.chance(0.8) else x).mul_(2)


def export(program, x):
    """The write comes at once, or from a hook in the backward pass."""
    target = program.random.choice([x, program.operand_of_a_norm()]) if program.norms else x
    if target.device.type != "cpu" or target.dtype == tallow.bfloat16:
        target.data_ptr()
        return
    array = target.detach().numpy()
    if x.requires_grad and program.chance(0.5):
        x.register_hook(lambda grad: array.fill(1))
    else:
        array += 1


def read_on_a_thread(program, x):
    thread = threading.Thread(target=program.note, args=(x,))
    thread.start()
    thread.join()


def hook(program, x):
    def write_an_operand(grad):
        (program.operand_of_a_norm() if program.norms else x).data.add_(1)

    hooks = [
        program.note,
        program.kept.append,
        lambda grad: None,
        lambda grad: grad * 2,
        write_an_operand,
    ]
    if x.requires_grad:
        x.register_hook(program.random.choice(hooks))


def hook_the_node(program, x):
    if x.grad_fn:
        x.grad_fn.register_hook(lambda results, grads: program.kept.extend(results + grads))


def retain_grad(program, x):
    if x.requires_grad:
        x.retain_grad()


OBSERVERS = [
    read,
    keep_a_view,
    activate_a_view,
    use_again,
    save,
    write,
    write,
    export,
    read_on_a_thread,
    hook,
    hook,
    hook_the_node,
    retain_grad,
]


@contextlib.contextmanager
def fusion(mode):
    previous = tallow.backends.is_fusion_enabled()
    tallow.backends.set_fusion(mode)
    try:
        yield
    finally:
        tallow.backends.set_fusion(previous)


def assert_fusion_does_not_show(seeds, device="cpu", program=Program):
    for seed in seeds:
        logs = []
        for mode in (True, False):
            with fusion(mode):
                logs.append(program(seed, device).run())
        different = [i for i, (a, b) in enumerate(zip(*logs, strict=True)) if a != b]
        assert not different, f"seed {seed}: {[str(log[different[0]])[:300] for log in logs]}"
