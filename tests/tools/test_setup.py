"""Set-up, on a PATH of stand-ins so that it installs nothing, and downloads, from loopback."""

import functools
import gzip
import hashlib
import http.server
import shutil
import threading

import pytest


@pytest.fixture
def setup_lint(tmp_path, root, run):
    """Sets up the lint group where only `missing` is missing. Also returns apt's calls."""

    def setup_lint(missing, user=0, has_apt=True, may_sudo=False):
        log = tmp_path / "apt.log"
        log.touch()
        programs = dict.fromkeys({"clang", "clang-format", "clang-tidy"} - missing, "read -r line")
        programs |= {"id": f"echo {user}", "sudo": 'shift; "$@"' if may_sudo else "exit 1"}
        if has_apt:
            programs["apt-get"] = f'echo "$*" >> {log}'
        for name, body in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        for name in ("bash", "env"):
            (tmp_path / name).symlink_to(shutil.which(name))
        result = run(root / "tools/setup.sh", "packages", "lint", env={"PATH": str(tmp_path)})
        return result, log.read_text().splitlines()

    return setup_lint


def test_setup_is_silent_when_nothing_is_missing(setup_lint):
    result, calls = setup_lint(set(), user=1000)
    assert (result.returncode, result.stderr, calls) == (0, "", [])


@pytest.mark.parametrize("rights", [{"user": 0}, {"user": 1000, "may_sudo": True}])
def test_setup_installs_only_what_is_missing_and_says_so(setup_lint, rights):
    result, calls = setup_lint({"clang-tidy"}, **rights)
    assert (result.returncode, result.stderr) == (0, "setup: installing with apt: clang-tidy\n")
    assert calls == ["-qq update", "-qq install -y --no-install-recommends clang-tidy"]


def test_without_the_right_setup_prints_the_one_command(setup_lint):
    result, calls = setup_lint({"clang-tidy", "clang-format"}, user=1000)
    assert (result.returncode, calls) == (1, [])
    command = result.stderr.splitlines()[-1].strip()
    assert command.startswith("sudo ") and command.endswith("clang-format clang-tidy'")


def test_without_apt_setup_names_what_is_missing(setup_lint):
    result, _ = setup_lint({"clang-tidy"}, has_apt=False)
    assert result.returncode == 1
    assert "equivalents of Debian's clang-tidy" in result.stderr


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def download(tmp_path, root, run, site, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    checksums = tmp_path / "checksums"
    checksums.write_text(f"{hashlib.sha256(b'pixels').hexdigest()}  images\n")
    return lambda: run(root / "tools/download.sh", site[1], checksums, tmp_path / "data")


def test_a_file_is_downloaded_once_and_again_if_it_is_damaged(tmp_path, site, download):
    (site[0] / "images.gz").write_bytes(gzip.compress(b"pixels"))
    assert "downloading" in download().stderr
    assert download().stderr == ""
    (tmp_path / "data/images.gz").write_bytes(b"")
    assert download().returncode == 0
    assert gzip.decompress((tmp_path / "data/images.gz").read_bytes()) == b"pixels"


@pytest.mark.parametrize(
    ("served", "complaint"),
    [
        (gzip.compress(b"others", mtime=0), "has the SHA-256"),
        (gzip.compress(b"pixels", mtime=0)[:-2], "has the SHA-256"),
        (None, "404"),
    ],
    ids=["wrong", "truncated", "absent"],
)
def test_a_bad_download_fails_and_leaves_no_file(tmp_path, site, download, served, complaint):
    if served:
        (site[0] / "images.gz").write_bytes(served)
    result = download()
    assert result.returncode != 0 and complaint in result.stderr
    assert list((tmp_path / "data").iterdir()) == []


def test_a_named_folder_comes_first_and_a_mirror_is_checked(tmp_path, root, run, site, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("FASHION_MNIST_URL", site[1])
    script = root / "tools/fashion_mnist_data.sh"
    assert run(script, tmp_path / "data", "my data").stdout == "my data\n"
    (site[0] / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(b"not the images"))
    result = run(script, tmp_path / "data")
    assert (result.returncode, result.stdout) == (1, "")
    assert "t10k-images-idx3-ubyte has the SHA-256" in result.stderr
