"""Jobs on two hosts, over TCP, under each MPI with its default settings. `make test-hosts`."""

import contextlib
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hosts import ADDRESSES, Hosts

import tallow

BUILD = Path(tallow.__file__).parents[2]
MPIS = ["openmpi", "mpich"]

TRAINING = """
import datetime, os, pathlib, sys, tallow, tallow.distributed as dist
dist.init_process_group()
group = dist.new_group(timeout=datetime.timedelta(seconds=8)) if sys.argv[2:] else None
folder, rank = pathlib.Path(sys.argv[1]), dist.get_rank()
model = tallow.nn.parallel.DistributedDataParallel(tallow.nn.Linear(600, 600), process_group=group)
optimizer = tallow.optim.SGD(model.parameters(), lr=0.01)
try:
    for step in range(10**9):
        optimizer.zero_grad()
        model(tallow.randn(4, 600)).square().mean().backward()
        optimizer.step()
        if step == 3:
            (folder / f"training-{rank}").write_text(str(os.getpid()))
except dist.DistError as error:
    (folder / f"error-{rank}").write_text(str(error))
    raise
"""

HOLDING_THE_GIL = """
import ctypes, tallow.distributed as dist
dist.init_process_group()
ctypes.PyDLL(None).sleep(8 * dist.get_rank())
dist.barrier()
"""

ENDING_EARLY = """
import time, tallow.distributed as dist
dist.init_process_group()
time.sleep(8 * dist.get_rank())
"""

SUSPENDING_ITSELF = """
import os, subprocess, time, tallow.distributed as dist
dist.init_process_group()
dist.barrier()
subprocess.run(f"kill -STOP {os.getpid()}; sleep 7; kill -CONT {os.getpid()}", shell=True)
time.sleep(0.5)
dist.barrier()
"""


@pytest.fixture
def make_hosts(tmp_path_factory):
    assert os.geteuid() == 0, "making network namespaces needs root"
    with contextlib.ExitStack() as undo:

        def make():
            hosts = Hosts(tmp_path_factory.mktemp("hosts"))
            hosts.set_up(undo)
            return hosts

        yield make


def start(hosts, mpi, *command, **variables):
    names = ",".join(ADDRESSES)
    if mpi == "openmpi":
        mpirun = ["mpirun.openmpi", "--allow-run-as-root", "--mca", "plm_rsh_agent", hosts.ssh]
        mpirun += ["--host", names, "--map-by", "node", "--bind-to", "none"]
    else:
        mpirun = ["mpirun.mpich", "-launcher", "ssh", "-launcher-exec", hosts.ssh, "-hosts", names]
    path = f"{Path(__file__).parents[1] / 'python'}:{BUILD / 'python'}"
    with open(hosts.folder / "output", "w") as output:
        return subprocess.Popen(
            hosts.on("alder", [*mpirun, *command]),
            env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"} | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )


def output_of(hosts):
    return (hosts.folder / "output").read_text()


def wait_until(condition, hosts, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, output_of(hosts)
        time.sleep(0.1)


def finish(job, hosts):
    wait_until(lambda: job.poll() is not None, hosts)
    return job.returncode, output_of(hosts)


@pytest.mark.parametrize("mpi", MPIS)
def test_training_across_hosts_matches_one_process(make_hosts, mpi):
    checks = ["training.check_training_matches_one_process", "collectives.check_objects"]
    hosts = make_hosts()
    job = start(hosts, mpi, sys.executable, "-m", "tallow", "run", "-m", "on_ranks", *checks)
    status, output = finish(job, hosts)
    assert status == 0 and all(f"passed {check}\n" in output for check in checks), output


@pytest.mark.parametrize("mpi", MPIS)
def test_the_c_api_works_across_hosts(make_hosts, mpi):
    hosts = make_hosts()
    _, output = finish(start(hosts, mpi, BUILD / "test_two_ranks"), hosts)
    assert "rank 1 failed: no such label" in output and "passed: " in output
    assert hosts.bytes_sent("birch") > 400 * 400 * 8  # a gradient, so memory was not shared


def test_ranks_that_are_busy_or_done_or_all_suspended_are_not_taken_for_lost(make_hosts):
    jobs = {}
    for mpi, script in itertools.product(MPIS, [HOLDING_THE_GIL, ENDING_EARLY, SUSPENDING_ITSELF]):
        hosts = make_hosts()
        jobs[hosts] = start(hosts, mpi, sys.executable, "-c", script, TALLOW_HEARTBEAT_TIMEOUT="5")
    for hosts, job in jobs.items():
        assert finish(job, hosts)[0] == 0, output_of(hosts)


def cut_in_training(hosts, mpi, *arguments):
    job = start(hosts, mpi, sys.executable, "-c", TRAINING, hosts.folder, *arguments)
    wait_until(lambda: len(list(hosts.folder.glob("training-*"))) == 2, hosts)
    hosts.cut()
    return job


def test_cutting_the_link_ends_the_job_and_names_the_rank(make_hosts):
    """The jobs sit out the default timeout together."""
    jobs = {(hosts := make_hosts()): cut_in_training(hosts, mpi) for mpi in MPIS}
    hosts = make_hosts()
    status, output = finish(cut_in_training(hosts, "openmpi", "with a shorter timeout"), hosts)
    assert status != 0 and "timed out after 8 s" in output and ": rank 1 " in output
    for hosts, job in jobs.items():
        status, output = finish(job, hosts)
        assert status != 0 and "DistError" in output
        assert "rank 1 on birch has been silent for 60 s" in output
        ranks = [int(path.read_text()) for path in hosts.folder.glob("training-*")]
        wait_until(lambda h=hosts, r=ranks: {*r}.isdisjoint(h.processes()), hosts)
        assert "rank 0 on alder has been silent" in (hosts.folder / "error-1").read_text()
