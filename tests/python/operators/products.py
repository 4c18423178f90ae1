"""Matrix products."""

import numpy as np

from .row import given, real, refuses, row

for left, right in [
    ((7, 19), (19, 35)),
    ((19,), (19, 5)),
    ((7, 19), (19,)),
    ((19,), (19,)),
    ((2, 1, 3, 4), (3, 4, 5)),
    ((2, 3, 4), (4, 5)),
    ((4,), (2, 4, 5)),
    ((3, 0), (0, 2)),
    ((0, 3), (3, 2)),
]:
    row("matmul", np.matmul, real(*left), real(*right)).integers()
row("mm", np.matmul, real(13, 5), real(5, 17))
row("bmm", np.matmul, real(3, 7, 5), real(3, 5, 9))
row("dot", np.dot, real(37), real(37))
row("F.linear", lambda x, w, b: x @ w.T + b, real(2, 3, 19), real(17, 19), real(17))
row("F.linear", lambda x, w: x @ w.T, real(19), real(5, 19))
refuses(RuntimeError, "matmul", real(2, 3), real(2, 3))
refuses(RuntimeError, "matmul", real(), real(3))
refuses(RuntimeError, "matmul", real(2, 2, 3), real(3, 3, 2))
refuses(RuntimeError, "matmul", real(1, 1), given([[1.0]], "float64"))
refuses(RuntimeError, "mm", real(3), real(3, 2))
refuses(RuntimeError, "bmm", real(1, 2, 3), real(2, 3, 2))
refuses(RuntimeError, "dot", real(2), real(3))
refuses(RuntimeError, "F.linear", real(2, 3), real(4, 2))
refuses(RuntimeError, "F.linear", real(2, 3), real(4, 3), real(3))
