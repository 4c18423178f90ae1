"""Differentiable communication."""

from tallow.distributed.nn import functional as functional
from tallow.distributed.nn.functional import *
