"""What torchaudio asks about its C++ library as it loads."""


def cuda_version() -> None:
    return None


def is_align_available() -> bool:
    return False
