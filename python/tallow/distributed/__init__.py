"""Training across processes and machines, on MPI.

Start a script with `tallow run --nproc N` or `mpirun -n N python`. Gradients follow `send` and
`recv(src=...)` back. The other calls here work in place and record no history;
`tallow.distributed.nn.functional` has the collectives' differentiable forms.
"""

import os
from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.distributed import _rank
from tallow.distributed._collectives import *
from tallow.distributed._failures import DistBackendError as DistBackendError
from tallow.distributed._failures import DistError as DistError
from tallow.distributed._groups import *
from tallow.distributed._messages import *
from tallow.distributed._objects import *
from tallow.distributed._work import Work as Work

os.environ.update(
    {k: v for k, v in _rank.variables_from_launcher(os.environ).items() if k not in os.environ}
)

if TYPE_CHECKING:
    from tallow.distributed import nn as nn
else:
    __getattr__, __dir__ = _lazy.loader(__name__)
