"""The public names are those that tests/api records, and the C reference follows the headers."""

import re
import shutil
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


@pytest.mark.parametrize("file", ["c.txt", "python.txt"])
def test_the_public_names_are_the_recorded_ones(present, file):
    now, recorded = names(present / file), names(RECORDED / file)
    gone, new = sorted(recorded - now), sorted(now - recorded)
    assert not gone, (
        f"{gone} are gone or changed. What was released must keep working, so only a Python "
        "signature may change, by gaining optional parameters. If that holds, run `make api`."
    )
    assert not new, f"{new} are new. If they are meant to be public for good, run `make api`."


def test_no_record_depends_on_a_path_or_an_address(present):
    assert not re.findall(r".*(?: from '/| at 0x).*", (present / "python.txt").read_text())


def test_the_reference_is_what_the_headers_give(tmp_path, succeed):
    succeed(sys.executable, ROOT / "tools/write_reference.py", tmp_path)
    stale = sorted({name for name, _ in pages(tmp_path).items() ^ pages(REFERENCE).items()})
    assert not stale, f"{stale} in docs/reference differ from the headers. Run `make api`."


def test_each_library_exports_just_the_functions_in_its_reference(succeed):
    def functions(page):
        lines = [line for line in page.splitlines() if line.startswith("## ")]
        headed = {word.strip("`,") for line in lines for word in line.split()[1:]}
        code = "".join(re.findall(r"```c\n(.*?)```", page, re.DOTALL))
        return headed & set(re.findall(r"^(?!typedef|#)\w[^(;]*?(\w+)\(", code, re.MULTILINE))

    def exported(library):
        options = ["--dynamic", "--defined-only", "--format=just-symbols"]
        return set(succeed("nm", *options, BUILD / library).split())

    listed = {name: functions(page) for name, page in pages(REFERENCE).items()}
    assert exported("libtallow-io.so") == listed.pop("io.md")
    assert exported("libtallow.so") == set().union(*listed.values())


@pytest.fixture
def copy_with(tmp_path):
    """The headers and the tools, with one edit to a header."""

    def copy(header, old, new):
        for folder in ("include", "tools"):
            shutil.copytree(ROOT / folder, tmp_path / folder)
        path = tmp_path / "include/tallow" / header
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
        return tmp_path

    return copy


@pytest.mark.parametrize(
    ("header", "old", "new", "broken"),
    [
        ("runtime.h", "threads(int count)", "threads(long count)", "tl_set_num_threads"),
        (
            "norm.h",
            "double alpha, double beta",
            "double beta, double alpha",
            "tl_local_response_norm",
        ),
        ("conv.h", "stride, padding,", "padding, stride,", "tl_conv_options.stride"),
        (
            "conv.h",
            "    int64_t reserved",
            "    int more;\n    int64_t reserved",
            "tl_conv_options",
        ),
        ("nn.h", "tl_tensor *input, void *data", "tl_tensor *input", "tl_module_parts.forward"),
        ("types.h", "    TL_F32,", "    TL_F8,\n    TL_F32,", "TL_F64"),
        ("types.h", "TL_MAX_DIMS 16", "TL_MAX_DIMS 8", "TL_MAX_DIMS"),
        ("conv.h", "int64_t reserved[4]", "int64_t more;\n    int64_t reserved[3]", None),
        ("types.h", "} tl_dtype;", "    TL_F8,\n} tl_dtype;", None),
    ],
)
def test_the_c_record_loses_a_line_just_when_a_change_breaks_programs(
    copy_with, succeed, header, old, new, broken
):
    tree = copy_with(header, old, new)
    script = "import c_api, pathlib; print(*c_api.c_api(pathlib.Path('../include')), sep='\\n')"
    now = set(succeed(sys.executable, "-c", script, cwd=tree / "tools").splitlines())
    gone = {line.partition(":")[0] for line in names(RECORDED / "c.txt") - now}
    assert broken in gone if broken else not gone


@pytest.mark.parametrize(
    "entry",
    [
        "TL_API int tl_bare(void);",
        "/** @python bare(input) */\nTL_API tl_tensor *tl_bare(tl_tensor *input);",
        "TL_API tl_tensor *tl_bare_(tl_tensor *input);",
        "typedef struct {\n    int field; /**< Has words. */\n} tl_bare;",
    ],
)
def test_an_entry_without_words_is_refused(copy_with, run, entry):
    tree = copy_with("softmax.h", "#endif", f"{entry}\n\n#endif")
    result = run(sys.executable, tree / "tools/write_reference.py", tree / "reference")
    assert result.returncode == 1
    assert "softmax.h: tl_bare" in result.stderr
