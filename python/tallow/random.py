"""Streams of random numbers. A seed gives the same values for any thread count and device."""

from __future__ import annotations

import os
import struct
from typing import Any

from tallow import _C, _creation, _types
from tallow._C import Tensor
from tallow._C._functions import get_rng_state, initial_seed, set_rng_state

__all__ = [
    "Generator",
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]


# PyTorch's state for a GPU is a seed and an offset, which must be a multiple of 4. This bit tells
# such a state from one that holds the number of draws itself.
_COUNTS_IN_FOURS = 1 << 62
_GPU_STATE = struct.Struct("<QQ")


def _gpu_state(generator: Generator) -> Tensor:
    offset = (_COUNTS_IN_FOURS | _C._generator_draws(generator) << 2) % 2**63
    return _short_state(generator.initial_seed(), offset)


def _short_state(seed: int, count: int) -> Tensor:
    return _creation.frombuffer(_GPU_STATE.pack(seed, count), dtype=_types.uint8).clone()


def _in_draws(state: Tensor) -> Tensor:
    """The reverse of _gpu_state(). Any other state is left as it is."""
    is_bytes = isinstance(state, Tensor) and state.dtype is _types.uint8
    if not is_bytes or state.shape not in ((16,), (816,)):  # older PyTorch pads it in front
        return state
    seed, offset = _GPU_STATE.unpack(bytes(state[-16:].tolist()))
    return _short_state(seed, (offset - _COUNTS_IN_FOURS) >> 2 if offset >> 62 == 1 else offset)


class Generator:
    """A stream of its own, for the `generator` argument. It starts from the seed 0."""

    __module__ = "tallow"
    __slots__ = ("_handle", "device")

    def __init__(self, device: _types.device | str | None = None) -> None:
        self._handle = _C._generator_new(0)
        self.device = _types.device(device or "cpu")

    def manual_seed(self, seed: int) -> Generator:
        """Starts afresh from `seed`, and returns the generator."""
        _C._manual_seed(self, seed)
        return self

    def seed(self) -> int:
        """Starts afresh from a seed that the system chooses, and returns that."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the generator last started from."""
        return _C._initial_seed(self)

    def get_state(self) -> Tensor:
        """Where the generator is, as uint8 in the form that PyTorch has for the device."""
        return _gpu_state(self) if self.device.type == "cuda" else _C._get_rng_state(self)

    def set_state(self, new_state: Tensor) -> Generator:
        """Goes back to where get_state() found it. It takes PyTorch's states too."""
        _C._set_rng_state(self, _in_draws(new_state))
        return self

    def clone_state(self) -> Generator:
        """Another generator, which goes on from the same place."""
        return Generator(self.device).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.device,), (self.initial_seed(), None, self.get_state())

    def __setstate__(self, state: tuple[int, int | None, Tensor] | Tensor) -> None:
        """The seed and the offset before the state repeat what it holds. 0.1.0 left them out."""
        self.set_state(state[-1] if isinstance(state, tuple) else state)


default_generator = Generator()
default_generator._handle = _C._default_generator()


def manual_seed(seed: int) -> Generator:
    """Seeds the default generator, and returns it."""
    return default_generator.manual_seed(int(seed))


def seed() -> int:
    """Seeds the default generator from the system, and returns the seed."""
    return default_generator.seed()


class fork_rng:
    """After the block, the default generator is back where it was. It serves every device."""

    def __init__(
        self, devices: object = None, enabled: bool = True, *, device_type: str | None = None
    ) -> None:
        self._is_enabled = enabled

    def __enter__(self) -> None:
        self._state = get_rng_state()

    def __exit__(self, *exception: object) -> None:
        if self._is_enabled:
            set_rng_state(self._state)
