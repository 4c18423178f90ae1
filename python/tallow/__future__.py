"""Switches for how `Module.to` and related methods put converted values into parameters."""

_overwrites = _swaps = False


def set_overwrite_module_params_on_conversion(value: bool) -> None:
    """If set, a conversion makes new parameters. An optimiser made earlier keeps the old ones."""
    global _overwrites
    _overwrites = value


def get_overwrite_module_params_on_conversion() -> bool:
    """False unless it was set."""
    return _overwrites


def set_swap_module_params_on_conversion(value: bool) -> None:
    """If set, parameters keep their identity in any conversion, and when state is assigned."""
    global _swaps
    _swaps = value


def get_swap_module_params_on_conversion() -> bool:
    """False unless it was set."""
    return _swaps
