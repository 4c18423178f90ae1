"""The state of a pickled DistributedDataParallel, which both libraries can read."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

_BUCKET_BYTES = 25 * 2**20


@dataclass
class _BucketCapacityConfig:
    bucket_bytes_cap: int = _BUCKET_BYTES
    per_bucket_bytes_caps: tuple[int, ...] = ()
    first_bucket_bytes_cap: int = 2**20


# Pickles name this class by PyTorch's address, where tallow has it too.
_BucketCapacityConfig.__module__ = "tallow.nn.parallel.distributed"


def for_pytorch(module: Any) -> dict[str, Any]:
    """What PyTorch's class reads and tallow's lacks, with all of its extras switched off."""
    parameters = list(module.parameters())
    device = parameters[0].device if parameters else None
    return {
        "device": device,
        "device_type": device and device.type,
        "bucket_bytes_cap": _BUCKET_BYTES,
        "broadcast_bucket_size": 10 * _BUCKET_BYTES,
        "mixed_precision": None,
        "gradient_as_bucket_view": False,
        "batched_grad_copy": False,
        "skip_all_reduce_unused_params": False,
        "use_side_stream_for_tensor_copies": True,
        "_module_parameters": parameters,
        "_bucket_config": _BucketCapacityConfig(),
        "_join_config": SimpleNamespace(enable=False, is_first_joinable=False),
        "_comm_hooks": [],
        "_delay_grad_buffer": None,
        "_delay_all_reduce_params": [],
        "_delay_all_reduce_all_params": False,
        "_static_graph_delay_allreduce_enqueued": False,
        "_use_python_reducer": False,
        "_has_rebuilt_buckets": False,
        "_lazy_init_ran": False,
        "_ddp_sink_clone": True,
    }


def for_tallow(state: dict[str, Any]) -> dict[str, Any]:
    """`state`, with what PyTorch's pickles lack and without what only PyTorch reads."""
    syncs_buffers = state.get("broadcast_buffers", True)
    filled = {
        "process_group": None,
        "bucket_cap_mb": None,
        "broadcast_buffers": syncs_buffers,
        "forward_sync_buffers": syncs_buffers,
        "static_graph": False,
        "require_backward_grad_sync": True,
        "parameters_to_ignore": set(),
        "_reducer": None,
    } | state
    for name in ("_module_parameters", "_bucket_config", "_join_config", "_comm_hooks"):
        filled.pop(name, None)
    return filled
