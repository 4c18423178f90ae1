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
