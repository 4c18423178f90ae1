"""Writes functions.pkl into the current folder: tallow's functions and Tensor's methods.

A plain pickle names a function by the private module that defines it, and a model may hold one,
as in `self.activation = tallow.norm`.
"""

import inspect
import pickle
from pathlib import Path

import tallow
from tallow import nn

OWNERS = {"tallow": tallow, "Tensor": tallow.Tensor, "functional": nn.functional}

if __name__ == "__main__":
    pickles = {}
    for owner_name, owner in OWNERS.items():
        for name in dir(owner):
            function = getattr(owner, name, None)
            if inspect.isfunction(function) and function.__module__.startswith("tallow"):
                try:
                    pickles[owner_name, name] = pickle.dumps(function, 4)
                except (pickle.PicklingError, AttributeError):
                    continue  # a closure, which no stored file can hold
    Path("functions.pkl").write_bytes(pickle.dumps(pickles, 4))
