"""The parts of PyTorch that tallow lacks, so that using one gives an error that says so.

The table describes PyTorch, and is asked only about a name that tallow does not define. So it needs
no change when tallow gains one.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from tallow import _types

# Each feature's names, relative to the package. A name covers everything below it. One that starts
# with a dot is a method of Tensor, and the function of the same name.
FEATURES = {
    "a choice of attention kernels": "nn.attention",
    "sparse tensors": """sparse* nn.EmbeddingBag nn.functional.embedding_bag optim.SparseAdam hspmm
        .smm .sspaddmm .to_sparse .to_sparse_bsc .to_sparse_bsr .to_sparse_coo .to_sparse_csc
        .to_sparse_csr .coalesce .is_coalesced .is_sparse_csr .sparse_mask .sparse_dim .dense_dim
        .sparse_resize_ .sparse_resize_and_clear_ .indices .values .col_indices .crow_indices""",
    "complex numbers of half precision": "complex32 .chalf",
    "quantisation": """quantiz* qint* quint* fake_quantize* ao nn.quantiz* nn.qat nn.intrinsic
        backends.quantized _make_per_*_quantized_tensor .dequantize .int_repr .qscheme .q_scale
        .q_zero_point .q_per_channel_axis .q_per_channel_scales .q_per_channel_zero_points""",
    "8-bit and 4-bit floats": "float8_* float4_*",
    "nested and masked tensors": "nested masked .to_padded_tensor",
    "this matrix factorisation": "lobpcg linalg.* .geqrf .orgqr .ormqr",
    "this special function": "special.*",
    "this operator": """chain_matmul histogram*
        cumulative_trapezoid vander can_cast empty_permuted from_file *_copy
        .addr .addr_ .float_power .float_power_ .gcd .gcd_ .heaviside .heaviside_ .index_reduce
        .index_reduce_ .lcm .lcm_ .ldexp .ldexp_ .nextafter .nextafter_ .frexp
        .histogram .logaddexp2 .as_strided_scatter .diagonal_scatter
        .select_scatter .slice_scatter .narrow_copy .nonzero_static .positive .hash_tensor .map_
        .unsafe_chunk .unsafe_split conv_tbc segment_reduce""",
    "this name for a function that nn.functional has": """adaptive_avg_pool1d celu_ rrelu_ selu_
        threshold_ native_channel_shuffle alpha_dropout_ feature_alpha_dropout_ feature_dropout_""",
    "this name for a method that Tensor has": "addmv_ detach_ fill_ xlogy_",
    "this member of Tensor": """Tensor.const_data_ptr Tensor.dim_order
        Tensor.grad_dtype Tensor.index Tensor.module_load Tensor.storage_type""",
    "this kind of device": """Tensor.ipu Tensor.is_ipu Tensor.is_xla Tensor.mtia Tensor.xpu
        Tensor.to_mkldnn""",
    "this distribution": """distributions.Wishart distributions.LKJCholesky
        distributions.GeneralizedPareto distributions.CorrCholeskyTransform""",
    "this function transform": "func.functionalize func.rearrange func.debug_unwrap",
    "graph capture of this kind, but has onnx.export and jit.trace": """export.export* export.save
        export.load export.Exported* package _dynamo _inductor utils.mobile_optimizer""",
    "PyTorch's C++ extensions and custom operators": "utils.cpp_extension ops classes library",
    "sharded and remote training": """distributed.fsdp distributed.rpc distributed.tensor
        distributed.pipelining distributed.checkpoint distributed.device_mesh
        distributed.optim distributed.autograd""",
    "this part of distributed training": """distributed.all_to_all* distributed.*Store
        distributed.algorithms distributed.nn.functional.gather distributed.nn.functional.scatter
        distributed.nn.functional.reduce_scatter distributed.nn.functional.all_to_all*""",
    "torchrun: use `tallow run --nproc`": "distributed.run distributed.launch distributed.elastic",
    "this layer": "nn.AdaptiveLogSoftmaxWithLoss nn.LinearCrossEntropy* nn.functional.conv_tbc",
    "this utility": "nn.utils.parametrizations.orthogonal nn.factory_kwargs optim.swap_in_*",
    "this optimiser": "optim.ASGD optim.Adafactor optim.Muon",
    "this part of PyTorch's profiler": "profiler.* autograd.profiler* utils.flop_counter.*",
    "CUDA graphs": "cuda.CUDAGraph cuda.*graph*",
    "these figures, but has memory_allocated and related functions": """cuda.memory_stats
        cuda.memory_summary cuda.memory_snapshot""",
    "DataPipes": "utils.data.*DataPipe utils.data.*datapipe*",
}


class LackingAttribute(AttributeError, NotImplementedError):
    """Also an AttributeError, so that hasattr() tells a program to take its other path."""


def _spelled_out(patterns: str) -> Iterator[str]:
    for pattern in patterns.split():
        yield from (pattern[1:], f"Tensor{pattern}") if pattern[0] == "." else (pattern,)


@functools.cache
def _matchers() -> list[tuple[str, Any]]:
    import re

    def expression(pattern: str) -> str:
        return re.escape(pattern).replace(r"\*", r"\w*") + r"(?!\w)"

    return [
        (feature, re.compile("|".join(map(expression, _spelled_out(patterns)))))
        for feature, patterns in FEATURES.items()
    ]


def feature_of(path: str) -> str | None:
    """The lacking feature that a dotted name such as "tallow.sparse.mm" belongs to."""
    name = path.partition(".")[2]
    for feature, matcher in _matchers():
        if (head := matcher.match(name)) and not head[0].rpartition(".")[2].startswith("__"):
            return feature
    return None


def explain(path: str, feature: str | None = None) -> str:
    """The path is spelled as programs have it, which is with torch where tallow stands in."""
    root, dot, name = path.partition(".")
    spelled = _types.package_name + dot + name if root == "tallow" else path
    return f"{spelled}: tallow lacks {feature or feature_of(path) or 'this part of PyTorch'}"


def refusal(path: str, feature: str | None = None) -> Callable[..., NoReturn]:
    """A function that can be imported and passed around, but not called."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise NotImplementedError(explain(path, feature))

    return refuse


def layer(path: str) -> type:
    """A class with no instances: programs name such layers in isinstance() without using them."""
    from tallow.nn import Module

    package, _, name = path.rpartition(".")
    members = {"__init__": refusal(path), "__module__": package, "__doc__": explain(path)}
    return type(name, (Module,), members)


class _LackingMember:
    """Absent from the class as well as from its instances, unlike a property."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise LackingAttribute(explain(self.path))


def mark_members(cls: type) -> None:
    """Gives a class the lacking members listed for it. A __getattr__ would slow all the others."""
    for pattern in _spelled_out(" ".join(FEATURES.values())):
        owner, _, name = pattern.partition(".")
        if owner == cls.__name__ and not hasattr(cls, name):
            setattr(cls, name, _LackingMember(f"tallow.{pattern}"))


def look_up(package: str, name: str) -> Any:
    """The end of a module's __getattr__, for a name that the module does not have."""
    path = f"{package}.{name}"
    # Imports ask for such names as __path__, and must not pay for compiling the table.
    if name.startswith("__") or feature_of(path) is None:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    if package == "tallow.nn" and name[0].isupper():
        return layer(path)
    raise LackingAttribute(explain(path))
