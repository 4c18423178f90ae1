"""Freed memory is kept for the next step, and given up when it is unused or wanted elsewhere."""

import pytest

import tallow

PRELUDE = """
import mmap, os, resource, time, tallow
MB = 1 << 20
def megabytes(field, pid="self"):
    lines = [*open(f"/proc/{pid}/status"), *open(f"/proc/{pid}/smaps_rollup")]
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":")) >> 10
def filled(size):
    return tallow.ones(size * MB // 4)
def limit(kind, room):
    used = megabytes("VmSize" if kind == "RLIMIT_AS" else "VmData")
    resource.setrlimit(getattr(resource, kind), ((used + room) * MB, resource.RLIM_INFINITY))
def await_return(start, meanwhile):
    deadline = time.monotonic() + 100
    while megabytes("Rss") > start + 30:
        assert time.monotonic() < deadline
        meanwhile()
        time.sleep(0.1)
"""


@pytest.fixture
def check(run_python):
    def run(script):
        done = run_python("-c", PRELUDE + script, TALLOW_NUM_THREADS="1")
        assert done.returncode == 0, done.stderr

    return run


def test_unused_memory_is_returned_while_a_steady_step_keeps_its_own(check):
    check("""
def step():
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    filled(20)
    faults.append(resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before)
weights, faults, start = filled(1), [], megabytes("Rss")
peak, pin = filled(200), filled(1)
del peak
assert megabytes("Rss") > start + 190
await_return(start, step)
assert sum(faults[1:]) < 10, faults
assert weights.min() == pin.min() == 1
""")


def test_an_idle_program_returns_it_too_even_in_a_forked_child(check):
    check("""
filled(10)
if os.fork():
    assert os.wait()[1] == 0
else:
    start, pieces = megabytes("Rss"), [tallow.ones(25_000) for _ in range(1000)]
    del pieces
    await_return(start, lambda: None)
""")


def test_a_child_shares_no_kept_page_but_all_that_are_reused_later(check):
    check("""
weights, start = filled(3), megabytes("Rss")
filled(100)
for generation in range(2):
    if os.fork() == 0:
        is_right = weights.min() == 1 and (generation or megabytes("Rss") < start + 20)
        weights = filled(100) if not generation else weights
        if not generation and os.fork():
            is_right = is_right and os.wait()[1] == 0
        os._exit(not (is_right and weights.min() == 1))
    assert os.wait()[1] == 0
    weights = filled(100)
""")


@pytest.mark.parametrize("kind", ["RLIMIT_AS", "RLIMIT_DATA"])
@pytest.mark.parametrize("pieces", [1, 9, 900])
def test_freed_address_space_is_left_to_other_code(check, kind, pieces):
    check(f"""
limit("{kind}", 1200)
weights = filled(1)
tensors, pin = [tallow.empty(900 * MB // 4 // {pieces}) for _ in range({pieces})], filled(1)
del tensors
mmap.mmap(-1, 800 * MB, mmap.MAP_PRIVATE)
""")


def test_kept_memory_is_given_up_before_an_allocation_fails(check):
    check("""
first, gap, last = filled(1), tallow.empty(250 * MB // 4), filled(1)
del gap
limit("RLIMIT_AS", 100)
tallow.empty(550 * MB // 4)
assert first.min() == last.min() == 1
""")


def test_running_out_is_said_in_pytorchs_words():
    with pytest.raises(tallow.OutOfMemoryError, match="DefaultCPUAllocator: can't allocate memory"):
        tallow.empty(1 << 55)
