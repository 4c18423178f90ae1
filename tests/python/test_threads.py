"""How many threads there are, where they run, and what they survive."""

import os
import sys

import pytest

import tallow
from tallow import backends

PRINT_COUNT = "import tallow; print(tallow.get_num_threads())"
ON_ONE_CPU = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "


@pytest.mark.parametrize(
    ("ours", "openmp", "expected"),
    [("", "", 1), ("", "3", 3), ("", "5,2", 5), ("7", "3", 7), ("", "many", 1)],
)
def test_our_setting_comes_first_then_openmps_then_affinity(run_python, ours, openmp, expected):
    result = run_python(
        "-c", ON_ONE_CPU + PRINT_COUNT, TALLOW_NUM_THREADS=ours, OMP_NUM_THREADS=openmp
    )
    assert result.stdout == f"{expected}\n"


@pytest.mark.parametrize("value", ["0", "-2", "two", "99999999999999999999"])
def test_a_bad_setting_is_an_error_that_names_it(run_python, value):
    result = run_python("-c", "import tallow; tallow.ones(2)", TALLOW_NUM_THREADS=value)
    assert f'ValueError: ones: TALLOW_NUM_THREADS is "{value}"' in result.stderr


def test_flushing_subnormals_reaches_every_thread_and_spares_the_caller():
    tiny = tallow.full((1 << 20,), 1e-40)
    assert tallow.set_flush_denormal(True)
    try:
        flushed, outside = tiny * 1, sys.float_info.min / 4
    finally:
        tallow.set_flush_denormal(False)
    assert not flushed.any()
    assert outside > 0
    assert (tiny * 1).all()


WORK = """
import ctypes, os, resource, signal, sys
def work():
    import tallow
    images, filters = tallow.ones(8, 16, 32, 32), tallow.ones(16, 16, 3, 3)
    return tallow.nn.functional.conv2d(images, filters).round().min().item()
def other_threads():
    return [int(each) for each in os.listdir("/proc/self/task") if int(each) != os.getpid()]
def names():
    return {open(f"/proc/self/task/{each}/comm").read().strip() for each in other_threads()}
"""
BINDINGS = [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}]
ALGORITHMS = ["", "onednn"]


@pytest.mark.parametrize("binding", BINDINGS, ids=str)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_openmps_binding_pins_no_thread(run_python, binding, algorithm):
    script = "work(); print(*{len(os.sched_getaffinity(each)) for each in [0, *other_threads()]})"
    done = run_python("-c", WORK + script, **binding, TALLOW_CONV=algorithm, OMP_NUM_THREADS="3")
    assert done.stdout == f"{len(os.sched_getaffinity(0))}\n", done.stderr


@pytest.mark.parametrize("binding", BINDINGS, ids=str)
def test_workers_escape_the_pin_of_the_programs_own_openmp(run_python, binding):
    script = """
ctypes.CDLL("libgomp.so.1")
import tallow
print(tallow.get_num_threads())
tallow.set_num_threads(3)
work()
print(len(os.sched_getaffinity(0)), *{len(os.sched_getaffinity(each)) for each in other_threads()})
"""
    unbound = run_python("-c", PRINT_COUNT, OMP_NUM_THREADS="").stdout
    done = run_python("-c", WORK + script, **binding, OMP_NUM_THREADS="")
    assert done.stdout == f"{unbound}1 {len(os.sched_getaffinity(0))}\n", done.stderr


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_child_has_threads_even_if_the_parent_used_openmp(run_python, algorithm):
    script = """
openmp = ctypes.CDLL("libgomp.so.1")
openmp.GOMP_parallel(ctypes.CDLL(None).getpid, None, 3, 0)
work()
if os.fork() == 0:
    signal.alarm(60)
    print(work(), "tallow-worker" in names(), openmp.omp_get_max_threads(), flush=True)
    os._exit(0)
os.wait()
"""
    done = run_python("-c", WORK + script, TALLOW_CONV=algorithm, OMP_NUM_THREADS="3")
    assert done.stdout == "144.0 True 3\n", done.stderr


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_work_is_done_when_no_thread_can_start(run_python, algorithm):
    script = """
libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(256)
libc.pthread_attr_init(attributes)
libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60))
libc.pthread_setattr_default_np(attributes)
print(work(), other_threads())
"""
    done = run_python("-c", WORK + script, TALLOW_CONV=algorithm, TALLOW_NUM_THREADS="3")
    assert done.stdout == "144.0 []\n", done.stderr


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
@pytest.mark.parametrize("layout", [tallow.contiguous_format, tallow.channels_last], ids=str)
@pytest.mark.parametrize(
    ("batch", "inputs", "outputs", "groups"),
    [(5, 3, 8, 1), (1, 40, 50, 1), (2, 64, 48, 1), (1, 33, 33, 33), (1, 272, 544, 17)],
)
def test_onednn_is_right_however_a_call_is_sliced(
    settings, guarded, threads, layout, batch, inputs, outputs, groups
):
    shapes = (batch, inputs, 7, 6), (outputs, inputs // groups, 3, 3), (outputs,)
    x, w, bias = (tallow.randint(-3, 4, shape).float() for shape in shapes)
    operands = [each.requires_grad_() for each in (x.contiguous(memory_format=layout), w, bias)]

    def passes(algorithm):
        settings(backends.get_conv_algorithm, backends.set_conv_algorithm, algorithm)
        y = tallow.nn.functional.conv2d(*operands, padding=1, groups=groups)
        return y, *tallow.autograd.grad(y, operands, y.detach().sign())

    settings(tallow.get_num_threads, tallow.set_num_threads, threads)
    for actual, expected in zip(passes("onednn"), passes("reference"), strict=True):
        assert tallow.equal(actual, expected)
