"""tallow.amp under its older names, which take no device."""

from tallow.cpu.amp.autocast_mode import autocast as autocast
from tallow.cpu.amp.grad_scaler import GradScaler as GradScaler
