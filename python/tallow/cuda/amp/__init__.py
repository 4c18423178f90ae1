"""tallow.amp under its older names, which take no device."""

from tallow.amp import custom_bwd as custom_bwd
from tallow.amp import custom_fwd as custom_fwd
from tallow.cuda.amp.autocast_mode import autocast as autocast
from tallow.cuda.amp.grad_scaler import GradScaler as GradScaler
