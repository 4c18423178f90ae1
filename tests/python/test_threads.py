"""Where the number of threads comes from."""

import sys

import pytest

import tallow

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
