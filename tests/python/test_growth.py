"""Memory stays flat over a long run, and grows no faster than the work. All is counted."""

import cProfile
import ctypes
import gc
import sys
import tracemalloc
import weakref

import pytest

import tallow
from tallow import nn


class Heap(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = (
        ("before", ctypes.c_size_t * 7),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def heap_bytes():
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Heap
    return mallinfo2().in_use


@pytest.fixture
def without_collector():
    """A step must free its memory by itself, and not leave cycles."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


class Doubled(tallow.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(y := x * 2)
        return y

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


def test_ten_thousand_steps_hold_no_more_memory_than_a_thousand(without_collector):
    tallow.manual_seed(0)
    layers = [nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(inplace=True), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Dropout(0.1), nn.Linear(8, 2))
    adam = tallow.optim.Adam(model.parameters())
    schedule = tallow.optim.lr_scheduler.CosineAnnealingLR(adam, 10_000)
    images, labels = tallow.randn(2, 1, 4, 4), tallow.arange(2)

    def train(steps):
        for step in range(steps):
            adam.zero_grad()
            scores = Doubled.apply(model(images))
            scores.register_hook(lambda grad: grad / 2)
            loss = nn.functional.cross_entropy(scores, labels)
            if step % 10 == 0:
                (slope,) = tallow.autograd.grad(loss, model[0].weight, create_graph=True)
                loss = loss + slope.square().sum()
            loss.backward()
            adam.step()
            schedule.step()
        return loss.item()

    early_loss = train(1000)
    heap, blocks, tensors = heap_bytes(), sys.getallocatedblocks(), tallow.cpu.memory_allocated()
    assert train(9000) < early_loss
    assert tallow.cpu.memory_allocated() == tensors
    # Caches come and go, but one object kept every tenth step, or a pointer each step, would show.
    assert sys.getallocatedblocks() - blocks < 450
    assert heap_bytes() - heap < 9000 * 4


def long_graph(length):
    y = x = tallow.ones(2, requires_grad=True)
    for _ in range(length):
        y = Doubled.apply(y * x).tanh()
    return y.sum()


def large_batch(size):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
    return model(tallow.ones(size, 3, 16, 16)).mean()


def many_tensors(count):
    model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(count // 2)))
    model.load_state_dict(model.state_dict())
    model(tallow.ones(2)).sum().backward()
    tallow.optim.Adam({"params": tensor} for tensor in model.parameters()).step()
    return model(tallow.ones(2)).sum()


def bytes_held(work, size):
    """Python's peak, and what the library holds between the forward and backward passes."""
    gc.collect()
    before = heap_bytes() + tallow.cpu.memory_allocated()
    tracemalloc.start()
    try:
        loss = work(size)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    held = heap_bytes() + tallow.cpu.memory_allocated() - before
    loss.backward()
    return peak + held


@pytest.mark.parametrize(
    ("work", "usual"), [(long_graph, 300), (large_batch, 32), (many_tensors, 100)]
)
def test_ten_times_the_work_takes_about_ten_times_the_memory(work, usual):
    # The lesser of two leaves out what is loaded lazily, and a table that happens to grow.
    small, large = (min(bytes_held(work, size) for _ in range(2)) for size in (usual, 10 * usual))
    assert 4 < large / small < 15


def calls_made(work, size):
    """Unlike a time, this count does not depend on the machine's load."""
    profile = cProfile.Profile()
    profile.runcall(work, size)
    return sum(entry.callcount for entry in profile.getstats())


@pytest.mark.parametrize(("work", "usual"), [(long_graph, 300), (many_tensors, 100)])
def test_ten_times_the_work_takes_ten_times_the_calls(work, usual):
    work(usual)
    assert 5 < calls_made(work, 10 * usual) / calls_made(work, usual) < 11


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x.view(16).view(4, 4),
        tallow.no_grad()(lambda x: x[:]),
        lambda x: x.chunk(1)[0],
        lambda x: x.t_(),
    ],
)
def test_a_view_does_not_keep_all_the_views_before_it(step):
    state, before = tallow.zeros(4, 4)[:], heap_bytes()
    for _ in range(10_000):
        state = step(state)
    assert heap_bytes() - before < 10_000


def writes_through_nested_views(count):
    view = base = tallow.ones(8, requires_grad=True) * 1
    for _ in range(count):
        view = view[:].mul_(1)
    return base.sum()


def test_writes_through_nested_views_take_memory_in_proportion():
    small, large = (bytes_held(writes_through_nested_views, count) for count in (100, 1000))
    assert 4 < large / small < 15


@pytest.mark.parametrize("file", ["<string>", "<generated {}>"])
def test_code_that_is_compiled_at_every_step_leaves_nothing_behind(file):
    x = tallow.ones(2, requires_grad=True)

    def run(steps):
        for step in steps:
            code = compile("x * 2", file.format(step), "eval")
            y = eval(code, {"x": x})
        return y, weakref.ref(code)

    early, _ = run(range(1))
    run(range(1, 15_000))
    heap, blocks = heap_bytes(), sys.getallocatedblocks()
    late, code = run(range(15_000, 25_000))
    assert sys.getallocatedblocks() - blocks < 1000 and heap_bytes() - heap < 10_000 * 16
    assert code() is None and f'"{file.format(24_999)}", line 1' in late.grad_fn.origin
    assert ("<string>" if file == "<string>" else "an unknown place") in early.grad_fn.origin
