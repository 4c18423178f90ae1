"""The pins, the installed libraries and the manual agree."""

import importlib.metadata
import re
from pathlib import Path

HERE = Path(__file__).resolve().parent
TESTED, IMPORTED = (
    dict(re.findall(r"^([\w.-]+)==(\S+)$", part, re.MULTILINE))
    for part in (HERE / "requirements.txt").read_text().split("# What those import")
)


def test_the_pinned_versions_are_the_ones_that_run():
    pins = TESTED | IMPORTED
    assert {name: importlib.metadata.version(name) for name in pins} == pins


def test_the_manual_lists_the_tested_libraries():
    page = (HERE.parents[1] / "docs" / "libraries.md").read_text()
    assert dict(re.findall(r"^\| `([\w.-]+)` \| (\d\S*) \|", page, re.MULTILINE)) == TESTED
