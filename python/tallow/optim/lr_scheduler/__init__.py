"""Schedules that set an optimizer's learning rates. Call step() after the optimizer's."""

from tallow.optim.lr_scheduler._base import LRScheduler
from tallow.optim.lr_scheduler._base import _LRScheduler as _LRScheduler
from tallow.optim.lr_scheduler._combined import ChainedScheduler, SequentialLR
from tallow.optim.lr_scheduler._cyclic import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from tallow.optim.lr_scheduler._decay import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiplicativeLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from tallow.optim.lr_scheduler._plateau import ReduceLROnPlateau
from tallow.optim.optimizer import Optimizer as Optimizer

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]

# Pickles and reprs name the classes by their public home.
for _name in (*__all__, "_LRScheduler"):
    globals()[_name].__module__ = __name__
