"""The wording of errors and call sites. tallow._C loads this module, so it cannot use _C."""

import os
from typing import Any, NoReturn


class OutOfMemoryError(RuntimeError):
    """A device, the CPU included, could not supply the memory for a tensor."""

    __module__ = "tallow"


def out_of_memory(message: str) -> OutOfMemoryError:
    """Adds the words by which programs that search for a batch size know PyTorch's errors."""
    if "cuda:" in message:
        return OutOfMemoryError(f"CUDA out of memory. {message}")
    words = "can't allocate memory"
    return OutOfMemoryError(message.replace(words, f"DefaultCPUAllocator: {words}"))


def package_folder() -> str:
    """What the file names of the package's own code start with."""
    return os.path.dirname(package_folder.__code__.co_filename) + os.sep


def describe_line(file: str, line: int, function: str) -> bytes:
    """A call site as a traceback shows it."""
    import linecache

    source = linecache.getline(file, line).strip()
    text = f'  File "{file}", line {line}, in {function}'
    return (f"{text}\n    {source}" if source else text).encode(errors="backslashreplace")


def add_note(error: BaseException, note: str) -> None:
    """An exception that is raised again and again gains each note once."""
    if note not in getattr(error, "__notes__", ()):
        error.add_note(note)


def _describe_item(value: object) -> str:
    is_complex = getattr(getattr(value, "dtype", None), "is_complex", None) is True
    return "complex " * is_complex + type(value).__name__


def describe_type(value: object) -> str:
    name = _describe_item(value)
    if isinstance(value, list | tuple) and value:
        return f"{name} of {' and '.join(dict.fromkeys(map(_describe_item, value)))}"
    return "None" if value is None else name


def refuse(what: str, expected: str, value: object) -> NoReturn:
    raise TypeError(f"{what} must be {expected}, but got {describe_type(value)}")


def refuse_call(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any], reasons: list[tuple[str, str]]
) -> NoReturn:
    """`reasons` holds each overload's signature, and why the arguments do not fit it."""
    given = [*map(describe_type, args), *(f"{k}={describe_type(v)}" for k, v in kwargs.items())]
    lines = "".join(f"\n  {signature}: {reason}" for signature, reason in reasons)
    raise TypeError(f"{name}: got ({', '.join(given)}), which does not fit{lines}")
