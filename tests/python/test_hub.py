import hashlib
import http.server
import io
import pickle
import threading
import urllib.error
import zipfile

import pytest

import tallow
from tallow import hub
from tar_checkpoint import CHECKPOINT


def file_of(value):
    stream = io.BytesIO()
    tallow.save(value, stream)
    return stream.getvalue()


def zip_of(entries):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in entries.items():
            archive.writestr(name, contents)
    return stream.getvalue()


WEIGHTS = file_of({"w": tallow.ones(2)})
NAME = f"net-{hashlib.sha256(WEIGHTS).hexdigest()[:8]}.pth"
FILES = {"/page.pth": b"<html>Sign in</html>", "/model.pth": file_of(tallow.nn.ReLU())}
FILES |= {
    "/half.pth": WEIGHTS[:200],
    "/tar.pth": CHECKPOINT,
    "/one.zip": zip_of({"net/": "", "net/../../w.pth": WEIGHTS}),
    "/two.zip": zip_of({"a.pth": WEIGHTS, "b.pth": WEIGHTS}),
    "/other.h5": b"\x89HDF" + bytes(99),
}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        contents = FILES.get(self.path, WEIGHTS)
        self.send_response(404 if self.path == "/absent.pth" else 200)
        self.send_header("Content-Length", len(contents) + (self.path == "/cut.pth"))
        self.end_headers()
        self.wfile.write(contents)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_weights_are_downloaded_once(server, tmp_path):
    for load in (hub.load_state_dict_from_url, tallow.utils.model_zoo.load_url):
        assert load(f"{server.url}/{NAME}?x=1", check_hash=True)["w"].tolist() == [1, 1]
    assert len(server.requests) == 1 and (tmp_path / "hub" / "checkpoints" / NAME).exists()


@pytest.mark.parametrize(
    ("name", "error", "text"),
    [
        ("net-0123abcd.pth", RuntimeError, "must start with 0123abcd"),
        ("cut.pth", RuntimeError, "ended after"),
        ("half.pth", RuntimeError, "truncated"),
        ("page.pth", RuntimeError, "HTML"),
        ("absent.pth", urllib.error.HTTPError, "404"),
    ],
)
def test_a_bad_download_leaves_nothing_in_the_cache(server, tmp_path, name, error, text):
    with pytest.raises(error, match=text):
        hub.load_state_dict_from_url(f"{server.url}/{name}", check_hash=True)
    assert not list((tmp_path / "hub" / "checkpoints").iterdir())


def test_a_tar_checkpoint_and_a_zipped_one_load(server, tmp_path):
    for _ in range(2):
        assert hub.load_state_dict_from_url(f"{server.url}/tar.pth")["view"].tolist() == [3, 4]
        assert hub.load_state_dict_from_url(f"{server.url}/one.zip")["w"].tolist() == [1, 1]
    assert len(server.requests) == 2 and not list(tmp_path.rglob("w.pth"))


@pytest.mark.parametrize("name", ["two.zip", "other.h5"])
def test_a_good_download_that_is_no_checkpoint_is_kept(server, tmp_path, name):
    with pytest.raises(RuntimeError, match=name):
        hub.load_state_dict_from_url(f"{server.url}/{name}")
    assert (tmp_path / "hub" / "checkpoints" / name).read_bytes() == FILES[f"/{name}"]


def test_a_bad_download_leaves_the_old_file(server, tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(RuntimeError, match="invalid hash"):
        hub.download_url_to_file(f"{server.url}/{NAME}", tmp_path / "file", "0123")
    assert (tmp_path / "file").read_bytes() == b"old"


def test_a_download_runs_no_code_unless_trusted(server):
    with pytest.raises(pickle.UnpicklingError, match="ReLU"):
        hub.load_state_dict_from_url(f"{server.url}/model.pth")
    model = hub.load_state_dict_from_url(f"{server.url}/model.pth", weights_only=False)
    assert isinstance(model, tallow.nn.ReLU)


def test_entry_points_come_from_a_folder_or_the_cache_and_never_from_a_download(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(hub, "_hub_dir", str(tmp_path))
    folder = tmp_path / "owner_models_main"
    folder.mkdir()
    (folder / "hubconf.py").write_text("def _hidden(): pass\ndef one():\n 'Gives 1.'\n return 1")
    for repository in folder, "owner/models", "owner/models:main":
        assert hub.list(repository) == ["one"] and hub.help(repository, "one") == "Gives 1."
    assert hub.load("owner/models", "one") == 1
    for repository, options in ("owner/models:v2", {}), ("owner/models", {"force_reload": True}):
        with pytest.raises(NotImplementedError, match='source="local"'):
            hub.load(repository, "one", **options)
    (folder / "hubconf.py").write_text("dependencies = ['no_such_package']")
    with pytest.raises(RuntimeError, match="missing dependencies: no_such_package"):
        hub.list(folder)
