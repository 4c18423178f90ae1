"""Operators that PyTorch's extensions bring. torchvision's are served without its libraries."""

import os

from tallow import _lacking


def load_library(path: str | os.PathLike[str]) -> None:
    """Loads nothing: such a library is linked against PyTorch's own."""
    if os.path.basename(os.path.dirname(path)) != "torchvision":
        raise OSError(_lacking.explain(f"cannot load '{path}'", _lacking.feature_of(__name__)))
