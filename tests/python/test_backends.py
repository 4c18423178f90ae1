"""Modules, oneDNN, benchmark mode, and the means to catch a backend that misbehaves."""

import itertools
import re
import shutil
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import assert_close
from convolutions import Expected
from tallow import backends

PRELUDE = """
import sys, tallow, tallow.nn.functional as F
from tallow import backends
x, w = tallow.ones(2, 3, 6, 6), tallow.ones(4, 3, 3, 3)
value = lambda y: y.mean().item()
"""


@pytest.fixture
def log(settings, capfd):
    """Returns who ran each convolution or copy since it was last asked, and what that was."""
    settings(backends.get_conv_algorithm, backends.set_conv_algorithm, "")
    settings(backends.is_verbose, backends.set_verbose, True)
    return lambda kind: re.findall(rf"tallow: [^:]+: (\w+): {kind}", capfd.readouterr().err)


@pytest.fixture
def run_script(run_python):
    return lambda script, **variables: run_python(
        "-c", PRELUDE + textwrap.dedent(script), **variables
    )


@pytest.fixture
def run_faulty(run_script, build_module):
    """A module cannot be unloaded, so the faulty one gets a process of its own."""
    load = f"backends.load_module({build_module('faulty')!r})\n"
    return lambda script, **variables: run_script(load + textwrap.dedent(script), **variables)


def convolve(dtype=tallow.float32, **options):
    x, w = tallow.ones(2, 16, 9, 9, dtype=dtype), tallow.ones(16, 16, 3, 3, dtype=dtype)
    return F.conv2d(x, w, **options)


def test_a_module_that_cannot_be_used_says_why(build_module, tmp_path):
    (tmp_path / "text.so").write_text("not a shared object" * 10)
    for path, reason in [
        (build_module("outdated"), "was built for interface"),
        (build_module("unwilling"), "found no hardware"),
        (tmp_path / "missing.so", "there is no file"),
        (tmp_path / "text.so", "cannot use"),
        (tallow._C.__file__, "it is not a module"),
    ]:
        with pytest.raises(RuntimeError, match=reason):
            backends.load_module(str(path))
    assert not backends.has_module("unwilling")


def test_a_module_loads_once(sealed, build_module, tmp_path):
    backends.load_module(build_module("sealed"))
    with pytest.raises(RuntimeError, match="another module called sealed"):
        backends.load_module(shutil.copy(build_module("sealed"), str(tmp_path)))
    assert backends.config().count("module sealed") == 1


def test_a_network_trains_on_a_device(sealed):
    def train(device):
        tallow.manual_seed(0)
        nn = tallow.nn
        model = nn.Sequential(
            nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Dropout(), nn.Flatten()
        ).to(device)
        optimiser = tallow.optim.Adam(model.parameters())
        x, target = tallow.randn(3, 1, 5, 5, device=device), tallow.arange(3, device=device)
        for _ in range(3):
            optimiser.zero_grad()
            loss = F.cross_entropy(model(x), target)
            loss.backward()
            optimiser.step()
        return loss.item(), model[0].weight.tolist()

    assert train(sealed) == train("cpu")
    with pytest.raises(RuntimeError, match="same device"):
        tallow.ones(2, device=sealed) + tallow.ones(2)


def test_the_log_names_the_algorithm_the_shapes_the_layouts_and_the_time(run_script):
    script = "F.conv2d(x.to(memory_format=tallow.channels_last), w)"
    done = run_script(script, TALLOW_VERBOSE="1", TALLOW_CONV="reference")
    assert re.search(
        r"^tallow: conv2d: reference: conv2d forward float32 x \[2, 3, 6, 6\] channels_last, "
        r"w \[4, 3, 3, 3\] contiguous, .*: [\d.]+ ms$",
        done.stderr,
        re.MULTILINE,
    )
    assert re.search(r"copy float32 \[2, 3, 6, 6\] strides \[108, 1, 18, 3\] from", done.stderr)
    assert run_script(script).stderr == ""


def test_an_unknown_algorithm_is_refused(run_script):
    with pytest.raises(ValueError, match=r'"fastest", but the algorithms here are: .*reference'):
        backends.set_conv_algorithm("fastest")
    done = run_script("F.conv2d(x, w)", TALLOW_CONV="fastest")
    assert 'ValueError: conv2d: TALLOW_CONV is "fastest"' in done.stderr


@pytest.mark.parametrize(
    ("algorithm", "variable", "complaint"),
    [
        ("overrun", "TALLOW_GUARD", "overrun wrote past the end of output 0"),
        ("scribble", "TALLOW_GUARD", "scribble wrote past the end of a workspace of size 100"),
        ("miscount", "TALLOW_CHECK", "miscount gave 28 at [1, 3, 3, 3], where 27 is right"),
    ],
)
def test_a_faulty_algorithm_is_named_at_its_call(run_faulty, algorithm, variable, complaint):
    script = """
        try:
            F.conv2d(x, w)
        except RuntimeError as error:
            print(error)
        backends.set_conv_algorithm(None)
        print(value(F.conv2d(x, w)))
    """
    done = run_faulty(script, TALLOW_CONV=algorithm, **{variable: "1"})
    error, afterwards = done.stdout.splitlines()
    assert error.startswith(f"conv2d: {complaint}, in conv2d forward float32 x [2, 3, 6, 6]")
    assert (afterwards, done.returncode) == ("27.0", 0)


def test_a_fault_in_backward_is_named_too(run_faulty):
    script = """
        y = F.conv2d(x, w.requires_grad_())
        backends.set_conv_algorithm("overrun")
        y.sum().backward()
    """
    assert "overrun wrote past the end of output 0, in conv2d weight gradient" in (
        run_faulty(script, TALLOW_GUARD="1").stderr
    )


def test_the_guard_fills_new_memory_with_nan(guarded):
    assert tallow.empty(3).isnan().all() and tallow.empty(10_000).isnan().all()


def test_the_check_passes_right_results(settings, either_backend):
    settings(backends.is_checked, backends.set_check, True)
    Expected((2, 16, 9, 9), (16, 16, 3, 3), padding=1).check("float32")
    cancelling = tallow.tensor([[[1e8, 1.0, -1e8]]])
    assert abs(F.conv1d(cancelling, tallow.ones(1, 1, 3)).item()) <= 1
    assert F.conv1d(tallow.ones(1, 1, 3), cancelling / 0, padding=1).isnan().any()


def test_the_check_judges_each_result_by_its_own_terms(run_faulty):
    script = """
        x[0] = 1e9
        F.conv2d(x, w)
    """
    done = run_faulty(script, TALLOW_CONV="miscount", TALLOW_CHECK="1")
    assert "miscount gave 28 at [1, 3, 3, 3], where 27 is right" in done.stderr


def test_a_backend_that_does_not_ask_for_half_precision_gets_none(run_faulty):
    done = run_faulty("print(value(F.conv2d(x.half(), w.half())))", TALLOW_CONV="miscount")
    assert done.stdout == "27.0\n"


def test_a_declined_call_goes_to_a_native_algorithm(run_faulty):
    done = run_faulty("print(value(F.conv2d(x, w)))", TALLOW_CONV="decline")
    assert done.stdout == "27.0\n"


def test_a_backend_gets_its_layout_by_copies_of_only_what_lacks_it(run_faulty):
    script = """
        x, w = tallow.randn(2, 3, 6, 6), tallow.randn(4, 3, 3, 3)
        for weight in (w, w.to(memory_format=tallow.channels_last)):
            F.conv2d(x, weight)
            print("next", file=sys.stderr, flush=True)
    """
    done = run_faulty(script, TALLOW_CONV="insist", TALLOW_VERBOSE="1", TALLOW_CHECK="1")
    copies = [re.findall(r"insist: copy (\w+)", part) for part in done.stderr.split("next")]
    assert (copies, done.returncode) == ([["from", "from", "to"], ["from"], []], 0)


def test_onednn_runs_all_three_passes_when_preferred(log):
    assert backends.mkldnn.is_available(), backends.config()
    convolve()
    assert "onednn" not in log("conv2d")
    backends.set_conv_algorithm("onednn")
    Expected((2, 16, 9, 9), (16, 8, 3, 3), groups=2, stride=2, padding=1).check("float32")
    assert set(log("conv2d")) == {"onednn"}


CPU_FLAGS = Path("/proc/cpuinfo").read_text().split()


def assert_onednn_ran(algorithms):
    """Without AVX512-BF16, whether oneDNN emulates bfloat16 or declines it is its own affair."""
    assert set(algorithms) == {"onednn"} or "avx512_bf16" not in CPU_FLAGS


@pytest.mark.usefixtures("guarded")
@pytest.mark.parametrize("layout", ["row_major", "channels_last"])
@pytest.mark.parametrize(
    ("x_shape", "w_shape"),
    [
        ((2, 32, 9, 9), (48, 32, 3, 3)),
        ((3, 16, 50, 50), (16, 16, 1, 1)),
        ((1, 480, 3, 3), (480, 480, 3, 3)),
    ],
    ids=["whole", "long weight gradient", "long sums"],
)
def test_onednn_rounds_a_bfloat16_convolution_once(log, x_shape, w_shape, layout):
    backends.set_conv_algorithm("onednn")
    Expected(x_shape, w_shape, half="bfloat16", padding=w_shape[2] // 2).check_half(
        "bfloat16", (layout,) * 4
    )
    assert_onednn_ran(log("conv2d"))


@pytest.mark.usefixtures("guarded")
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(70, 33, 50), (5, 40, 64), (9000, 16, 20)])
def test_onednn_rounds_a_bfloat16_product_once(log, settings, threads, rows, depth, columns):
    settings(tallow.get_num_threads, tallow.set_num_threads, threads)
    settings(backends.is_checked, backends.set_check, True)
    backends.set_conv_algorithm("onednn")
    a, b, bias = (
        tallow.randn(shape).bfloat16() for shape in ((2, rows, depth), (2, depth, columns), columns)
    )
    for left, right in itertools.product((a, a.mT.contiguous().mT), (b, b.mT.contiguous().mT)):
        for addend in (None, bias):
            actual = left @ right if addend is None else tallow.baddbmm(addend, left, right)
            assert_onednn_ran(log("conv1d"))
            shift = 0 if addend is None else addend.double()
            expected = left.double() @ right.double() + shift
            limit = 1e-4 * (left.double().abs() @ right.double().abs() + abs(shift))
            assert ((actual - expected).abs() <= limit + (expected.abs() + limit) / 256).all()


def test_onednn_gets_large_bfloat16_products_where_the_cpu_has_arithmetic_for_them(log, settings):
    settings(tallow.get_num_threads, tallow.set_num_threads, 1)
    a = tallow.ones(512, 512, dtype=tallow.bfloat16)
    assert (a @ a == 512).all()
    ran = log("(?:conv1d|matmul)")
    has_arithmetic = "avx512_bf16" in CPU_FLAGS and backends.cpu.get_isa() == "avx512"
    is_faster = has_arithmetic and ("AuthenticAMD" in CPU_FLAGS or "amx_bf16" in CPU_FLAGS)
    assert ran == ["onednn"] if is_faster else has_arithmetic or "onednn" not in ran
    for small_or_other in (a[:8, :8], a.half(), a.float()):
        small_or_other @ small_or_other
    with backends.mkldnn.flags(enabled=False):
        a @ a
    assert log("(?:conv1d|matmul)") == [backends.cpu.get_isa()] * 4


def test_onednn_is_loaded_by_the_first_job_that_it_would_win(run_script):
    script = """
        is_loaded = lambda: "libdnnl" in open("/proc/self/maps").read()
        F.conv2d(tallow.ones(4, 64, 28, 28), tallow.ones(64, 64, 3, 3), padding=1)
        tallow.set_num_threads(1)
        x, w = tallow.ones(8, 32, 3, 3, 32), tallow.ones(32, 32, 7, 7, 3)
        with backends.mkldnn.flags(enabled=False):
            native = F.conv3d(x, w, padding=(3, 3, 1))
        print(is_loaded())
        backends.set_verbose(True)
        chosen = F.conv3d(x, w, padding=(3, 3, 1))
        agrees = tallow.allclose(chosen, native)  # a convolution may wait until it is read
        print(is_loaded(), agrees, backends.cpu.get_isa())
    """
    done = run_script(script)
    *facts, isa = done.stdout.split()
    is_modelled = isa in ("avx2", "avx512")
    assert facts == ["False", str(is_modelled), "True"]
    assert done.stderr.count("onednn: conv3d forward") == is_modelled


def test_onednn_takes_subnormals_as_zero_and_the_caller_keeps_them(settings):
    settings(backends.get_conv_algorithm, backends.set_conv_algorithm, "onednn")
    x = tallow.full((8, 16, 32, 32), 1e-40)
    assert not F.conv2d(x, tallow.full((16, 16, 3, 3), 1e10)).any()
    assert (x * 1e10).min() > 0


def test_what_onednn_cannot_do_goes_to_the_native_kernels(log, settings):
    def assert_is_native(output):
        (algorithm,) = log("conv2d")
        assert algorithm != "onednn"
        assert_close(output.max(), 144)

    backends.set_conv_algorithm("onednn")
    assert_is_native(convolve(tallow.float64))
    assert_is_native(convolve(padding=5))
    with backends.mkldnn.flags(enabled=False):
        assert not backends.mkldnn.enabled
        assert_is_native(convolve())
    assert backends.mkldnn.enabled

    x, w = tallow.ones(2, 4, 8, 8), tallow.ones(8, 4, 1, 1, requires_grad=True)
    F.conv2d(x, w, stride=2).sum().backward()
    (algorithm,) = log("conv2d weight gradient")
    assert algorithm != "onednn"

    assert_is_native(convolve(tallow.float16))
    x, w = (tallow.ones(shape).bfloat16() for shape in ((2, 32, 5, 2), (32, 32, 3, 3)))
    F.conv2d(x, w.requires_grad_(), stride=2, padding=1).sum().backward()
    (algorithm,) = log("conv2d weight gradient")
    assert algorithm != "onednn"

    settings(tallow.are_deterministic_algorithms_enabled, tallow.use_deterministic_algorithms, True)
    assert_is_native(convolve())


def test_onednn_logs_its_copies(log):
    backends.set_conv_algorithm("onednn")
    convolve()
    assert set(log("copy (?:from|to) ")) == {"onednn"}


@pytest.mark.parametrize("algorithm", ["onednn", ""], ids=["onednn", "benchmark"])
def test_threads_may_convolve_at_once(settings, algorithm):
    settings(backends.get_conv_algorithm, backends.set_conv_algorithm, algorithm)
    cases = [Expected((2, 16, 33, 32 + i), (8, 16, 3, 3), seed=i) for i in range(2)]
    with backends.cudnn.flags(benchmark=True), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda case: case.check("float32"), cases * 4))


def test_a_forked_child_can_use_onednn(run_script):
    script = """
        import numpy, os, signal
        x, w = tallow.from_numpy(numpy.ones((8, 16, 32, 32), "f4")), tallow.ones(4, 16, 3, 3)
        F.conv2d(x, w)
        if os.fork() == 0:
            signal.alarm(20)
            os._exit(int(F.conv2d(x, w)[0, 0, 0, 0].item()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_script(script, TALLOW_CONV="onednn", TALLOW_NUM_THREADS="2").stdout == "144\n"


def test_a_child_forked_while_another_thread_is_in_onednn_can_convolve(run_script):
    script = """
        import os, signal, threading, time
        w, width = tallow.ones(16, 16, 7, 7), 8
        convolve = lambda: F.conv2d(tallow.ones(1, 16, 7, width), w, padding=3).max().item()
        def compile_kernels():
            global width
            while not is_done.is_set():
                width = 8 + (width + 1) % 1500
                convolve()
        is_done, status = threading.Event(), 0
        threading.Thread(target=compile_kernels).start()
        for _ in range(40):
            time.sleep(0.002)
            if os.fork() == 0:
                signal.alarm(20)
                os._exit(round(convolve()) != 784)
            if status := os.wait()[1]:
                break
        is_done.set()
        print(status)
    """
    assert run_script(script, TALLOW_CONV="onednn", TALLOW_NUM_THREADS="1").stdout == "0\n"


def test_a_process_that_may_not_compile_code_keeps_to_the_native_kernels(run_script):
    script = """
        import ctypes
        PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1  # Linux has these from 6.3 on
        arguments = map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))
        may_compile = ctypes.CDLL(None).prctl(PR_SET_MDWE, *arguments) != 0
        y = F.conv1d(tallow.ones(2, 2, 6000), tallow.ones(768, 2, 7))
        is_explained = "may not make memory executable" in backends.config()
        print(value(y), backends.mkldnn.is_available() == may_compile != is_explained)
    """
    assert run_script(script).stdout == "14.0 True\n"


def test_everything_works_without_onednn(run_script, tmp_path):
    ignored = shutil.ignore_patterns("tallow_*.so", "__pycache__")
    shutil.copytree(Path(tallow._C.__file__).parent, tmp_path / "tallow", ignore=ignored)
    script = """
        backends.cudnn.benchmark = True
        print(backends.mkldnn.is_available(), value(F.conv2d(x, w)), backends.config())
        backends.set_conv_algorithm("onednn")
    """
    done = run_script(script, PYTHONPATH=str(tmp_path))
    assert done.stdout.startswith("False 27.0")
    assert f"module onednn: absent: there is no file {tmp_path}" in done.stdout
    assert "`tallow info` says why" in done.stderr


def test_benchmark_mode_times_once_for_each_shape(log):
    with backends.cudnn.flags(benchmark=True):
        assert_close(convolve(dilation=(2, 3)), np.full((2, 16, 5, 3), 144))
        assert {"gemm", "onednn"} <= set(log("benchmark:"))
        convolve(dilation=(2, 3))
        assert len(log("(?:benchmark|conv2d)")) == 1
        with backends.mkldnn.flags(enabled=False):
            convolve(dilation=(2, 3))
            assert "onednn" not in log("")
        Expected((2, 8, 9, 7), (8, 8, 3, 3), padding=1).check("float32", ("framed",) * 4)
    assert not backends.cudnn.benchmark


def test_benchmark_mode_waits_for_a_result_that_proves_something(log, settings):
    def is_timed(value, length=7):
        F.conv1d(tallow.full((3, 2, length), value), tallow.ones(5, 2, 3))
        return bool(log("benchmark"))

    with backends.cudnn.flags(benchmark=True):
        assert [is_timed(value) for value in (0.0, tallow.nan, 1.0)] == [False, False, True]
        deterministic = tallow.are_deterministic_algorithms_enabled
        settings(deterministic, tallow.use_deterministic_algorithms, True)
        assert not is_timed(1.0, length=8)


def test_benchmark_mode_forgets_old_shapes(log):
    def is_timed(length):
        F.conv1d(tallow.ones(1, 1, length, dtype=tallow.float64), weight)
        return bool(log("benchmark"))

    weight = tallow.ones(1, 1, 2, dtype=tallow.float64)
    with backends.cudnn.flags(benchmark=True):
        assert all(is_timed(length) for length in range(2, 1500))
        assert not is_timed(1499)
        assert any(is_timed(length) for length in range(2, 100))


def test_benchmark_mode_rules_out_what_strays_or_disagrees(run_faulty):
    script = """
        backends.cudnn.benchmark = True
        print(value(F.conv2d(x, w)), value(F.conv2d(x, 2 * w)))
    """
    done = run_faulty(script, TALLOW_VERBOSE="1")
    assert done.stdout == "27.0 54.0\n"
    ruled_out = re.findall(r"(\w+): benchmark, ruled out", done.stderr)
    # Winograd declines a filter of ones, and is raced only where it is estimated to be cheap.
    faulty = [name for name in ruled_out if name != "winograd"]
    assert faulty == ["overrun", "scribble", "miscount", "idle", "decline"]


def test_a_switch_takes_only_a_truth_value():
    with pytest.raises(TypeError, match="benchmark must be a bool, not str"):
        backends.cudnn.benchmark = "yes"


def test_info_reports_what_a_bug_report_needs(run_python):
    done = run_python("-m", "tallow", "info", TALLOW_GUARD="1", TALLOW_NUM_THREADS="3")
    facts = dict(line.split(": ", 1) for line in done.stdout.splitlines())
    assert facts["tallow"] == tallow.__version__
    assert facts["threads"].startswith("3,") and facts["guard"] == "on"
    assert facts["module onednn"].startswith("oneDNN ")
    assert {"compiler", "cpu features", "instruction set", "python"} <= facts.keys()


def test_a_switch_is_off_in_words_too(run_python):
    words = {"FUSION": "off", "GUARD": "False", "CHECK": "no", "VERBOSE": "on"}
    done = run_python("-m", "tallow", "info", **{f"TALLOW_{k}": x for k, x in words.items()})
    assert {"fusion: off", "guard: off", "check: off", "verbose: on"} <= {*done.stdout.split("\n")}


def test_info_survives_a_bad_setting(run_python):
    done = run_python("-m", "tallow", "info", TALLOW_ISA="abacus")
    assert done.returncode == 0 and "environment: TALLOW_ISA=abacus" in done.stdout
    assert run_python("-m", "tallow").returncode == 2
