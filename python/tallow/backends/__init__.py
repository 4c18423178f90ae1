"""Choosing, and keeping watch on, the code that runs kernels."""

from tallow._C._backends import *
from tallow.backends import cpu as cpu
from tallow.backends import cuda as cuda
from tallow.backends import cudnn as cudnn
from tallow.backends import mha as mha
from tallow.backends import mkldnn as mkldnn
from tallow.backends import mps as mps
