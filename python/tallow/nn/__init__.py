"""Layers, as modules that hold their parameters, and as plain functions in `functional`."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.nn import _attributes
from tallow.nn import functional as functional
from tallow.nn import grad as grad
from tallow.nn import init as init
from tallow.nn.modules import *
from tallow.nn.parameter import Buffer as Buffer
from tallow.nn.parameter import Parameter as Parameter
from tallow.nn.parameter import UninitializedBuffer as UninitializedBuffer
from tallow.nn.parameter import UninitializedParameter as UninitializedParameter

_attributes.keep_plain_annotations(Module)

if TYPE_CHECKING:
    from tallow.nn import parallel as parallel
    from tallow.nn import utils as utils
    from tallow.nn.parallel import DataParallel as DataParallel
else:
    __getattr__, __dir__ = _lazy.loader(__name__)
