"""Layers, as modules that hold their parameters, and as plain functions in `functional`."""

from tallow.nn import functional as functional
from tallow.nn import init as init
from tallow.nn.modules import *
from tallow.nn.parameter import Parameter as Parameter
