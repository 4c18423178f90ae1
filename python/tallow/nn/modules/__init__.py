"""The layers, a file for each family."""

from tallow.nn.modules.activation import *
from tallow.nn.modules.batchnorm import *
from tallow.nn.modules.container import *
from tallow.nn.modules.conv import *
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
from tallow.nn.modules.sparse import *
from tallow.nn.modules.upsampling import *
