"""Random programs of views, indexing and writes in place, as lines of Python.

A program reads the leaves `a` and `b`, and each line makes a new variable or writes to an old one.
"""

import math

from hypothesis import strategies as st

import tallow

OPENING = ["v0 = a.clone()", "v1 = b * 1", "v2 = a.new_zeros(3, 2, 5)[..., :4].detach()"]


class DoubleAndSquare(tallow.autograd.Function):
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


def run(lines, variables):
    """The variables that the lines leave."""
    names = {"tensor": tallow.tensor, "double_and_square": lambda x: DoubleAndSquare.apply(x)[1]}
    variables = dict(variables)
    exec("\n".join(lines), names, variables)
    return variables


class Line:
    """Draws one line about a variable `x`. The line may well be invalid."""

    def __init__(self, draw, variables):
        self.draw, self.new = draw, f"v{len(variables)}"
        self.names = [name for name in variables if name[0] == "v"]
        self.x = self.pick(*self.names[-2:] * 3, *self.names)
        self.tensor = variables[self.x]
        self.shape = list(self.tensor.shape)

    def pick(self, *choices):
        """Calls the choice if it is a function, so that only what is used gets drawn."""
        choice = choices[self.between(0, len(choices) - 1)]
        return choice() if callable(choice) else choice

    def between(self, least, most):
        return self.draw(st.integers(least, most))

    def places(self, size, count):
        return [self.between(-size, size - 1) for _ in range(count)]

    def mask(self, shape):
        count = math.prod(shape)
        bits = self.between(0, 255)
        return f"tensor({[bool(bits >> i % 7 & 1) for i in range(count)]}).reshape({shape})"

    def slice(self, size):
        start, stop = (self.pick("", "", lambda: self.between(-size - 1, size + 1)) for _ in "ab")
        return f"{start}:{stop}:{self.pick('', 2, 3, -1, -2)}"

    def item(self, size, count):
        """`count` is the length of the index tensors, or 0 for a subscript that gives a view."""
        viewing = [":", lambda: self.slice(size), lambda: str(self.between(-size, size - 1))]
        picking = [
            lambda: f"tensor({self.places(size, count)})",
            lambda: f"tensor({self.places(size, count)})[:, None]",
            lambda: self.mask([size]),
        ]
        return self.pick(*viewing, *picking * bool(count)) if size else ":"

    def indexed(self, picks):
        count = self.between(1, 3) if picks else 0
        items = [self.item(size, count) for size in self.shape]
        if picks and len(items) > 1 and self.tensor.numel() and self.between(0, 4) == 4:
            items[-2:] = [self.mask(self.shape[-2:])]
        if self.between(0, 2) == 2:
            start = self.between(0, len(items))
            items[start : self.between(start, len(items))] = ["..."]
        if not items or self.between(0, 4) == 4:
            items.insert(self.between(0, len(items)), "None")
        return f"{self.x}[{', '.join(items)}]"

    def other_shape(self):
        shape, count = [], self.tensor.numel()
        while count > 1 and len(shape) < 3:
            shape.append(self.pick(*(n for n in range(1, count + 1) if count % n == 0)))
            count //= shape[-1]
        return [*shape, count]

    def restrided(self):
        """Stays within the base, since the gaps between its elements have no gradient."""
        base = self.tensor if self.tensor._base is None else self.tensor._base
        is_dense = base.untyped_storage().nbytes() == base.nbytes
        room = base.numel() - self.tensor.storage_offset() - 1 if is_dense else 0
        shape, strides = [], []
        for _ in range(2):
            strides.append(self.between(0, 5))
            shape.append(self.between(1, min(3, 1 + room // max(strides[-1], 1))))
            room -= (shape[-1] - 1) * strides[-1]
        return f"{self.x}.as_strided({shape}, {strides})"

    def view(self):
        x, rank = self.x, len(self.shape)
        choices = [
            lambda: self.indexed(picks=False),
            lambda: f"{x}.permute({self.draw(st.permutations(range(rank)))})",
            lambda: f"{x}.{self.pick('view', 'reshape')}({self.other_shape()})",
            lambda: f"{x}.expand({[self.between(1, 2), *self.shape]})",
            f"{x}.squeeze()[...]",
        ]
        if rank and self.tensor.numel():
            dim = self.between(0, rank - 1)
            size = self.shape[dim]
            choices += [
                choices[0],
                lambda: f"{x}.unfold({dim}, {self.between(1, size)}, {self.between(1, 3)})",
                lambda: f"{x}.split({self.between(1, size)}, {dim})[{self.pick(0, -1)}]",
                lambda: f"{x}.unbind({dim})[{self.pick(0, -1)}]",
                lambda: f"{x}.diagonal({self.between(-1, 1)}, {dim}, {dim - 1})",
                self.restrided,
            ]
        return f"{self.new} = {self.pick(*choices)}"

    def scalar(self):
        return f"{self.pick(*self.names)}.sum().sin()"

    def operand(self):
        x = self.x
        reversed_view = f"{x}[..., ::-1]" if self.shape else x
        return self.pick(
            "0.75", self.scalar, f"{x}.sin()", reversed_view, lambda: self.pick(*self.names)
        )

    def result(self):
        made = self.pick(
            lambda: f"{self.indexed(picks=True)} * 1",
            lambda: f"{self.x} {self.pick('*', '+')} {self.operand()}",
            lambda: f"{self.x}.{self.pick('tanh', 'clone')}()",
            f"double_and_square({self.x})",
        )
        return f"{self.new} = {made}"

    def accumulation(self):
        if not (self.shape and self.shape[0]):
            return f"{self.x}.neg_()"
        index = f"tensor({[place % self.shape[0] for place in self.places(self.shape[0], 3)]})"
        return f"{self.x}.index_add_(0, {index}, {self.x}[{index}].sin())"

    def rotation(self):
        target = self.indexed(picks=True)
        return f"{target} = {target}.sin().flip([0])"

    def write(self):
        x, operand = self.x, self.operand
        return self.pick(
            lambda: f"{x}.{self.pick('add_', 'mul_', 'sub_', 'copy_')}({operand()})",
            lambda: f"{x}.{self.pick('tanh_', 'sigmoid_', 'neg_')}()",
            lambda: f"{x}.masked_fill_({self.mask(self.shape)} > 0, {self.scalar()})",
            lambda: f"{x}.addcmul_({x}, {self.pick(*self.names)})",
            lambda: f"{self.indexed(picks=True)} {self.pick('=', '+=', '*=')} {operand()}",
            lambda: f"{self.indexed(picks=False)} {self.pick('=', '+=', '*=')} {operand()}",
            self.rotation,
            self.accumulation,
        )


@st.composite
def lines(draw, variables):
    line = Line(draw, variables)
    return line.pick(line.view, line.view, line.write, line.write, line.result)


def watchers(name):
    """Lines that watch a variable's gradient, and must change no result."""
    calls = ["register_hook(lambda g: g if g is None else g.clone())", "retain_grad()"]
    return st.sampled_from([[]] * 4 + [[f"{name}.requires_grad and {name}.{c}"] for c in calls])
