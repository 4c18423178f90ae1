"""The sdist, and building it with this system's compiler and libraries."""

import sys
import tarfile

import pytest
from environments import ROOT, TRAINING, Environment, succeed

TYPED = "import torch.nn.functional as F, torch; reveal_type(F.relu(torch.ones(1)))"


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    succeed(sys.executable, "-m", "build", "--sdist", "-o", folder, folder=ROOT)
    return next(folder.iterdir())


def test_it_holds_the_checkout_and_nothing_that_git_ignores(sdist):
    listed = succeed("git", "ls-files", "--cached", "--others", "--exclude-standard", folder=ROOT)
    with tarfile.open(sdist) as archive:
        held = {name.partition("/")[2] for name in archive.getnames()}
    assert held == {"PKG-INFO", *listed.splitlines()}


def test_it_installs_and_trains(sdist, tmp_path):
    environment = Environment(tmp_path)
    # As deep in the sources as the Makefile's own folder, so that a compiler cache serves both.
    environment.install("--no-cache-dir", "-Cbuild-dir=build/release", sdist)
    environment.run(environment.python, "-c", TRAINING)
    assert "module onednn: oneDNN" in environment.tallow("info")
    assert environment.installed_bytes() < 15e6

    environment.check_standing_in_for_torch()
    check = [sys.executable, "-m", "mypy", "--python-executable=env/bin/python", "-c", TYPED]
    assert 'type is "tallow._C.Tensor"' in environment.run(*check)
