"""Tells torchvision not to prefer its compiled roi_align."""


def is_compile_supported(device_type: str) -> bool:
    return False
