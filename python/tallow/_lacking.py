"""The parts of PyTorch that tallow lacks, so that using one gives an error that says so.

A name that tallow does define never gets here.
"""

from collections.abc import Callable
from typing import Any, NoReturn

# Each feature's names, relative to the package. A name covers everything below it.
FEATURES = {
    "recurrent layers": "nn.RNN* nn.LSTM* nn.GRU* nn.utils.rnn.* nn.modules.rnn rnn_* lstm* gru*",
    "Transformer layers": "nn.Transformer* nn.modules.transformer nn.attention",
    "sparse tensors": """sparse* nn.EmbeddingBag nn.functional.embedding_bag optim.SparseAdam
        Tensor.to_sparse Tensor.to_sparse_csr Tensor.coalesce Tensor.sparse_mask""",
    "complex numbers": """complex* cfloat cdouble chalf polar view_as_* imag angle Tensor.imag
        Tensor.angle Tensor.cfloat Tensor.cdouble""",
    "Fourier transforms": "fft stft istft signal *_window Tensor.stft",
    "quantisation": """quantiz* dequantize qint* quint* fake_quantize* ao nn.quantiz* nn.qat
        nn.intrinsic backends.quantized _make_per_*_quantized_tensor
        Tensor.int_repr Tensor.q_scale""",
    "8-bit and 4-bit floats": "float8_* float4_*",
    "unsigned integers wider than 8 bits": "uint16 uint32 uint64",
    "nested and masked tensors": "nested masked",
    "this matrix factorisation": """svd* lu* cholesky* pca_lowrank lobpcg geqrf orgqr ormqr
        triangular_solve matrix_exp linalg.* Tensor.svd Tensor.cholesky""",
    "this special function": """special.* *gamma igammac i0 sinc Tensor.lgamma Tensor.digamma
        Tensor.sinc""",
    "this operator": """addr block_diag cartesian_prod combinations corrcoef cov
        float_power frexp gcd gradient heaviside histogram* index_reduce lcm ldexp logaddexp2
        matrix_power mode nextafter poisson *trapezoid trapz unravel_index vander vdot *_scatter
        Tensor.cov Tensor.histogram Tensor.matrix_power Tensor.mode""",
    "probability distributions": "distributions",
    "function transforms and forward-mode derivatives": "func vmap autograd.forward_ad",
    "graph capture and export": """fx export onnx package jit.trace* jit.save jit.load jit.freeze
        jit.Script* jit.optimize_for_inference _dynamo _inductor utils.mobile_optimizer""",
    "PyTorch's C++ extensions": "utils.cpp_extension ops classes library",
    "sharded and remote training": """distributed.fsdp distributed.rpc distributed.tensor
        distributed.pipelining distributed.checkpoint distributed.device_mesh
        distributed.optim distributed.autograd""",
    "this part of distributed training": """distributed.all_to_all* distributed.*Store
        distributed.algorithms""",
    "torchrun: use `tallow run --nproc`": "distributed.run distributed.launch distributed.elastic",
    "this layer": "nn.AdaptiveLogSoftmaxWithLoss nn.LinearCrossEntropy* nn.functional.conv_tbc",
    "this utility": "nn.utils.skip_init nn.utils.parametrizations.orthogonal",
    "this optimiser": "optim.ASGD optim.Adafactor optim.Muon",
    "PyTorch's profiler, and has its own in tallow.profiler": "profiler.* autograd.profiler*",
    "CUDA graphs": "cuda.CUDAGraph cuda.*graph*",
    "DataPipes": "utils.data.*DataPipe utils.data.*datapipe*",
    "TensorBoard's writer: install tensorboardX, which `tallow run` uses": "utils.tensorboard",
}


class LackingAttribute(AttributeError, NotImplementedError):
    """Also an AttributeError, so that hasattr() tells a program to take its other path."""


def feature_of(path: str) -> str | None:
    """The lacking feature that a dotted name such as "tallow.nn.LSTM" belongs to."""
    from fnmatch import fnmatchcase

    name = path.partition(".")[2]
    for feature, patterns in FEATURES.items():
        for pattern in patterns.split():
            head = ".".join(name.split(".")[: pattern.count(".") + 1])
            if fnmatchcase(head, pattern) and not head.rpartition(".")[2].startswith("__"):
                return feature
    return None


def explain(path: str, feature: str | None = None) -> str:
    return f"{path}: tallow lacks {feature or feature_of(path)}"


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
    for pattern in " ".join(FEATURES.values()).split():
        owner, _, name = pattern.partition(".")
        if owner == cls.__name__ and not hasattr(cls, name):
            setattr(cls, name, _LackingMember(f"tallow.{pattern}"))


def look_up(package: str, name: str) -> Any:
    """The end of a module's __getattr__, for a name that the module does not have."""
    path = f"{package}.{name}"
    if feature_of(path) is None:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    if package == "tallow.nn" and name[0].isupper():
        return layer(path)
    raise LackingAttribute(explain(path))
