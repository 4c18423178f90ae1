"""Pytrees: nested containers, taken apart into their leaves and a TreeSpec that rebuilds them.

PyTorch keeps this private, but libraries rely on it, some names with an underscore included.
"""

from tallow.utils._pytree._json import *
from tallow.utils._pytree._nodes import *
from tallow.utils._pytree._spec import *
from tallow.utils._pytree._trees import *
