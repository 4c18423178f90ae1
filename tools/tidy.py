"""Runs clang-tidy on the sources of a build, or on those named: tidy.py BUILD [SOURCE...].

A tuned kernel is compiled for every instruction set and precision, but analysed for one.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def commands_by_source(build: Path) -> dict[Path, dict[str, str]]:
    """The first command for each source: the build lists the best instruction set first."""
    chosen: dict[Path, dict[str, str]] = {}
    for command in json.loads((build / "compile_commands.json").read_text()):
        source = Path(command["file"]).resolve()
        if not source.is_relative_to(build) and not source.is_relative_to(ROOT / "tests"):
            chosen.setdefault(source, command)
    return chosen


def passes(database: str, source: Path) -> bool:
    command = ["clang-tidy", "--quiet", "-p", database, str(source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    commands = commands_by_source(Path(sys.argv[1]).resolve())
    sources = [Path(name).resolve() for name in sys.argv[2:]] or list(commands)
    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(list(commands.values())))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            passed = sum(pool.map(lambda source: passes(database, source), sources))
    print(f"clang-tidy passes {passed} of {len(sources)} sources.")
    return passed < len(sources)


if __name__ == "__main__":
    sys.exit(main())
