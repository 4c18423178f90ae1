import json
import shlex
import subprocess
import sys

import pytest

HEADERS = ["base/a.h", "cpu/a.h", "device/a.h", "ops/a.h", "io/a.h"]


@pytest.fixture
def check(tmp_path, root, run):
    def check(source, line):
        files = {f"src/{header}": "" for header in HEADERS} | {source: f"\n{line}\n"}
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return run(sys.executable, root / "tools/check_layers.py", tmp_path)

    return check


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("src/ops/x.c", '#include "device/a.h"'),
        ("src/device/x.c", '#include "cpu/a.h"'),
        ("src/base/x.c", "#include <tallow/tallow.h>"),
        ("src/io/x.c", '#include "io/a.h"'),
    ],
)
def test_a_layer_may_include_those_beneath_it(check, source, line):
    assert check(source, line).returncode == 0


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("src/base/x.c", '#include "ops/a.h"'),
        ("src/cpu/conv/x.h", "#  include <device/a.h>"),
        ("src/base/x.c", '#include "../ops/a.h"'),
        ("src/ops/x.c", '#include "cpu/a.h"'),
        ("src/io/x.c", '#include "base/a.h"'),
        ("include/tallow/x.h", '#include "base/a.h"'),
        ("examples/x.c", '#include "../src/base/a.h"'),
    ],
)
def test_any_other_include_is_reported_with_its_line(check, source, line):
    result = check(source, line)
    assert result.returncode == 1
    assert result.stdout.startswith(f"{source}:2: ")


def test_a_new_folder_must_be_given_its_place(check):
    result = check("src/extras/x.c", "")
    assert result.returncode == 1
    assert "src/extras: is not one of the layers" in result.stdout


@pytest.mark.parametrize(
    ("source", "is_in_place"),
    [("math/exp.c", True), ("math.c", True), ("loss/exp.c", False), ("exp.c", False)],
)
def test_an_operator_lives_in_the_folder_of_its_header(check, source, is_in_place):
    check("include/tallow/math.h", "TL_API tl_tensor *tl_exp(tl_tensor *input);")
    check("src/ops/loss/caller.c", "void tl_helper(void)\n{\n    tl_exp(NULL);\n}")
    result = check(f"src/ops/{source}", "tl_tensor *tl_exp(tl_tensor *input)\n{\n}")
    assert result.returncode == (0 if is_in_place else 1)
    complaint = f"src/ops/{source}: tl_exp of math.h belongs in src/ops/math\n"
    assert is_in_place or result.stdout == complaint


@pytest.fixture
def check_symbols(tmp_path, root, run):
    """Builds a tree in which src/ops defines tl_add and tl_mul, and `caller` calls tl_add."""

    def check(caller, listed):
        files = {
            "src/autograd/operators.h": "".join(f"void {name}(void);\n" for name in listed),
            "src/ops/add.c": "void tl_add(void) {}\nvoid tl_mul(void) {}\n",
            caller: "void tl_add(void);\nvoid caller(void) { tl_add(); }\n",
        }
        entries = []
        for name, text in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            if path.suffix == ".c":
                command = ["cc", "-o", f"{path.stem}.o", "-c", str(path)]
                subprocess.run(command, cwd=tmp_path, check=True)
                entries.append(
                    {"directory": str(tmp_path), "command": shlex.join(command), "file": str(path)}
                )
        (tmp_path / "compile_commands.json").write_text(json.dumps(entries))
        result = run(sys.executable, root / "tools/check_layers.py", tmp_path, "--build", tmp_path)
        return result.returncode, result.stdout.strip()

    return check


@pytest.mark.parametrize(
    ("caller", "listed"), [("src/nn/x.c", []), ("src/autograd/x.c", ["tl_add"])]
)
def test_a_call_may_go_downwards_or_be_listed(check_symbols, caller, listed):
    assert check_symbols(caller, listed) == (0, "The sources respect the layers.")


@pytest.mark.parametrize("place", ["src/autograd", "src/tensor"])
def test_a_call_that_no_include_shows_is_reported(check_symbols, place):
    complaint = f"{place}/x.c: {place} may not use tl_add of src/ops"
    assert check_symbols(f"{place}/x.c", []) == (1, complaint)


def test_the_list_holds_only_operators_that_autograd_calls(check_symbols):
    complaint = "src/autograd/operators.h: src/autograd does not use tl_mul"
    assert check_symbols("src/autograd/x.c", ["tl_add", "tl_mul"]) == (1, complaint)
