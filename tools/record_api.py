"""Writes what is stable, in the C headers and in a build's package, to the lists in tests/api."""

import argparse
import sys
from pathlib import Path

from c_api import c_api
from python_api import python_api

INCLUDE = Path(__file__).resolve().parents[1] / "include"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with the Python package")
    parser.add_argument("lists", type=Path, help="the folder to write into")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    sys.path.insert(0, str(build / "python"))
    lists = {
        "c.txt": c_api(INCLUDE),
        "python.txt": python_api(build / "python" / "tallow"),
    }
    for file, names in lists.items():
        (arguments.lists / file).write_text("".join(f"{name}\n" for name in sorted(set(names))))


if __name__ == "__main__":
    main()
