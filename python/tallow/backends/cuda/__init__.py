"""The CUDA module, and the switch of its matrix products."""

from tallow.backends.cuda import matmul as matmul
from tallow.cuda._devices import is_built as is_built
