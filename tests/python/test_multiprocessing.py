import gc
import os
import pickle
import time

import pytest

import tallow
import tallow.multiprocessing as mp
from processes import orphans_of, shared_resources

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def test_sharing_moves_every_view_and_spares_earlier_arrays():
    base = tallow.arange(1000.0)
    view, array = base[10:], base.numpy()
    assert not view.is_shared() and base.share_memory_() is base and view.is_shared()
    address = base.data_ptr()
    assert view.data_ptr() == address + 40 and view.share_memory_().data_ptr() == address + 40
    tallow.zeros(1000)
    assert array.tolist() == base.tolist() == [*range(1000)]


def test_shared_memory_goes_with_its_last_tensor():
    gc.collect()
    before = shared_resources()
    view = tallow.ones(10).share_memory_()[2:]
    assert shared_resources() == (before[0] + 1, before[1] + 1)
    del view
    assert shared_resources() == before


def fill_row(index, table, weight):
    assert isinstance(weight, tallow.nn.Parameter) and weight.requires_grad
    table[index] = weight.detach() + index


def test_spawned_processes_write_to_the_tensors_they_were_given():
    table = tallow.zeros(2, 2)
    assert mp.spawn(fill_row, (table.t(), tallow.nn.Parameter(tallow.ones(2))), nprocs=2) is None
    assert table.tolist() == [[1, 2], [1, 2]]


def test_a_tensor_through_a_queue_is_the_same_memory():
    def double(inbox, outbox):
        outbox.put(inbox.get().mul_(2)[1:])
        inbox.get()

    context = mp.get_context("fork")
    inbox, outbox, x = context.Queue(), context.Queue(), tallow.arange(3)
    process = context.Process(target=double, args=(inbox, outbox))
    process.start()
    inbox.put(x)
    back = outbox.get(timeout=60)
    inbox.put(tallow.empty(0))
    process.join()
    inbox.close()
    inbox.join_thread()
    assert x.tolist() == [0, 2, 4] and back.data_ptr() == x[1:].data_ptr()


def test_a_tensor_with_history_is_refused():
    with pytest.raises(RuntimeError, match="detach"):
        mp.reductions.ForkingPickler.dumps(tallow.ones(1, requires_grad=True) * 2)


@pytest.mark.parametrize(
    ("fail", "kind", "text"),
    [
        (lambda: {}["k" * 100_000], mp.ProcessRaisedException, "(?s)in work.*KeyError"),
        (lambda: os._exit(7), mp.ProcessExitedException, "exit code 7"),
    ],
)
def test_one_failure_ends_the_other_processes(fail, kind, text):
    def work(index):
        fail() if index else time.sleep(600)

    with pytest.raises(kind, match=text) as caught:
        mp.start_processes(work, nprocs=2, start_method="fork")
    assert pickle.loads(pickle.dumps(caught.value)).error_index == 1 and not mp.active_children()


def test_processes_end_when_their_parent_is_killed():
    assert not orphans_of("""if True:
        import time, tallow.multiprocessing as mp
        group = mp.start_processes(lambda _: time.sleep(600), (), 2, False, start_method="fork")
        print(*group.pids(), flush=True)
        time.sleep(600)
    """)
