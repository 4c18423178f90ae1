"""Real ranks over MPI, with the stand-in for NCCL, which stops a rank that breaks NCCL's rules."""

import os
from pathlib import Path

import pytest

from on_ranks import launch

HERE = Path(__file__).resolve().parent
REMOTE_ERROR, IN_PROGRESS = 6, 7


@pytest.fixture
def run(tmp_path):
    """Runs a function of nccl_ranks.py on each rank."""
    variables = {
        "PYTHONPATH": os.pathsep.join(
            [str(HERE.parent), str(HERE.parents[1] / "python"), os.environ.get("PYTHONPATH", "")]
        ),
        "NCCL_STAND_IN_FILE": str(tmp_path / "shared"),
        "NCCL_DEBUG": "INFO",
    }
    script = HERE / "nccl_ranks.py"
    return lambda *call, ranks=2: launch(ranks, script, tmp_path, *call, **variables)


def assert_ends(done, destroyed=0, aborted=0):
    """The counts are of communicators, on all ranks together."""
    assert (done.returncode, done.stderr) == (0, "")
    ends = done.stdout.count("Destroy COMPLETE"), done.stdout.count("Abort COMPLETE")
    assert ends == (destroyed, aborted)


def test_collectives_give_their_values_and_the_exit_destroys_the_communicator(run):
    assert_ends(run("collectives"), destroyed=2)


def test_no_thread_opens_a_context_on_the_gpu_of_another_rank(run):
    assert_ends(run("only_the_own_gpu"), destroyed=2)


@pytest.mark.parametrize(("ranks", "communicators"), [(2, 4), (3, 9)])
def test_ranks_launch_in_one_order_however_they_interleave_their_groups(run, ranks, communicators):
    assert_ends(run("groups_in_any_order", ranks=ranks), destroyed=communicators)


@pytest.mark.parametrize("variant", ["alike", "one skips a parameter", "unsynced"])
def test_buckets_and_sync_batch_norm_launch_in_one_order(run, variant):
    assert_ends(run("data_parallel_with_sync_batch_norm", variant), destroyed=4)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_gradients_travel_as_they_are(run, dtype):
    assert_ends(run("half_precision_gradients", dtype), destroyed=2)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_sync_batch_norm_trains_under_autocast(run, dtype):
    assert_ends(run("sync_batch_norm_under_autocast", dtype), destroyed=4)


@pytest.mark.parametrize(
    "name", ["a_late_bucket_waits_only_for_its_layer", "buckets_are_queued_while_backward_runs"]
)
def test_buckets_overlap_the_backward_pass(run, name):
    assert_ends(run(name), destroyed=2)


def test_a_rank_that_stalls_in_the_driver_is_not_taken_for_lost(run, monkeypatch):
    monkeypatch.setenv("TALLOW_HEARTBEAT_TIMEOUT", "5")
    assert_ends(run("the_driver_stalls"), destroyed=2)


def assert_all_fail_and_abort(done, folder, text):
    assert done.returncode != 0 and "stand-in" not in done.stderr, done.stderr
    for rank in range(2):
        assert (folder / f"aborted {rank}").exists(), done.stderr
        assert text in (folder / f"{rank}.txt").read_text()
    assert "Destroy" not in done.stdout


@pytest.mark.parametrize(
    ("stage", "reason"),
    [
        ("set-up", "every rank arrived, but NCCL has not connected them"),
        ("connection", "every rank arrived, but NCCL has not connected them"),
        ("transfer", "rank 1 arrived, but the data stopped moving"),
    ],
    ids=["set-up", "connection", "transfer"],
)
def test_a_timeout_fires_wherever_nccl_hangs(run, tmp_path, stage, reason):
    done = run("a_stage_goes_wrong", stage, IN_PROGRESS)
    assert_all_fail_and_abort(done, tmp_path, f"float32 [4] through NCCL: {reason}")
    assert "rank 0 timed out after 1 s" in (tmp_path / "1.txt").read_text()


@pytest.mark.parametrize("stage", ["set-up", "connection", "transfer"])
def test_an_error_of_nccl_reaches_every_rank(run, tmp_path, stage):
    done = run("a_stage_goes_wrong", stage, REMOTE_ERROR)
    assert_all_fail_and_abort(done, tmp_path, "NCCL failed: a remote error")
    assert (tmp_path / "0.txt").read_text().startswith("RuntimeError")


def test_an_exception_in_backward_aborts_the_communicators(run, tmp_path):
    assert_all_fail_and_abort(run("an_exception_in_backward"), tmp_path, "no such label")


def test_a_communicator_is_destroyed_once_every_rank_has_let_go_of_it(run):
    assert_ends(run("groups_end_at_different_times"), destroyed=4)


def test_a_communicator_outlasts_the_work_that_a_rank_left_in_flight(run):
    assert_ends(run("a_rank_leaves_with_work_in_flight"), destroyed=2)


@pytest.mark.parametrize("result", [IN_PROGRESS, REMOTE_ERROR], ids=["hangs", "fails"])
def test_a_communicator_that_cannot_be_finalized_is_aborted(run, result):
    assert_ends(run("finalizing_goes_wrong", result), aborted=2)
