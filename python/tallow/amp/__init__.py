"""Mixed precision: autocast, and loss scaling."""

from tallow._autocast import get_autocast_dtype as get_autocast_dtype
from tallow._autocast import is_autocast_enabled as is_autocast_enabled
from tallow.amp.autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from tallow.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]
