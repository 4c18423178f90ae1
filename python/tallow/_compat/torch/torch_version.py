"""A version that compares by its numbers, so that "2.14" is later than "2.9"."""

import operator
import re
from collections.abc import Callable
from typing import Any


def _release(version: object) -> list[int] | None:
    text = ".".join(map(str, version)) if isinstance(version, tuple | list) else str(version)
    found = re.match(r"v?(\d+(\.\d+)*)", text)
    if found is None:
        return None
    numbers = [int(part) for part in found[1].split(".")]
    while numbers and numbers[-1] == 0:
        numbers.pop()
    return numbers


def _by_release(compare: Callable[[Any, Any], bool]) -> Callable[[str, Any], bool]:
    def method(self: str, other: Any) -> bool:
        release = _release(other)
        return compare(str(self), other) if release is None else compare(_release(self), release)

    return method


class TorchVersion(str):
    """Compares with a string, a tuple of numbers or a packaging.version.Version."""

    __hash__ = str.__hash__
    __eq__ = _by_release(operator.eq)
    __ne__ = _by_release(operator.ne)
    __lt__ = _by_release(operator.lt)
    __le__ = _by_release(operator.le)
    __gt__ = _by_release(operator.gt)
    __ge__ = _by_release(operator.ge)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """Checkpoints record the version, and must load where there is no launcher."""
        return str, (str(self),)
