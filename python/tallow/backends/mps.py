"""Apple's GPUs, under the name that older programs ask by."""

from tallow.mps import is_available as is_available

is_built = is_available
