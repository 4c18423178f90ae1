"""oneDNN, by its old name. `enabled` lets it run where it is preferred or wins a benchmark."""

from contextlib import AbstractContextManager

from tallow import _C
from tallow._C._backends import has_module
from tallow.backends import _switches

enabled: bool
_switches.install(__name__, enabled=(_C._is_onednn_enabled, _C._set_onednn_enabled))


def is_available() -> bool:
    """Whether the oneDNN module loads. `tallow info` says why it does not."""
    return has_module("onednn")


def flags(enabled: bool = False) -> AbstractContextManager[None]:
    """Sets `enabled` for the length of a `with` block."""
    return _switches.overridden(__name__, enabled=enabled)
