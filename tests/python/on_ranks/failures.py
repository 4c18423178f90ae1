"""A script that provokes the failure that it is told to. Each rank writes down what it caught.

failures.py NAME FOLDER
"""

import json
import os
import signal
import sys
import time
from datetime import timedelta
from pathlib import Path

import tallow
import tallow.distributed as dist
from tallow import nn
from tallow.nn.parallel import DistributedDataParallel

RANK, FOLDER = int(os.environ["RANK"]), Path(sys.argv[2])


class BadLabel(KeyError):
    def __reduce__(self):
        raise AssertionError("an exception must not be pickled")


class Faulty(tallow.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        if RANK == 1:
            raise BadLabel("no such label")
        return grad


def linger_until_rank_zero_has_failed():
    while not (FOLDER / "0.json").exists():
        time.sleep(0.02)


def exception_in_data_parallel_backward():
    model = DistributedDataParallel(nn.Sequential(nn.Linear(600, 600), nn.Linear(600, 600)))
    output = Faulty.apply(model(tallow.ones(1, 600)))  # the forward line
    try:
        output.sum().backward()
    finally:
        linger_until_rank_zero_has_failed() if RANK == 1 else None


def error_of_the_core_behind_a_send():
    if RANK == 0:
        dist.send(tallow.ones(2, requires_grad=True), 1).backward()
    else:
        y = dist.recv(src=0).exp()  # the forward line
        y.add_(1).sum().backward()


def only_the_sender_creates_a_graph():
    end = dist.recv(src=0).sum() if RANK else dist.send(tallow.ones(2, requires_grad=True), 1)
    end.backward(create_graph=RANK == 0)


def received_in_place():
    if RANK == 0:
        dist.send(tallow.ones(2, requires_grad=True), 1).backward()
    else:
        dist.recv(tallow.ones(2), 0)


def received_tensor_is_held_unused():
    if RANK == 0:
        dist.send(tallow.ones(2, requires_grad=True), 1).backward()
    else:
        held = dist.recv(src=0)
        dist.destroy_process_group()
        del held


def received_tensor_is_held_too_long():
    pair = dist.new_group(timeout=timedelta(seconds=200 if RANK else 1))
    x = tallow.ones(2, requires_grad=True)
    held = dist.recv(src=0, group=pair) if RANK else dist.send(x, 1, pair)
    dist.barrier()
    dist.barrier() if RANK else held.backward()


def uncaught_exception():
    if RANK == 1:
        open(FOLDER / "missing.txt").close()
    dist.barrier()


def shapes_disagree():
    dist.all_reduce(tallow.ones(2, 3) if RANK == 1 else tallow.ones(3, 2))


def order_disagrees():
    calls = [dist.all_reduce, lambda tensor: dist.broadcast(tensor, 0)]
    for call in calls[::-1] if RANK else calls:
        call(tallow.ones(2))


def message_disagrees():
    dist.recv(tallow.ones(3), 0) if RANK else dist.send(tallow.ones(4), 1)
    dist.barrier()


def models_disagree():
    DistributedDataParallel(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 3 + RANK)))


def steps_disagree():
    model = DistributedDataParallel(nn.Linear(2, 2))
    for _ in range(1 + RANK):
        model(tallow.ones(2)).sum().backward()
    dist.barrier()


def rank_never_arrives():
    if RANK == 2:
        linger_until_rank_zero_has_failed()
    elif RANK == 1:
        work = dist.barrier(async_op=True)
        time.sleep(1)  # long enough for it to have said that it waits
        dist.send(tallow.ones(1), 0)
        work.wait()
    else:
        dist.recv(tallow.ones(1), 1)
        dist.monitored_barrier(timeout=timedelta(seconds=0.5))


def rank_never_joins():
    if RANK > 0:
        time.sleep(200)
    dist.init_process_group(timeout=timedelta(seconds=0.5))


def rank_finishes_early():
    if RANK == 0:
        dist.all_reduce(tallow.ones(2))


def rank_exits_with_a_status():
    if RANK == 1:
        sys.exit(3)
    dist.barrier()


def rank_is_killed():
    if RANK == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    dist.barrier()


def describe(error):
    notes = "\n".join(getattr(error, "__notes__", []))
    extras = {name: getattr(error, name, None) for name in ("rank", "errno")}
    return {"type": type(error).__name__, "message": str(error), "notes": notes, **extras}


def main():
    provoke = globals()[sys.argv[1]]
    if provoke is not rank_never_joins:
        dist.init_process_group()
    try:
        provoke()
    except Exception as error:
        caught = describe(error)
        if provoke is uncaught_exception and RANK == 1:
            raise
        try:
            dist.barrier()
        except Exception as later:
            caught["later"] = describe(later)
        (FOLDER / f"{RANK}.json").write_text(json.dumps(caught))
        if provoke is rank_never_joins:
            raise


main()
