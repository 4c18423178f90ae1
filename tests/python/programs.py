"""Random programs of views, indexing and writes in place, as lines of Python.

A program reads the leaves `a` and `b`, and each line makes a new variable or writes to an old one.
"""

import math
import random

import tallow


class Scale(tallow.autograd.Function):
    """Doubles its input in place, and returns its square too."""

    @staticmethod
    def forward(ctx, x):
        square = x * x
        x.mul_(2)
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        return x, square

    @staticmethod
    def backward(ctx, doubled, square):
        return 2 * doubled + square * ctx.saved_tensors[0]


def random_slice(rng, size):
    bounds = [rng.choice(["", "", rng.randint(-size - 1, size + 1)]) for _ in range(2)]
    return "{}:{}:{}".format(*bounds, rng.choice(["", "", 2, 3, -1, -2]))


def random_subscript(rng, shape, picks):
    """With `picks`, masks and index tensors take part."""
    items, count = [], rng.randint(1, 3)
    for size in shape:
        kind = rng.choice("::si" + "tmc" * picks) if size else ":"
        places = [rng.randrange(-size, size) for _ in range(count)] if size else []
        mask = [rng.random() < 0.6 for _ in range(size)]
        items.append(
            {
                ":": ":",
                "s": random_slice(rng, size),
                "i": str(places[0]) if places else ":",
                "t": f"T.tensor({places})",
                "c": f"T.tensor({places})[:, None]",
                "m": f"T.tensor({mask})",
            }[kind]
        )
    if rng.random() < 0.3:
        start = rng.randint(0, len(items))
        items[start : rng.randint(start, len(items))] = ["..."]
    if rng.random() < 0.2 or not items:
        items.insert(rng.randint(0, len(items)), "None")
    return ", ".join(items)


def random_shape(rng, count):
    shape = []
    while count > 1 and len(shape) < 3:
        shape.append(rng.choice([n for n in range(1, count + 1) if count % n == 0]))
        count //= shape[-1]
    return [*shape, count]


def random_view(rng, shape):
    dim = rng.randrange(max(len(shape), 1))
    size = shape[dim] if shape else 1
    return rng.choice(
        [
            f"[{random_subscript(rng, shape, False)}]",
            f"[{random_subscript(rng, shape, False)}]",
            f".permute({rng.sample(range(len(shape)), len(shape))})",
            f".view({random_shape(rng, math.prod(shape))})",
            f".reshape({random_shape(rng, math.prod(shape))})",
            f".expand({[rng.randint(1, 2), *shape]})",
            f".unfold({dim}, {rng.randint(min(size, 1), size)}, {rng.randint(1, 3)})",
            f".chunk(2, {dim})[{rng.choice([0, -1])}]",
            f".unbind({dim})[{rng.choice([0, -1])}]",
            ".squeeze()",
        ]
    )


def random_line(rng, shapes):
    """May well be invalid. `shapes` are those of the variables so far."""
    names = list(shapes)
    x, other = rng.choice(names + names[-2:] * 3), rng.choice(names)
    shape, new = list(shapes[x]), f"v{len(names)}"
    y = rng.choice([other, other, f"{other}.sum().sin()", f"{x}.sin()", f"{x}.flip(0)", "0.75"])
    picked = f"{x}[{random_subscript(rng, shape, True)}]"
    part = f"{x}[{random_subscript(rng, shape, False)}]"
    mask = f"(T.arange({math.prod(shape)}) % 3 == 1).view({shape})"
    made = [
        picked,
        f"{x} * {y}",
        f"{x} + {y}",
        f"{x}.tanh()",
        f"{x}.clone()",
        f"Scale.apply({x})[1]",
    ]
    writes = [
        f"{x}.{rng.choice(['add_', 'mul_', 'sub_', 'copy_'])}({y})",
        f"{x}.{rng.choice(['tanh_', 'sigmoid_', 'neg_'])}()",
        f"{x}.masked_fill_({mask}, {other}.sum().sin())",
        f"{x}.addcmul_({x}, {other})",
        f"{picked} = {rng.choice([y, picked + '.cos().flip(0)'])}",
        f"{part} = {y}",
        f"{rng.choice([picked, part])} {rng.choice('+*')}= {y}",
    ]
    watchers = [f"{x}.register_hook(lambda g: g.clone())", f"{x}.retain_grad()"]
    return rng.choices(
        [
            f"{new} = {x}{random_view(rng, shape)}",
            f"{new} = {rng.choice(made)}",
            rng.choice(writes),
            f"{x}.requires_grad and {rng.choice(watchers)}",
        ],
        [10, 3, 8, 1],
    )[0]


def run(lines, a, b, variables=()):
    """The variables that the program leaves."""
    variables = dict(variables)
    exec("\n".join(lines), {"T": tallow, "Scale": Scale, "a": a, "b": b}, variables)
    return variables


def random_program(seed, a, b, length):
    """Keeps the lines that run."""
    rng = random.Random(seed)
    gapped = "T.zeros(3, 2, 5, dtype=a.dtype)[..., :4].detach()"
    lines = ["v0 = a.clone()", "v1 = b * 1", f"v2 = {gapped}"]
    variables = run(lines, a, b)
    while len(lines) < length:
        line = random_line(rng, {name: value.shape for name, value in variables.items()})
        try:
            variables = run([line], a, b, variables)
            lines.append(line)
        except (RuntimeError, IndexError, TypeError):
            continue
    return lines
