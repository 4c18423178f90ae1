"""Apple's GPUs, which programs ask about and tallow does not use."""


def is_available() -> bool:
    """False."""
    return False


def device_count() -> int:
    """0."""
    return 0


def manual_seed(seed: int) -> None:
    """There is no generator to seed."""


def empty_cache() -> None:
    """There is no memory to return."""
