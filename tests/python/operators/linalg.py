"""Norms of matrices, and factorisations."""

import numpy as np

from .row import Data, given, real, refuses, row

NOT_SMOOTH = "whole numbers make a matrix singular, or its singular values equal"


def regular(*shape):
    """Far from singular, and in need of pivoting."""
    return Data(lambda rng: rng.standard_normal(shape) + 6 * np.eye(*shape[-2:])[::-1])


def factoring(name, reference, *args, **kwargs):
    entry = row(name, reference, *args, **kwargs).only("float32", "float64")
    return entry.unlike_pytorch(ties=NOT_SMOOTH)


def norm(x, ord=None, dim=None, keepdim=False):
    return np.linalg.norm(x, ord, dim, keepdim)


X = real(3, 4, 5)
row("linalg.norm", norm, X)
row("linalg.norm", norm, X, 3, 1)
for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf):
    factoring("linalg.matrix_norm", norm, X, order, (2, 0), True)
factoring("linalg.norm", norm, real(3, 4), "nuc")
refuses(RuntimeError, "linalg.norm", X, 2).saying(
    "asked for dimensions [0, 1, 2]", by="linalg.norm"
)
refuses(RuntimeError, "linalg.matrix_norm", X, 3).saying("ord is 3")
refuses(RuntimeError, "linalg.matrix_norm", real(3)).saying("but a matrix has two")

for shape in [(2, 5, 3), (2, 3, 5), (2, 37, 19)]:
    factoring("linalg.qr", np.linalg.qr, regular(*shape))
    factoring("linalg.svdvals", np.linalg.svdvals, real(*shape))
    factoring("pinverse", np.linalg.pinv, regular(*shape))
factoring("linalg.qr", np.linalg.qr, real(5, 3).constant(), "complete")
factoring("pinverse", np.linalg.pinv, given([[1.0, 2.0], [2.0, 4.0], [3.0, 6.0]]), 1e-6)
factoring("linalg.solve", np.linalg.solve, regular(2, 1, 4, 4), real(3, 4, 2))
factoring("linalg.solve", np.linalg.solve, regular(2, 4, 4), real(4))
factoring(
    "linalg.solve",
    lambda a, b, left: b @ np.linalg.inv(a),
    regular(4, 4, 4),
    real(4, 4),
    left=False,
).unlike_pytorch(everything="it takes such a B for vectors, and then refuses it")
factoring("linalg.inv", np.linalg.inv, regular(2, 5, 5))
factoring("linalg.det", np.linalg.det, regular(2, 3, 3))
SINGULAR = [
    [[1.0, 2.0, 3.0], [2.0, 4.0, 6.0], [1.0, 0.0, 5.0]],
    [[0.0, 2.0, 0.0], [0.0, 1.0, 0.0], [0.0, -3.0, 0.0]],
    [[0.0, 1.0, 3.0], [0.0, 2.0, -1.0], [0.0, 1.0, 1.0]],
    [[0.0] * 3] * 3,
    [[2.0, 1.0, 0.0], [1.0, 3.0, 1.0], [0.0, 1.0, -4.0]],  # regular, in the same batch
]
for singular in (SINGULAR, [[1.0, 2.0], [2.0, 4.0]], [[0.0]]):
    factoring(
        "linalg.det", np.linalg.det, Data(lambda rng, a=singular: np.array(a))
    ).unlike_pytorch(gradients="at a singular matrix it gives zero, or NaN in the second order")
factoring("linalg.slogdet", np.linalg.slogdet, regular(2, 3, 3)).unlike_pytorch(
    gradients="its sign requires grad too"
)
factoring("linalg.slogdet", np.linalg.slogdet, given([[1.0, 2.0], [2.0, 4.0]]))
factoring("logdet", lambda a: np.log(np.linalg.det(a)), regular(2, 4, 4))
factoring("logdet", lambda a: np.nan, given([[0.0, 1.0], [1.0, 0.0]]))


def lstsq(a, b, driver):
    solution, residuals, rank, singular_values = np.linalg.lstsq(a, b)
    return solution, residuals, np.int64(rank), singular_values


for shape in [(6, 3), (3, 6)]:
    a, b = regular(*shape), real(shape[0], 2)
    factoring("linalg.lstsq", lstsq, a.constant(), b.constant(), driver="gelsd")
    factoring("linalg.lstsq", lambda a, b: np.linalg.lstsq(a, b)[:2], a, b).via(
        lambda T, a, b: T.linalg.lstsq(a, b, driver="gels")[:2]
    )
refuses(RuntimeError, "linalg.qr", real(3)).saying("needs a matrix")
refuses(RuntimeError, "linalg.qr", real(3, 3), "economic").saying('mode is "economic"')
refuses(RuntimeError, "linalg.inv", real(2, 3)).saying("needs a square matrix")
refuses(RuntimeError, "linalg.inv", given([[1.0, 2.0], [2.0, 4.0]])).saying("is singular")
refuses(RuntimeError, "linalg.solve", real(3, 3), real(2, 2)).saying("need as many rows")
refuses(RuntimeError, "linalg.det", given([[1, 2], [3, 4]])).saying("got int64")
refuses(RuntimeError, "linalg.svdvals", given([[np.nan, 1.0], [1.0, 1.0]])).saying(
    "holds NaN or an infinity"
)
refuses(RuntimeError, "linalg.lstsq", real(3, 2), real(3, 1), driver="fast").saying(
    'driver is "fast"'
)
