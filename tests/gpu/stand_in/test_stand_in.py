"""What only the stand-in can show: failures on demand, a second GPU, and which calls were made."""

import ctypes
import gc
import threading

import pytest

import tallow
import tallow.nn.functional as F
from arrays import assert_close
from gpu import STAND_IN, figure
from tallow import cuda

runtime = ctypes.CDLL(STAND_IN)
cudnn = tallow.backends.cudnn

EVERY_TIME = 10_000
NOT_SUPPORTED, INTERNAL_ERROR, EXECUTION_FAILED = 3000, 4000, 5000
CUBLAS_WANTS_MEMORY, CUDNN_WANTS_MEMORY = 3, 4004
ILLEGAL_ADDRESS, NO_KERNEL_IMAGE = 700, 209


def calls(function):
    return runtime.stand_in_calls(function.encode())


@pytest.fixture
def inject():
    """`inject(function, status, times)` makes the next calls of a function fail."""
    gc.collect()  # or an earlier test's tensors may be freed between two readings of the memory
    injected = []

    def start(function, status, times=1):
        injected.append(function.encode())
        runtime.stand_in_inject(injected[-1], status, times)

    yield start
    for function in injected:
        runtime.stand_in_inject(function, 0, 0)


def operands(width, dtype=tallow.float32, channels=8):
    """A test that wants a plan of its own gives a width of its own."""
    shapes = (2, channels, 6, width), (channels, channels, 3, 3)
    return [tallow.randn(shape, dtype=dtype, device="cuda").requires_grad_() for shape in shapes]


def test_a_failure_of_cudnn_has_the_convolution_the_reason_and_the_forward_line(inject):
    x, w = operands(21)
    y = F.conv2d(x, w, padding=1)
    inject("cudnnBackendExecute", EXECUTION_FAILED, EVERY_TIME)
    with pytest.raises(RuntimeError) as caught:
        y.sum().backward(retain_graph=True)
    for part in ("cuDNN failed on cuda:0, in conv2d", "x [2, 8, 6, 21]", "padding [1, 1]"):
        assert part in str(caught.value)
    assert "CUDNN_STATUS_EXECUTION_FAILED: cuDNN's reason" in str(caught.value)
    assert "y = F.conv2d(x, w, padding=1)" in "".join(caught.value.__notes__)
    inject("cudnnBackendExecute", 0, 0)
    y.sum().backward()
    assert w.grad.isfinite().all()


@pytest.mark.parametrize(("width", "times", "refusals"), [(22, 1, 0), (23, EVERY_TIME, 2)])
def test_a_refusal_leads_to_the_next_plan_and_then_to_the_own_kernel(
    inject, width, times, refusals
):
    x, w = operands(width)
    bias, before = tallow.randn(8, device="cuda"), figure("cudnn_refusals")
    expected = F.conv2d(x.cpu(), w.cpu(), bias.cpu())
    inject("cudnnBackendExecute", NOT_SUPPORTED, times)
    assert_close(F.conv2d(x, w, bias), expected)
    tried = calls("cudnnBackendExecute")
    assert_close(F.conv2d(x, w, bias), expected)
    assert figure("cudnn_refusals") - before == refusals
    assert calls("cudnnBackendExecute") - tried == (0 if refusals else 1)


@pytest.mark.parametrize("is_benchmarked", [False, True])
@pytest.mark.parametrize(("width", "status"), [(27, INTERNAL_ERROR), (28, EXECUTION_FAILED)])
def test_an_engine_that_fails_gives_way_to_the_next(inject, width, status, is_benchmarked):
    x, w = operands(width)
    cudnn.benchmark = is_benchmarked
    for _ in ("while a plan is chosen", "once it is kept"):
        runs = figure("cudnn_runs")
        inject("cudnnBackendExecute", status)
        assert_close(F.conv2d(x, w), F.conv2d(x.cpu(), w.cpu()))
        assert figure("cudnn_runs") == runs + 1


def test_a_convolution_runs_where_there_is_no_room_for_a_workspace(inject):
    x, w = (tallow.randn(shape, device="cuda") for shape in ((1, 256, 3, 3), (256, 256, 3, 3)))
    expected = F.conv2d(x.cpu(), w.cpu(), padding=1)
    cudnn.allow_tf32 = cudnn.deterministic = True  # so cuDNN transposes, in its workspace
    cuda.reset_peak_memory_stats()
    F.conv2d(x, w, padding=1)
    workspace = cuda.max_memory_allocated() - cuda.memory_allocated()
    assert workspace > 2 << 20
    cuda.empty_cache()
    inject("cudaMalloc", 2, EVERY_TIME)
    ballast = []
    with pytest.raises(cuda.OutOfMemoryError):
        while True:
            ballast.append(tallow.empty(2 << 20, dtype=tallow.uint8, device="cuda"))
    assert_close(F.conv2d(x, w, padding=1), expected)


@pytest.mark.parametrize(
    ("switch", "strict", "dtype", "engine"),
    [
        ("allow_tf32", False, tallow.float32, "an engine with tensor cores"),
        ("deterministic", True, tallow.float64, "a nondeterministic engine"),
    ],
)
def test_a_switch_rules_out_its_engines(switch, strict, dtype, engine):
    for mode in (not strict, strict):
        setattr(cudnn, switch, mode)
        before = calls(engine)
        F.conv2d(*operands(24, dtype, 64)).sum().backward()
        assert (calls(engine) == before) == (mode == strict)


def test_benchmark_mode_races_plans_once():
    x, w = operands(25)
    cudnn.benchmark = True
    counts = [calls("cudnnBackendExecute")]
    for _ in range(2):
        F.conv2d(x, w)
        counts.append(calls("cudnnBackendExecute"))
    assert counts[1] - counts[0] > 4 and counts[2] - counts[1] == 1


def test_the_cache_of_plans_is_bounded():
    w = tallow.ones(1, 1, 1, dtype=tallow.float64, device="cuda")
    for length in range(1, 1100):
        y = F.conv1d(w.new_ones(1, 1, length), w)
    assert figure("cudnn_plans") == 1024
    assert y.sum().item() == 1099


def test_products_use_tf32_only_on_request(settings):
    a = tallow.ones(4, 4, device="cuda")
    for precision, expected in (("highest", 0), ("high", 1)):
        settings(
            tallow.get_float32_matmul_precision, tallow.set_float32_matmul_precision, precision
        )
        before = calls("a product in TF32")
        a @ a
        assert calls("a product in TF32") - before == expected


@pytest.mark.parametrize(
    ("function", "status", "words"),
    [
        ("cublasGemmStridedBatchedEx", 13, r"1 products of \[2, 3\] and \[3, 2\]: cuBLAS's reason"),
        ("cudaGetLastError", NO_KERNEL_IMAGE, "for map: the runtime's reason.*CUDA_ARCHITECTURES"),
        ("cudaStreamSynchronize", ILLEGAL_ADDRESS, "waiting for the GPU.*CUDA_LAUNCH_BLOCKING"),
        ("cudaMemcpyAsync", 1, "copying from the GPU: the runtime's reason"),
    ],
)
def test_any_failure_is_an_error_with_the_reason_and_leaks_nothing(inject, function, status, words):
    a = tallow.ones(2, 3, device="cuda")
    held = cuda.memory_allocated()
    inject(function, status)
    with pytest.raises(RuntimeError, match=words):
        (a @ a.T + 1).tolist()
    assert cuda.memory_allocated() == held
    assert (a @ a.T + 1).tolist() == [[4, 4], [4, 4]]


def test_cublas_gets_the_cache_and_one_more_try_when_it_wants_memory(inject):
    x = tallow.ones(3, 3, device="cuda")
    tallow.empty(1 << 24, device="cuda")
    cached = cuda.memory_reserved()
    inject("cublasGemmStridedBatchedEx", CUBLAS_WANTS_MEMORY)
    assert (x @ x).sum().item() == 27 and cuda.memory_reserved() < cached
    inject("cublasGemmStridedBatchedEx", CUBLAS_WANTS_MEMORY, times=2)
    with pytest.raises(cuda.OutOfMemoryError):
        x @ x
    assert (x @ x).sum().item() == 27


def test_cudnn_gets_the_cache_and_one_more_try_when_every_engine_wants_memory(inject):
    x = tallow.ones(1, 1, 3, 3, device="cuda")
    before = calls("cudnnBackendExecute")
    inject("cudnnBackendExecute", CUDNN_WANTS_MEMORY, EVERY_TIME)
    with pytest.raises(cuda.OutOfMemoryError):
        F.conv2d(x, x)
    engines = (calls("cudnnBackendExecute") - before) // 2
    tallow.empty(1 << 24, device="cuda")
    cached = cuda.memory_reserved()
    inject("cudnnBackendExecute", CUDNN_WANTS_MEMORY, engines)
    assert F.conv2d(x, x).item() == 9 and cuda.memory_reserved() < cached


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (34, "no NVIDIA driver is installed"),
        (35, "the NVIDIA driver supports CUDA 12.4, but tallow was built with CUDA 1"),
        (100, "the NVIDIA driver finds none"),
        (999, "CUDA did not start: the runtime's reason"),
    ],
)
def test_each_reason_for_having_no_gpu_has_its_own_words(run_on_gpu, status, words):
    done = run_on_gpu(f"""import ctypes
ctypes.CDLL({STAND_IN!r}).stand_in_inject(b"cudaGetDeviceCount", {status}, 1)
print(tallow.cuda.is_available())
tallow.cuda.init()
""")
    assert done.stdout == "False\n"
    assert f"cannot use a GPU: {words}" in done.stderr


def test_pinned_memory_is_not_reused_while_a_copy_of_it_is_queued():
    cuda.synchronize()
    cuda.empty_cache()
    batch = tallow.ones(5000).pin_memory()
    address, waits = batch.data_ptr(), calls("cudaStreamSynchronize")
    batch.to("cuda", non_blocking=True)
    assert calls("cudaStreamSynchronize") == waits
    del batch
    other = tallow.ones(5000).pin_memory()
    assert other.data_ptr() != address
    other.to("cuda")
    assert calls("cudaStreamSynchronize") == waits + 1
    assert tallow.ones(5000).pin_memory().data_ptr() == address


def test_pageable_memory_is_uploaded_without_a_wait_but_not_downloaded():
    waits = calls("cudaStreamSynchronize")
    moved = tallow.ones(5).to("cuda", non_blocking=True)
    assert calls("cudaStreamSynchronize") == waits
    tallow.empty(5).copy_(moved, non_blocking=True)
    assert calls("cudaStreamSynchronize") == waits + 1


@pytest.mark.parametrize("is_pinned", [True, False])
def test_the_next_batch_does_not_wait_for_the_step_before_it(is_pinned):
    for step in range(8):
        batch = tallow.full((1 << 17,), float(step))
        moved = (batch.pin_memory() if is_pinned else batch).to("cuda", non_blocking=True)
        if step > 0:
            assert runtime.stand_in_launches_before_upload() < runtime.stand_in_launches()
        total = moved.sum()
    assert total.item() == 7 << 17


def test_an_upload_waits_for_a_download_to_the_same_memory():
    pinned = tallow.empty(1 << 17).pin_memory()
    pinned.copy_(tallow.ones(1 << 17, device="cuda"), non_blocking=True)
    pinned.to("cuda", non_blocking=True)
    assert runtime.stand_in_launches_before_upload() == runtime.stand_in_launches()


def test_an_upload_needs_no_room_for_staging(inject):
    moved = tallow.empty(1 << 17, device="cuda")
    cuda.empty_cache()
    inject("cudaMalloc", 2, EVERY_TIME)
    assert moved.copy_(tallow.ones(1 << 17), non_blocking=True).cpu().min().item() == 1


def test_an_event_is_not_done_before_the_work_is():
    event = cuda.Event(enable_timing=True)
    event.record()
    assert not event.query()
    with pytest.raises(RuntimeError, match="both events must be done"):
        event.elapsed_time(event)
    cuda.synchronize()
    assert event.query()


def test_a_second_gpu_has_memory_and_libraries_of_its_own():
    x, w = operands(26)
    held, seen = cuda.memory_allocated(0), []
    with cuda.device(1):
        other_thread = threading.Thread(target=lambda: seen.append(cuda.current_device()))
        other_thread.start()
        other_thread.join()
        y = F.conv2d(x.to("cuda"), w.to("cuda"))[0, 0]
        product = y @ y.T
    assert (seen, cuda.current_device(), product.device.index) == ([0], 0, 1)
    assert cuda.memory_allocated(0) == held and cuda.memory_allocated(1) > 0
    product.sum().backward()
    here = F.conv2d(x, w)[0, 0]
    assert_close(w.grad, tallow.autograd.grad((here @ here.T).sum(), w)[0])
    with pytest.raises(RuntimeError, match="got tensors on cuda:0 and on cuda:1"):
        here + y
    waits = calls("cudaStreamWaitEvent")
    cuda.current_stream(0).wait_stream(cuda.current_stream(1))
    assert calls("cudaStreamWaitEvent") == waits + 1


def test_without_the_cache_each_tensor_has_fences_of_its_own(run_on_gpu):
    script = """from tallow import nn
model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3)).cuda()
model(tallow.randn(2, 2, 5, 5, device="cuda")).softmax(1).sum().backward()
del model
x = tallow.ones(3, device="cuda")
print(tallow.cuda.memory_reserved())
"""
    done = run_on_gpu(script, TALLOW_CUDA_NO_CACHE="1")
    assert (done.stdout, done.stderr) == ("12\n", "")
