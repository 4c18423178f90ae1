"""How a job starts and stops: signals, deaths, and launchers that are not ours."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tallow
from on_ranks import launch, run_job
from processes import survivors

RANK = """
import os, pathlib, signal, subprocess, sys, time
import tallow.distributed as dist
dist.init_process_group("gloo")
rank, folder, habits = dist.get_rank(), pathlib.Path(sys.argv[1]), sys.argv[2:]
class Stop(BaseException):
    pass
def stop(number, frame):
    raise Stop(signal.Signals(number).name)
handlers = {"dies": signal.SIG_DFL, "ignores": signal.SIG_IGN}
child = subprocess.Popen(["sleep", "600"])
for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT:
    signal.signal(number, handlers.get(habits[rank], stop))
try:
    os.write(1, f"{os.getpid()} {os.getppid()} {child.pid}\\n".encode())
    time.sleep(600)
except Stop as reason:
    if habits[rank] == "raises":
        raise
    if habits[rank] == "waits":
        try:
            dist.barrier()
        except dist.DistError as error:
            reason = error
    else:
        time.sleep(float(habits[rank]))
    (folder / str(rank)).write_text(str(reason))
"""
WITH_SHORT_GRACE = """
import sys, tallow.__main__, tallow.distributed._supervisor
tallow.distributed._supervisor.GRACE_SECONDS = 1
sys.orig_argv = ["python", *sys.argv]
sys.exit(tallow.__main__.main())
"""


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


@pytest.fixture
def running(tmp_path):
    """A job whose ranks are ready. Afterwards, nothing of it may be left."""

    @contextlib.contextmanager
    def run(*habits, python=("-m", "tallow")):
        command = [sys.executable, *python, "run", "--nproc", "2", "-c", RANK, tmp_path, *habits]
        command = ["env", "--default-signal=HUP", *command]  # the tests may run under nohup
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as job:
            pids = [int(pid) for _ in habits for pid in job.stdout.readline().split()]
            job.mpirun = pids[1]
            while parent_of(job.mpirun) != job.pid:
                job.mpirun = parent_of(job.mpirun)
            try:
                yield job
                job.wait(120)
            finally:
                job.kill()
                left = survivors([*pids, job.mpirun])
        assert left == []
        job.saved = {int(path.name): path.read_text() for path in tmp_path.iterdir()}

    return run


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])
def test_each_rank_gets_the_signal_and_time_to_save(running, name):
    with running("0", "3") as job:
        os.killpg(job.pid, signal.Signals[name])
        os.kill(job.mpirun, signal.Signals[name])  # as a scheduler does to every process
    assert job.saved == {0: name, 1: name} and job.returncode == 128 + signal.Signals[name]


@pytest.mark.parametrize(("other", "seconds"), [("dies", "4"), ("raises", "14")])
def test_a_rank_saves_though_another_has_failed(running, other, seconds):
    with running(seconds, other) as job:
        job.terminate()
    assert job.saved == {0: "SIGTERM"}


def test_nobody_waits_for_a_rank_that_the_signal_killed(running):
    with running("waits", "dies") as job:
        job.terminate()
    assert "rank 1 has ended" in job.saved[0]


def test_a_rank_that_will_not_stop_is_killed(running):
    with running("ignores", "ignores", python=("-c", WITH_SHORT_GRACE)) as job:
        job.terminate()
    assert job.saved == {} and job.returncode == 128 + signal.SIGTERM


def test_ranks_are_stopped_if_the_launcher_is_killed(running):
    with running("2", "2") as job:
        job.kill()
    assert job.saved == {0: "SIGTERM", 1: "SIGTERM"}


def test_ranks_are_stopped_if_mpirun_is_killed(running):
    with running("dies", "dies") as job:
        os.kill(job.mpirun, signal.SIGKILL)
    assert job.returncode != 0


def test_a_rank_that_leaves_without_joining_ends_the_job():
    script = (
        "import os, tallow.distributed as d; os.environ['RANK'] == '1' or d.init_process_group()"
    )
    done = launch(2, "-c", script)
    assert done.returncode == 1 and "rank 1 ended before the job began" in done.stderr


def test_the_first_rank_reads_the_input():
    script = "import os, sys; print(end=os.environ['RANK'] + sys.stdin.read() + ';')"
    command = [sys.executable, "-m", "tallow", "run", "--nproc", "2", "-c", script]
    done = subprocess.run(command, input="text", capture_output=True, text=True, timeout=120)
    assert done.stdout in ("0text;1;", "1;0text;"), done.stderr


JOINING = "import tallow.distributed as d; d.init_process_group({}); print(d.get_world_size())"
FOREIGN = [
    {"PMI_SIZE": "4", "PMI_RANK": "0"},
    {"SLURM_STEP_NUM_TASKS": "4", "SLURM_NTASKS": "4", "SLURM_PROCID": "0"},
    {"PALS_RANKID": "1"},
    {"WORLD_SIZE": "4", "TORCHELASTIC_RUN_ID": "none"},
]


@pytest.mark.parametrize("variables", FOREIGN, ids=lambda each: next(iter(each)))
def test_one_of_several_is_a_job_of_one_only_on_request(run_python, variables):
    done = run_python("-c", JOINING.format(""), **variables)
    assert done.returncode == 1 and f"one of several ({next(iter(variables))}=" in done.stderr
    done = run_python("-c", JOINING.format("rank=0, world_size=1"), **variables)
    assert done.stdout == "1\n", done.stderr


def test_a_batch_script_or_a_launcher_inside_a_step_is_not_refused(run_python):
    assert run_python("-c", JOINING.format(""), SLURM_NTASKS="4", SLURM_PROCID="0").stdout == "1\n"
    assert launch(1, "-c", JOINING.format(""), SLURM_STEP_NUM_TASKS="4").stdout == "1\n"


def test_importing_under_hydra_sets_the_variables(run_python):
    names = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"]
    hydra = {"PMI_RANK": "5", "PMI_SIZE": "8", "MPI_LOCALRANKID": "1", "MPI_LOCALNRANKS": "4"}
    script = f"import os, tallow.distributed; print(*map(os.environ.get, {names}))"
    assert run_python("-c", script, **hydra).stdout == "5 8 1 4\n"


def failing_mpirun(path):
    path.parent.mkdir(exist_ok=True)
    path.write_text("#!/bin/sh\nexit 7\n")
    path.chmod(0o755)
    return path


def test_an_mpirun_without_a_library_is_passed_over_unless_it_is_named(tmp_path):
    stray = failing_mpirun(tmp_path / "bin" / "mpirun")
    path = f"{stray.parent}:{os.environ['PATH']}"
    done = launch(2, "-c", JOINING.format(""), PATH=path, TALLOW_MPIRUN="")
    assert done.stdout.replace("\n", "") == "22", done.stderr
    done = launch(2, "-c", "pass", TALLOW_MPIRUN=str(stray))
    assert f'TALLOW_MPIRUN is "{stray}", which is not a program with an MPI library' in done.stderr


def test_a_library_that_is_no_mpi_is_refused():
    done = launch(2, "-c", "pass", TALLOW_MPI_LIBRARY="libm.so.6")
    assert "libm.so.6 has neither Open MPI's ABI nor MPICH's" in done.stderr


def test_a_bad_heartbeat_timeout_is_refused(run_python):
    done = run_python("-c", JOINING.format(""), TALLOW_HEARTBEAT_TIMEOUT="soon")
    assert 'TALLOW_HEARTBEAT_TIMEOUT is "soon", but must be' in done.stderr


SPAWNING = """
import tallow.distributed as dist, tallow.multiprocessing as mp
def join(rank):
    dist.init_process_group("gloo", rank=rank, world_size=2)
if __name__ == "__main__":
    mp.spawn(join, nprocs=2)
"""


SPAWNING_TO_SAVE = """
import os, signal, time, tallow.distributed as dist, tallow.multiprocessing as mp
signal.signal(signal.SIGINT, signal.default_int_handler)
def train(rank):
    dist.init_process_group("gloo", rank=rank, world_size=2)
    try:
        dist.barrier()
        if rank == 0:
            os.killpg(0, signal.SIGINT)
        time.sleep(600)
    except KeyboardInterrupt:
        time.sleep(3)
        os.write(1, b"saved;")
if __name__ == "__main__":
    mp.spawn(train, nprocs=2)
"""


def test_the_children_of_spawn_may_save_after_ctrl_c(tmp_path):
    (tmp_path / "spawning.py").write_text(SPAWNING_TO_SAVE)
    command = [sys.executable, tmp_path / "spawning.py"]
    done = subprocess.run(command, capture_output=True, start_new_session=True, timeout=120)
    assert done.stdout == b"saved;saved;" and b"KeyboardInterrupt" in done.stderr


def test_an_mpirun_that_fails_is_noticed(tmp_path):
    assert tallow.backends.has_module("mpi")
    library = re.search(r"/\S*/libmpi(ch)?\.so\S*", Path("/proc/self/maps").read_text())[0]
    chosen = {"TALLOW_MPIRUN": failing_mpirun(tmp_path / "mpirun"), "TALLOW_MPI_LIBRARY": library}
    (tmp_path / "spawning.py").write_text(SPAWNING)
    done = run_job([sys.executable, tmp_path / "spawning.py"], **chosen)
    assert "mpirun ended with status 7" in done.stderr
    assert launch(2, "-c", "pass", **chosen).returncode == 7


SPAWNING_TO_LOSE_MPIRUN = """
import os, pathlib, signal, tallow.distributed as dist, tallow.multiprocessing as mp
def train(rank):
    dist.init_process_group("gloo", rank=rank, world_size=2)
    dist.barrier()
    if rank == 0:
        mpirun = pathlib.Path(f"/proc/self/task/{os.getpid()}/children").read_text()
        os.kill(int(mpirun), signal.SIGKILL)
    while True:
        dist.barrier()
if __name__ == "__main__":
    mp.spawn(train, nprocs=2)
"""


def test_the_children_of_spawn_do_not_outlive_their_mpirun(tmp_path):
    (tmp_path / "spawning.py").write_text(SPAWNING_TO_LOSE_MPIRUN)
    done = run_job([sys.executable, tmp_path / "spawning.py"])
    is_open_mpi = tallow._C._module_fact("mpi", "abi") == "Open MPI"  # it ends them itself
    reason = "terminated with exit code" if is_open_mpi else "has ended, and with it the job"
    assert done.returncode == 1 and reason in done.stderr, done.stderr


def test_info_lists_the_mpi_module(run_python):
    assert "tallow_mpi.so\n" in run_python("-m", "tallow", "info").stdout
