"""The tables of tallow._lazy agree with the imports that type checkers see."""

import ast
import importlib
import sys
from pathlib import Path

import pytest

import tallow
from tallow import _lazy

ROOT = Path(_lazy.__file__).resolve().parent
TREES = {
    ".".join(["tallow", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): ast.parse(text)
    for path in sorted(ROOT.rglob("*.py"))
    if "_lazy.loader(" in (text := path.read_text(encoding="utf-8"))
}


def homes_in(statements):
    return {
        alias.asname or alias.name: each.module
        for each in statements
        if isinstance(each, ast.ImportFrom)
        for alias in each.names
    }


def deferred_in(tree):
    blocks = [each for each in tree.body if isinstance(each, ast.If)]
    return homes_in(
        line for each in blocks if ast.unparse(each.test) == "TYPE_CHECKING" for line in each.body
    )


def test_the_table_has_only_packages_that_use_it():
    assert set(_lazy.DEFERRED) <= set(TREES)


@pytest.mark.parametrize("package", TREES)
def test_the_deferred_names_are_those_imported_for_type_checkers(package):
    homes = deferred_in(TREES[package])
    assert _lazy.homes_of(package) == homes
    module = importlib.import_module(package)
    assert set(homes) <= set(dir(module))
    for name, home in homes.items():
        assert getattr(module, name) is getattr(importlib.import_module(home), name)


@pytest.mark.parametrize("package", TREES)
def test_a_star_import_gives_tallows_names_and_hides_no_standard_module(package):
    module = importlib.import_module(package)
    exported = set(module.__all__)
    for name, home in (homes_in(TREES[package].body) | deferred_in(TREES[package])).items():
        hides = home == package and name in sys.stdlib_module_names
        if hides or not home.startswith("tallow"):
            assert name not in exported
        elif "__all__" not in vars(module) and name[0] not in "_*":
            assert name in exported


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(tallow, "no_such_name")
