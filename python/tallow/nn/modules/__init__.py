"""The layers, a file for each family."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.nn.modules.activation import *
from tallow.nn.modules.batchnorm import *
from tallow.nn.modules.channelshuffle import *
from tallow.nn.modules.container import *
from tallow.nn.modules.conv import *
from tallow.nn.modules.distance import *
from tallow.nn.modules.dropout import *
from tallow.nn.modules.flatten import *
from tallow.nn.modules.fold import *
from tallow.nn.modules.instancenorm import *
from tallow.nn.modules.linear import *
from tallow.nn.modules.loss import *
from tallow.nn.modules.module import Module as Module
from tallow.nn.modules.normalization import *
from tallow.nn.modules.padding import *
from tallow.nn.modules.pixelshuffle import *
from tallow.nn.modules.pooling import *
from tallow.nn.modules.rnn import *
from tallow.nn.modules.sparse import *
from tallow.nn.modules.transformer import *
from tallow.nn.modules.upsampling import *

if not TYPE_CHECKING:
    # The classes alone, without the files that they are in.
    __all__ = [name for name, value in list(globals().items()) if isinstance(value, type)]
    __getattr__, __dir__ = _lazy.loader(__name__)
