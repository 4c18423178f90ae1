"""Where the operators of nn.functional are meant to differ."""

from .deliberate import differs

differs(
    r"nn.functional.max_unpool\dd",
    r"\[gradient\].*: 0.0, not",
    "where an index repeats, only the value that stays in the result gets its gradient",
)
differs(
    r"nn.functional.ctc_loss",
    r"\[gradient\].*gradients: item 0",
    "PyTorch adds exp(log_probs) to the gradient, which cancels only through a log_softmax",
)
differs(
    r"nn.functional.local_response_norm",
    r"\(int64.*results: item 0",
    "PyTorch rounds the mean square of integers down",
)
differs(
    r"nn.functional.conv\dd",
    r"\[error\].*complex128",
    "a complex operand is refused in tallow's own way",
)
differs(r"nn.functional.batch_norm", r"has 1 dimensions", "an input has channels, even if empty")
