"""Recording what a model computes as a graph, for `onnx`, `jit` and TensorBoard.

graph        the representation
operators    what a node's `op` may be, and how to run one
recorder     turns calls into nodes; `numbers` and `shapes` follow the sizes that may vary
tracer       a recorder for users' code; `memory` turns its views and writes into values
source       what the running code does with text, and with other values that record nothing
replay       runs a graph
restoring    undoes what a check did to the model
stand_ins    take the place of built-in functions meanwhile
"""


class TracerWarning(Warning):
    """A trace has kept as a constant something that may differ in another call."""

    __module__ = "tallow.jit"


class TraceError(RuntimeError):
    """A graph would not compute what the model does."""
