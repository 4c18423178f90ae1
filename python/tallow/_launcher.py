"""Makes tallow stand in for PyTorch.

The folder `_compat` holds a package named torch. With that folder on PYTHONPATH, every Python
process started from here on finds it ahead of an installed PyTorch, however it was started. The
metadata beside it is an egg-info file, because a dist-info folder would be left out of the wheel.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from tallow import _types

COMPAT_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_compat")


def set_environment(cpu: bool) -> None:
    """Has the processes that this one starts take tallow for torch."""
    given = os.environ.get("PYTHONPATH")
    others = [entry for entry in given.split(os.pathsep) if entry != COMPAT_FOLDER] if given else []
    os.environ["PYTHONPATH"] = os.pathsep.join([COMPAT_FOLDER, *others])
    if cpu:
        os.environ["TALLOW_CUDA_IS_CPU"] = "1"


def install_as_torch(*, cpu: bool = False) -> None:
    """Makes `import torch` give tallow, here and in the processes started from here.

    Call it before anything imports torch. With `cpu`, the device "cuda" means the CPU.
    """
    present = sys.modules.get("torch")
    if present is not None and getattr(present, "__path__", None) != [f"{COMPAT_FOLDER}/torch"]:
        raise RuntimeError(
            f"install_as_torch: {present!r} is imported already. Call this before anything "
            "imports torch; in a notebook, restart the kernel first"
        )
    set_environment(cpu)
    if cpu:
        _types.cuda_is_cpu = True
    if COMPAT_FOLDER not in sys.path:
        sys.path.insert(0, COMPAT_FOLDER)
    importlib.import_module("torch")


def interpreter_options() -> list[str]:
    """The options that this interpreter was started with, such as -u in `python -u -m tallow`."""
    options = sys.orig_argv[1 : -len(sys.argv)]
    if options and options[-1].startswith("-") and options[-1].endswith("m"):
        options[-1] = options[-1].removesuffix("m")
    return [option for option in options if option != "-"]


def _find_command(name: str) -> str | None:
    """A console script of this environment, or a program on PATH, unless Python can run `name`."""
    import shutil
    import sysconfig

    is_pythons = os.path.isfile(name) or os.path.isfile(os.path.join(name, "__main__.py"))
    if is_pythons or name.startswith("-") or name.endswith(".py") or os.sep in name:
        return None
    return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)


def command_for(program: Sequence[str]) -> list[str]:
    """A command written in Python runs in this interpreter, which is sure to have tallow."""
    python = [sys.executable, *interpreter_options()]
    if (path := _find_command(program[0])) is None:
        return [*python, *program]
    with open(path, "rb") as file:
        first_line = file.readline(512)
    is_python = first_line.startswith(b"#!") and b"python" in first_line
    return [*(python if is_python else []), path, *program[1:]]


def become(command: Sequence[str]) -> NoReturn:
    """Replaces this process, so that signals, exit codes and tracebacks are the command's own."""
    sys.stdout.flush()
    sys.stderr.flush()
    os.execv(command[0], list(command))
