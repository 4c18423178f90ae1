"""Loads the parts of a package on first use, which keeps `import tallow` quick."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tallow import _lacking

# For each package, what it imports under `if TYPE_CHECKING:`, by the module that it comes from.
# tests/python/test_lazy_imports.py holds this table, and the next two, to the source.
DEFERRED = {
    "tallow": {
        "tallow": """accelerator amp backends compiler cuda distributed distributions export fft
            func futures fx hub jit linalg mps multiprocessing nn onnx optim overrides profiler
            return_types safetensors serialization signal special storage testing utils version""",
        "tallow._combinatorics": "cartesian_prod combinations unravel_index",
        "tallow._contraction": "einsum tensordot",
        "tallow._defaults": """get_default_device get_float32_matmul_precision set_default_device
            set_default_tensor_type set_float32_matmul_precision use_deterministic_algorithms
            get_device_module is_deterministic_algorithms_warn_only_enabled""",
        "tallow._differences": "gradient",
        "tallow._launcher": "install_as_torch",
        "tallow._printing": "set_printoptions",
        "tallow._recurrent": """gru gru_cell lstm lstm_cell rnn_relu rnn_relu_cell rnn_tanh
            rnn_tanh_cell""",
        "tallow._superseded": "qr range typename",
        "tallow._type_info": "finfo iinfo",
        "tallow.amp": "GradScaler autocast",
        "tallow._autocast": """autocast_decrement_nesting autocast_increment_nesting
            clear_autocast_cache get_autocast_cpu_dtype get_autocast_dtype get_autocast_gpu_dtype
            is_autocast_cache_enabled is_autocast_cpu_enabled is_autocast_enabled
            set_autocast_cache_enabled set_autocast_cpu_dtype set_autocast_cpu_enabled
            set_autocast_dtype set_autocast_enabled set_autocast_gpu_dtype""",
        "tallow.compiler": "compile",
        "tallow.linalg._lu": "lu_unpack",
        "tallow.linalg._rank": "pca_lowrank svd_lowrank",
        "tallow.func": "vmap",
        "tallow.serialization": "load save",
        "tallow.signal._windows": """bartlett_window blackman_window hamming_window hann_window
            kaiser_window""",
        "tallow.storage": """BFloat16Storage BoolStorage ByteStorage CharStorage
            ComplexDoubleStorage ComplexFloatStorage DoubleStorage FloatStorage HalfStorage
            IntStorage LongStorage ShortStorage TypedStorage UntypedStorage is_storage""",
        "tallow.testing": "_assert _assert_async",
        "tallow.utils.dlpack": "from_dlpack to_dlpack",
    },
    "tallow.autograd": {
        "tallow.autograd": "forward_ad functional profiler",
        "tallow.autograd._background": "BackwardFuture backward_async",
    },
    "tallow.cpu": {"tallow.cpu": "amp"},
    "tallow.cuda": {"tallow.cuda": "amp"},
    "tallow.distributed": {"tallow.distributed": "nn"},
    "tallow.jit": {"tallow.jit._modules": "RecursiveScriptModule ScriptModule"},
    "tallow.nn": {"tallow.nn": "parallel utils", "tallow.nn.parallel": "DataParallel"},
    "tallow.nn.modules.rnn": {"tallow.nn.utils.rnn": "PackedSequence"},
    "tallow.nn.parallel": {"tallow.nn.parallel.distributed": "DistributedDataParallel"},
    "tallow.nn.utils": {
        "tallow.nn.utils": "parametrizations parametrize prune rnn stateless",
        "tallow.nn.utils.init": "skip_init",
        "tallow.nn.utils.memory_format": """convert_conv2d_weight_memory_format
            convert_conv3d_weight_memory_format""",
    },
    "tallow.optim": {"tallow.optim": "lr_scheduler swa_utils"},
    "tallow.utils": {
        "tallow.utils": "checkpoint data deterministic dlpack flop_counter hooks model_zoo",
        "tallow.utils._swapping": "swap_tensors",
    },
    "tallow.utils.data": {"tallow.utils.data.distributed": "DistributedSampler"},
}

# `import *` leaves out the names that came from the standard library, and the submodules that would
# hide one of its modules.
_STANDARD = """Any Final Sequence TYPE_CHECKING TypeGuard TypeVar annotations e inf nan pi Callable
    IO Mapping MutableMapping functools types"""
_HIDING = ("tallow.multiprocessing", "tallow.random", "tallow.signal")


def import_if_present(path: str) -> ModuleType | None:
    """The module, or None if there is none. A failure inside the module is not hidden."""
    try:
        return importlib.import_module(path)
    except ModuleNotFoundError as error:
        if not f"{path}.".startswith(f"{error.name}."):
            raise
        return None


def homes_of(package: str) -> dict[str, str]:
    """The module that each of the package's deferred names comes from."""
    deferred = DEFERRED.get(package, {})
    return {name: home for home, names in deferred.items() for name in names.split()}


def loader(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's __getattr__ and __dir__, which add its submodules and its deferred names.

    For a name of PyTorch's that tallow lacks, the error says so.
    """
    module, homes = sys.modules[package], homes_of(package)

    def list_names() -> list[str]:
        return sorted({*vars(module), *homes})

    def is_exported(name: str) -> bool:
        return not (name[0] == "_" or name in _STANDARD.split() or f"{package}.{name}" in _HIDING)

    def load(name: str) -> Any:
        if name == "__all__":
            return list(filter(is_exported, list_names()))
        value: Any
        if name.startswith("__"):
            value = _lacking.look_up(package, name)
        elif submodule := import_if_present(f"{package}.{name}"):
            value = submodule
        elif home := homes.get(name):
            value = getattr(importlib.import_module(home), name)
        else:
            value = _lacking.look_up(package, name)
        setattr(module, name, value)
        return value

    return load, list_names
