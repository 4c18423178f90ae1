"""Real ranks on this machine, over shared memory and loopback."""

import importlib
import json
import os
import sys

import pytest

import tallow.distributed as dist
from on_ranks import FOLDER, launch, run_job
from tallow import nn
from tallow.distributed import _failures, _launch, _rank
from tallow.utils.data import DistributedSampler

CHECKS = [
    f"{module}.{name}"
    for module in ("collectives", "gradients", "training")
    for name in vars(importlib.import_module(f"on_ranks.{module}"))
    if name.startswith("check_")
]


@pytest.fixture(scope="module", params=[1, 2, 4], ids="{} ranks".format)
def job(request, build_module):
    """One job runs all the checks. A single rank runs with no launcher."""
    arguments, sealed = ["-m", "on_ranks", *CHECKS], build_module("sealed")
    if request.param == 1:
        return run_job([sys.executable, *arguments], SEALED_MODULE=sealed, PATH="")
    return launch(request.param, *arguments, SEALED_MODULE=sealed)


@pytest.mark.parametrize("check", CHECKS)
def test_on_ranks(job, check):
    assert f"passed {check}\n" in job.stdout, job.stderr


def test_a_healthy_job_ends_quietly(job):
    assert (job.returncode, job.stderr) == (0, "")


def test_a_tensor_beyond_32_bit_counts():
    done = launch(2, "-m", "on_ranks", "collectives.beyond_32_bits")
    assert done.returncode == 0 and "passed" in done.stdout, done.stderr


@pytest.fixture
def provoke(tmp_path):
    """Runs a job that must fail, and gives what each rank caught."""

    def run(name, ranks=2):
        done = launch(ranks, FOLDER / "failures.py", name, tmp_path)
        assert done.returncode != 0
        caught = {int(path.stem): json.loads(path.read_text()) for path in tmp_path.glob("*.json")}
        return caught, done

    return run


def test_an_exception_in_backward_reaches_every_rank(provoke):
    caught, _ = provoke("exception_in_data_parallel_backward", 3)
    assert caught[1]["type"] == "BadLabel"
    for error in (caught[0], caught[2], caught[0]["later"], caught[1]["later"]):
        assert (error["type"], error["rank"]) == ("KeyError", 1)
        assert "rank 1 failed: BadLabel: 'no such label'" in error["message"]
        for line in ("output.sum().backward()", "raise BadLabel(", "# the forward line"):
            assert line in error["notes"]


def test_an_error_of_the_core_reaches_the_rank_that_waits_for_a_gradient(provoke):
    caught, _ = provoke("error_of_the_core_behind_a_send")
    assert caught[0]["type"] == caught[1]["type"] and caught[0]["rank"] == 1
    assert caught[1]["message"] in caught[0]["message"]
    assert "ExpBackward" in caught[0]["notes"] and "# the forward line" in caught[0]["notes"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("only_the_sender_creates_a_graph", "the one on rank 1 does not"),
        ("received_in_place", "rank 1 received this tensor in place"),
    ],
)
def test_a_gradient_that_would_be_wrong_is_refused(provoke, name, text):
    caught, _ = provoke(name)
    assert text in caught[0]["message"]


def test_an_uncaught_exception_reaches_every_rank(provoke):
    caught, done = provoke("uncaught_exception")
    assert (caught[0]["type"], caught[0]["errno"], caught[0]["rank"]) == ("FileNotFoundError", 2, 1)
    assert "in uncaught_exception" in caught[0]["notes"] and "missing.txt" in done.stderr


@pytest.mark.parametrize(
    ("name", "ranks", "text"),
    [
        (
            "shapes_disagree",
            3,
            "ranks 0, 2 called all_reduce (sum) of float32 [3, 2]; "
            "rank 1 called all_reduce (sum) of float32 [2, 3]",
        ),
        (
            "order_disagrees",
            2,
            "collective 1 of their group: rank 0 called all_reduce (sum) of float32 [2]; "
            "rank 1 called broadcast of float32 [2] with root 0",
        ),
        ("steps_disagree", 2, "rank 0 called barrier; rank 1 called the end of a data-parallel"),
        ("message_disagrees", 2, "rank 0 sent float32 [4], but rank 1 expected float32 [3]"),
        (
            "models_disagree",
            2,
            "rank 1 called the broadcast of parameter 1.weight, of float32 [4, 2]",
        ),
    ],
    ids=lambda value: value if str(value).endswith(("agree", "agrees")) else "",
)
def test_a_disagreement_names_the_ranks_on_every_rank(provoke, name, ranks, text):
    caught, _ = provoke(name, ranks)
    for rank in range(ranks):
        assert caught[rank]["type"] == "DistError" and text in caught[rank]["message"]


def test_a_timeout_names_the_rank_that_never_arrived(provoke):
    caught, _ = provoke("rank_never_arrives", 3)
    for rank in (0, 1):
        assert caught[rank]["message"].endswith(
            "rank 0 timed out after 0.5 s in collective 1 of the group, barrier: "
            "rank 2 never arrived"
        )


def test_a_timeout_names_the_ranks_that_never_joined(provoke):
    caught, _ = provoke("rank_never_joins", 3)
    assert "waited 0.5 s, but ranks 1, 2 never joined the job" in caught[0]["message"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("received_tensor_is_held_too_long", "rank 1 still holds that tensor"),
        ("rank_finishes_early", "rank 1 exited or left the group while rank 0 waited in"),
        (
            "received_tensor_is_held_unused",
            "rank 0 waited in the receipt of a sent tensor's gradient",
        ),
    ],
)
def test_nobody_waits_for_a_rank_that_will_not_come(provoke, name, text):
    caught, _ = provoke(name)
    assert text in caught[0]["message"]


def test_the_status_of_a_rank_that_exits_is_the_jobs(provoke):
    caught, done = provoke("rank_exits_with_a_status")
    assert done.returncode == 3 and "rank 1" in caught[0]["message"]


def test_a_killed_rank_ends_the_job(provoke):
    _, done = provoke("rank_is_killed")
    assert "signal 9" in done.stdout + done.stderr


@pytest.mark.parametrize("name", sorted(_failures._TYPES))
def test_every_built_in_exception_can_be_rebuilt(name):
    error = _failures.rebuild(name, 0, "rank 3 failed: why", 3)
    assert type(error).__name__ == name and error.rank == 3 and "rank 3 failed: why" in str(error)


SHOW_RANK = """
import json, os, sys
import torch
names = "RANK", "WORLD_SIZE", "LOCAL_RANK"
facts = [[os.environ[n] for n in names], torch.get_num_threads(), sys.argv[2:]]
with open(f"{sys.argv[1]}/{os.environ['RANK']}", "w") as file:
    json.dump([*facts, sorted(os.sched_getaffinity(0))], file)
"""


def test_the_launcher_sets_variables_threads_and_cpus_and_keeps_arguments(tmp_path):
    words = [":", "--mca", "a b", "$HOME; `true`", "", "-n", "é"]
    done = launch(2, "-c", SHOW_RANK, tmp_path, *words, OMP_NUM_THREADS="", TALLOW_NUM_THREADS="")
    assert done.returncode == 0, done.stderr
    facts = [json.loads((tmp_path / str(rank)).read_text()) for rank in range(2)]
    for rank, (variables, threads, arguments, cpus) in enumerate(facts):
        assert variables == [str(rank), "2", str(rank)] and arguments == words
        assert 1 <= threads <= len(cpus)
    assert set(facts[0][3]).isdisjoint(facts[1][3]) == (len(os.sched_getaffinity(0)) > 1)


FOR_TORCHRUN = """
import os, torch, torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data.distributed import DistributedSampler
dist.init_process_group("nccl")
local = int(os.environ["LOCAL_RANK"])
torch.cuda.set_device(local)
model = torch.nn.SyncBatchNorm.convert_sync_batchnorm(torch.nn.Linear(1, 1)).to(local)
model = DDP(model, device_ids=[local])
data = torch.arange(4.0).view(4, 1)
for batch in torch.utils.data.DataLoader(data, sampler=DistributedSampler(data), num_workers=1):
    model(batch).backward()
dist.barrier(device_ids=[local])
assert model.module.weight.grad.item() == 3
dist.destroy_process_group()
"""


def test_a_script_for_torchrun_and_gpus_runs_on_the_cpu():
    done = launch(2, "--cpu", "-c", FOR_TORCHRUN)
    assert (done.returncode, done.stderr) == (0, "")


def test_importing_under_srun_sets_the_variables_that_are_unset(run_python):
    script = "import os, tallow.distributed; print(os.environ['RANK'], os.environ['LOCAL_RANK'])"
    slurm = {"PMIX_RANK": "5", "SLURM_PROCID": "5", "SLURM_LOCALID": "1"}
    assert run_python("-c", script, **slurm, LOCAL_RANK="0").stdout == "5 0\n"


LONE_TASK = {"PMIX_RANK": "0", "SLURM_PROCID": "0", "SLURM_LOCALID": "0"} | dict.fromkeys(
    ["SLURM_NTASKS", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE"], "1"
)


def test_sruns_only_task_has_the_variables_and_may_start_ranks_of_its_own():
    assert list(_rank.variables_from_launcher(LONE_TASK).values()) == ["0", "1", "0", "1"]
    command = [sys.executable, "-c", STARTING_ITS_OWN, "env://"]
    done = run_job(command, MASTER_PORT=str(os.getpid()), **LONE_TASK)
    assert (done.returncode, done.stdout) == (0, "11.0;11.0;"), done.stderr


WITH_A_CLOSED_PIPE = """
import os, tallow.distributed as dist
reader, writer = os.pipe()
os.close(writer)
os.environ.update(PMI_FD=str(reader), PMI_SIZE="1")
dist.init_process_group()
dist.barrier()
"""


def test_a_job_of_one_does_not_watch_a_descriptor_that_it_was_only_told_of(run_python):
    done = run_python("-c", WITH_A_CLOSED_PIPE)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("node", "tasks"), [(0, "4"), (1, "4"), (2, "3")])
def test_the_local_size_under_srun_is_that_of_the_node(node, tasks):
    slurm = {"PMIX_RANK": "0", "SLURM_NODEID": str(node), "SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}
    assert _rank.variables_from_launcher(slurm)["LOCAL_WORLD_SIZE"] == tasks


def test_cpus_are_shared_out_only_if_the_threads_fit():
    assert _launch.share_cpus([0, 4, 1, 5, 2], 2, 2) == [[0, 4], [1, 5, 2]]
    assert _launch.share_cpus([0, 1], 2, 2) == [[0, 1], [0, 1]]


def test_without_mpirun_the_launcher_says_what_to_install():
    done = launch(2, "-c", "pass", PATH="", TALLOW_MPIRUN="")
    assert done.returncode != 0 and "openmpi-bin" in done.stderr and "Traceback" not in done.stderr


WITHOUT_MPI = """
import tallow, tallow.distributed as dist
print(dist.is_available(), tallow.nn.SyncBatchNorm(2)(tallow.ones(3, 2)).sum().item())
dist.init_process_group("gloo")
gathered = tallow.zeros(2)
dist.all_gather_into_tensor(gathered, tallow.tensor([3.0, 4.0]))
dist.barrier()
print(dist.get_world_size(), gathered.tolist())
"""


def test_without_mpi_one_rank_works_and_more_are_told_why_not(run_python):
    done = run_python("-c", WITHOUT_MPI, TALLOW_MPI_LIBRARY="libabsent.so")
    assert (done.returncode, done.stdout) == (0, "False 0.0\n1 [3.0, 4.0]\n"), done.stderr
    for launcher in ({"WORLD_SIZE": "2"}, {"PMIX_RANK": "0"}):
        done = run_python("-c", WITHOUT_MPI, TALLOW_MPI_LIBRARY="libabsent.so", **launcher)
        assert done.stdout == "False 0.0\n" and "libabsent.so: cannot open" in done.stderr


SPAWNING = """
import sys, tallow, tallow.distributed as dist, tallow.multiprocessing as mp
def worker(rank, url, fails):
    dist.init_process_group("gloo", url, rank=1 - rank, world_size=2)
    total = tallow.tensor([10.0**dist.get_rank()])
    dist.all_reduce(total)
    if fails and rank == 0:
        raise LookupError("no such label")
    dist.barrier()
    assert (dist.get_rank(), total.item()) == (1 - rank, 11)
if __name__ == "__main__":
    method, url, *runs = sys.argv[1:]
    for run in runs:
        mp.start_processes(worker, (url, run == "failing"), 2, start_method=method)
        print("done", flush=True)
"""


@pytest.fixture
def spawn(tmp_path):
    (tmp_path / "spawning.py").write_text(SPAWNING)
    return lambda *arguments: run_job([sys.executable, tmp_path / "spawning.py", *arguments])


def test_the_children_of_spawn_become_ranks_time_and_again(spawn):
    done = spawn("spawn", "tcp://127.0.0.1:29500", "healthy", "healthy", "failing")
    assert done.returncode != 0 and done.stdout == "done\ndone\n", done.stderr
    assert "LookupError" in done.stderr and "DistError" not in done.stderr


STARTING_ITS_OWN = """
import os, subprocess, sys, tallow, tallow.distributed as dist
rank, url = int(os.environ.get("RANK", 0)), sys.argv[1]
if rank == 0:
    other = subprocess.Popen(sys.orig_argv, env=os.environ | {"RANK": "1"})
dist.init_process_group("gloo", url, rank=rank, world_size=2)
total = tallow.tensor([10.0**rank])
future = dist.all_reduce(total, async_op=True).get_future()
os.write(1, f"{tallow.futures.wait_all([future])[0][0].item()};".encode())
dist.barrier()
if rank == 1 and sys.argv[2:]:
    raise LookupError("no such label")
dist.barrier()
"""


def test_processes_that_a_program_starts_meet_by_their_port_or_file(tmp_path):
    command, port = [sys.executable, "-c", STARTING_ITS_OWN], str(os.getpid())
    done = run_job([*command, "env://"], MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
    assert (done.returncode, done.stdout) == (0, "11.0;11.0;"), done.stderr
    done = run_job([*command, f"file://{tmp_path}/meeting", "failing"])
    assert done.returncode != 0 and done.stderr.count("LookupError: no such label") >= 2


def test_other_launchers_are_told_which_to_use(spawn, run_python):
    joining = "import tallow.distributed as d; d.init_process_group()"
    for reason, done in {
        "was forked": spawn("fork", "env://", "healthy"),
        "is to meet the others at far.invalid": spawn("spawn", "tcp://far.invalid:1", "healthy"),
        "on one of several machines": run_python(
            "-c", joining, WORLD_SIZE="2", LOCAL_WORLD_SIZE="1", RANK="0", MASTER_PORT="1"
        ),
        "was started alone": run_python("-c", joining, WORLD_SIZE="2"),
    }.items():
        assert reason in done.stderr and "`tallow run --nproc 2 SCRIPT`" in done.stderr


def test_calls_before_joining_say_so():
    with pytest.raises(ValueError, match="call init_process_group first"):
        dist.barrier()
    with pytest.raises(ValueError, match='must be "mpi", "gloo" or "nccl", but got \'ucc\''):
        dist.init_process_group("ucc")


@pytest.mark.parametrize(
    ("length", "drop_last", "expected"),
    [
        (7, False, [[0, 3, 6], [1, 4, 0], [2, 5, 1]]),
        (7, True, [[0, 3], [1, 4], [2, 5]]),
        (1, False, [[0], [0], [0]]),
        (0, False, [[], [], []]),
    ],
)
def test_the_sampler_gives_each_rank_as_many(length, drop_last, expected):
    samplers = [
        DistributedSampler(range(length), 3, r, False, drop_last=drop_last) for r in range(3)
    ]
    assert [list(sampler) for sampler in samplers] == expected
    assert len(samplers[0]) == len(expected[0])


def test_the_sampler_shuffles_alike_on_all_ranks_and_anew_each_epoch():
    samplers = [DistributedSampler(range(40), 2, rank, seed=5) for rank in range(2)]
    first = [*samplers[0], *samplers[1]]
    assert sorted(first) == list(range(40)) and list(samplers[0]) == first[:20]
    samplers[0].set_epoch(1)
    assert list(samplers[0]) != first[:20]
    with pytest.raises(ValueError, match="rank is 2, but must be 0 or more and below"):
        DistributedSampler(range(4), 2, 2)


def test_conversion_keeps_tensors_settings_and_mode():
    plain = nn.BatchNorm2d(2, eps=0.5, momentum=None).eval()
    model = nn.SyncBatchNorm.convert_sync_batchnorm(nn.Sequential(nn.Sequential(plain), nn.ReLU()))
    synced = model[0][0]
    assert type(synced) is nn.SyncBatchNorm and not synced.training
    assert (synced.eps, synced.momentum) == (0.5, None)
    assert synced.weight is plain.weight and synced.running_var is plain.running_var
