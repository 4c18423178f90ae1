"""The compiler's private switches, which programs set around `compile`."""

from types import SimpleNamespace

from tallow.compiler import allow_in_graph as allow_in_graph
from tallow.compiler import disable as disable
from tallow.compiler import is_compiling as is_compiling
from tallow.compiler import reset as reset

from .. import _stand_in
from .eval_frame import OptimizedModule as OptimizedModule

__getattr__, __dir__ = _stand_in.extend(__name__)

config = SimpleNamespace()
