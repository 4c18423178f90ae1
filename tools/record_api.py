"""Writes the public names of a build, in C and in Python, to the lists in tests/api."""

import argparse
import subprocess
import sys
from pathlib import Path

from python_api import python_api


def exported_symbols(library: Path) -> list[str]:
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", str(library)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with both libraries and the package")
    parser.add_argument("lists", type=Path, help="the folder to write into")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    sys.path.insert(0, str(build / "python"))
    lists = {
        "libtallow.txt": exported_symbols(build / "libtallow.so"),
        "libtallow-io.txt": exported_symbols(build / "libtallow-io.so"),
        "python.txt": python_api(build / "python" / "tallow"),
    }
    for file, names in lists.items():
        (arguments.lists / file).write_text("".join(f"{name}\n" for name in sorted(set(names))))


if __name__ == "__main__":
    main()
