"""A call that either framework can make, and what comes of it. `T` is the framework."""

import functools
import warnings
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Stored:
    """A tensor argument, with its strides."""

    storage: np.ndarray
    dtype: str
    shape: tuple
    strides: tuple
    offset: int
    requires_grad: bool

    def build(self, T):
        storage = self.storage.copy()
        if self.offset or storage.size == 0 or self.dtype != storage.dtype.name:
            flat = T.from_numpy(storage).to(getattr(T, self.dtype))
            if 0 in self.shape:
                tensor = T.empty(self.shape, dtype=flat.dtype)
            else:
                tensor = flat.as_strided(self.shape, self.strides, self.offset).detach()
        else:
            steps = [stride * storage.itemsize for stride in self.strides]
            tensor = T.from_numpy(np.lib.stride_tricks.as_strided(storage, self.shape, steps))
        return tensor.requires_grad_(self.requires_grad)

    def __repr__(self):
        return f"{self.dtype}{list(self.shape)}"


@dataclass
class Named:
    """An argument that each framework has its own of: `T.name`, or `T.name(argument)`."""

    name: str
    argument: object = None

    def build(self, T):
        value = getattr(T, self.name)
        return value if self.argument is None else value(self.argument)

    def __repr__(self):
        return self.name if self.argument is None else f"{self.name}({self.argument!r})"


@dataclass
class Values:
    """A tensor result."""

    array: np.ndarray
    dtype: str
    strides: tuple


@dataclass
class Outcome:
    error: tuple = ()  # the names of the exception's classes, nearest first
    message: str = ""
    parts: dict = field(default_factory=dict)


@dataclass
class Case:
    operator: str  # as PyTorch's list names it
    form: str  # function, alias, method, in_place, out, a layout, gradient or error
    dtype: str
    name: str  # what is called, from the framework's root
    args: tuple
    kwargs: dict
    is_random: bool = False
    expected: Outcome | None = None

    def __str__(self):
        items = [*map(repr, self.args), *(f"{k}={v!r}" for k, v in self.kwargs.items())]
        return f"{self.name}({', '.join(items)})"


def mapped(function, tree):
    """The tree of lists, tuples, dicts and slices, with `function` applied to each leaf."""
    if type(tree) in (list, tuple):
        return type(tree)(mapped(function, item) for item in tree)
    if type(tree) is dict:
        return {key: mapped(function, value) for key, value in tree.items()}
    if type(tree) is slice:
        return slice(*mapped(function, (tree.start, tree.stop, tree.step)))
    return function(tree)


def leaves(tree):
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [leaf for item in tree for leaf in leaves(item)]
    return [tree]


def resolve(T, name):
    found = functools.reduce(getattr, name.split("."), T)
    return found if callable(found) else found.__get__


def dtype_name(tensor):
    return str(tensor.dtype).rpartition(".")[2]


def snapshot(T, value):
    if not isinstance(value, T.Tensor):
        return str(value).rpartition(".")[2] if isinstance(value, T.dtype) else value
    plain = value.detach()
    plain = plain.float() if dtype_name(value) == "bfloat16" else plain
    return Values(np.array(plain.clone().numpy()), dtype_name(value), value.stride())


def gradients(T, results, tensors):
    outputs = [y for y in results if isinstance(y, T.Tensor) and y.requires_grad]
    inputs = [x for x in tensors if x.requires_grad]
    found = [None] * len(inputs)
    if outputs and inputs:
        waves = [np.exp(1j * np.arange(y.numel())).reshape(tuple(y.shape)) for y in outputs]
        weights = [w if y.is_complex() else w.real for w, y in zip(waves, outputs, strict=True)]
        grads = [T.from_numpy(w).to(y.dtype) for w, y in zip(weights, outputs, strict=True)]
        found = T.autograd.grad(outputs, inputs, grads, allow_unused=True)
    return [T.zeros_like(x) if g is None else g for g, x in zip(found, inputs, strict=True)]


def observe(T, case):
    recipes = {id(x): x for x in leaves((case.args, case.kwargs)) if isinstance(x, Stored | Named)}
    built = {key: recipe.build(T) for key, recipe in recipes.items()}
    args, kwargs = mapped(lambda leaf: built.get(id(leaf), leaf), (case.args, case.kwargs))
    tensors = [leaf for leaf in leaves((args, kwargs)) if isinstance(leaf, T.Tensor)]
    result = resolve(T, case.name)(*args, **kwargs)
    results = leaves(result)
    parts = {"is a sequence": isinstance(result, list | tuple), "results": results}
    if case.form in ("in_place", "out"):
        parts["returned arguments"] = [any(y is x for x in tensors) for y in results]
    if case.form == "gradient":
        parts["gradients"] = gradients(T, results, tensors)
    elif case.form != "alias":
        parts["arguments afterwards"] = tensors
    return mapped(functools.partial(snapshot, T), parts)


def perform(T, case):
    with warnings.catch_warnings(action="ignore"):
        try:
            return Outcome(parts=observe(T, case))
        except Exception as error:
            return Outcome(tuple(kind.__name__ for kind in type(error).__mro__), str(error))
