"""Putting NumPy arrays into tensors of any layout, and comparing what comes back.

Where a function takes `T`, that is the framework: tallow, or PyTorch in the parity tests.
"""

import numpy as np

import tallow

NUMPY_DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
DTYPES = (*NUMPY_DTYPES, "bfloat16")

DENSE_LAYOUTS = ("row_major", "channels_last", "column_major")
LAYOUTS = (*DENSE_LAYOUTS, "every_other", "framed", "backwards")

TOLERANCES = {"bfloat16": 3e-2, "float16": 4e-3, "float32": 2e-5, "float64": 1e-11}


def normal(seed, *shapes, dtype=np.float32):
    """A list with a standard normal array of each shape."""
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def arrange(array, layout):
    """A copy of `array` in a layout. Any gaps hold a value that spoils whatever reads it."""
    array = np.asarray(array)
    rank = array.ndim
    if layout == "row_major" or rank == 0:
        return array.copy()
    if layout in DENSE_LAYOUTS:
        moves_channels = layout == "channels_last" and rank > 2
        order = [0, *range(2, rank), 1] if moves_channels else list(reversed(range(rank)))
        return array.transpose(order).copy().transpose(np.argsort(order))
    room, window = {
        "every_other": (lambda size: 2 * size, slice(None, None, 2)),
        "framed": (lambda size: size + 3, slice(2, -1)),
        "backwards": (lambda size: size, slice(None, None, -1)),
    }[layout]
    poison = np.nan if array.dtype.kind == "f" else 111
    view = np.full([room(size) for size in array.shape], poison, array.dtype)[(window,) * rank]
    view[...] = array
    return view


def tensor_of(T, array, layout="row_major", requires_grad=False):
    return T.from_numpy(arrange(array, layout)).requires_grad_(requires_grad)


def leaf_of(T, array, layout="row_major"):
    return tensor_of(T, array, layout, requires_grad=True)


def leaf(values):
    return tallow.tensor(values, dtype=tallow.float64, requires_grad=True)


def dtype_of(tensor):
    return str(tensor.dtype).rpartition(".")[2]


def array_of(tensor):
    """A copy of the values of a tensor on any device."""
    tensor = tensor.detach().cpu().clone()
    return (tensor.float() if dtype_of(tensor) == "bfloat16" else tensor).numpy()


def assert_close(actual, expected, what="value", tolerance=None, scale=0.0):
    """The same shape, NaN and Inf in the same places, and the rest within a tolerance.

    The tolerance, by default that of the tensor's dtype, is a share of the largest expected
    magnitude, or of `scale` if that is more.
    """
    assert actual is not None, f"{what} is None"
    if hasattr(actual, "detach"):
        tolerance = TOLERANCES.get(dtype_of(actual), 0) if tolerance is None else tolerance
        actual = array_of(actual)
    expected = array_of(expected) if hasattr(expected, "detach") else expected
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    assert actual.shape == expected.shape, f"{what} has shape {actual.shape}, not {expected.shape}"
    finite = np.isfinite(expected)
    assert np.array_equal(actual[~finite], expected[~finite], equal_nan=True), (
        f"{what} lacks a NaN or an Inf"
    )
    error = np.abs(actual[finite] - expected[finite]).max(initial=0)
    limit = tolerance * np.abs(expected[finite]).max(initial=scale)
    assert error <= limit, f"{what} is off by {error:.3g}, where {limit:.3g} is allowed"


def with_parameters(layer, weight, bias):
    layer.load_state_dict(
        {"weight": tensor_of(tallow, weight), "bias": tensor_of(tallow, bias)}, strict=False
    )
    return layer
