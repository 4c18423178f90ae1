"""The operator table: files named after the headers, with a row or more for each operator.

    row("F.leaky_relu", leaky_relu, real(3, 37), 0.2)
    refuses(RuntimeError, "mm", real(2, 3), real(2, 3)).saying("cannot be multiplied")

A row names an operator, its NumPy reference, and arguments that both receive. `row.py` has the
details, test_operators.py says what follows from a row, and tests/parity runs the same rows on
PyTorch.
"""

import importlib
import pkgutil

from .row import REFUSALS, ROWS

__all__ = ["REFUSALS", "ROWS"]

for family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{family.name}")
