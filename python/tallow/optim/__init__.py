"""Optimisers. Each update is one fused pass over a parameter, in C."""

from tallow.optim.adam import Adam, AdamW
from tallow.optim.optimizer import Optimizer
from tallow.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
