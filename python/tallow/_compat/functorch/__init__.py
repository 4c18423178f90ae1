"""The older name of torch.func, which PyTorch installs as a package of its own."""

import importlib
from typing import Any

from tallow.func import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap

__all__ = ["grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "vjp", "vmap"]


def __getattr__(name: str) -> Any:
    """make_functional and its relatives are placeholders."""
    if name.startswith(("make_functional", "FunctionalModule", "combine_state")):
        return getattr(importlib.import_module("torch._functorch.make_functional"), name)
    raise AttributeError(f"module 'functorch' has no attribute {name!r}")
