"""Logging to TensorBoard. It needs the package `tensorboard`, or else `tensorboardX`."""

from tallow.utils.tensorboard import summary as summary
from tallow.utils.tensorboard._files import FileWriter
from tallow.utils.tensorboard.writer import SummaryWriter

__all__ = ["FileWriter", "SummaryWriter"]
