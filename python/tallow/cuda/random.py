"""Seeding for GPUs. One generator serves every device, so with no GPU these change nothing."""

from collections.abc import Iterable

from tallow import _types, random
from tallow._C import Tensor
from tallow.cuda._devices import Device, device_count, is_available, resolve


def manual_seed(seed: int) -> None:
    """Seeds the default generator, if there is a GPU to draw on."""
    if is_available() or _types.cuda_is_cpu:
        random.default_generator.manual_seed(seed)


manual_seed_all = manual_seed


def initial_seed() -> int:
    """The seed of the default generator."""
    return random.default_generator.initial_seed()


def get_rng_state(device: Device = "cuda") -> Tensor:
    """The state of the default generator, in the form that PyTorch has for a GPU."""
    resolve(device)
    return random._gpu_state(random.default_generator)


def set_rng_state(new_state: Tensor, device: Device = "cuda") -> None:
    """Restores what `get_rng_state` gave."""
    if is_available() or _types.cuda_is_cpu:
        resolve(device)
        random.default_generator.set_state(new_state)


def get_rng_state_all() -> list[Tensor]:
    """The state of the default generator, once for each GPU."""
    return [get_rng_state(index) for index in range(device_count())]


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    """Restores what `get_rng_state_all` gave."""
    for state in new_states:
        set_rng_state(state)
