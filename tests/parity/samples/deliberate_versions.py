"""What PyTorch 2.14 changed. tallow follows it, and so differs from 2.13."""

import importlib.metadata

from .deliberate import differs

if importlib.metadata.version("torch").startswith("2.13."):
    differs(r"arange", r"\.\d.*dtype=int64.*item 0: int64\[", "real bounds are not truncated first")
