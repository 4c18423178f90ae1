"""Intel's GPUs, which programs ask about. As with Apple's, there are none."""

from tallow.mps import device_count as device_count
from tallow.mps import is_available as is_available
from tallow.mps import manual_seed as manual_seed
