"""What has a true answer although tallow lacks its feature, and which calls may be deferred.

Each table lists patterns for PyTorch's addresses, without "torch.". A table is asked only about a
name that tallow does not have.
"""

import contextlib
import fnmatch
import functools
import re
from collections.abc import Iterator
from typing import Any

from . import helpers
from .index import Kind

# "Is this feature there, or active, or is this tensor one of its kind?"
ANSWERED_NO = """
    *.is_compiling *._is_compiling _dynamo.*is_*_supported compiler._is_*
    _C._is_tracing _C._are_functorch_transforms_active _C._functorch.is_*
    _is_functional_tensor _is_zerotensor *.is_fake utils._python_dispatch.is_* is_distributed
    masked.is_masked_tensor utils._triton.has_* utils._pallas.has_*
    xpu.is_* mtia.is_* backends.mps.is_* is_vulkan_available is_autocast_xla_enabled
    backends.mkl*.is_*available backends.nnpack.is_available backends.kleidiai.is_available
    backends.cusparselt.is_available backends.opt_einsum.is_available
    backends.cuda.is_*_available backends.cuda.can_use_* backends.cuda.flash_sdp_enabled
    backends.cuda.cudnn_sdp_enabled backends.cuda.mem_efficient_sdp_enabled
    cuda.is_current_stream_capturing cuda.tunable.*is_enabled
    distributed.is_*ccl_available distributed.is_ucc_available distributed.rpc.is_available
"""
FALSE = """has_mkl _C._has_mps _C._has_xpu _C._has_magma _dynamo.config.suppress_errors
    utils.cpp_extension.IS_HIP_EXTENSION utils.cpp_extension.IS_MACOS *.IS_WINDOWS"""
NONE = "version.* utils.cpp_extension.*_HOME"
ANSWERED_ZERO = "xpu.device_count mtia.device_count _C._len_torch_dispatch_stack"

# Settings and reports of what tallow lacks, and questions whose answer is "there is none".
IGNORED = """
    _C._log_api_usage* _C._jit_set_* _C._jit_override_* _C._set_graph_executor_optimize
    _C._get_tracing_state _guards.detect_fake_mode _logging.set_logs set_num_interop_threads
    _dynamo.graph_break _dynamo.mark_* _dynamo.maybe_mark_* compiler.cudagraph_mark_step_begin
    jit.set_fusion_strategy jit.enable_onednn_fusion backends.cuda.enable_*_sdp
    xpu.manual_seed* xpu.empty_cache mtia.manual_seed*
    _C._dynamo.eval_frame.get_eval_frame_callback
"""

# Marks for a compiler or a tracer, which leave a function as it is.
MARKS = """
    fx.has_side_effect jit._overload* jit._script_if_tracing *.assume_constant_result
    compiler.nested_compile_region _dynamo.disallow_in_graph _dynamo.forbid_in_graph
    _dynamo.nonstrict_trace _dynamo.dont_skip_tracing _disable_dynamo
"""

# Blocks and decorators that choose how a compiler works, or which of several equal kernels runs.
SCOPES = """
    *.config.patch compiler.set_stance jit.optimized_execution jit.fuser nn.attention.sdpa_kernel
    backends.cuda.sdp_kernel _subclasses.fake_tensor.unset_fake_temporarily
"""

# These only describe something, so they can be called at any time.
DECLARATIONS = """
    library.* _custom_ops.* onnx.*register_custom_op_symbolic onnx.symbolic_helper.*_args*
    distributed.tensor.Shard distributed.tensor.Replicate distributed.tensor.Partial
"""

# The declarations that change what an operator computes.
KERNELS = "library.Library* library.impl library.register_kernel library.register_autograd"

# As decorators, these return the function that they are given.
REGISTRATIONS = "*register* *.impl *.impl(* *.impl_* *.py_impl*"

# While a library loads, these can be called for their effect: nothing in tallow would notice it.
SET_UP = """
    *register* _dynamo.* _inductor.* _functorch.* _C.* _logging.* _decomp.* _export.* _ops.*
    _library.* _subclasses.* compiler.* fx.* jit._* ao.*.update ao.*.add backends.* utils._*
"""

# Libraries try the first two as they load, and do without them if they fail. The others would
# change what the program computes, so ignoring them is no answer.
NEVER_DEFERRED = """
    utils.cpp_extension.* library.opcheck
    _C._set_default_dtype _C._set_default_tensor_type _C._set_deterministic* _C._set_cudnn_*
    _C._set_cublas_* _C._set_f*_precision* _C._set_fwd_grad_enabled backends.set_flags
    backends.cudnn.set_flags serialization.register_package *.register_after_fork
"""

NO_ANSWER = object()


@functools.cache
def _matcher(table: str) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, table.split())))


def matches(path: str, table: str) -> bool:
    return _matcher(table).match(path.removeprefix("torch.")) is not None


def _answering(answer: object) -> Any:
    return lambda *args, **kwargs: answer


def _mark(target: Any = None, *args: object, **kwargs: object) -> Any:
    return _mark if target is None else target


@contextlib.contextmanager
def _scope(*args: object, **kwargs: object) -> Iterator[None]:
    yield


_FUNCTIONS = {
    ANSWERED_NO: _answering(False),
    ANSWERED_ZERO: _answering(0),
    IGNORED: _answering(None),
    MARKS: _mark,
    SCOPES: _scope,
}
_VALUES = {FALSE: False, NONE: None}


def answer_for(path: str, kind: Kind) -> Any:
    """What stands at that address in place of a placeholder, or NO_ANSWER."""
    if helper := helpers.BY_ADDRESS.get(path.removeprefix("torch.")):
        return helper
    tables = _VALUES if kind is Kind.VALUE else _FUNCTIONS
    if kind is Kind.CLASS and matches(path, SCOPES):
        return _scope
    if kind not in (Kind.VALUE, Kind.FUNCTION, Kind.OPERATOR):
        return NO_ANSWER
    return next((answer for table, answer in tables.items() if matches(path, table)), NO_ANSWER)
