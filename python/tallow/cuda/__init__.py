"""NVIDIA GPUs. Importing this loads nothing: the CUDA module is loaded when it is first asked."""

from typing import TYPE_CHECKING

from tallow import _lazy, _legacy_types, _types
from tallow._errors import OutOfMemoryError as OutOfMemoryError
from tallow.cuda._devices import current_device as current_device
from tallow.cuda._devices import device as device
from tallow.cuda._devices import device_count as device_count
from tallow.cuda._devices import device_of as device_of
from tallow.cuda._devices import get_arch_list as get_arch_list
from tallow.cuda._devices import get_device_capability as get_device_capability
from tallow.cuda._devices import get_device_name as get_device_name
from tallow.cuda._devices import get_device_properties as get_device_properties
from tallow.cuda._devices import init as init
from tallow.cuda._devices import is_available as is_available
from tallow.cuda._devices import is_bf16_supported as is_bf16_supported
from tallow.cuda._devices import is_initialized as is_initialized
from tallow.cuda._devices import set_device as set_device
from tallow.cuda._devices import synchronize as synchronize
from tallow.cuda.memory import empty_cache as empty_cache
from tallow.cuda.memory import max_memory_allocated as max_memory_allocated
from tallow.cuda.memory import max_memory_reserved as max_memory_reserved
from tallow.cuda.memory import mem_get_info as mem_get_info
from tallow.cuda.memory import memory_allocated as memory_allocated
from tallow.cuda.memory import memory_reserved as memory_reserved
from tallow.cuda.memory import reset_max_memory_allocated as reset_max_memory_allocated
from tallow.cuda.memory import reset_peak_memory_stats as reset_peak_memory_stats
from tallow.cuda.random import get_rng_state as get_rng_state
from tallow.cuda.random import get_rng_state_all as get_rng_state_all
from tallow.cuda.random import initial_seed as initial_seed
from tallow.cuda.random import manual_seed as manual_seed
from tallow.cuda.random import manual_seed_all as manual_seed_all
from tallow.cuda.random import set_rng_state as set_rng_state
from tallow.cuda.random import set_rng_state_all as set_rng_state_all
from tallow.cuda.streams import Event as Event
from tallow.cuda.streams import Stream as Stream
from tallow.cuda.streams import current_stream as current_stream
from tallow.cuda.streams import default_stream as default_stream
from tallow.cuda.streams import stream as stream

BoolTensor = _legacy_types.tensor_type(_types.bool_, is_cuda=True)
ByteTensor = _legacy_types.tensor_type(_types.uint8, is_cuda=True)
CharTensor = _legacy_types.tensor_type(_types.int8, is_cuda=True)
ShortTensor = _legacy_types.tensor_type(_types.int16, is_cuda=True)
IntTensor = _legacy_types.tensor_type(_types.int32, is_cuda=True)
LongTensor = _legacy_types.tensor_type(_types.int64, is_cuda=True)
HalfTensor = _legacy_types.tensor_type(_types.float16, is_cuda=True)
BFloat16Tensor = _legacy_types.tensor_type(_types.bfloat16, is_cuda=True)
FloatTensor = _legacy_types.tensor_type(_types.float32, is_cuda=True)
DoubleTensor = _legacy_types.tensor_type(_types.float64, is_cuda=True)

if TYPE_CHECKING:
    from tallow.cuda import amp as amp
else:
    __getattr__, __dir__ = _lazy.loader(__name__)
