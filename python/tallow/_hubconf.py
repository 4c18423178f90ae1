"""Models from a folder with a `hubconf.py`, whose public functions are its entry points."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any


def folder_of(caller: str, repository: str, source: str, cache: str | None) -> str:
    """A folder as it is given, or the copy of "owner/name[:ref]" that is in PyTorch's cache."""
    if source.lower() not in ("github", "local"):
        raise ValueError(f'{caller}: source is "github" or "local", but got {source!r}')
    if source.lower() == "local":
        return os.path.expanduser(repository)
    name, _, ref = repository.partition(":")
    for each in [ref] if ref else ["main", "master"]:
        folder = cache and os.path.join(cache, f"{name}_{each}".replace("/", "_"))
        if folder and os.path.isdir(folder):
            return folder
    raise NotImplementedError(
        f"{caller}: tallow lacks downloading code, here {repository!r}. Clone the repository, and "
        'give its folder with source="local"'
    )


@contextlib.contextmanager
def opened(folder: str) -> Iterator[ModuleType]:
    """Runs the folder's hubconf.py. Within the block, its neighbours can be imported."""
    folder = os.path.abspath(folder)
    spec = importlib.util.spec_from_file_location("hubconf", os.path.join(folder, "hubconf.py"))
    assert spec and spec.loader
    hubconf = importlib.util.module_from_spec(spec)
    sys.path.insert(0, folder)
    try:
        spec.loader.exec_module(hubconf)
        needed = getattr(hubconf, "dependencies", None) or ()
        if missing := [name for name in needed if not _is_importable(name)]:
            raise RuntimeError(f"{spec.origin} has missing dependencies: {', '.join(missing)}")
        yield hubconf
    finally:
        with contextlib.suppress(ValueError):
            sys.path.remove(folder)


def _is_importable(name: str) -> bool:
    return name in sys.modules or importlib.util.find_spec(name) is not None


def entry_points(hubconf: ModuleType) -> list[str]:
    return [name for name in dir(hubconf) if name[0] != "_" and callable(getattr(hubconf, name))]


def entry_point(hubconf: ModuleType, name: str) -> Callable[..., Any]:
    found = getattr(hubconf, name, None)
    if not callable(found):
        offered = ", ".join(entry_points(hubconf)) or "none"
        raise RuntimeError(f"{hubconf.__file__} has no entry point {name!r}; it has {offered}")
    function: Callable[..., Any] = found
    return function
