"""Whatever interrupts a save, the old file stays whole and the failure is not hidden."""

import errno
import io
import os
import signal

import pytest

import tallow
from tallow import _replacing
from tallow.safetensors import save_file

SAVERS = {
    "zip": "tallow.save(tensors, 'model')",
    "legacy": "tallow.save(tensors, 'model', _use_new_zipfile_serialization=False)",
    "safetensors": "tallow.safetensors.save_file(tensors, 'model')",
}


@pytest.mark.parametrize("saver", SAVERS)
def test_a_process_that_is_killed_midway_leaves_the_old_file(saver, run_python, tmp_path):
    (tmp_path / "model").write_bytes(b"old")
    script = f"""if True:
        import os, resource, signal, tallow.safetensors, tallow.serialization
        os.chdir({str(tmp_path)!r})
        tensors = {{"w": tallow.ones(100_000)}}
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        {SAVERS[saver]}"""
    assert run_python("-c", script).returncode == -signal.SIGXFSZ
    assert (tmp_path / "model").read_bytes() == b"old"
    if (nameless := _replacing._nameless_file(tmp_path)) is not None:
        os.close(nameless)
    assert len(os.listdir(tmp_path)) == 1 + (nameless is None)


def test_a_protected_file_is_not_replaced(tmp_path, monkeypatch):
    path = tmp_path / "best.pt"
    path.write_bytes(b"old")
    path.chmod(0o444)
    if os.geteuid() == 0:  # who may write to anything
        monkeypatch.setattr(os, "access", lambda name, *_, **__: os.stat(name).st_mode & 0o200)
    for save in (tallow.save, save_file):
        with pytest.raises(PermissionError, match="best.pt"):
            save({}, path)
    assert path.read_bytes() == b"old"


def test_a_file_system_without_nameless_files_or_permissions_serves(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EOPNOTSUPP, "not supported")

    monkeypatch.setattr(os, "open", refuse)
    monkeypatch.setattr(os, "fchmod", refuse)
    for value in (1, 2):
        tallow.save(value, tmp_path / "model")
    with pytest.raises(TypeError, match="pickle"):
        tallow.save((each for each in ()), tmp_path / "model")
    assert tallow.load(tmp_path / "model") == 2 and os.listdir(tmp_path) == ["model"]


class FillingDisk(io.RawIOBase):
    """As an unbuffered file does, it takes what fits and fails only at the next write."""

    room = 10_000

    def write(self, data):
        if not self.room:
            raise OSError(errno.ENOSPC, "No space left on device")
        taken = min(len(data), self.room)
        self.room -= taken
        return taken


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_full_disk_behind_an_unbuffered_file_is_reported(is_zip):
    with pytest.raises(OSError, match="No space"):
        tallow.save(tallow.ones(10_000), FillingDisk(), _use_new_zipfile_serialization=is_zip)


def test_a_folder_that_is_yet_to_be_made_does_not_become_a_file(tmp_path):
    with pytest.raises(IsADirectoryError, match="checkpoints/"):
        tallow.save(1, f"{tmp_path}/checkpoints/")
    assert not os.listdir(tmp_path)


def test_a_text_file_or_a_misspelt_option_is_named():
    with pytest.raises(TypeError, match="binary file, but got StringIO"):
        tallow.save(1, io.StringIO())
    with pytest.raises(TypeError, match="load: .*'weight_only'"):
        tallow.load("model.pt", weight_only=True)
