"""Where programs find the class of a compiled module, to unwrap it."""

from tallow.nn._compiled import OptimizedModule as OptimizedModule
