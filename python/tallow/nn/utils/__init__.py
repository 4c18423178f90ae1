"""Tools that work on a model's parameters, gradients and layers."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.nn.utils.clip_grad import *
from tallow.nn.utils.clip_grad import clip_grads_with_norm_ as clip_grads_with_norm_
from tallow.nn.utils.clip_grad import get_total_norm as get_total_norm
from tallow.nn.utils.convert_parameters import *
from tallow.nn.utils.fusion import *
from tallow.nn.utils.spectral_norm import remove_spectral_norm as remove_spectral_norm
from tallow.nn.utils.spectral_norm import spectral_norm as spectral_norm
from tallow.nn.utils.weight_norm import remove_weight_norm as remove_weight_norm
from tallow.nn.utils.weight_norm import weight_norm as weight_norm

if TYPE_CHECKING:
    from tallow.nn.utils import parametrizations as parametrizations
    from tallow.nn.utils import parametrize as parametrize
    from tallow.nn.utils import prune as prune
    from tallow.nn.utils import rnn as rnn
    from tallow.nn.utils import stateless as stateless
    from tallow.nn.utils.init import skip_init as skip_init
    from tallow.nn.utils.memory_format import (
        convert_conv2d_weight_memory_format as convert_conv2d_weight_memory_format,
    )
    from tallow.nn.utils.memory_format import (
        convert_conv3d_weight_memory_format as convert_conv3d_weight_memory_format,
    )
else:
    __getattr__, __dir__ = _lazy.loader(__name__)
