"""A save is a rename, unless that would part the file from something; then it is a copy."""

import errno
import fcntl
import mmap
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tallow
from tallow.safetensors import save_file


@pytest.fixture(params=[tallow.save, save_file])
def save(request):
    return lambda count, path: request.param({"w": tallow.full((count,), count)}, path)


@pytest.fixture
def path(tmp_path):
    tallow.save({"w": tallow.full((5000,), 5000)}, tmp_path / "model")
    return tmp_path / "model"


def count_in(source):
    values = tallow.load(source)["w"]
    assert (values == len(values)).all()
    return len(values)


def test_a_file_that_nothing_is_tied_to_is_replaced_in_one_step(save, path):
    inode = path.stat().st_ino
    path.chmod(0o640)
    save(3, path)
    assert path.stat().st_ino != inode and path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("count", [3, 9000])
def test_a_hard_link_and_an_open_descriptor_see_the_new_contents(save, path, count):
    with path.open("rb") as held:
        save(count, path)
        assert count_in(held) == count
    os.link(path, path.with_name("twin"))
    save(count + 1, path)
    assert count_in(path.with_name("twin")) == count + 1
    assert sorted(os.listdir(path.parent)) == ["model", "twin"]


@pytest.mark.parametrize("make", [tempfile.TemporaryFile, tempfile.NamedTemporaryFile])
@pytest.mark.parametrize("folder", ["/dev/fd", "/proc/self/fd"])
def test_the_path_of_a_descriptor_leads_to_its_file(save, make, folder, tmp_path):
    with make(dir=tmp_path) as file:
        save(3, f"{folder}/{file.fileno()}")
        assert count_in(file) == 3
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(("mode", "seen"), [("r+b", 3), ("rb", 5000)])
def test_another_process_sees_the_change_unless_it_is_only_reading(save, path, mode, seen):
    with path.open(mode) as file:
        child = subprocess.Popen(
            [sys.executable, "-c", "input(); open(1, 'wb').write(open(2, 'rb').read())"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=file,
        )
    save(3, path)
    path.with_name("seen").write_bytes(child.communicate(b"\n")[0])
    assert count_in(path.with_name("seen")) == seen


def test_a_pipe_and_a_device_are_written_directly(save, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(count_in, tmp_path / "pipe")
        save(50_000, tmp_path / "pipe")
        assert loading.result() == 50_000
    with pytest.raises(OSError, match="No space"):
        save(3, "/dev/full")


def test_a_link_to_a_file_that_is_yet_to_be_made_stays_a_link(save, tmp_path):
    (tmp_path / "link").symlink_to("model")
    save(3, tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and count_in(tmp_path / "model") == 3


def test_a_failure_before_the_copy_loses_nothing(path, monkeypatch):
    def fill_disk(descriptor, start, count):
        os.ftruncate(descriptor, start + 1)
        raise OSError(errno.ENOSPC, "No space left on device")

    old = path.read_bytes()
    with path.open("rb"):
        with pytest.raises(TypeError, match="pickle"):
            tallow.save([1, (each for each in ())], path, _use_new_zipfile_serialization=False)
        monkeypatch.setattr(os, "posix_fallocate", fill_disk)
        with pytest.raises(OSError, match="No space.*model"):
            tallow.save(tallow.ones(99_999), path)
    assert path.read_bytes() == old


def test_ctrl_c_during_the_copy_leaves_a_whole_file(save, path, monkeypatch):
    def interrupt(descriptor, data, offset):
        monkeypatch.undo()
        os.pwrite(descriptor, data[:9], offset)
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "pwrite", interrupt)
    with path.open("rb"), pytest.raises(KeyboardInterrupt):
        save(3, path)
    assert count_in(path) == 3


def test_a_mount_point_is_written_in_place(save, path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(os, "replace", refuse)
    save(3, path)
    assert count_in(path) == 3 and os.listdir(path.parent) == ["model"]


@pytest.mark.parametrize("folder_mode", [0o555, 0o777, 0o1777])
def test_a_writable_file_keeps_its_owner_in_any_folder(run_python, folder_mode):
    """Root saves another user's file, and then a third user does."""
    script = """if True:
        import os, sys, tallow.serialization
        tallow.save(1, sys.argv[1])
        if os.getuid() == 0:
            os.setgid(2)
            os.setuid(2)
        tallow.save(2, sys.argv[1])"""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model")
        tallow.save(0, path)
        owner = (1, 1) if os.getuid() == 0 else (os.getuid(), os.getgid())
        os.chown(path, *owner)
        os.chmod(path, 0o666)
        os.chmod(folder, folder_mode)
        assert run_python("-c", script, path).stderr == ""
        assert (os.stat(path).st_uid, os.stat(path).st_gid) == owner
        assert tallow.load(path) == 2 and os.listdir(folder) == ["model"]


@pytest.mark.parametrize("is_held", [False, True])
def test_mapped_tensors_keep_their_values(save, path, is_held):
    mapped = tallow.load(path, mmap=True)["w"]
    mapped[0] = 0
    with path.open("rb") if is_held else open(os.devnull, "rb") as held:
        save(3, path)
        assert count_in(held if is_held else path) == 3
    assert mapped.tolist() == [0] + [5000] * 4999


def test_a_mapped_file_that_the_program_has_emptied_can_be_saved_again(save, path):
    mapped = tallow.load(path, mmap=True)["w"]
    with path.open("wb"):
        save(3, path)
    assert count_in(path) == 3 and not mapped.any()


def test_a_file_that_the_program_has_mapped_is_not_cut_from_under_it(save, path):
    old = path.read_bytes()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
        save(3, path)
        assert count_in(path) == 3 and mapped[:] == old


def test_the_programs_own_lock_does_not_hold_up_a_save_or_a_load(save, path):
    with path.open("r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        assert count_in(path) == 5000
        fcntl.lockf(file, fcntl.LOCK_EX)
        save(3, path)
        assert count_in(file) == 3


@pytest.mark.parametrize("is_linked", [False, True])
def test_saves_and_loads_at_once_see_whole_files(save, path, is_linked):
    if is_linked:
        os.link(path, path.with_name("twin"))

    def work(count):
        for _ in range(10):
            save(count, path)
            assert count_in(path) in counts

    counts = [100_000, 200_000, 300_000]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, counts))


def test_a_checkpoint_saved_during_training_loads(path):
    weight, is_done = tallow.zeros(1 << 22), threading.Event()

    def train():
        while not is_done.is_set():
            weight.add_(1)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(train)
        try:
            for _ in range(5):
                tallow.save(weight, path)
                assert tallow.load(path).shape == weight.shape
        finally:
            is_done.set()


def test_a_mask_with_255_for_true_can_be_loaded_again(path):
    mask = tallow.from_numpy(np.array([0, 255], np.uint8).view(bool))
    save_file({"mask": mask, "one": mask[1]}, path)
    assert [each.tolist() for each in tallow.load(path).values()] == [[False, True], True]
