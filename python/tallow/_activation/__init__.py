"""`tallow activate`, which makes an environment's torch be tallow.

It adds to site-packages, under names of its own:

| Entry | Job |
| --- | --- |
| tallow_activation.pth | Has Python import the hook as it starts |
| _tallow_activation/tallow_activation.py | A copy of hook.py, which outlives this package |
| _tallow_activation/torch-stubs/ | What editors and type checkers read |
| _tallow_activation/torch/ | Empty sources for the stubs, and the error once tallow is gone |
| torch-VERSION.dist-info | Tells installers that torch is there, unless PyTorch's own does |
"""

import contextlib
import importlib.metadata
import py_compile
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tallow._activation import hook
from tallow._launcher import COMPAT_FOLDER

_PACKAGE = Path(COMPAT_FOLDER).parent
_HOOK = Path(hook.FOLDER, f"{hook.MODULE}.py")

_WITHOUT_TALLOW = f"""raise ModuleNotFoundError(
    "this environment's torch is tallow, which is no longer installed. Install tallow again, "
    "or undo `tallow activate` with `python -m {hook.MODULE}`",
    name="torch",
)
"""


def site_packages() -> Path:
    if sys.prefix == sys.base_prefix and not Path(sys.prefix, "conda-meta").is_dir():
        raise RuntimeError(
            f"{sys.executable} is not in a virtual or conda environment, and other programs may "
            "depend on it. Make one with `python -m venv env` and install tallow there, or use "
            "`tallow run`, which changes nothing"
        )
    return Path(sysconfig.get_path("purelib"))


def is_active() -> bool:
    return Path(sysconfig.get_path("purelib"), hook.START_FILE).exists()


def installed_pytorch() -> str | None:
    """The version of the real PyTorch, if this environment has it."""
    ours = _metadata().metadata["Summary"]
    found = importlib.metadata.distributions(name="torch", path=sys.path[:])
    return next(
        (each.version for each in found if each.metadata.get_all("Summary") != [ours]), None
    )


def _metadata() -> importlib.metadata.Distribution:
    return importlib.metadata.Distribution.at(Path(COMPAT_FOLDER, "torch.egg-info"))


def _public_modules(folder: Path, prefix: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name == "__init__.py" or (path.suffix == ".py" and path.name[0] != "_"):
            yield prefix / path.name
        elif path.is_dir() and path.name[0] != "_":
            yield from _public_modules(path, prefix / path.name)


def _files_for_editors() -> dict[Path, str]:
    """A stub that re-exports each of tallow's modules, since editors do not run the stand-in."""
    files = {}
    for folder in Path(COMPAT_FOLDER, "torch"), _PACKAGE:
        package = folder.relative_to(_PACKAGE.parent)
        for path in _public_modules(folder, Path()):
            module = ".".join((package / path).with_suffix("").parts).removesuffix(".__init__")
            files["torch-stubs" / path.with_suffix(".pyi")] = f"from {module} import *\n"
            files["torch" / path] = ""
    files[Path("torch-stubs/__init__.pyi")] += "\n__version__: str\n"
    return files | {Path("torch/__init__.py"): _WITHOUT_TALLOW}


def _files_for_installers(name: str) -> dict[Path, str]:
    """The record lists only itself, so that installing PyTorch replaces nothing else."""
    metadata = _metadata()
    files = {
        "METADATA": metadata.read_text("") or "",
        "INSTALLER": f"{hook.INSTALLER}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        hook.CONSTRAINTS: f"torch=={metadata.version}\n",
    }
    files["RECORD"] = "".join(f"{name}/{each},,\n" for each in [*files, "RECORD"])
    return {Path(each): text for each, text in files.items()}


def _entries() -> dict[Path, str]:
    """Each file of an activation, with the one that switches it on last."""
    files = {hook.FOLDER / path: text for path, text in _files_for_editors().items()}
    files[_HOOK] = Path(hook.__file__).read_text(encoding="utf-8")
    if installed_pytorch() is None:
        name = f"torch-{_metadata().version}.dist-info"
        files |= {name / path: text for path, text in _files_for_installers(name).items()}
    return files | {Path(hook.START_FILE): f"{hook.FOLDER}\nimport {hook.MODULE}\n"}


def activate() -> None:
    """Writes everything aside, then moves it into place. A failure leaves things as they were."""
    site, files = site_packages(), _entries()
    aside = Path(tempfile.mkdtemp(prefix=hook.ASIDE, dir=site))
    try:
        for path, text in files.items():
            (aside / "new" / path).parent.mkdir(parents=True, exist_ok=True)
            (aside / "new" / path).write_text(text, encoding="utf-8")
        # Or every start would compile it, where Python cannot or may not write bytecode.
        py_compile.compile(str(aside / "new" / _HOOK), dfile=str(site / _HOOK))
        moves = [(Path(site, name), aside / name) for name in hook.entries_in(str(site))]
        names = dict.fromkeys(path.parts[0] for path in files)
        moves += [(aside / "new" / name, site / name) for name in names]
        with contextlib.ExitStack() as undo:
            for source, target in moves:
                source.rename(target)
                undo.callback(target.rename, source)
            undo.pop_all()
    finally:
        shutil.rmtree(aside, ignore_errors=True)


def deactivate() -> bool:
    """Whether there was anything to remove."""
    return hook.remove_from(sysconfig.get_path("purelib"))
