"""The engine under strain: depth, threads, signals, and passes in the background."""

import _thread
import functools
import gc
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tallow
from arrays import leaf
from tallow.autograd import Function, backward_async, grad

PATIENCE = 60  # seconds after which a wait counts as a hang


def chain(x, length, step=tallow.neg):
    for _ in range(length):
        x = step(x)
    return x


def on_small_stack(function):
    usual = threading.stack_size(256 * 1024)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function).result()
    finally:
        threading.stack_size(usual)


def test_a_million_nodes_are_run_collected_and_freed_on_a_small_stack():
    def run():
        x = leaf(3)
        y = chain(x, 1_000_000)
        gc.collect()
        return grad(y * x, x)[0].item()

    assert on_small_stack(run) == 6


class Negate(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.input = x
        return -x

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def test_a_long_chain_through_python_objects_is_freed_on_a_small_stack():
    def run():
        x = leaf(3)
        watch = weakref.ref(x)
        chain(x, 30_000, Negate.apply).backward()
        assert x.grad.item() == 1
        del x
        return watch()

    assert on_small_stack(run) is None


class Nested(Function):
    """Doubles. Its backward finds that out by `depth` more passes, one inside the other."""

    @staticmethod
    def forward(ctx, x, depth):
        ctx.depth = depth
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        inner = leaf(0)
        with tallow.enable_grad():
            y = Nested.apply(inner, ctx.depth - 1) if ctx.depth else inner * 2
        y.backward(gradient)
        return inner.grad, None


def test_backward_inside_backward_a_hundred_deep():
    x = leaf(1)
    (Nested.apply(x * 3, 100) + x).backward()
    assert x.grad.item() == 7


def test_backward_inside_backward_without_end_is_a_recursion_error():
    with pytest.raises(RecursionError):
        Nested.apply(leaf(1), -1).backward()
    assert tallow.is_grad_enabled()


@pytest.mark.parametrize("size", [4, 1 << 16])
@pytest.mark.parametrize("in_background", [False, True])
def test_many_threads_add_into_one_weight(size, in_background):
    weight = tallow.ones(size, requires_grad=True)
    weight.register_hook(lambda gradient: time.sleep(0))

    def work(factor):
        for _ in range(25):
            loss = (weight * weight * factor).sum()
            backward_async(loss).wait(PATIENCE) if in_background else loss.backward()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert (weight.grad == 2 * 25 * sum(range(8))).all()


def test_many_threads_run_one_retained_graph():
    class Square(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, gradient):
            time.sleep(0)
            return 2 * gradient * ctx.saved_tensors[0]

    x = leaf(3)
    y = Square.apply(x)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: y.backward(retain_graph=True), range(200)))
    assert x.grad.item() == 6 * 200


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_stops_a_pass_that_runs_no_python(ctrl_c):
    x = leaf(1)
    loss = chain(x, 10)
    # This hook is all built-ins, so only the engine can notice the signal that it leaves pending.
    loss.register_hook(functools.partial(next, map(_thread.interrupt_main, [signal.SIGINT])))
    with pytest.raises(KeyboardInterrupt):
        loss.backward()
    assert x.grad is None and tallow.is_grad_enabled()


# In the background


class Gate:
    """A hook that holds a pass until it is opened."""

    def __init__(self, tensor):
        self.reached, self.opened = threading.Event(), threading.Event()
        tensor.register_hook(self.hold)

    def hold(self, gradient):
        self.reached.set()
        assert self.opened.wait(PATIENCE)


def test_a_future_reports_its_end_to_waiters_and_callbacks():
    x, calls, called = leaf(3), [], threading.Event()
    y = x * x
    gate, future = Gate(y), backward_async(y)
    future.add_done_callback(lambda done: (calls.append(x.grad.item()), called.set()))
    assert gate.reached.wait(PATIENCE) and not future.done() and x.grad is None
    with pytest.raises(TimeoutError):
        future.wait(0.01)
    gate.opened.set()
    future.wait(PATIENCE)
    assert future.done() and future.exception() is None and called.wait(PATIENCE)
    future.add_done_callback(calls.append)
    assert calls == [6, future]


def test_bad_arguments_fail_before_the_pass_starts():
    with pytest.raises(RuntimeError, match="scalar outputs"):
        backward_async(leaf([1, 2]) * 2)


def test_the_first_error_reaches_every_waiter_whole():
    error = ValueError("first")

    def fail(gradient):
        raise error

    y = leaf(1) * 2
    gate = Gate(y)
    y.register_hook(fail)
    future = backward_async(y)
    with ThreadPoolExecutor(4) as pool:
        waiters = [pool.submit(future.wait, PATIENCE) for _ in range(4)]
        assert gate.reached.wait(PATIENCE)
        gate.opened.set()
    future.abort(KeyError("second"))
    assert all(waiter.exception() is error for waiter in waiters) and future.exception() is error
    (note,) = error.__notes__
    assert "y = leaf(1) * 2" in note


def test_a_failed_future_is_freed():
    y = leaf(1) * 2
    y.register_hook(lambda gradient: 1 / 0)
    future = backward_async(y)
    with pytest.raises(ZeroDivisionError):
        future.wait(PATIENCE)
    watch, deadline = weakref.ref(future), time.monotonic() + PATIENCE
    del future
    while watch() is not None and time.monotonic() < deadline:
        tallow.is_grad_enabled()  # any call drops what the pass's thread has let go of
        gc.collect()
    assert watch() is None


def test_abort_stops_a_pass_before_its_next_node():
    x, first = leaf(1), KeyError("first")
    y = x * 2
    gate, future = Gate(y), backward_async(y)
    assert gate.reached.wait(PATIENCE)
    future.abort(first)
    future.abort(KeyError("second"))
    gate.opened.set()
    assert future.exception(PATIENCE) is first and x.grad is None


def test_ctrl_c_during_a_wait_stops_the_pass(ctrl_c):
    x = leaf(1)
    y = x * 2
    gate, future = Gate(y), backward_async(y)
    main = threading.get_ident()
    with pytest.raises(KeyboardInterrupt) as caught:
        threading.Timer(0.2, signal.pthread_kill, (main, signal.SIGINT)).start()
        future.wait(PATIENCE)
    gate.opened.set()
    assert future.exception(PATIENCE) is caught.value and x.grad is None


def test_objects_that_a_background_pass_lets_go_of_are_freed():
    array = np.ones(3)
    watch, x = weakref.ref(array), leaf([1, 2, 3])
    loss = (x * tallow.from_numpy(array)).sum()
    del array
    assert watch() is not None
    backward_async(loss).wait(PATIENCE)
    assert watch() is None


def test_collections_during_a_background_pass_harm_nothing():
    x = leaf(1)
    x.label = ["kept"]
    x.register_hook(lambda gradient: gradient * 2)
    future = backward_async(sum(chain(x, 100, Negate.apply) for _ in range(20)))
    while not future.done():
        gc.collect(1)
    assert x.grad.item() == 40 and x.label == ["kept"]


@pytest.mark.parametrize(
    "start",
    ["backward_async(y)", "threading.Thread(target=y.backward, daemon=True).start()"],
)
def test_the_interpreter_can_exit_during_a_pass(start):
    program = f"""
import threading, time, tallow
from tallow.autograd import backward_async
y, started = tallow.ones((), requires_grad=True), threading.Event()
for _ in range(20_000):
    y = -y
    y.register_hook(lambda gradient: started.set() or time.sleep(0.01))
{start}
started.wait()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_background_pass_runs_after_a_subinterpreter_has_existed():
    program = f"""
import {"_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"} as interpreters
import tallow

interpreters.destroy(interpreters.create())
x = tallow.ones(1 << 16, requires_grad=True)
y = x * x
y.register_hook(lambda grad: grad * 2)
tallow.autograd.backward_async(y.sum()).wait()
print(x.grad.unique().item())
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout) == (0, b"4.0\n")
