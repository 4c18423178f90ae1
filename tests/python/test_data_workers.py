import gc
import multiprocessing
import os
import random
import signal
import threading
import time
import traceback

import numpy as np
import pytest

import tallow
from processes import orphans_of, shared_resources
from tallow.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset, get_worker_info

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


class Made(Dataset):
    def __init__(self, make, count=8):
        self.make, self.count = make, count

    def __getitem__(self, index):
        return self.make(index)

    def __len__(self):
        return self.count


def forked(dataset, batch_size=None, num_workers=2, **options):
    return DataLoader(
        dataset, batch_size, num_workers=num_workers, multiprocessing_context="fork", **options
    )


def give_up(*_):
    raise StopIteration("no such file")


class Unstartable(IterableDataset):
    __iter__ = give_up


class Unpinnable:
    pin_memory = give_up


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        (Made(lambda index: give_up() if index == 5 else index), {"batch_size": 2}),
        (Made(give_up), {"batch_size": None}),
        (Made(int), {"collate_fn": give_up}),
        (Made(lambda _: Unpinnable()), {"batch_size": None, "pin_memory": True}),
        (Unstartable(), {}),
        (Unstartable() + Unstartable(), {}),
    ],
    ids=["batched", "unbatched", "collate", "pin", "stream", "chain"],
)
def test_a_stray_stop_iteration_does_not_end_the_epoch(dataset, options, workers, monkeypatch):
    monkeypatch.setattr(tallow.cuda, "is_available", lambda: True)
    context = "fork" if workers else None
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(DataLoader(dataset, num_workers=workers, multiprocessing_context=context, **options))


def test_nor_does_one_from_a_workers_start():
    with pytest.raises(RuntimeError, match="no such file") as caught:
        list(forked(Made(int), worker_init_fn=give_up))
    assert "in give_up" in caught.value.__cause__.__notes__[0]


def image(index):
    return tallow.full((3, 64, 64), float(index))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_give_the_batches_that_the_main_process_would(method):
    dataset = TensorDataset(tallow.randn(21, 3, 32, 32), tallow.arange(21))

    def run(**options):
        tallow.manual_seed(5)
        loader = DataLoader(dataset, 4, shuffle=True, **options)
        return [(x.tolist(), y.tolist()) for x, y in loader], tallow.rand(()).item()

    assert run(num_workers=2, multiprocessing_context=method) == run()


def test_a_slow_worker_keeps_its_turn_unless_order_is_waived():
    gate = multiprocessing.get_context("fork").Event()
    dataset = Made(lambda i: i if i or gate.wait(60) else None, 4)
    batches = iter(forked(dataset, in_order=False))
    assert [next(batches), next(batches)] == [1, 3]
    gate.set()
    assert sorted(batches) == [0, 2]
    assert list(forked(Made(lambda i: time.sleep(0.1 * (i == 0)) or i))) == [*range(8)]


def test_each_worker_has_its_own_seed_in_every_generator():
    def draw(_):
        return tallow.rand(()).item(), random.random(), np.random.rand(), get_worker_info().seed

    loader = forked(Made(draw, 2))
    tallow.manual_seed(0)
    first, second = list(loader), list(loader)
    tallow.manual_seed(0)
    assert list(loader) == first and get_worker_info() is None
    assert len({value for row in first + second for value in row}) == 16


def test_workers_run_ahead_by_the_prefetch_factor():
    taken = []
    batches = iter(
        forked(range(99), sampler=(taken.append(i) or i for i in range(99)), prefetch_factor=3)
    )
    assert len(taken) == 6 and next(batches) == 0 and len(taken) == 7


def test_streams_are_interleaved_until_each_has_ended():
    class Uneven(IterableDataset):
        def __iter__(self):
            return iter(range(self.start, self.start + 1 + 4 * get_worker_info().id))

    def place(number):
        get_worker_info().dataset.start = 10 * number

    loader = forked(Uneven(), 2, worker_init_fn=place, persistent_workers=True)
    for _ in range(2):
        assert [batch.tolist() for batch in loader] == [[0], [10, 11], [12, 13], [14]]


def test_persistent_workers_serve_a_whole_epoch_after_an_abandoned_one():
    loader = forked(Made(lambda i: (image(i), os.getpid())), persistent_workers=True)
    _, first_pid = next(iter(loader))
    epoch = list(loader)
    assert [x.mean().item() for x, _ in epoch] == [*range(8)] and epoch[0][1] == first_pid


class Tagged(tallow.Tensor):
    pass


@pytest.mark.parametrize("size", [0, 3, 100_000])
def test_any_value_arrives_whole(size):
    def make(_):
        x = tallow.arange(2 * size).view(size, 2)
        tagged = x.float().as_subclass(Tagged).requires_grad_()
        tagged.tag = "t"
        return x.t(), x[1:], tagged, x.bfloat16(), x.numpy(), "s" * size

    got, expected = next(iter(forked(Made(make), collate_fn=lambda sample: sample))), make(0)
    for a, b in zip(got[:4], expected, strict=False):
        assert (type(a), a.dtype, a.requires_grad) == (type(b), b.dtype, b.requires_grad)
        assert tallow.equal(a, b)
    assert got[2].tag == "t" and np.array_equal(got[4], expected[4]) and got[5] == expected[5]
    got[1].add_(1)


def test_a_collated_batch_is_not_copied_and_its_memory_is_used_again():
    addresses = {batch.data_ptr() for batch in forked(Made(image, 200), 2, num_workers=1)}
    assert len(addresses) <= 6


def test_kept_batches_stay_intact_and_hold_no_files():
    gc.collect()
    before = shared_resources()
    kept = [batch[0] for i, batch in enumerate(forked(Made(image, 120), 2)) if i % 2]
    assert [row.mean().item() for row in kept] == [*range(2, 120, 4)]
    assert shared_resources() == (before[0], before[1] + len(kept))
    del kept
    assert shared_resources() == before


def test_a_batch_that_a_worker_keeps_is_not_overwritten():
    kept = []

    def collate(samples):
        kept.append(tallow.utils.data.default_collate(samples))
        return kept[-1], kept[0].mean().item()

    assert {first for _, first in forked(Made(image, 20), 1, 1, collate_fn=collate)} == {0}


def test_a_batch_that_a_forked_process_reads_is_not_overwritten():
    batches = iter(forked(Made(image, 20), 1, 1))
    kept = [next(batches)]
    gate = multiprocessing.get_context("fork").Event()
    reader = iter(forked(Made(lambda _: gate.wait(60) and kept[0].mean().item(), 1), None, 1))
    kept.clear()
    assert sum(1 for _ in batches) == 19
    gate.set()
    assert list(reader) == [0]


def test_workers_compute_after_the_parent_has_used_its_threads():
    x = tallow.ones(300, 300)
    expected = (x @ x).sum().item()
    assert list(forked(Made(lambda _: (x @ x).sum().item(), 2))) == [expected] * 2


class Fussy(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def local_error():
    class Local(KeyError):
        pass

    return Local("key")


@pytest.mark.parametrize(
    "error",
    [
        FileNotFoundError(2, "gone", "a.png"),
        Fussy(1, 2),
        local_error(),
        ValueError(threading.Lock()),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_arrives_in_its_turn_with_its_type_and_traceback(error):
    def read_sample(index):
        if index == 1:
            raise error
        return index

    batches = iter(forked(Made(read_sample, 4)))
    assert next(batches) == 0
    with pytest.raises(type(error)) as caught:
        next(batches)
    report = "".join(traceback.format_exception(caught.value))
    assert str(error) in str(caught.value) and "process 1" in report and "in read_sample" in report
    assert list(batches) == [2, 3]


def test_failures_in_starting_and_in_sending_arrive_too():
    with pytest.raises(ZeroDivisionError):
        list(forked(range(4), worker_init_fn=lambda number: 1 / 0))
    with pytest.raises(TypeError, match="pickle"):
        list(forked(Made(lambda _: threading.Lock())))


@pytest.mark.parametrize(
    ("die", "text"),
    [
        (lambda: os._exit(3), "exit code 3"),
        (lambda: signal.raise_signal(signal.SIGKILL), "SIGKILL"),
    ],
)
def test_a_dead_worker_is_an_error_and_the_next_epoch_starts_afresh(die, text):
    loader = forked(Made(lambda i: die() if i == 3 else i), persistent_workers=True)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=f"worker 1 .*exited unexpectedly.*{text}"):
            list(loader)
        assert not multiprocessing.active_children()


def test_a_worker_that_exits_is_noticed_although_a_thread_keeps_it_alive(monkeypatch):
    monkeypatch.setattr("tallow.utils.data._utils.pool._GRACE_SECONDS", 0.1)

    def leave(_):
        threading.Thread(target=time.sleep, args=(600,)).start()
        raise SystemExit

    with pytest.raises(RuntimeError, match="exited unexpectedly"):
        list(forked(Made(leave), timeout=60))


@pytest.mark.parametrize(
    "start",
    [
        "list(DataLoader(large, num_workers=1, multiprocessing_context='spawn'))",
        "list(DataLoader(large, num_workers=1, multiprocessing_context='forkserver'))",
        "tallow.multiprocessing.spawn(print, (large,))",
    ],
)
def test_a_process_that_dies_before_it_reads_its_arguments_is_an_error(start, run_python, tmp_path):
    (tmp_path / "unguarded.py").write_text(
        "import tallow.multiprocessing\n"
        "from tallow.utils.data import DataLoader\n"
        f"large = [bytes(2_000_000)]\n{start}\n"
    )
    last_line = run_python(tmp_path / "unguarded.py").stderr.splitlines()[-1]
    assert 'if __name__ == "__main__":' in last_line
    assert "forkserver" in start or "terminated with exit code 1" in last_line


class Unreadable:
    def __reduce__(self):
        return int, ("not a number",)


def test_a_batch_that_cannot_be_unpickled_costs_only_itself():
    batches = iter(forked(Made(lambda i: i if i >= 4 else Unreadable())))
    for _ in range(4):
        with pytest.raises(ValueError, match="not a number"):
            next(batches)
    assert list(batches) == [4, 5, 6, 7]


def test_a_stuck_worker_times_out_and_is_ended():
    batches = iter(forked(Made(lambda _: time.sleep(600)), timeout=0.1))
    for text in ("timed out after 0.1 seconds", "an earlier error"):
        with pytest.raises(RuntimeError, match=text):
            next(batches)
    assert not multiprocessing.active_children()


def test_workers_end_with_an_abandoned_iterator():
    batches = iter(forked(range(100)))
    workers = multiprocessing.active_children()
    del batches
    assert [worker.exitcode for worker in workers] == [0, 0]


def test_workers_end_when_the_main_process_is_killed():
    assert not orphans_of("""if True:
        import multiprocessing, time
        from tallow.utils.data import DataLoader
        batches = iter(DataLoader(range(100), num_workers=3, multiprocessing_context="fork"))
        print(*[child.pid for child in multiprocessing.active_children()], flush=True)
        time.sleep(600)
    """)


def test_a_collate_function_may_stack_into_shared_storage_of_its_own():
    def collate(batch):
        first = batch[0]
        memory = first._typed_storage()._new_shared(len(batch) * first.numel(), device=first.device)
        assert memory.is_shared()
        return tallow.stack(batch, out=first.new(memory).resize_(len(batch), *first.shape))

    rows = tallow.arange(12.0).view(4, 3)
    loader = DataLoader(rows, 2, num_workers=1, collate_fn=collate, multiprocessing_context="fork")
    assert tallow.equal(tallow.cat(list(loader)), rows)
