"""Tools around training."""

from typing import TYPE_CHECKING

from tallow import _lazy

if TYPE_CHECKING:
    from tallow.utils import checkpoint as checkpoint
    from tallow.utils import hooks as hooks
else:
    __getattr__ = _lazy.loader(__name__, {})
