"""The compiler's private switches, which programs set around `compile`."""

from tallow.compiler import allow_in_graph as allow_in_graph
from tallow.compiler import disable as disable
from tallow.compiler import is_compiling as is_compiling
from tallow.compiler import reset as reset
from tallow.nn._compiled import OptimizedModule as OptimizedModule
