"""What a compiled program depends on in the stable headers, as lines of `name: facts`.

A compatible change only adds lines. So `reserved` has none, and a struct's size stands for it.
"""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

UNSTABLE_HEADERS = {"host.h", "host_profiler.h"}
UNRECORDED_MACROS = re.compile(r"TALLOW_\w+_H|TL_(API|LITERAL|CONVERT|VERSION\w*)")

COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
CPP_BRANCH = re.compile(r"^#ifdef __cplusplus$.*?^#else$", re.DOTALL | re.MULTILINE)
MACRO = re.compile(r"^#define (\w+)(.*)", re.MULTILINE)
STATEMENT = re.compile(r"((?:[^;{]|\{[^}]*\})+);")
DECLARED_NAME = re.compile(r"\w+(?=\((?!\*)|\)\(|\[|$)")


class Fact(NamedTuple):
    name: str
    words: str
    number: str | None = None  # a C expression, whose value takes the place of "#" in the words


def declared(text: str) -> tuple[str, str]:
    """'int f(int a)' as ('f', 'int (int a)')."""
    name = DECLARED_NAME.search(text)
    if not name:
        raise ValueError(f"cannot read the declaration `{text}`")
    return name[0], (text[: name.start()] + text[name.end() :]).strip()


def fields_in(body: str) -> Iterator[tuple[str, str]]:
    for text in map(str.strip, body.split(";")[:-1]):
        first, *others = [text] if "(" in text else text.split(",")
        name, c_type = declared(first)
        yield name, c_type
        yield from (declared(c_type.rstrip(" *") + other) for other in others)


def facts_in_statement(text: str) -> Iterator[Fact]:
    if struct := re.fullmatch(r"typedef struct \{(.*)\} (\w+)", text):
        body, name = struct.groups()
        yield Fact(name, "struct of # bytes", f"sizeof({name})")
        for field, c_type in fields_in(body):
            if field != "reserved":
                yield Fact(f"{name}.{field}", f"{c_type} at #", f"offsetof({name}, {field})")
    elif enum := re.fullmatch(r"(?:typedef )?enum \{(.*)\} ?(\w*)", text):
        for name in re.findall(r"(?:^|,) *(\w+)", enum[1]):
            yield Fact(name, f"{enum[2] or 'int'} = #", name)
    else:
        yield Fact(*declared(re.sub(r"^TL_API | __attribute__.*", "", text)))


def facts_in(header: Path) -> Iterator[Fact]:
    source = CPP_BRANCH.sub("", COMMENT.sub("", header.read_text())).replace("\\\n", "")
    for name, definition in MACRO.findall(source):
        if not UNRECORDED_MACROS.fullmatch(name):
            yield Fact(name, " ".join(["macro", *definition.split()]))
    code = " ".join(re.sub(r"^#.*", "", source, flags=re.MULTILINE).split())
    for statement in STATEMENT.findall(code):
        yield from facts_in_statement(statement.strip().replace("( ", "("))


def evaluate(include: Path, headers: list[Path], expressions: list[str]) -> list[str]:
    lines = [
        "#include <stdio.h>",
        *(f"#include <tallow/{header.name}>" for header in headers),
        "int main(void) {",
        *(f'printf("%lld\\n", (long long)({expression}));' for expression in expressions),
        "}",
    ]
    compiler = shlex.split(os.environ.get("CC", "cc"))
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "measure"
        command = [*compiler, "-xc", "-", f"-I{include}", "-o", str(program)]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)
        return subprocess.check_output([program], text=True).split()


def c_api(include: Path) -> list[str]:
    headers = [path for path in include.glob("tallow/*.h") if path.name not in UNSTABLE_HEADERS]
    facts = [fact for header in headers for fact in facts_in(header)]
    expressions = [fact.number for fact in facts if fact.number]
    values = dict(zip(expressions, evaluate(include, headers, expressions), strict=True))
    return [
        f"{name}: {words.replace('#', values[number]) if number else words}"
        for name, words, number in facts
    ]
