"""Which "GPU" these tests run on, and putting arrays of any layout there.

With TALLOW_TEST_GPU=1 it is a real one. Otherwise it is the stand-in of stand_in/stand_in.h, which
the build leaves in its tests folder.
"""

import functools
import os
from pathlib import Path

import numpy as np

import tallow
import tallow.nn

IS_REAL = os.environ.get("TALLOW_TEST_GPU") == "1"
STAND_IN = str(Path(tallow._C.__file__).parents[2] / "tests" / "tallow_cuda_stand_in.so")
NCCL_STAND_IN = str(Path(STAND_IN).with_name("tallow_nccl_stand_in.so"))
PRELUDE = "import tallow\n" + ("" if IS_REAL else f"tallow.backends.load_module({STAND_IN!r})\n")

FACTORIES = ["tensor", "zeros", "ones", "full", "empty", "eye", "arange", "linspace"]
FACTORIES += ["rand", "randn", "randint"]
LAYERS = [f"{kind}{rank}d" for kind in ("Conv", "BatchNorm") for rank in (1, 2, 3)]
LAYERS += ["GroupNorm", "Linear", "Embedding"]

from_numpy = tallow.from_numpy


def figure(name):
    return tallow._C._device_figure("cuda", name)


def on_gpu(array):
    """The array with the same strides, and the same poison in any gaps."""
    whole = array if array.base is None else array.base
    if not isinstance(whole, np.ndarray):
        whole = getattr(whole, "base", array)  # as_strided() puts an object of its own between
    if array.size == 0 or array.ndim == 0 or whole.dtype != array.dtype:
        return from_numpy(array).to("cuda")
    flipped = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)
    rising, flat = array[flipped], whole.ravel("K")
    assert np.shares_memory(flat, whole)
    strides = [stride // array.itemsize for stride in rising.strides]
    offset = (rising.ctypes.data - flat.ctypes.data) // array.itemsize
    placed = from_numpy(flat).to("cuda").as_strided(array.shape, strides, offset)
    return placed[flipped].detach()


def make_gpu_the_default(patch):
    """Lets code written for the CPU run here: its new tensors and layers are on the GPU.

    `patch` is setattr, or something like it that can be undone.
    """
    read = tallow.Tensor.numpy
    patch(tallow, "from_numpy", on_gpu)
    patch(tallow.Tensor, "numpy", lambda tensor: read(tensor.cpu()))
    for name in FACTORIES:
        patch(tallow, name, functools.partial(getattr(tallow, name), device="cuda"))
    for name in LAYERS:
        patch(tallow.nn, name, functools.partial(getattr(tallow.nn, name), device="cuda"))
