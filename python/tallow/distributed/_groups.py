"""Process groups: starting, asking about and ending them."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any, ClassVar, NoReturn, Self

from tallow import _C, _types, backends
from tallow.distributed import _failures, _rank

__all__ = [
    "Backend",
    "GroupMember",
    "ProcessGroup",
    "default_pg_timeout",
    "destroy_process_group",
    "get_backend",
    "get_global_rank",
    "get_group_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "is_torchelastic_launched",
    "new_group",
]

default_pg_timeout = timedelta(minutes=30)


class Backend(str):
    """The name of a backend. MPI serves "gloo" as well, and the CPU tensors of "nccl"."""

    GLOO, MPI, NCCL = "gloo", "mpi", "nccl"
    default_device_backend_map: ClassVar[dict[str, str]] = {"cpu": GLOO, "cuda": NCCL}

    def __new__(cls, name: str) -> Self:
        if not isinstance(name, str):
            raise ValueError(f"a backend is named by a string, but got {name!r}")
        for part in name.lower().split(","):
            if part.rpartition(":")[2].strip() not in (cls.GLOO, cls.MPI, cls.NCCL):
                raise ValueError(f'the backend must be "mpi", "gloo" or "nccl", but got {name!r}')
        return super().__new__(cls, name.lower())


class ProcessGroup:
    """Some of the job's processes. `init_process_group` and `new_group` make these."""

    def __init__(self, handle: object, ranks: list[int], rank: int, backend: str, timeout: float):
        self._handle, self._ranks, self._rank = handle, ranks, rank
        self._backend, self._timeout = backend, timeout

    def rank(self) -> int:
        """This process's position in the group."""
        return self._rank

    def size(self) -> int:
        """The number of processes in the group."""
        return len(self._ranks)

    def name(self) -> str:
        """The backend that the group was made with."""
        return self._backend

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a process group belongs to its process, and cannot be pickled")


class GroupMember:
    """`WORLD` is the default group. `new_group` gives `NON_GROUP_MEMBER` to those left out."""

    WORLD: ProcessGroup | None = None
    NON_GROUP_MEMBER: Any = -100


group = GroupMember

_made: list[ProcessGroup] = []
_has_joined = False


def is_available() -> bool:
    """Whether tallow has found an MPI. `tallow info` says why not."""
    return backends.has_module("mpi")


is_mpi_available = is_gloo_available = is_available


def is_nccl_available() -> bool:
    """Whether CUDA tensors can go through NCCL."""
    return backends.has_module("nccl")


def is_initialized() -> bool:
    """Whether there is a default group."""
    return GroupMember.WORLD is not None


def is_torchelastic_launched() -> bool:
    """False: tallow's processes are started by mpirun."""
    return False


def resolve(given: ProcessGroup | None) -> ProcessGroup:
    """The group that an argument means, for a member of it."""
    found = GroupMember.WORLD if given is None else given
    if found is None:
        raise ValueError("there is no default process group; call init_process_group first")
    if is_left_out(found):
        raise ValueError(f"rank {get_rank()} is not a member of this group")
    if not isinstance(found, ProcessGroup):
        raise TypeError(f"a group must be a ProcessGroup, but got {type(found).__name__}")
    return found


def is_left_out(given: object) -> bool:
    return isinstance(given, int) and given == GroupMember.NON_GROUP_MEMBER


def member(group: ProcessGroup, role: str, in_job: int | None, in_group: int | None) -> int:
    """The rank in `group` that is given as `role` in the whole job, or as `group_<role>`."""
    if in_group is not None and in_job is None:
        return in_group
    if in_group is not None or in_job is None:
        raise ValueError(f"give one of {role} and group_{role}, but got {in_job} and {in_group}")
    return get_group_rank(group, in_job)


def seconds(timeout: timedelta | None, default: float) -> float:
    if timeout is None:
        return default
    if not hasattr(timeout, "total_seconds"):
        raise TypeError(f"a timeout must be a datetime.timedelta, but got {timeout!r}")
    return timeout.total_seconds()


def _avoids_nccl(backend: str | None) -> bool:
    if backend is None:
        return False
    if "nccl" not in Backend(backend):
        return True
    if not is_nccl_available() and not _types.cuda_is_cpu:
        raise RuntimeError(
            "this tallow has no NCCL; install it with the CUDA toolkit, then install tallow again. "
            'Or use the backend "mpi", which sends CUDA tensors through the host\'s memory'
        )
    return False


def _refuse_launcher(size: int, how: str) -> NoReturn:
    raise RuntimeError(
        f"init_process_group: the script expects {size} processes, but this one {how}. Start them "
        f"with `tallow run --nproc {size} SCRIPT`, with mpirun, or on one machine with "
        "multiprocessing.spawn"
    )


def _check_adoptable(rank: int, size: int, url: str, how: str) -> None:
    address = url.removeprefix("tcp://").rpartition(":")[0] if url.startswith("tcp://") else ""
    host = address or ("" if url.startswith("file:") else os.environ.get("MASTER_ADDR", ""))
    if (
        host not in ("", "localhost", "[::1]", "0.0.0.0", os.uname().nodename)
        and host[:4] != "127."
    ):
        _refuse_launcher(size, f"was {how}, and is to meet the others at {host}")
    if not 0 <= rank < size:
        raise ValueError(f"init_process_group: rank is {rank}, but must be 0 to {size - 1}")


def _make_a_rank_of_child(parent: int, rank: int, size: int, url: str, timeout: float) -> None:
    """For a process that multiprocessing started, which MPI knows nothing of."""
    from multiprocessing.util import Finalize

    from tallow.distributed import _launch

    if "--multiprocessing-fork" not in sys.orig_argv:
        _refuse_launcher(size, "was forked")
    if _rank.is_a_rank(os.environ):
        _refuse_launcher(size, "was spawned by a process that is a rank itself")
    _check_adoptable(rank, size, url, "spawned")
    _launch.adopt(str(parent), parent, rank, size, timeout)
    Finalize(None, _failures.report_exception_in_flight, exitpriority=0)


def _meeting_place(url: str) -> str:
    """The port or file at which PyTorch's ranks would meet; empty under an MPI's launcher."""
    if _rank.is_a_rank(os.environ) or _rank.is_one_of_slurms_tasks(os.environ):
        return ""
    if url.startswith("tcp://"):
        return url.partition("?")[0].rpartition(":")[2]
    return url if url.startswith("file:") else os.environ.get("MASTER_PORT", "")


def _make_a_rank_at(place: str, rank: int, size: int, url: str, timeout: float) -> None:
    """For a process that a program started, as Lightning does. The place only names the job."""
    import hashlib

    from tallow.distributed import _launch

    of_lone_task = _rank.variables_from_launcher(os.environ).get("LOCAL_WORLD_SIZE")
    if os.environ.get("LOCAL_WORLD_SIZE") not in (None, str(size), of_lone_task):
        _refuse_launcher(size, "was started without MPI, on one of several machines")
    _check_adoptable(rank, size, url, "started without MPI")
    job = hashlib.sha256(f"{os.geteuid()} {place}".encode()).hexdigest()[:32]
    _launch.adopt(job, os.getpid(), rank, size, timeout)


@contextlib.contextmanager
def _wanting_one_rank() -> Iterator[None]:
    """Tells the core that a job of one is meant, though a launcher may have started several."""
    before = os.environ.get("WORLD_SIZE")
    os.environ["WORLD_SIZE"] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ["WORLD_SIZE"]
        else:
            os.environ["WORLD_SIZE"] = before


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: object = None,
    group_name: str = "",
    pg_options: object = None,
    device_id: object = None,
) -> None:
    """Makes the default group, of all the processes that were started together.

    Without a launcher that is this process alone. MPI finds the others, so `init_method` and
    `store` are not needed. Processes of one machine that MPI did not start need `world_size` and
    `rank`, or their variables, and unless `spawn` started them, one `init_method` or MASTER_PORT.
    No wait lasts longer than `timeout`, which is 30 minutes unless given.
    """
    global _has_joined
    if is_initialized():
        raise ValueError("init_process_group: the default group exists already; destroy it first")
    avoids_nccl, limit = _avoids_nccl(backend), seconds(timeout, default_pg_timeout.total_seconds())
    expected = world_size if world_size != -1 else int(os.environ.get("WORLD_SIZE") or -1)
    processes = sys.modules.get("multiprocessing")
    parent = processes.parent_process() if processes else None
    if expected > 1 and not is_available():
        from tallow.distributed._mpirun import require_mpi

        require_mpi(f"init_process_group: a job of {expected} ranks")
    if expected > 1 and not _has_joined:
        wanted, url = rank if rank != -1 else int(os.environ.get("RANK") or -1), init_method or ""
        if parent:
            _make_a_rank_of_child(parent.pid, wanted, expected, url, limit)
        elif wanted != -1 and (place := _meeting_place(url)):
            _make_a_rank_at(place, wanted, expected, url, limit)

    with _wanting_one_rank() if world_size == 1 else contextlib.nullcontext():
        handle, own_rank, size = _C._dist_join(limit, avoids_nccl)
    if not _has_joined:
        _has_joined = True
        _failures.report_uncaught_exceptions()
    if expected > 1 and size == 1:
        _refuse_launcher(expected, "was started alone, with no rank or no MASTER_PORT")
    if world_size not in (-1, size) or rank not in (-1, own_rank):
        raise ValueError(
            f"init_process_group: got rank={rank} and world_size={world_size}, but MPI made this "
            f"process rank {own_rank} of {size}"
        )
    name = Backend(backend or Backend.MPI)
    GroupMember.WORLD = ProcessGroup(handle, list(range(size)), own_rank, name, limit)
    _made.append(GroupMember.WORLD)


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: object = None,
    use_local_synchronization: bool = False,
    group_desc: str | None = None,
    device_id: object = None,
) -> ProcessGroup:
    """A group of these ranks, or of all. Every process calls this, member or not."""
    if use_local_synchronization:
        raise NotImplementedError(
            "new_group: tallow lacks use_local_synchronization; have every rank make the call"
        )
    world = resolve(None)
    members = world._ranks if ranks is None else sorted(ranks)
    if not members:
        raise ValueError("new_group: got no ranks")
    name = world._backend if backend is None else Backend(backend)
    limit = seconds(timeout, world._timeout)
    handle, rank, _ = _C._dist_subgroup(world._handle, members, limit, _avoids_nccl(name))
    if rank < 0:
        left_out: ProcessGroup = GroupMember.NON_GROUP_MEMBER
        return left_out
    _made.append(ProcessGroup(handle, members, rank, name, limit))
    return _made[-1]


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Leaves a group; all of them, given the default one. It does not wait for other ranks."""
    if is_left_out(group):
        return
    chosen = resolve(group)
    if chosen not in _made:
        raise ValueError("destroy_process_group: this group was destroyed already")
    for each in _made[::-1] if chosen is GroupMember.WORLD else [chosen]:
        _C._dist_leave(each._handle)
        _made.remove(each)
    if chosen is GroupMember.WORLD:
        GroupMember.WORLD = None


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's position in the group; -1 if it was left out."""
    return -1 if is_left_out(group) else resolve(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of processes in the group; -1 for one that was left out."""
    return -1 if is_left_out(group) else resolve(group).size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that the group was made with."""
    return resolve(group).name()


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    """The members' ranks in the whole job."""
    return list(resolve(group)._ranks)


def get_group_rank(group: ProcessGroup, global_rank: int) -> int:
    """The position in `group` of a rank of the whole job."""
    ranks = resolve(group)._ranks
    if global_rank not in ranks:
        raise ValueError(f"rank {global_rank!r} is not in the group, whose ranks are {ranks}")
    return ranks.index(global_rank)


def get_global_rank(group: ProcessGroup, group_rank: int) -> int:
    """The rank in the whole job of a position in `group`."""
    ranks = resolve(group)._ranks
    if not 0 <= group_rank < len(ranks):
        raise ValueError(f"got rank {group_rank}, but the group has ranks 0 to {len(ranks) - 1}")
    return ranks[group_rank]
