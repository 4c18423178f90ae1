"""The `tallow` command."""

import argparse
import os
import platform
import sys
from collections.abc import Sequence

import tallow
import tallow.backends


def print_info() -> None:
    print(tallow.backends.config(), end="")
    print(f"python: {platform.python_version()}, {sys.executable}")
    print(f"package: {os.path.dirname(tallow.__file__)}")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tallow")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("info", help="print what a bug report needs").set_defaults(run=print_info)
    parser.parse_args(arguments).run()
    return 0


if __name__ == "__main__":
    sys.exit(main())
