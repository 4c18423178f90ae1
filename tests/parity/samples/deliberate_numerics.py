"""Deliberate differences in linear algebra. tests/parity/test_linalg_parity.py covers these."""

from .deliberate import differs

differs(
    "(linalg.)?svd|linalg.eigh",
    r"-> (results: item [012]|gradients: item 0): \d+ of \d+ differ",
    "the sign of each vector is arbitrary, and depends on the LAPACK",
)
differs(
    "cholesky_inverse|cholesky_solve",
    r"^\[gradient\] .* differ: -?0.0, not",
    "the triangle of the factor that is not read has no gradient",
)
differs(
    "cholesky|cholesky_solve|lu|linalg.matrix_power|linalg.tensorinv",
    r"^\[out\] .* -> strides",
    "an out= that is resized always gets the strides that the result has without it",
)
differs("linalg.pinv.singular", "", "these samples are two factors of the argument")
