"""Writes the C reference, a page for each public header, from the headers' own comments."""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HEADERS = Path(__file__).resolve().parents[1] / "include" / "tallow"
NOTICE = "<!-- Written from the headers by `make api`. Edit those, not this page. -->"

# A declaration's later lines are indented or close a brace, and only a struct has blank ones.
COMMENT = r"/\*(?s:.*?)\*/\n"
DECLARATION = r"(?:[^\s/].*\n(?:\n*[ }].*\n)*)+"
ENTRY = re.compile(rf"^(?=\S)({COMMENT})?({DECLARATION})?", re.MULTILINE)
PLUMBING = re.compile(
    r"^#(?:include|if|else|endif|define (?:TALLOW_|TL_API |TL_LITERAL|TL_CONVERT)).*\n",
    re.MULTILINE,
)
DECLARED_NAME = re.compile(
    r"^(?:(?:#define|struct|enum \{) (\w+)|(?:TL_API|typedef|\}) [^(;{]*?(\w+)[(;])",
    re.MULTILINE,
)
PYTHON_NAMES = re.compile(r"^@python ([\w.|]+).*\n?", re.MULTILINE)


@dataclass
class Entry:
    words: str
    code: str
    python_names: list[str]

    @property
    def names(self) -> list[str]:
        return ["".join(groups) for groups in DECLARED_NAME.findall(self.code)]


def entries_of(header: Path) -> Iterator[Entry]:
    for comment, code in ENTRY.findall(PLUMBING.sub("\n", header.read_text())):
        words = re.sub(r"^(?:/\*+| \*(?!/)) ?| ?\*/$", "", comment, flags=re.MULTILINE)
        names = "|".join(PYTHON_NAMES.findall(words)).split("|")
        public = [name for name in dict.fromkeys(names) if re.match(r"[^_]", name)]
        yield Entry(PYTHON_NAMES.sub("", words).strip(), code, public)


def undocumented(header: Path) -> Iterator[str]:
    """A form that works in place needs no words, if the plain form has them."""
    entries = list(entries_of(header))
    described = {name for entry in entries if entry.words for name in entry.names}
    for name in (name for entry in entries for name in entry.names):
        if name not in described and name.removesuffix("_") not in described:
            yield f"{header.name}: {name} needs a comment that says what it is"


def as_markdown(words: str) -> str:
    """Escapes what Markdown would read as markup. An indented paragraph keeps its columns."""
    paragraphs = []
    for paragraph in words.split("\n\n"):
        if re.search(r"^  ", paragraph, re.MULTILINE):
            paragraphs.append(f"```text\n{paragraph}\n```")
            continue
        pieces = re.split(r"(`[^`]*`)", " ".join(paragraph.split()))
        pieces[::2] = [re.sub(r"[*<]|\b_|(?<=\])\(", r"\\\g<0>", piece) for piece in pieces[::2]]
        paragraphs.append("".join(pieces))
    return "\n\n".join(paragraphs)


def section_of(entry: Entry) -> Iterator[str]:
    if entry.code:
        yield "## " + ", ".join(f"`{name}`" for name in entry.names)
        code = re.sub(r"^ {7}(?= {4})|^TL_API ", "", entry.code, flags=re.MULTILINE)
        yield f"```c\n{code if 'TL_API' in entry.code else entry.code}```"
    elif entry.words:
        yield "---"
    if entry.words:
        yield as_markdown(entry.words)
    if entry.python_names:
        yield "In Python: " + ", ".join(f"`{name}`" for name in entry.python_names) + "."


def write_page(path: Path, parts: list[str]) -> None:
    path.write_text("\n\n".join([NOTICE, *parts]) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write; its old pages are removed")
    folder = parser.parse_args().folder
    headers = sorted(HEADERS.glob("*.h"))
    if complaints := [complaint for header in headers for complaint in undocumented(header)]:
        sys.exit("\n".join(complaints))
    folder.mkdir(exist_ok=True)
    for page in folder.glob("*.md"):
        if page.read_text().startswith(NOTICE):
            page.unlink()

    rows = ["| Header | Topic |", "| --- | --- |"]
    for header in headers:
        preface, *entries = entries_of(header)
        sections = [part for entry in entries for part in section_of(entry)]
        title = f"# `<tallow/{header.name}>`"
        write_page(folder / f"{header.stem}.md", [title, as_markdown(preface.words), *sections])
        topic = re.split(r"(?<=\.)\s", preface.words)[0]
        rows.append(f"| [`{header.name}`]({header.stem}.md) | {as_markdown(topic)} |")

    opening = textwrap.dedent("""\
        The [C guide](../c-guide.md) explains the conventions that every entry assumes. An operator
        whose name ends in `_` is the form that works in place.""")
    write_page(folder / "README.md", ["# C reference", opening, "\n".join(rows)])


if __name__ == "__main__":
    main()
