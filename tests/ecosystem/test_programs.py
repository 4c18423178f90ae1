"""Each case in `programs/` passes under the launcher, and reports what it does under PyTorch.

Importing a library is most of the cost, so a program's cases share a process in each framework.
"""

import ast
import contextlib
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from reports import differences

HERE = Path(__file__).resolve().parent
LAUNCHERS = {"pytorch": [], "tallow": ["-m", "tallow", "run"]}
FRAMEWORKS = {"compared": ["pytorch", "tallow"], "tallow_only": ["tallow"]}
SECONDS_FOR_A_PROGRAM = 900


def cases_in(path):
    """Read from the source, so that this process imports no library."""
    for node in ast.parse(path.read_text()).body:
        for decorator in getattr(node, "decorator_list", ()):
            if frameworks := FRAMEWORKS.get(ast.unparse(decorator).partition("(")[0]):
                name = f"{path.stem.removeprefix('with_')}-{node.name}"
                yield pytest.param(path.stem, node.name, frameworks, id=name)


PROGRAMS = {path.stem: list(cases_in(path)) for path in sorted(HERE.glob("programs/with_*.py"))}


def run(program, framework, cases, home):
    """The outcome of each case. The libraries keep their settings and caches in `home`."""
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    folders = [*map(os.path.abspath, given), str(HERE), str(HERE.parent / "parity")]
    variables = {name: value for name, value in os.environ.items() if name[:4] != "XDG_"}
    variables |= {"PYTHONPATH": os.pathsep.join(folders), "HOME": str(home)}
    variables |= dict.fromkeys(["FASTAI_HOME", "TORCH_HOME", "YOLO_CONFIG_DIR"], str(home))
    variables["MPLCONFIGDIR"] = str(home.parent / "matplotlib")
    script = [HERE / "run_cases.py", program, home / "outcomes", *cases]
    with open(home / "log", "wb") as log:
        process = subprocess.Popen(
            [sys.executable, *LAUNCHERS[framework], *script],
            cwd=home,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )
    try:
        status = process.wait(SECONDS_FOR_A_PROGRAM)
    except subprocess.TimeoutExpired:
        status = "a timeout"
    with contextlib.suppress(ProcessLookupError):  # and whatever it left running
        os.killpg(process.pid, signal.SIGKILL)
    if status == 0:
        return pickle.loads((home / "outcomes").read_bytes())
    printed = (home / "log").read_text(errors="replace")[-6000:]
    return dict.fromkeys(cases, {"error": f"{program} ended with {status}:\n{printed}"})


@pytest.fixture(scope="session")
def runs(request, tmp_path_factory):
    """A future for each program and framework that the selected tests need."""
    wanted = {}
    for item in request.session.items:
        if item.function is test_case:
            given = item.callspec.params
            for framework in given["frameworks"]:
                wanted.setdefault((given["program"], framework), []).append(given["case"])
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    yield {
        key: pool.submit(run, *key, cases, tmp_path_factory.mktemp("-".join(key)))
        for key, cases in wanted.items()
    }
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize(("program", "case", "frameworks"), sum(PROGRAMS.values(), []))
def test_case(runs, program, case, frameworks):
    outcomes = {framework: runs[program, framework].result()[case] for framework in frameworks}
    for framework, outcome in outcomes.items():
        if "error" in outcome:
            pytest.fail(f"Under {framework}: {outcome['error']}", pytrace=False)
    if theirs := outcomes.get("pytorch"):
        assert theirs["report"] not in (None, [], {}), "a compared case returns something"
        ours = outcomes["tallow"]["report"]
        if found := list(differences(ours, theirs["report"], "", theirs["tolerance"])):
            pytest.fail("\n".join(line[:1000] for line in found[:10]), pytrace=False)


def test_every_program_has_a_case():
    assert PROGRAMS and all(PROGRAMS.values())
