"""Deliberate differences in linear algebra, Fourier transforms and complex tensors."""

from .deliberate import differs

differs(
    "(linalg.)?svd|linalg.eigh?",
    r"-> (results: item [012]|gradients: item 0): \d+ of \d+ differ",
    "the sign of each vector is arbitrary, and depends on the LAPACK",
)
differs(
    "cholesky_inverse|cholesky_solve",
    r"^\[gradient\] .* differ: \(?-?0(.0|j|-0j|\+0j)\)?, not",
    "the triangle of the factor that is not read has no gradient",
)
differs(
    "cholesky|cholesky_solve|lu|linalg.matrix_power|linalg.tensorinv",
    r"^\[out\] .* -> strides",
    "an out= that is resized always gets the strides that the result has without it",
)
differs("linalg.pinv.singular", "", "these samples are two factors of the argument")
differs("fft..*|stft", "-> strides", "a transform's result is row-major, whatever the FFT library")
differs("complex|cfloat|cdouble", "-> strides", "a complex result is laid out as its real part is")
differs(".*", r"complex\d+\[.* -> strides", "a complex result is laid out as its real part is")
differs("fft.ihfft[2n]", r"^\[out\] .*, not complex64\[0\]", "out= is always written")
differs("signal.windows..*", "layout=sparse_coo", "tallow has no sparse tensors")
differs("cov", r"float64.*aweights=float32.* -> results", "weights are summed in the input's dtype")
differs("mode", r"\[3000\].* -> results: item 1", "of equal values, the index is that of the last")
