"""What a row of the operator table is, and how to run one."""

import functools
import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from arrays import array_of, tensor_of
from declarations import full_name

ROWS, REFUSALS = [], []


@dataclass(frozen=True)
class Data:
    """An argument that becomes a tensor for the operator, and an array for the reference."""

    draw: object  # from a random generator
    dtype: str | None = None  # else that of the run
    is_differentiable: bool = True
    is_written: bool = False

    def constant(self):
        """No gradient is asked for."""
        return replace(self, is_differentiable=False)

    def written(self):
        """The operator may change it."""
        return replace(self, is_differentiable=False, is_written=True)


def real(*shape):
    """Standard normal. In a run on integers, every kind of real data is scaled and rounded."""
    return Data(lambda rng: rng.standard_normal(shape))


def between(low, high, *shape):
    return Data(lambda rng: rng.uniform(low, high, shape))


def positive(*shape):
    return between(0.5, 2, *shape)


def distinct(*shape):
    """No two are equal in any dtype, for up to 256 elements."""
    count = int(np.prod(shape))
    return Data(lambda rng: (rng.permutation(count).reshape(shape) - count // 2) / 4)


def below(limit, *shape):
    """int64, from zero."""
    return Data(lambda rng: rng.integers(0, limit, shape), "int64", False)


def mask(*shape):
    return Data(lambda rng: rng.random(shape) < 0.5, "bool", False)


def given(values, dtype=None):
    """These values, with no gradient. Without a dtype, only real ones take that of the run."""
    values = np.array(values, dtype)
    follows_run = dtype is None and values.dtype.kind == "f"
    return Data(lambda rng: values, None if follows_run else values.dtype.name, False)


EXTREMES = given([-np.inf, -1e4, -100.0, -1.0, -0.0, 0.0, 1.0, 100.0, 1e4, np.inf, np.nan])


def of_reals(function):
    """A reference that takes integers as float64."""
    return lambda *arrays: function(*(np.asarray(a, "f8") for a in arrays))


@dataclass(frozen=True)
class Holds:
    """In place of a reference, for a random operator: `test(result, *arguments)` must be true."""

    test: object


def resolve(T, name):
    return functools.reduce(getattr, full_name(name).split("."), T._C if name[0] == "_" else T)


def substitute(tree, replace_data):
    if isinstance(tree, Data):
        return replace_data(tree)
    if isinstance(tree, dict):
        return {key: substitute(value, replace_data) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(substitute(value, replace_data) for value in tree)
    return tree


def results_of(result):
    return list(result) if isinstance(result, list | tuple) else [result]


@dataclass
class Row:
    name: str
    expected: object  # a reference, a Holds, or for a refusal the exception
    args: tuple
    kwargs: dict
    function: object = None
    covered: tuple = ()
    dtypes: tuple = ("float32", "float64", "float16", "bfloat16")
    result_dtype: str | None = None
    differences: dict = field(default_factory=dict)
    complaint: str = ""
    complainer: str = ""
    id: str = ""

    def via(self, function):
        """Runs `function(T, *arguments)`, and the name is only a label."""
        self.function = function
        return self

    def covers(self, *names):
        """Stands for these entries of the headers, such as a private one behind the name."""
        self.covered += names
        return self

    def saying(self, complaint, by=""):
        """For a refusal: a fragment of its message, and the operator that it names if another."""
        self.complaint, self.complainer = complaint, by
        return self

    def integers(self):
        """Runs on integers too."""
        self.dtypes += ("int64", "int32", "int8")
        return self

    def only(self, *dtypes):
        self.dtypes = dtypes
        return self

    def gives(self, dtype):
        """The dtype of the result, where that is not the input's, bool or int64."""
        self.result_dtype = dtype
        return self

    def unlike_pytorch(self, **reasons):
        """Why PyTorch differs, by aspect: everything, gradients, second_order, strides, ties or
        ties_before_2_14."""
        self.differences |= reasons
        return self

    def with_option(self, key, value):
        """A copy in which the argument at a position, or of a name, is `value`."""
        if isinstance(key, str):
            return replace(self, kwargs=self.kwargs | {key: value})
        return replace(self, args=(*self.args[:key], value, *self.args[key + 1 :]))

    @functools.cached_property
    def data(self):
        found = []
        substitute((self.args, self.kwargs), found.append)
        return found

    def arrays(self, dtype):
        """One for each of `data`. Values for bfloat16 come as float32 that it holds exactly."""
        rng = np.random.default_rng(zlib.crc32(self.id.encode()))
        arrays = []
        for data in self.data:
            values, target = np.asarray(data.draw(rng)), data.dtype or dtype
            if target == "bfloat16":
                values = np.asarray(values.astype("f4").view("u4") & 0xFFFF0000).view("f4")
            elif data.dtype is None and "int" in target:
                values = np.rint(4 * values).astype("int64").astype(target)
            else:
                values = values.astype(target)
            arrays.append(np.asarray(values))
        return arrays

    def tensors(self, T, dtype, arrays=None, layouts=None, device="cpu"):
        """Leaves, which require a gradient where they can."""
        arrays = self.arrays(dtype) if arrays is None else arrays
        tensors = []
        for i, (data, array) in enumerate(zip(self.data, arrays, strict=True)):
            tensor = tensor_of(T, array, layouts[i] if layouts else "row_major").to(device)
            if dtype == "bfloat16" and data.dtype is None:
                tensor = tensor.to(T.bfloat16)
            tensors.append(tensor.requires_grad_(data.is_differentiable and "float" in dtype))
        return tensors

    def bind(self, values):
        remaining = iter(values)
        return substitute((self.args, self.kwargs), lambda _: next(remaining))

    def run(self, T, tensors, name=None, **extra):
        """The list of results, through another `name` if one is given."""
        args, kwargs = self.bind(tensors)
        # torch.manual_seed takes milliseconds, to format a stack trace for each kind of GPU.
        (T.default_generator if T.__name__ == "torch" else T).manual_seed(0)
        if self.function:
            return results_of(self.function(T, *args, **kwargs))
        return results_of(resolve(T, name or self.name)(*args, **kwargs, **extra))

    def reference(self, arrays):
        """The list of results in float64, or for integers in their own dtype."""
        args, kwargs = self.bind([a.astype("f8") if a.dtype.kind == "f" else a for a in arrays])
        with np.errstate(all="ignore"):
            return [np.asarray(result) for result in results_of(self.expected(*args, **kwargs))]

    def holds(self, results, arrays):
        args, kwargs = self.bind(arrays)
        return self.expected.test(array_of(results[0]), *args, **kwargs)


def _add(table, entry):
    entry.id = f"{entry.name}-{sum(other.name == entry.name for other in table)}"
    table.append(entry)
    return entry


def row(name, reference, /, *args, **kwargs):
    return _add(ROWS, Row(name, reference, args, kwargs))


def refuses(exception, name, /, *args, **kwargs):
    """Bad input, in float32, with the exception that PyTorch raises for it. Needs `saying`."""
    return _add(REFUSALS, Row(name, exception, args, kwargs))


def incoming(results, seed=1):
    """An array of gradients for each of the results that can have one."""
    rng = np.random.default_rng(seed)
    # Sixteenths are exact in every dtype.
    return [rng.integers(-32, 33, tuple(y.shape)) / 16 for y in results if y.requires_grad]


def gradients(T, results, tensors, grads=None, create_graph=False):
    """For each tensor that requires one; zeros where it is unused. `grads` default to incoming."""
    outputs = [y for y in results if y.requires_grad]
    inputs = [x for x in tensors if x.requires_grad]
    if grads is None:
        pairs = zip(incoming(outputs), outputs, strict=True)
        grads = [tensor_of(T, g).to(y.dtype).to(y.device) for g, y in pairs]
    found = [None] * len(inputs)
    if outputs and inputs:
        found = T.autograd.grad(
            outputs, inputs, grads, create_graph=create_graph, allow_unused=True
        )
    return [T.zeros_like(x) if g is None else g for g, x in zip(found, inputs, strict=True)]
