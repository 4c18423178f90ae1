"""What this build of tallow is made of."""

from pathlib import Path

from tallow import _C

__version__ = _C._version
debug = False
hip = None
cuda: str | None
"""The version of CUDA that the GPU module was built with; None if the module is absent."""


def __getattr__(name: str) -> str | None:
    if name != "cuda":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Libraries ask as they are imported, and loading the module takes some 200 MB.
    recorded = Path(_C.__file__).with_name("cuda_version.txt")
    return recorded.read_text() if recorded.exists() else _C._module_fact("cuda", "cuda") or None
