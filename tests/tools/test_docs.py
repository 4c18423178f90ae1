"""The code, output and links in the manual. CONTRIBUTING.md says how a page marks its code."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from c_programs import ROOT, compile_c

MANUAL = sorted(ROOT.glob("docs/*.md"))
WRITTEN = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "examples/README.md", *MANUAL]
PAGES = [*WRITTEN, *sorted(ROOT.glob("docs/reference/*.md"))]
CONTEXT = ROOT / "tests" / "docs"

FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)
BLOCK = re.compile(
    r"(?:<!-- from (\S+) -->\n)?^```(c|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
PROGRAM = re.compile(r"^(import tallow|int main\(void\))$", re.MULTILINE)

# Without a GPU, that page's Python runs with the CPU in its place, and its C is only built.
GPU_PAGE = "gpu.md"
LAUNCHER_OPTIONS = {GPU_PAGE: ["--cpu"], "distributed.md": ["--nproc", "2"]}


@dataclass
class Block:
    page: Path
    line: int
    quoted_file: str | None
    language: str
    code: str
    output: str | None

    @property
    def kind(self):
        return (
            "excerpt"
            if self.quoted_file
            else "program"
            if PROGRAM.search(self.code)
            else "fragment"
        )


def blocks_of(page):
    text = page.read_text()
    for found in BLOCK.finditer(text):
        yield Block(page, text.count("\n", 0, found.start()) + 1, *found.groups())


BLOCKS = [block for page in WRITTEN for block in blocks_of(page)]
PYTHON_FRAGMENTS = [b for b in BLOCKS if (b.kind, b.language) == ("fragment", "python")]


def each_block(kind, languages=("c", "python")):
    chosen = [block for block in BLOCKS if block.kind == kind and block.language in languages]
    assert chosen
    return pytest.mark.parametrize("block", chosen, ids=lambda b: f"{b.page.name}:{b.line}")


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def less_detail(printed, folder):
    """As the pages show it: without folders, the frames inside tallow, or a traceback's carets."""
    printed = printed.replace(f"{folder}/", "")
    printed = re.sub(r"^ +[~^]+\n", "", printed, flags=re.MULTILINE)
    return re.sub(r'^  File "/.*\n(    .*\n)*', "", printed, flags=re.MULTILINE)


@each_block("program")
def test_a_program_prints_what_the_page_shows(block, tmp_path, run):
    shown = block.output or ""
    named = re.search(r'File "(\w+)\.', shown)
    source = tmp_path / f"{named[1] if named else 'program'}.{block.language[:2]}"
    source.write_text(block.code)
    command = [compile_c(source, tmp_path)] if block.language == "c" else [sys.executable, source]
    result = run(*command, cwd=tmp_path)

    printed = less_detail(result.stdout + result.stderr, tmp_path)
    assert re.fullmatch("(?s:.*)".join(map(re.escape, shown.split("..."))), printed), printed
    assert result.returncode == bool(re.search(r"^\w+Error: ", shown, re.MULTILINE))


@each_block("excerpt")
def test_an_excerpt_is_in_its_file(block):
    assert block.code in (ROOT / block.quoted_file).read_text()


@each_block("fragment", ["c"])
def test_a_fragment_of_c_works(block, tmp_path, succeed):
    before, after = (CONTEXT / "context.c").read_text().split("/* The fragment. */")
    source = tmp_path / "fragment.c"
    source.write_text(before + "{\n" + block.code + "}" + after)
    program = compile_c(source, tmp_path)
    if block.page.name != GPU_PAGE:
        succeed(program, cwd=tmp_path)


@each_page(sorted({block.page for block in PYTHON_FRAGMENTS}))
def test_the_fragments_of_python_run_in_order(page, tmp_path, succeed):
    fragments = [block.code for block in PYTHON_FRAGMENTS if block.page == page]
    script = tmp_path / "fragments.py"
    script.write_text("\n".join([(CONTEXT / "context.py").read_text(), *fragments]))
    options = LAUNCHER_OPTIONS.get(page.name, [])
    succeed(sys.executable, "-m", "tallow", "run", *options, script, cwd=tmp_path)


def prose_of(page):
    return FENCED.sub("", page.read_text())


def links_of(page):
    """Each file in the repository that the page links to, with the anchor or an empty string."""
    for target in re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`]*`", "", prose_of(page))):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = [
        f"{page.name} links to {target}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(MANUAL) - {target for target, _ in links_of(ROOT / "README.md")} == set()


def test_the_paths_and_make_targets_that_pages_name_exist():
    text = "".join(page.read_text() for page in WRITTEN)
    folders = "bench|cmake|docs|examples|include|modules|python|src|tests|tools"
    paths = set(re.findall(rf"`((?:{folders})/[\w./*-]+)`", text))
    assert paths and [path for path in paths if not any(ROOT.glob(path))] == []

    named = set(re.findall(r"(?:^|`)make ([a-z-]+)(?:`|$|  | [A-Z])", text, re.MULTILINE))
    defined = set(re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    assert named and named - defined == set()


def test_the_map_of_kernels_names_what_exists():
    """Each column's heading gives the folder that its names are in."""
    table = re.search(
        r"^\| Family \|.*?\n\n", (ROOT / "CONTRIBUTING.md").read_text(), re.MULTILINE | re.DOTALL
    )
    headings, _, *rows = (line.split("|")[2:-1] for line in table[0].strip().splitlines())
    folders = [ROOT / heading.split("`")[1] for heading in headings]
    named = [
        (ROOT if name.startswith("modules/") else folder) / name
        for row in rows
        for folder, cell in zip(folders, row, strict=True)
        for name in re.findall(r"`(.+?)`", cell)
    ]
    assert named and [path for path in named if not path.exists()] == []
