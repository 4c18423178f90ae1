"""What a program reports under one framework, and how that differs from the other's."""

import numpy as np


def plain(value):
    """With tensors as arrays, so that a process without that framework can read it."""
    if hasattr(value, "requires_grad") and hasattr(value, "detach"):
        return {"dtype": str(value.dtype), "values": value.detach().double().numpy().copy()}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def differences(ours, theirs, path="", tolerance=1e-4):
    """The tolerance is relative to the largest magnitude in each array, or to 0.1."""
    if isinstance(theirs, dict | list):
        if type(ours) is not type(theirs) or _keys(ours) != _keys(theirs):
            yield f"{path}: {ours}, where PyTorch has {theirs}"
            return
        for key in _keys(theirs):
            yield from differences(ours[key], theirs[key], f"{path}/{key}", tolerance)
    elif isinstance(theirs, np.ndarray | np.floating | float):
        floor = tolerance * np.abs(np.nan_to_num(theirs, posinf=0, neginf=0)).max(initial=0.1)
        if np.shape(ours) != np.shape(theirs) or not np.allclose(ours, theirs, 0, floor, True):
            yield f"{path}: {ours}, where PyTorch has {theirs}"
    elif ours != theirs:
        yield f"{path}: {ours!r}, where PyTorch has {theirs!r}"


def _keys(container):
    return list(container if isinstance(container, dict) else range(len(container)))
