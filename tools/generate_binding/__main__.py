"""Derives the Python binding's argument tables and type stubs from the public headers.

CONTRIBUTING.md gives the grammar of the `@python` lines that it reads.
"""

import argparse
import sys
from pathlib import Path

from declarations import HeaderError, read_headers
from stubs import write_stubs
from tables import write_tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the top of the source tree")
    parser.add_argument("tables", type=Path, help="the C file to write")
    parser.add_argument("stubs", type=Path, help="the folder to write the stubs into")
    arguments = parser.parse_args()
    try:
        functions = read_headers(sorted(arguments.root.glob("include/tallow/*.h")))
        write_tables(functions, arguments.tables)
        write_stubs(functions, arguments.root / "python", arguments.stubs)
    except HeaderError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
