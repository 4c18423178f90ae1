"""tallow: training convolutional networks, with PyTorch's API."""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import TYPE_CHECKING, TypeGuard

from tallow import _C, _lacking, _lazy, _types
from tallow import __future__ as __future__
from tallow import autograd as autograd
from tallow import cpu as cpu
from tallow import random as random
from tallow._C import Size as Size
from tallow._C import Tensor as Tensor
from tallow._C import _sample_dirichlet as _sample_dirichlet
from tallow._C import _standard_gamma as _standard_gamma
from tallow._C._functions import *
from tallow._convolution import convolution as convolution
from tallow._creation import as_tensor as as_tensor
from tallow._creation import asarray as asarray
from tallow._creation import from_numpy as from_numpy
from tallow._creation import frombuffer as frombuffer
from tallow._creation import tensor as tensor
from tallow._errors import OutOfMemoryError as OutOfMemoryError
from tallow._legacy_types import BFloat16Tensor as BFloat16Tensor
from tallow._legacy_types import BoolTensor as BoolTensor
from tallow._legacy_types import ByteTensor as ByteTensor
from tallow._legacy_types import CharTensor as CharTensor
from tallow._legacy_types import DoubleTensor as DoubleTensor
from tallow._legacy_types import FloatTensor as FloatTensor
from tallow._legacy_types import HalfTensor as HalfTensor
from tallow._legacy_types import IntTensor as IntTensor
from tallow._legacy_types import LongTensor as LongTensor
from tallow._legacy_types import ShortTensor as ShortTensor
from tallow._tensor.basics import adjoint as adjoint
from tallow._tensor.basics import allclose as allclose
from tallow._tensor.basics import equal as equal
from tallow._tensor.basics import nonzero as nonzero
from tallow._tensor.basics import where as where
from tallow._tensor.complex_numbers import *
from tallow._tensor.factorisations import *
from tallow._tensor.reductions import *
from tallow._tensor.shapes import *
from tallow._tensor.statistics import *
from tallow._types import bfloat16 as bfloat16
from tallow._types import channels_last as channels_last
from tallow._types import channels_last_3d as channels_last_3d
from tallow._types import complex64 as complex64
from tallow._types import complex128 as complex128
from tallow._types import contiguous_format as contiguous_format
from tallow._types import device as device
from tallow._types import dtype as dtype
from tallow._types import float16 as float16
from tallow._types import float32 as float32
from tallow._types import float64 as float64
from tallow._types import int8 as int8
from tallow._types import int16 as int16
from tallow._types import int32 as int32
from tallow._types import int64 as int64
from tallow._types import layout as layout
from tallow._types import memory_format as memory_format
from tallow._types import preserve_format as preserve_format
from tallow._types import strided as strided
from tallow._types import uint8 as uint8
from tallow._types import uint16 as uint16
from tallow._types import uint32 as uint32
from tallow._types import uint64 as uint64
from tallow.autograd.grad_mode import enable_grad as enable_grad
from tallow.autograd.grad_mode import inference_mode as inference_mode
from tallow.autograd.grad_mode import no_grad as no_grad
from tallow.autograd.grad_mode import set_grad_enabled as set_grad_enabled
from tallow.random import Generator as Generator
from tallow.random import default_generator as default_generator
from tallow.random import manual_seed as manual_seed
from tallow.random import seed as seed

__version__ = _C._version

newaxis = None

bool = _types.bool_
short, int, long = int16, int32, int64
half, float, double = float16, float32, float64
cfloat, cdouble = complex64, complex128

_lacking.mark_members(Tensor)


def is_tensor(obj: object) -> TypeGuard[Tensor]:
    """Whether `obj` is a Tensor, or of a subclass."""
    return isinstance(obj, Tensor)


if TYPE_CHECKING:
    from tallow import accelerator as accelerator
    from tallow import amp as amp
    from tallow import backends as backends
    from tallow import compiler as compiler
    from tallow import cuda as cuda
    from tallow import distributed as distributed
    from tallow import distributions as distributions
    from tallow import export as export
    from tallow import fft as fft
    from tallow import func as func
    from tallow import futures as futures
    from tallow import fx as fx
    from tallow import hub as hub
    from tallow import jit as jit
    from tallow import linalg as linalg
    from tallow import mps as mps
    from tallow import multiprocessing as multiprocessing
    from tallow import nn as nn
    from tallow import onnx as onnx
    from tallow import optim as optim
    from tallow import overrides as overrides
    from tallow import profiler as profiler
    from tallow import return_types as return_types
    from tallow import safetensors as safetensors
    from tallow import serialization as serialization
    from tallow import signal as signal
    from tallow import special as special
    from tallow import storage as storage
    from tallow import testing as testing
    from tallow import utils as utils
    from tallow import version as version
    from tallow._autocast import autocast_decrement_nesting as autocast_decrement_nesting
    from tallow._autocast import autocast_increment_nesting as autocast_increment_nesting
    from tallow._autocast import clear_autocast_cache as clear_autocast_cache
    from tallow._autocast import get_autocast_cpu_dtype as get_autocast_cpu_dtype
    from tallow._autocast import get_autocast_dtype as get_autocast_dtype
    from tallow._autocast import get_autocast_gpu_dtype as get_autocast_gpu_dtype
    from tallow._autocast import is_autocast_cache_enabled as is_autocast_cache_enabled
    from tallow._autocast import is_autocast_cpu_enabled as is_autocast_cpu_enabled
    from tallow._autocast import is_autocast_enabled as is_autocast_enabled
    from tallow._autocast import set_autocast_cache_enabled as set_autocast_cache_enabled
    from tallow._autocast import set_autocast_cpu_dtype as set_autocast_cpu_dtype
    from tallow._autocast import set_autocast_cpu_enabled as set_autocast_cpu_enabled
    from tallow._autocast import set_autocast_dtype as set_autocast_dtype
    from tallow._autocast import set_autocast_enabled as set_autocast_enabled
    from tallow._autocast import set_autocast_gpu_dtype as set_autocast_gpu_dtype
    from tallow._combinatorics import cartesian_prod as cartesian_prod
    from tallow._combinatorics import combinations as combinations
    from tallow._combinatorics import unravel_index as unravel_index
    from tallow._contraction import einsum as einsum
    from tallow._contraction import tensordot as tensordot
    from tallow._defaults import get_default_device as get_default_device
    from tallow._defaults import get_device_module as get_device_module
    from tallow._defaults import get_float32_matmul_precision as get_float32_matmul_precision
    from tallow._defaults import (
        is_deterministic_algorithms_warn_only_enabled as is_deterministic_algorithms_warn_only_enabled,  # noqa: E501
    )
    from tallow._defaults import set_default_device as set_default_device
    from tallow._defaults import set_default_tensor_type as set_default_tensor_type
    from tallow._defaults import set_float32_matmul_precision as set_float32_matmul_precision
    from tallow._defaults import use_deterministic_algorithms as use_deterministic_algorithms
    from tallow._differences import gradient as gradient
    from tallow._launcher import install_as_torch as install_as_torch
    from tallow._printing import set_printoptions as set_printoptions
    from tallow._recurrent import gru as gru
    from tallow._recurrent import gru_cell as gru_cell
    from tallow._recurrent import lstm as lstm
    from tallow._recurrent import lstm_cell as lstm_cell
    from tallow._recurrent import rnn_relu as rnn_relu
    from tallow._recurrent import rnn_relu_cell as rnn_relu_cell
    from tallow._recurrent import rnn_tanh as rnn_tanh
    from tallow._recurrent import rnn_tanh_cell as rnn_tanh_cell
    from tallow._superseded import qr as qr
    from tallow._superseded import range as range
    from tallow._superseded import typename as typename
    from tallow._type_info import finfo as finfo
    from tallow._type_info import iinfo as iinfo
    from tallow.amp import GradScaler as GradScaler
    from tallow.amp import autocast as autocast
    from tallow.compiler import compile as compile
    from tallow.func import vmap as vmap
    from tallow.linalg._lu import lu_unpack as lu_unpack
    from tallow.linalg._rank import pca_lowrank as pca_lowrank
    from tallow.linalg._rank import svd_lowrank as svd_lowrank
    from tallow.serialization import load as load
    from tallow.serialization import save as save
    from tallow.signal._windows import bartlett_window as bartlett_window
    from tallow.signal._windows import blackman_window as blackman_window
    from tallow.signal._windows import hamming_window as hamming_window
    from tallow.signal._windows import hann_window as hann_window
    from tallow.signal._windows import kaiser_window as kaiser_window
    from tallow.storage import BFloat16Storage as BFloat16Storage
    from tallow.storage import BoolStorage as BoolStorage
    from tallow.storage import ByteStorage as ByteStorage
    from tallow.storage import CharStorage as CharStorage
    from tallow.storage import ComplexDoubleStorage as ComplexDoubleStorage
    from tallow.storage import ComplexFloatStorage as ComplexFloatStorage
    from tallow.storage import DoubleStorage as DoubleStorage
    from tallow.storage import FloatStorage as FloatStorage
    from tallow.storage import HalfStorage as HalfStorage
    from tallow.storage import IntStorage as IntStorage
    from tallow.storage import LongStorage as LongStorage
    from tallow.storage import ShortStorage as ShortStorage
    from tallow.storage import TypedStorage as TypedStorage
    from tallow.storage import UntypedStorage as UntypedStorage
    from tallow.storage import is_storage as is_storage
    from tallow.testing import _assert as _assert
    from tallow.testing import _assert_async as _assert_async
    from tallow.utils.dlpack import from_dlpack as from_dlpack
    from tallow.utils.dlpack import to_dlpack as to_dlpack
else:
    __getattr__, __dir__ = _lazy.loader(__name__)
