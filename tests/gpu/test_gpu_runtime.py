"""tallow.cuda: memory, copies, events, and what goes wrong."""

import random
import threading

import pytest

import tallow
import tallow.nn.functional as F
from gpu import IS_REAL
from tallow import cuda

MIB = 1 << 20


def uninitialised(size):
    return tallow.empty(size, dtype=tallow.uint8, device="cuda")


def test_the_gpu_describes_itself():
    assert cuda.is_available() and tallow.accelerator.current_accelerator().type == "cuda"
    properties, (free, total) = cuda.get_device_properties(0), cuda.mem_get_info()
    assert properties.name and properties.major >= 8 and properties.multi_processor_count > 0
    assert 0 < free <= total == properties.total_memory
    assert cuda.is_initialized() and f"cuda:0: {properties.name}\n" in tallow.backends.config()
    assert tallow.backends.cudnn.version() >= 90000 and float(tallow.version.cuda) >= 12
    x = cuda.FloatTensor([1, 2])
    assert x.device == tallow.device("cuda:0") and x.is_cuda
    assert isinstance(x, cuda.FloatTensor) and not isinstance(x, tallow.FloatTensor)


def test_mixed_and_missing_devices_are_named():
    with pytest.raises(RuntimeError, match="add: got tensors on cuda:0 and on cpu"):
        tallow.ones(2, device="cuda") + tallow.ones(2)
    count = cuda.device_count()
    with pytest.raises(RuntimeError, match=f'"cuda:{count}".* numbered 0 to {count - 1}'):
        cuda.set_device(count)


def test_freed_memory_is_reused_counted_and_returned():
    cuda.empty_cache()
    cuda.reset_peak_memory_stats()
    held, reserved = cuda.memory_allocated(), cuda.memory_reserved()
    first = uninitialised(40 * MIB)
    address = first.data_ptr()
    assert cuda.memory_allocated() == held + 40 * MIB
    del first
    assert (cuda.memory_allocated(), cuda.max_memory_allocated()) == (held, held + 40 * MIB)
    assert uninitialised(40 * MIB).data_ptr() == address
    assert cuda.memory_reserved() == cuda.max_memory_reserved() == reserved + 40 * MIB
    cuda.empty_cache()
    assert cuda.memory_reserved() == reserved


def test_blocks_never_overlap_and_all_join_again():
    cuda.empty_cache()
    reserved, rng, live = cuda.memory_reserved(), random.Random(0), []
    for _ in range(2000):
        if len(live) < 40:
            live.append(uninitialised(int(2 ** rng.uniform(0, 22))))
        if rng.random() < 0.45:
            del live[rng.randrange(len(live))]
        spans = sorted((tensor.data_ptr(), len(tensor)) for tensor in live)
        assert all(start % 256 == 0 for start, _ in spans)
        assert all(a + size <= b for (a, size), (b, _) in zip(spans, spans[1:], strict=False))
    live.clear()
    cuda.empty_cache()
    assert cuda.memory_reserved() == reserved


def test_running_out_of_memory_frees_the_cache_and_leaves_the_process_usable():
    cuda.empty_cache()
    free, total = cuda.mem_get_info()
    uninitialised(free * 6 // 10)
    uninitialised(free * 7 // 10)  # only if the first has been given back
    for size in (2 * total, 1 << 55):
        with pytest.raises(
            cuda.OutOfMemoryError, match=r"CUDA out of memory\. .*cuda:0.* MiB were"
        ):
            uninitialised(size)
    assert cuda.memory_reserved() < free // 2
    assert tallow.ones(3, device="cuda").sum().item() == 3


@pytest.mark.parametrize("size", [4, 100_000])
def test_a_bad_index_is_an_index_error_at_the_next_wait_and_names_its_line(size):
    values, index = tallow.ones(4, device="cuda"), tallow.full((size,), 7, device="cuda")
    values.index_select(0, index).sum()
    with pytest.raises(IndexError, match=r"index_select: index 7 is out of") as caught:
        cuda.synchronize()
    assert "values.index_select(0, index).sum()" in caught.value.__notes__[0]
    assert values.sum().item() == 4


def test_a_bad_index_writes_nothing_and_a_bad_class_is_found_by_item():
    values = tallow.zeros(4, device="cuda")
    values[tallow.tensor([9]).to("cuda")] = 1.0
    with pytest.raises(IndexError, match="index 9 is out of"):
        values.tolist()
    assert values.tolist() == [0, 0, 0, 0]
    loss = F.cross_entropy(values[None], tallow.tensor([4]).to("cuda"))
    with pytest.raises(IndexError, match="cross_entropy: target 4 is out of"):
        loss.item()


@pytest.mark.parametrize("bad", [-0.5, 1.5, float("nan")])
@pytest.mark.parametrize(
    "use",
    [
        tallow.bernoulli,
        lambda p: F.binary_cross_entropy(p, tallow.ones_like(p)),
        lambda p: F.binary_cross_entropy(tallow.ones_like(p), p),
    ],
)
def test_a_bad_probability_is_refused_at_the_next_wait(use, bad):
    good, spoiled = tallow.tensor([[0, 0.5, 1], [0, bad, 1]]).to("cuda")
    before = tallow.backends.transfer_count()
    use(good)
    cuda.synchronize()
    use(spoiled)
    assert tallow.backends.transfer_count() == before
    with pytest.raises(RuntimeError, match=r"(bernoulli|entropy): got a probability that does not"):
        cuda.synchronize()


@pytest.mark.parametrize(
    ("use", "bad", "kind", "message"),
    [
        (lambda x: F.one_hot(x, 3), 3, IndexError, "one_hot: index 3 is out of range"),
        (lambda x: F.one_hot(x, 3), -1, IndexError, "one_hot: index -1 is out of range"),
        (lambda x: x // x, 0, RuntimeError, "floor_divide: ZeroDivisionError"),
        (lambda x: 7 % x, 0, RuntimeError, "remainder: ZeroDivisionError"),
        (lambda x: tallow.normal(0.0, x.float()), -1, RuntimeError, "normal: std holds a value"),
    ],
)
def test_other_checks_of_values_do_not_wait_either(use, bad, kind, message):
    good, spoiled = tallow.tensor([[1, 2], [1, bad]]).to("cuda")
    before = tallow.backends.transfer_count()
    use(good)
    cuda.synchronize()
    use(spoiled)
    assert tallow.backends.transfer_count() == before
    with pytest.raises(kind, match=message) as caught:
        cuda.synchronize()
    assert "(lambda x: " in caught.value.__notes__[0]


def test_pageable_memory_may_change_as_soon_as_its_upload_returns():
    batch = tallow.ones(1 << 20)
    moved = batch.to("cuda", non_blocking=True)
    batch.zero_()
    assert moved.min().item() == 1


def test_pinned_memory_keeps_its_layout_and_is_copied_in_order():
    x = tallow.randn(2, 3, 4, 5).contiguous(memory_format=tallow.channels_last)
    pinned, back = x.pin_memory(), tallow.zeros_like(x).pin_memory()
    assert pinned.is_pinned() and pinned[1].is_pinned() and not x.is_pinned()
    assert pinned.stride() == x.stride() and pinned.pin_memory() is pinned
    back.copy_(pinned.to("cuda", non_blocking=True) * 2, non_blocking=True)
    cuda.synchronize()
    assert tallow.equal(back, x * 2)
    with pytest.raises(RuntimeError, match="only CPU tensors can be pinned"):
        x.to("cuda").pin_memory()


@pytest.mark.parametrize("is_pinned", [True, False])
def test_batches_that_are_uploaded_beside_queued_work_arrive_whole(is_pinned):
    side, sums = 2048 if IS_REAL else 4, []
    busy = tallow.ones(side, side, device="cuda")
    for step in range(12):
        batch = tallow.full((100_000 + step % 5 * 50_000,), step)
        moved = (batch.pin_memory() if is_pinned else batch).to("cuda", non_blocking=True)
        for _ in range(5):
            busy @ busy
        sums.append(moved.sum() - step * len(batch))
    assert tallow.stack(sums).tolist() == [0] * 12


def test_a_loader_pins_its_batches():
    data = tallow.utils.data
    loader = data.DataLoader(data.TensorDataset(tallow.arange(4)), batch_size=2, pin_memory=True)
    assert [(batch.is_pinned(), batch.tolist()) for (batch,) in loader] == [
        (True, [0, 1]),
        (True, [2, 3]),
    ]


def test_dlpack_shares_the_gpus_memory_and_keeps_it_alive():
    x = tallow.arange(6.0, device="cuda").view(2, 3).T
    shared, address = tallow.from_dlpack(x), x.data_ptr()
    assert (shared.device, shared.data_ptr(), shared.stride()) == (x.device, address, (1, 3))
    other_stream = tallow.from_dlpack(x.__dlpack__(stream=2))
    del x
    assert tallow.zeros(6, device="cuda").data_ptr() != address
    assert shared.tolist() == other_stream.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_a_file_remembers_the_gpu_unless_it_is_mapped_elsewhere(tmp_path):
    tallow.save(tallow.arange(3, device="cuda"), tmp_path / "x.pth")
    for place, expected in ((None, "cuda:0"), ("cpu", "cpu"), ({"cuda:0": "cpu"}, "cpu")):
        loaded = tallow.load(tmp_path / "x.pth", map_location=place)
        assert (str(loaded.device), loaded.tolist()) == (expected, [0, 1, 2])


def test_events_time_the_work_between_them():
    start, end = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    with pytest.raises(ValueError, match="must have been recorded"):
        start.elapsed_time(end)
    start.record()
    tallow.randn(100_000, device="cuda")
    end.record()
    end.synchronize()
    assert end.query() and start.elapsed_time(end) > 0
    with pytest.raises(ValueError, match="enable_timing=True"):
        start.elapsed_time(cuda.current_stream().record_event())


def test_a_seed_gives_the_values_that_it_gives_on_the_cpu():
    cuda.manual_seed(5)
    drawn = tallow.rand(100, device="cuda")
    tallow.manual_seed(5)
    assert tallow.equal(drawn.cpu(), tallow.rand(100))


def test_threads_share_a_gpu():
    results = {}

    def work(number):
        x = tallow.full((2, 2, 128, 130 + number), float(number), device="cuda")
        for _ in range(3):
            y = F.conv2d(x, tallow.ones(1, 2, 1, 1, device="cuda"))[0, 0]
            results[number] = (y[:2] @ y[:2].T).min().item()

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: 4 * n * n * (130 + n) for n in range(4)}


def test_a_forked_child_is_told_why_it_has_no_gpu(run_on_gpu):
    done = run_on_gpu("""import os
x = tallow.ones(3, device="cuda")
if os.fork() == 0:
    try:
        x + 1
    except RuntimeError as error:
        del x
        print(error, tallow.ones(2).sum().item(), flush=True)
    os._exit(0)
print(os.wait()[1], x.sum().item())
""")
    assert done.stdout.endswith('Start processes with the "spawn" method 2.0\n0 3.0\n'), done.stderr


def test_the_real_module_loads_and_says_that_it_sees_no_gpu(run_python):
    script = """import tallow
from tallow import cuda
cuda.empty_cache()
cuda.manual_seed_all(0)
is_built = tallow.backends.cuda.is_built()
print(is_built, cuda.is_available(), cuda.device_count(), cuda.memory_allocated())
tallow.ones(1, device="cuda")
"""
    done = run_python("-c", script, CUDA_VISIBLE_DEVICES="")
    assert done.stdout == "True False 0 0\n"
    assert "RuntimeError: device: cannot use a GPU: " in done.stderr
    assert "no NVIDIA driver is installed" in done.stderr or "finds none" in done.stderr


def test_asking_about_cuda_loads_its_libraries_only_where_there_is_a_driver(run_python):
    script = """import tallow
is_mapped = lambda name: name in open("/proc/self/maps").read()
version = tallow.version.cuda
print(is_mapped("libcublas"))
tallow.cuda.is_available(), tallow.cuda.is_initialized(), tallow.manual_seed(0)
print(is_mapped("libcublas") == is_mapped("libcuda.so"))
print(version == tallow._C._module_fact("cuda", "cuda"), is_mapped("libcublas"))
"""
    assert run_python("-c", script).stdout == "False\nTrue\nTrue True\n"
