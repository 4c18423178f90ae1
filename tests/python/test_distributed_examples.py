"""The programs in examples/distributed, and the benchmark, as real jobs."""

import re
import sys
from pathlib import Path

import tallow
from on_ranks import launch, run_job

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples" / "distributed"


def assert_learns(done):
    assert done.returncode == 0, done.stderr
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", done.stdout)]
    assert len(losses) == 4 and losses[-1] < losses[0] / 4, done.stdout


def test_a_network_split_in_two_learns():
    assert_learns(launch(2, EXAMPLES / "split_network.py"))


def test_the_c_program_learns():
    program = Path(tallow.__file__).parents[2] / "data_parallel"
    assert_learns(launch(2, "-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])", program))


# Runs the example, and kills rank 1 in the middle of the third epoch.
WITH_A_KILL = """
import itertools, os, runpy, signal, sys, tallow
steps, step = itertools.count(1), tallow.optim.SGD.step
def step_or_die(self):
    if next(steps) == 20 and os.environ["RANK"] == "1":
        os.kill(os.getpid(), signal.SIGKILL)
    step(self)
tallow.optim.SGD.step = step_or_die
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_training_resumes_after_a_kill_and_reaches_the_same_weights(tmp_path):
    script, whole, broken = EXAMPLES / "resumable.py", tmp_path / "whole", tmp_path / "broken"
    assert launch(2, script, whole).returncode == 0
    assert launch(2, "-c", WITH_A_KILL, script, broken).returncode != 0
    assert tallow.load(broken)["epochs"] == 2
    resumed = launch(2, script, broken)
    assert re.findall(r"epoch (\d)", resumed.stdout) == ["3", "4"], resumed.stderr
    actual, expected = (tallow.load(path)["model"] for path in (broken, whole))
    assert len(expected) == 8 and all(tallow.equal(actual[k], expected[k]) for k in expected)


def test_the_benchmark_reports_a_gain_and_marks_its_estimate():
    benchmark = ROOT / "bench" / "distributed.py"
    done = run_job([sys.executable, benchmark, "tiny_ops", "--rounds=1", "--steps=1"])
    assert re.search(r"two ranks, data parallel .* ms a step +\d+\.\d\dx", done.stdout), done.stderr
    assert "Estimate, not a measurement" in done.stdout and " | 64 | " in done.stdout
