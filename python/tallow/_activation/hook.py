"""What Python imports as it starts in an activated environment. Run as a program, it deactivates.

A copy of this file stays when tallow is upgraded or removed, so it looks for tallow only when torch
is imported. It loads nothing at start-up that Python has not loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder

MODULE = "tallow_activation"
START_FILE = f"{MODULE}.pth"
FOLDER = f"_{MODULE}"
ASIDE = f".{MODULE}-"
INSTALLER = "tallow activate"
CONSTRAINTS = "constraints.txt"


def _records_in(site: str) -> list[str]:
    """The dist-info folders that activation wrote. PyTorch's own have another installer."""

    def is_ours(name: str) -> bool:
        try:
            with open(os.path.join(site, name, "INSTALLER"), "rb") as file:
                return file.read().strip() == INSTALLER.encode()
        except OSError:
            return False

    return [name for name in os.listdir(site) if name.startswith("torch-") and is_ours(name)]


def entries_in(site: str) -> list[str]:
    """What activation has put there, in the order in which it is safe to remove."""
    names = [START_FILE, *_records_in(site), FOLDER]
    return [name for name in names if os.path.lexists(os.path.join(site, name))]


def remove_from(site: str) -> bool:
    import shutil

    if not os.path.isdir(site):
        return False
    names = entries_in(site)
    for name in [*names, *(each for each in os.listdir(site) if each.startswith(ASIDE))]:
        (os.remove if name == START_FILE else shutil.rmtree)(os.path.join(site, name))
    return bool(names)


def _own_site() -> str:
    return os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def _compat_folder() -> str | None:
    import importlib.util

    tallow = importlib.util.find_spec("tallow")
    if tallow is None or tallow.origin is None:
        return None
    return os.path.join(os.path.dirname(tallow.origin), "_compat")


def _constrain_pip() -> None:
    """Has `pip install` choose releases that accept this torch, and fail rather than fetch PyTorch.

    PIP_CONSTRAINT or a pip.conf would replace the constraints that the user has configured.
    """
    folder, program = os.path.split(sys.argv[0])
    name = os.path.basename(folder) if program == "__main__.py" else program.rstrip("0123456789.")
    if name != "pip" or "install" not in sys.argv:
        return
    after = sys.argv.index("install") + 1
    is_command = after == 2 or sys.argv[1].startswith("-")
    is_elsewhere = any(word.partition("=")[0] == "--python" for word in sys.argv)
    if is_elsewhere or not is_command:
        return
    for record in _records_in(_own_site()):
        sys.argv.insert(after, f"--constraint={os.path.join(_own_site(), record, CONSTRAINTS)}")


class Finder:
    """Finds tallow's torch and its metadata ahead of an installed PyTorch's."""

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> "ModuleSpec | None":
        if name == "pip._internal":
            _constrain_pip()
        if name not in ("torch", "functorch") or not (folder := _compat_folder()):
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, [folder])

    def find_distributions(
        self, context: "DistributionFinder.Context | None" = None
    ) -> "list[Distribution]":
        """Installers search one folder at a time, and must see what is really there."""
        if context and context.name == "torch" and context.path is sys.path:
            from importlib.metadata import Distribution

            if folder := _compat_folder():
                return [Distribution.at(os.path.join(folder, "torch.egg-info"))]
        return []


if __name__ == MODULE:
    sys.meta_path.insert(0, Finder())
elif __name__ == "__main__":
    remove_from(_own_site())
