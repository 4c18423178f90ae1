"""Checks that C sources include only the layers beneath them, and that operators are in place."""

import os
import re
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


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    root = root.resolve()
    found = [*forbidden_includes(root), *misplaced_operators(root)]
    print("\n".join(found) or "The sources respect the layers.")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
