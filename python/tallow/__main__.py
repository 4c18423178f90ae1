"""The `tallow` command."""

import argparse
import os
import platform
import sys
from collections.abc import Sequence

import tallow
from tallow import _launcher

NPROC_OPTIONS = ("--nproc", "--nproc-per-node", "--nproc_per_node")


def print_info(options: argparse.Namespace) -> int:
    from tallow import _activation

    print(tallow.backends.config(), end="")
    print(f"python: {platform.python_version()}, {sys.executable}")
    print(f"package: {os.path.dirname(tallow.__file__)}")
    print(f"activated as torch: {'yes' if _activation.is_active() else 'no'}")
    return 0


def activate(options: argparse.Namespace) -> int:
    from tallow import _activation

    try:
        _activation.activate()
    except (OSError, RuntimeError) as error:
        print(f"tallow activate: {error}", file=sys.stderr)
        return 1
    print(f"In {sys.prefix}, torch is tallow until `tallow deactivate`.")
    if version := _activation.installed_pytorch():
        print(f"PyTorch {version} stays installed, and is hidden until then.")
    return 0


def deactivate(options: argparse.Namespace) -> int:
    from tallow import _activation

    try:
        was_active = _activation.deactivate()
    except OSError as error:
        print(f"tallow deactivate: {error}", file=sys.stderr)
        return 1
    print(f"In {sys.prefix}, torch is {'no longer' if was_active else 'not'} tallow.")
    return 0


def print_tensors(options: argparse.Namespace) -> int:
    from pickle import UnpicklingError

    from tallow.serialization._inspect import describe_file

    try:
        print(describe_file(options.file), end="")
    except (OSError, RuntimeError, UnpicklingError) as error:
        print(f"tallow inspect: {error}", file=sys.stderr)
        return 1
    return 0


def run_program(options: argparse.Namespace) -> int:
    if options.program in ([], ["-m"], ["-c"]):
        options.parser.error("name a script or a command, or a module after -m, or code after -c")
    if sys.flags.ignore_environment:
        options.parser.error("under Python's -E or -I, the program would not find tallow as torch")
    _launcher.set_environment(options.cpu)
    command = _launcher.command_for(options.program)
    if options.nproc is None:
        _launcher.become(command)
    from tallow.distributed._launch import run_ranks

    try:
        return run_ranks(options.nproc, command)
    except (RuntimeError, ValueError) as error:
        parser: argparse.ArgumentParser = options.parser
        parser.error(str(error))


def split_off_program(arguments: list[str]) -> tuple[list[str], list[str]]:
    """tallow's own arguments, and those for Python, which argparse must not interpret."""
    if arguments[:1] != ["run"]:
        return arguments, []
    for position, word in enumerate(arguments[1:], 1):
        is_value = arguments[position - 1] in NPROC_OPTIONS
        if word.startswith(("-m", "-c")) or word == "-" or not (word.startswith("-") or is_value):
            return arguments[:position], arguments[position:]
    return arguments, []


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tallow")
    parser.add_argument("--version", action="version", version=f"tallow {tallow.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    for command, purpose in (activate, "make"), (deactivate, "stop making"):
        text = f"{purpose} this environment's torch be tallow"
        commands.add_parser(command.__name__, help=text, description=text).set_defaults(run=command)

    run = commands.add_parser(
        "run",
        help="run a PyTorch program on tallow",
        usage="tallow run [OPTIONS] (SCRIPT | COMMAND | -m MODULE | -c CODE) [ARGUMENTS]",
        description="Runs a Python program, or a command such as pytest, with tallow as torch.",
        allow_abbrev=False,
    )
    run.add_argument("--cpu", action="store_true", help='make the device "cuda" mean the CPU')
    run.add_argument(*NPROC_OPTIONS, type=int, metavar="N", help="start N ranks, through mpirun")
    run.set_defaults(run=run_program, parser=run)

    inspect = commands.add_parser("inspect", help="list the tensors in a checkpoint")
    inspect.add_argument("file", metavar="FILE")
    inspect.set_defaults(run=print_tensors)

    commands.add_parser("info", help="print what a bug report needs").set_defaults(run=print_info)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    own, program = split_off_program(list(sys.argv[1:] if arguments is None else arguments))
    parser = make_parser()
    if not own:
        parser.exit(2, parser.format_help())
    options = parser.parse_args(own, argparse.Namespace(program=program))
    status: int = options.run(options)
    return status


if __name__ == "__main__":
    sys.exit(main())
