"""The public names are those that tests/api records, and the C reference follows the headers."""

import sys

import pytest
from c_programs import BUILD, ROOT

RECORDED = ROOT / "tests" / "api"
REFERENCE = ROOT / "docs" / "reference"


def names(path):
    return set(path.read_text().splitlines())


def pages(folder):
    return {page.name: page.read_text() for page in folder.iterdir()}


@pytest.fixture(scope="module")
def present(tmp_path_factory, succeed):
    folder = tmp_path_factory.mktemp("api")
    succeed(sys.executable, ROOT / "tools/record_api.py", BUILD, folder)
    return folder


@pytest.mark.parametrize("file", ["libtallow.txt", "libtallow-io.txt", "python.txt"])
def test_the_public_names_are_the_recorded_ones(present, file):
    now, recorded = names(present / file), names(RECORDED / file)
    gone, new = sorted(recorded - now), sorted(now - recorded)
    assert not gone, (
        f"{gone} are gone or changed. What was released must keep working, so a signature may "
        "only gain optional parameters. If that holds, run `make api`."
    )
    assert not new, f"{new} are new. If they are meant to be public for good, run `make api`."


def test_the_reference_is_what_the_headers_give(tmp_path, succeed):
    succeed(sys.executable, ROOT / "tools/write_reference.py", tmp_path)
    stale = sorted({name for name, _ in pages(tmp_path).items() ^ pages(REFERENCE).items()})
    assert not stale, f"{stale} in docs/reference differ from the headers. Run `make api`."


def test_the_reference_has_a_heading_for_each_exported_symbol():
    lines = "".join(pages(REFERENCE).values()).splitlines()
    headed = {word.strip("`,") for line in lines if line.startswith("## ") for word in line.split()}
    assert (
        names(RECORDED / "libtallow.txt") | names(RECORDED / "libtallow-io.txt")
    ) - headed == set()
