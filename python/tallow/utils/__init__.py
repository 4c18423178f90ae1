"""Tools around training."""

from typing import TYPE_CHECKING

from tallow import _lazy

if TYPE_CHECKING:
    from tallow.utils import checkpoint as checkpoint
    from tallow.utils import data as data
    from tallow.utils import deterministic as deterministic
    from tallow.utils import dlpack as dlpack
    from tallow.utils import flop_counter as flop_counter
    from tallow.utils import hooks as hooks
    from tallow.utils import model_zoo as model_zoo
    from tallow.utils._swapping import swap_tensors as swap_tensors
else:
    __getattr__, __dir__ = _lazy.loader(__name__)
