"""Deliberate differences in elementwise operators, reductions and sorting."""

from .deliberate import differs

differs(
    ".*",
    r"^\[error\] .*(complex(32|64|128)|\dj[,)])",
    "an operator without a complex form refuses in its own way",
)
differs(
    ".*",
    r"^\[error\] .* succeeds, .*: unsupported operation: some elements of the input tensor and",
    "an output may overlap an input, which is read as it was before the write",
)
differs(
    "bitwise_.*|pow|remainder|rsub|xlogy|special.xlog1py|special.zeta",
    r"^\[error\] [\w.]+\(2, \S+\) -> succeeds",
    "where either operand may be a number, both may, as they may for add",
)
differs(
    "aminmax|gather",
    r"^\[error\] .* succeeds, .*Expected out tensor to have dtype",
    "every out= takes any dtype that holds the result's kind",
)
differs(
    "topk|kthvalue",
    r"\((int64|bool)\[.* -> results: item 1: \d+ of \d+ differ",
    "equal values keep their order, which in PyTorch is unspecified",
)
differs(
    "linalg.norm.subgradients_at_zero",
    r"^\[gradient\] .*, (-2|2|'nuc')[,)].* -> gradients",
    "a norm's gradient at zero is zero, where PyTorch's follows its choice of singular vectors",
)
differs(
    "sort|argsort",
    r"\(bool\[8000\]\) -> results: item \d: \d+ of 8000 differ: \d+, not \d+",
    "equal values keep their order, which in PyTorch is unspecified",
)
