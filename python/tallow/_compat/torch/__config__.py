"""How the library was built, which training frameworks write to their logs."""

from tallow.backends import config

show = parallel_info = config
