"""TensorBoard's writer is that of tensorboardX, which has the same methods."""

from tallow import _lacking, _lazy

_writers = _lazy.import_if_present("tensorboardX")
if _writers is None:
    raise ModuleNotFoundError(_lacking.explain(__name__), name="tensorboardX")

SummaryWriter = _writers.SummaryWriter
