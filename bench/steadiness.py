"""How tallow behaves over a long run, with ten times the work, and with more threads."""

import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from workloads import Workload, nn, noise, resnet18, small_cnn, unit

import tallow


def train_step(workload: Workload) -> float:
    started = time.perf_counter()
    workload.model.zero_grad()
    workload.loss_of(workload.batch).backward()
    return time.perf_counter() - started


def usage() -> tuple[float, int]:
    """Peak memory in MB, and how many fresh pages have been touched."""
    used = resource.getrusage(resource.RUSAGE_SELF)
    return used.ru_maxrss / 1024, used.ru_minflt


def report_growth(title: str, workloads_by_step: list[Workload]) -> None:
    tenth = len(workloads_by_step) // 10
    for step, workload in enumerate(workloads_by_step, 1):
        train_step(workload)
        if step == tenth:
            early_mb, early_pages = usage()
    late_mb, late_pages = usage()
    print(
        f"{title}: peak {early_mb:.0f} MB at step {tenth} and {late_mb:.0f} MB at step {step}, "
        f"with {late_pages - early_pages} page faults in between"
    )


def changing_shapes(steps: int) -> list[Workload]:
    model = nn.Sequential(*unit(3, 32, 3, nn.ReLU), *unit(32, 32, 3, nn.ReLU))
    largest = noise(8, 3, 128, 128)
    sizes = np.random.default_rng(0).integers((1, 16, 16), (9, 129, 129), (steps, 3)).tolist()
    return [Workload(model, largest[:n, :, :h, :w], lambda x: model(x).mean()) for n, h, w in sizes]


def long_graph(length: int) -> None:
    y = x = tallow.full((2,), 0.5, requires_grad=True)
    for _ in range(length // 2):
        y = (y + x).tanh()
    y.sum().backward()


def large_batch(size: int) -> None:
    model = nn.Sequential(*unit(3, 32, 3, nn.ReLU), *unit(32, 32, 3, nn.ReLU))
    model(tallow.ones(size, 3, 32, 32)).mean().backward()


def many_tensors(count: int) -> None:
    leaves = [tallow.ones(8, requires_grad=True) for _ in range(count)]
    loss = tallow.cat(tallow.stack(leaves).unbind()).square().sum()
    tallow.autograd.grad(loss, leaves, retain_graph=True)
    loss.backward()
    nn.utils.clip_grad_norm_(leaves, 1.0)
    tallow.optim.Adam(leaves).step()


def report_tenfold(title: str, work: Callable[[int], None], usual: int) -> None:
    def seconds(size: int) -> float:
        started = time.perf_counter()
        work(size)
        return time.perf_counter() - started

    small, large = (min(seconds(size) for _ in range(5)) for size in (usual, 10 * usual))
    print(
        f"{title} of {usual}: {small * 1e3:.1f} ms; "
        f"ten times that takes {large / small:.1f}x as long"
    )


def report_scaling() -> None:
    """Separate networks on one thread each share only the machine, so they show its limit."""
    most = tallow.get_num_threads()
    workloads = [resnet18() for _ in range(most)]
    shared, separate = [], []
    with ThreadPoolExecutor(most) as pool:
        list(pool.map(train_step, workloads))
        for _ in range(9):
            tallow.set_num_threads(1)
            alone = train_step(workloads[0])
            separate.append(sum(alone / each for each in pool.map(train_step, workloads)))
            tallow.set_num_threads(most)
            shared.append(alone / train_step(workloads[0]))
    print(
        f"resnet18: {most} threads are {statistics.median(shared):.2f}x as fast as one; "
        f"{most} separate networks, {statistics.median(separate):.2f}x"
    )


if __name__ == "__main__":
    report_growth("small_cnn", [small_cnn()] * 1000)
    report_growth("a new shape at every step", changing_shapes(1000))
    report_tenfold("a graph", long_graph, 2000)
    report_tenfold("a batch", large_batch, 32)
    report_tenfold("a tensor count", many_tensors, 500)
    report_scaling()
