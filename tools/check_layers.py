"""Checks that C sources use only the layers beneath them, and that operators are in their folders.

Includes are read from the sources. Calls through public headers show only in the objects' symbols,
so those are checked if a build is named.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["base", "tensor", "kernel", "cpu", "device", "autograd", "ops", "nn", "distributed"]

# The folders of src/ that each place may include, besides the public headers.
ALLOWED = {f"src/{layer}": set(LAYERS[: i + 1]) for i, layer in enumerate(LAYERS)}
for place in ("src/autograd", "src/ops", "src/nn", "src/distributed"):
    ALLOWED[place].remove("cpu")  # these reach kernels through a device, whichever it is
ALLOWED |= {
    "src/io": {"io"},
    "include": set(),
    "examples": set(),
    "python/ext": set(),
    "modules": {"base", "tensor", "kernel", "device"},
}

# Autograd and the operators need each other. This header lists the calls that go upwards.
UPWARD_CALLS = "src/autograd/operators.h"

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
# A declaration or definition starts in the first column, and a call does not.
FUNCTION = re.compile(r"^\w[^(=\n]*?\b(tl_\w+)\(", re.MULTILINE)


def included_layer(root: Path, source: Path, header: str) -> str | None:
    """The folder of src/ that the compiler would find `header` in, if any."""
    for folder in (source.parent, root / "src"):
        found = Path(os.path.normpath(folder / header))
        if found.is_file():
            inside = found.is_relative_to(root / "src")
            return found.relative_to(root / "src").parts[0] if inside else None
    return None


def functions_in(source: Path) -> list[str]:
    return FUNCTION.findall(COMMENT.sub("", source.read_text()))


def misplaced_operators(root: Path) -> Iterator[str]:
    """A function that include/tallow/X.h declares belongs in src/ops/X/ or src/ops/X.c."""
    headers = (root / "include/tallow").glob("*.h")
    homes = {name: header.stem for header in headers for name in functions_in(header)}
    for source in sorted((root / "src/ops").rglob("*.c")):
        place = source.relative_to(root / "src/ops").parts[0].removesuffix(".c")
        for name in functions_in(source):
            if (home := homes.get(name, place)) != place:
                yield f"{source.relative_to(root)}: {name} of {home}.h belongs in src/ops/{home}"


def forbidden_includes(root: Path) -> Iterator[str]:
    unplaced = {f"src/{entry.name}" for entry in (root / "src").iterdir()} - set(ALLOWED)
    for place in sorted(unplaced):
        yield f"{place}: is not one of the layers in tools/check_layers.py"
    for place, allowed in ALLOWED.items():
        for source in sorted((root / place).rglob("*.[ch]")):
            for number, line in enumerate(source.read_text().splitlines(), 1):
                match = INCLUDE.match(line)
                layer = match and included_layer(root, source, match[1])
                if layer and layer not in allowed:
                    where = f"{source.relative_to(root)}:{number}"
                    yield f"{where}: {place} may not include from src/{layer}"


def objects_in(root: Path, build: Path) -> Iterator[tuple[Path, Path]]:
    """Each source of libtallow, relative to the root, with an object that it was compiled to."""
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if any(source.is_relative_to(root / "src" / layer) for layer in LAYERS):
            command = shlex.split(entry["command"])
            yield (
                source.relative_to(root),
                Path(entry["directory"], command[command.index("-o") + 1]),
            )


def global_symbols(path: Path) -> dict[str, bool]:
    """Whether the object defines each, or only refers to it."""
    listing = subprocess.check_output(["nm", "--extern-only", "--portability", path], text=True)
    return {name: kind not in "Uvw" for name, kind, *_ in map(str.split, listing.splitlines())}


def forbidden_references(root: Path, build: Path) -> Iterator[str]:
    objects = [(source, global_symbols(path)) for source, path in objects_in(root, build)]
    if not objects:
        yield f"{build}: is not a build of {root}"
    homes = {n: source.parts[1] for source, names in objects for n in names if names[n]}
    declared = set(functions_in(root / UPWARD_CALLS))
    unused = set(declared)
    for source, names in objects:
        place = f"src/{source.parts[1]}"
        for name in names:
            if place == "src/autograd" and name in declared:
                unused.discard(name)
            elif name in homes and not names[name] and homes[name] not in ALLOWED[place]:
                yield f"{source}: {place} may not use {name} of src/{homes[name]}"
    for name in sorted(unused):
        yield f"{UPWARD_CALLS}: src/autograd does not use {name}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parent.parent)
    parser.add_argument("--build", type=Path, help="a finished CMake build of these sources")
    arguments = parser.parse_args()
    root = arguments.root.resolve()
    found = [*forbidden_includes(root), *misplaced_operators(root)]
    if arguments.build:
        found += dict.fromkeys(forbidden_references(root, arguments.build))
    print("\n".join(found) or "The sources respect the layers.")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
