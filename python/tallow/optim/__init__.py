"""Optimisers, whose updates are in C, and schedules for their learning rates."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.optim.adadelta import Adadelta
from tallow.optim.adagrad import Adagrad
from tallow.optim.adam import Adam
from tallow.optim.adamax import Adamax
from tallow.optim.adamw import AdamW
from tallow.optim.lbfgs import LBFGS
from tallow.optim.nadam import NAdam
from tallow.optim.optimizer import Optimizer
from tallow.optim.radam import RAdam
from tallow.optim.rmsprop import RMSprop
from tallow.optim.rprop import Rprop
from tallow.optim.sgd import SGD

__all__ = [
    "Adadelta",
    "Adagrad",
    "Adam",
    "Adamax",
    "AdamW",
    "LBFGS",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SGD",
    "lr_scheduler",
    "swa_utils",
]

if TYPE_CHECKING:
    from tallow.optim import lr_scheduler, swa_utils
else:
    __getattr__, __dir__ = _lazy.loader(__name__)
