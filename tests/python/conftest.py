import contextlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import tallow

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def build_module(tmp_path_factory):
    """Compiles one of tests/modules, so that the tests serve an installed package too."""
    folder = tmp_path_factory.mktemp("modules")

    def build(name):
        path = folder / f"tallow_{name}.so"
        if not path.exists():
            compiler = shlex.split(os.environ.get("CC", "cc"))
            flags = ["-shared", "-fPIC", f"-I{ROOT}/include", f"-I{ROOT}/src"]
            source = ROOT / "tests" / "modules" / f"{name}.c"
            subprocess.run([*compiler, *flags, source, "-o", path], check=True)
        return str(path)

    return build


@pytest.fixture(scope="session")
def sealed(build_module):
    """A device whose memory the host cannot touch: reading it directly crashes."""
    tallow.backends.load_module(build_module("sealed"))
    return tallow.device("sealed")


@pytest.fixture
def settings():
    """Changes a setting for the rest of the test: `settings(getter, setter, value)`."""
    with contextlib.ExitStack() as stack:

        def change(getter, setter, value):
            stack.callback(setter, getter())
            setter(value)

        yield change


@pytest.fixture
def guarded(settings):
    """Fences what kernels write, and fills new memory with NaN."""
    settings(tallow.backends.is_guarded, tallow.backends.set_guard, True)


@pytest.fixture(params=["", "onednn"], ids=["native", "onednn"])
def either_backend(request, settings):
    """Runs the test on the native convolutions, and again with oneDNN preferred."""
    backends = tallow.backends
    settings(backends.get_conv_algorithm, backends.set_conv_algorithm, request.param)


@pytest.fixture
def run_python():
    """Runs an interpreter of its own, whose only settings are the keyword arguments."""

    def run(*arguments, **variables):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("TALLOW_")}
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, env=inherited | variables, capture_output=True, text=True, timeout=120
        )

    return run
