"""Operators that PyTorch's extensions bring. The libraries that hold them are never loaded."""

import os

from tallow import _lacking

# The folders of the libraries whose operators are in this package.
_SERVED = ("/torchvision", "/torchaudio/lib")


def load_library(path: str | os.PathLike[str]) -> None:
    """Loads nothing: such a library is linked against PyTorch's own."""
    if not os.path.dirname(os.path.abspath(path)).endswith(_SERVED):
        raise OSError(_lacking.explain(f"cannot load '{path}'", _lacking.feature_of(__name__)))
