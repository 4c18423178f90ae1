"""Models from a folder's hubconf.py, and weights downloaded into PyTorch's cache."""

from __future__ import annotations

import builtins
import contextlib
import hashlib
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any, Self
from urllib.parse import urlparse

from tallow import _files, _hubconf, _lazy, serialization
from tallow._files import FileName
from tallow._replacing import replacing
from tallow.serialization._reading import MapLocation

__all__ = [
    "download_url_to_file",
    "get_dir",
    "help",
    "list",
    "load",
    "load_state_dict_from_url",
    "set_dir",
]

# As in resnet18-f37072fd.pth.
HASH_REGEX = re.compile(r"-([a-f0-9]+)\.")

_SECONDS_OF_SILENCE = 60
_hub_dir: str | None = None


class _Progress:
    """Serves in place of tqdm where that is not installed. It shows only on a terminal."""

    def __init__(
        self,
        iterable: Iterable[Any] = (),
        total: float | None = None,
        disable: bool = False,
        **style: Any,
    ) -> None:
        self.iterable = iterable
        self.total = total
        self.n: float = 0
        self.disable = disable or not (sys.stderr and sys.stderr.isatty())

    def update(self, n: float = 1) -> None:
        self.n += n
        if not self.disable:
            sys.stderr.write(f"\r{self.n / self.total:.1%}" if self.total else f"\r{self.n}")

    def close(self) -> None:
        if not self.disable:
            sys.stderr.write("\n")
        self.disable = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Any]:
        with self:
            for item in self.iterable:
                yield item
                self.update()


tqdm: Any = getattr(_lazy.import_if_present("tqdm"), "tqdm", _Progress)


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.path.expanduser(os.environ.get("TORCH_HOME") or os.path.join(cache, "torch"))


def get_dir() -> str:
    """The cache: what set_dir() was given, or `hub` in $TORCH_HOME, by default ~/.cache/torch."""
    return _hub_dir or os.path.join(_get_torch_home(), "hub")


def set_dir(d: FileName) -> None:
    """Moves the cache, for this process."""
    global _hub_dir
    _hub_dir = os.path.expanduser(d)


def load(
    repo_or_dir: FileName,
    model: str,
    *args: Any,
    source: str = "github",
    trust_repo: object = "check",
    force_reload: bool = False,
    verbose: bool = True,
    skip_validation: bool = False,
    **kwargs: Any,
) -> Any:
    """Runs a folder's hubconf.py, and calls its function `model` with the other arguments.

    With `source="local"` that is the given folder. Otherwise it is the copy of "owner/name[:ref]"
    that PyTorch left in the cache: tallow downloads no code, so `force_reload` is an error.
    """
    folder = _hubconf.folder_of("load", os.fspath(repo_or_dir), source, _cache(force_reload))
    with _hubconf.opened(folder) as hubconf:
        return _hubconf.entry_point(hubconf, model)(*args, **kwargs)


def _cache(force_reload: bool) -> str | None:
    return None if force_reload else get_dir()


def _folder(caller: str, repository: FileName, force_reload: bool) -> str:
    source = "local" if os.path.isdir(os.path.expanduser(repository)) else "github"
    return _hubconf.folder_of(caller, os.fspath(repository), source, _cache(force_reload))


def list(
    github: FileName,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: object = "check",
    verbose: bool = True,
) -> builtins.list[str]:
    """The names that load() can be asked for. `github` may be a folder."""
    with _hubconf.opened(_folder("list", github, force_reload)) as hubconf:
        return _hubconf.entry_points(hubconf)


def help(
    github: FileName,
    model: str,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: object = "check",
) -> str | None:
    """The docstring of one of those. `github` may be a folder."""
    with _hubconf.opened(_folder("help", github, force_reload)) as hubconf:
        return _hubconf.entry_point(hubconf, model).__doc__


def download_url_to_file(
    url: str, dst: FileName, hash_prefix: str | None = None, progress: bool = True
) -> None:
    """`dst` changes only if the download is complete, and its SHA-256 starts with `hash_prefix`."""
    from urllib.request import Request, urlopen

    request = Request(url, headers={"User-Agent": "tallow.hub"})
    with urlopen(request, timeout=_SECONDS_OF_SILENCE) as response:
        announced = response.headers.get("Content-Length", "")
        total = int(announced) if announced.isdecimal() else None
        bar = tqdm(total=total, disable=not progress, unit="B", unit_scale=True, unit_divisor=1024)
        with bar, replacing(os.path.expanduser(dst)) as stream:
            digest, size = hashlib.sha256(), 0
            while piece := response.read(1 << 18):
                stream.write(piece)
                digest.update(piece)
                bar.update(len(piece))
                size += len(piece)
            if total is not None and size != total:
                raise RuntimeError(f"the download of {url} ended after {size} of {total} bytes")
            if not digest.hexdigest().startswith((hash_prefix or "").lower()):
                raise RuntimeError(
                    f"invalid hash value: {url} has the SHA-256 {digest.hexdigest()}, which must "
                    f"start with {hash_prefix}"
                )


def _lone_member(path: str) -> zipfile.ZipInfo | None:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        # macOS adds a folder of its own to the archives that it makes.
        files = [each for each in archive.infolist() if not each.is_dir()]
        files = [each for each in files if not each.filename.startswith("__MACOSX/")]
        if len(files) == 1 and not files[0].filename.endswith("/data.pkl"):
            return files[0]
    return None


@contextlib.contextmanager
def _unwrapped(path: str) -> Iterator[str | IO[bytes]]:
    """The file, or the only file in it if it is a zip archive."""
    if _kind_of(path) != _files.ZIP or (member := _lone_member(path)) is None:
        yield path
        return
    with tempfile.TemporaryFile() as copy:
        with _files.naming(path, "a checkpoint"):
            try:
                with zipfile.ZipFile(path) as archive, archive.open(member) as packed:
                    shutil.copyfileobj(packed, copy)
            except (zipfile.BadZipFile, zlib.error, EOFError) as error:
                raise _files.FormatError(f"it is a damaged zip archive ({error})") from None
        copy.seek(0)
        copy.raw.name = f"{path}/{member.filename}"  # type: ignore[attr-defined]
        yield copy


def _kind_of(path: str) -> str | None:
    with _files.reading(path) as stream:
        return _files.recognise(stream.read(_files.HEAD_BYTES))


def _is_failed_download(path: str) -> bool:
    """An error page or the start of an archive, as against data that tallow cannot read."""
    kind = _kind_of(path)
    return kind in _files.NO_DATA or (kind == _files.ZIP and not zipfile.is_zipfile(path))


def load_state_dict_from_url(
    url: str,
    model_dir: FileName | None = None,
    map_location: MapLocation = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool | None = None,
) -> Any:
    """load() on a file that is downloaded once, to `model_dir` or the cache's `checkpoints`.

    With `check_hash`, the file's name ends in a dash, the start of its SHA-256, and an extension.
    The file may be a zip archive that holds one checkpoint.
    """
    name = file_name or os.path.basename(urlparse(url).path)
    if name in ("", ".", ".."):
        raise ValueError(f"load_state_dict_from_url: {url} names no file; give a file_name")
    path = os.path.join(model_dir or os.path.join(get_dir(), "checkpoints"), name)
    hashes = HASH_REGEX.findall(name) if check_hash else []
    is_new = not os.path.exists(path)
    if is_new:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        download_url_to_file(url, path, hashes[-1] if hashes else None, progress)
    try:
        with _unwrapped(path) as checkpoint:
            return serialization.load(checkpoint, map_location, weights_only=weights_only)
    except _files.FormatError:
        if is_new and not hashes and _is_failed_download(path):  # or it would stay for good
            os.unlink(path)
        raise
