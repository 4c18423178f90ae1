"""Members of Tensor that tell apart kinds of tensor, of which tallow has only the plainest."""

from tallow._C import Tensor
from tallow._overrides import attribute, method

# Pickles from tallow 0.1.0 name these here.
from tallow._tensor.complex_numbers import conj as conj
from tallow._tensor.complex_numbers import is_complex as is_complex


@method
def to_dense(self: Tensor) -> Tensor:
    """Itself, since no tensor is sparse."""
    return self


@attribute
def is_mps(self: Tensor) -> bool:
    """False: tallow has no such device."""
    return False


@attribute
def is_xpu(self: Tensor) -> bool:
    """False: tallow has no such device."""
    return False


@attribute
def is_meta(self: Tensor) -> bool:
    """Whether it is on the meta device, and so has a shape but no values."""
    return self.device.type == "meta"


@attribute
def is_sparse(self: Tensor) -> bool:
    """False: every tensor is strided."""
    return False


@attribute
def is_mkldnn(self: Tensor) -> bool:
    """False: every tensor is strided."""
    return False


@attribute
def is_nested(self: Tensor) -> bool:
    """False: every tensor is rectangular."""
    return False


@attribute
def is_quantized(self: Tensor) -> bool:
    """False: tallow has no quantised dtypes."""
    return False
