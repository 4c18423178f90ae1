"""The switch for PyTorch's fast path in Transformer inference.

tallow has only that path's visible effect: `nn.TransformerEncoder` zeroes the padding.
"""

_is_enabled = True


def get_fastpath_enabled() -> bool:
    """True unless it has been turned off."""
    return _is_enabled


def set_fastpath_enabled(value: bool) -> None:
    """With False, inference gives the padding the values that training does."""
    global _is_enabled
    _is_enabled = bool(value)
