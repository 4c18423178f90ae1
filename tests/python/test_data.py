"""Datasets, samplers, collation and the loader without workers."""

import collections
import pickle

import numpy as np
import pytest

import tallow
from tallow.utils import data

Pair = collections.namedtuple("Pair", "left right")


def seeded(seed):
    return tallow.Generator().manual_seed(seed)


def values(loader):
    return [batch.tolist() for batch in loader]


class Stream(data.IterableDataset):
    def __init__(self, count):
        self.count = count

    def __iter__(self):
        self.left = self.count
        return self

    def __next__(self):
        if not self.left:
            self.left = self.count
            raise StopIteration
        self.left -= 1
        return self.left

    def __len__(self):
        return self.count


def test_datasets_join_and_split():
    pairs = data.TensorDataset(tallow.arange(6).view(3, 2), tallow.arange(3))
    assert [part.tolist() for part in pairs[1]] == [[2, 3], 1] and len(pairs + pairs) == 6
    joined = data.ConcatDataset([[0, 1], [], [2, 3, 4]])
    assert list(joined) == [0, 1, 2, 3, 4] and joined[-4] == 1
    assert list(data.Subset(joined, [4, 0])) == [4, 0]
    assert data.StackDataset("ab", "cd")[1] == ("b", "d")
    assert data.StackDataset(x="ab", y="cd").__getitems__([1]) == [{"x": "b", "y": "d"}]
    assert list(Stream(2) + Stream(1)) == [1, 0, 0]
    with pytest.raises(AssertionError, match=r"\[2, 3\]"):
        data.TensorDataset(tallow.ones(2), tallow.ones(3))


def test_a_random_split_covers_the_dataset_once():
    parts = data.random_split(range(11), [0.5, 0.25, 0.25], seeded(1))
    assert list(map(len, parts)) == [6, 3, 2] and sorted(sum(map(list, parts), [])) == [*range(11)]
    again = data.random_split(range(11), [6, 3, 2], seeded(1))
    assert [part.indices for part in again] == [part.indices for part in parts]
    for lengths in ([5, 5], [12, -1], [0.5, 0.6]):
        with pytest.raises(ValueError, match="random_split"):
            data.random_split(range(11), lengths)


def test_batched_reads_reach_a_dataset_but_bypass_no_subclass():
    class Bulk(list):
        def __getitems__(self, indices):
            return [-self[index] for index in indices]

    class Doubled(data.Subset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)

    assert values(data.DataLoader(data.Subset(Bulk([1, 2, 3]), [2, 0]), 2)) == [[-3, -1]]
    assert values(data.DataLoader(Doubled([1, 2, 3], [2, 0]), 2)) == [[6, 2]]


def test_samplers_draw_what_they_promise():
    drawn = list(data.RandomSampler(range(5), num_samples=12))
    assert len(drawn) == 12 and sorted(drawn[:5]) == sorted(drawn[5:10]) == [*range(5)]
    assert set(data.RandomSampler(range(3), True, 5000)) == {0, 1, 2}
    assert next(iter(data.RandomSampler(range(1), True, 10**100))) == 0
    assert sorted(data.SubsetRandomSampler([7, 3, 5])) == [3, 5, 7]
    assert list(data.BatchSampler(range(5), 2, False)) == [[0, 1], [2, 3], [4]]
    assert len(data.BatchSampler(range(5), 2, True)) == 2


def test_weights_set_the_chances():
    counts = collections.Counter(data.WeightedRandomSampler([1, 0, 3], 4000, generator=seeded(0)))
    assert counts[1] == 0 and 2850 < counts[2] < 3150
    assert sorted(data.WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


def test_a_shuffle_repeats_with_the_seed_and_differs_by_epoch():
    loader = data.DataLoader(range(50), 50, shuffle=True)
    tallow.manual_seed(3)
    first, second = values(loader), values(loader)
    tallow.manual_seed(3)
    assert values(loader) == first != second and sorted(first[0]) == [*range(50)]


def test_collation_keeps_the_structure_of_a_sample():
    def sample(i):
        inner = collections.OrderedDict(name=f"n{i}", pair=Pair(i, i / 2))
        return {"image": np.full((2,), i, np.uint8), "rest": (inner, [np.float32(i), i > 0])}

    batch = data.default_collate([sample(0), sample(1)])
    inner, (real, flag) = batch["rest"]
    assert batch["image"].dtype == tallow.uint8 and batch["image"].tolist() == [[0, 0], [1, 1]]
    assert type(inner) is collections.OrderedDict and inner["name"] == ["n0", "n1"]
    dtypes = [each.dtype for each in (inner["pair"].left, inner["pair"].right, real, flag)]
    assert dtypes == [tallow.int64, tallow.float64, tallow.float32, tallow.bool]


@pytest.mark.parametrize(
    ("batch", "error", "text"),
    [
        ([[1], [1, 2]], RuntimeError, "equal size"),
        ([tallow.ones(1), tallow.ones(2)], RuntimeError, "stack"),
        ([None], TypeError, "NoneType"),
        ([np.array(["a"])], TypeError, "array of <U1"),
    ],
)
def test_collation_explains_what_it_cannot_join(batch, error, text):
    with pytest.raises(error, match=text):
        data.default_collate(batch)


def test_the_loader_batches_maps_and_streams():
    assert values(data.DataLoader(range(5), 2)) == [[0, 1], [2, 3], [4]]
    assert values(data.DataLoader(range(5), batch_sampler=[[4], [0, 2]])) == [[4], [0, 2]]
    assert values(data.DataLoader(np.eye(2), None)) == [[1, 0], [0, 1]]
    for drop_last, expected in [(False, [[2, 1], [0]]), (True, [[2, 1]])]:
        loader = data.DataLoader(Stream(3), 2, drop_last=drop_last)
        assert values(loader) == expected and len(loader) == len(expected)
    assert values(pickle.loads(pickle.dumps(data.DataLoader(range(2), pin_memory=True)))) == [
        [0],
        [1],
    ]


@pytest.mark.parametrize(
    ("dataset", "options"),
    [
        ([0], {"sampler": [0], "shuffle": True}),
        ([0], {"batch_sampler": [[0]], "batch_size": 2}),
        ([0], {"batch_size": None, "drop_last": True}),
        ([0], {"batch_size": 0}),
        ([0], {"num_workers": -1}),
        ([0], {"prefetch_factor": 2}),
        ([0], {"persistent_workers": True}),
        (Stream(1), {"shuffle": True}),
    ],
)
def test_options_that_contradict_are_named(dataset, options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        data.DataLoader(dataset, **options)


def test_what_the_samplers_were_built_from_cannot_change():
    with pytest.raises(ValueError, match="batch_size"):
        data.DataLoader([0]).batch_size = 2


@pytest.mark.parametrize("has_gpu", [False, True])
def test_batches_are_pinned_at_any_depth_if_there_is_a_gpu(has_gpu, monkeypatch):
    class Pinnable(str):
        def pin_memory(self):
            return "pinned"

    monkeypatch.setattr(tallow.cuda, "is_available", lambda: has_gpu)
    loader = data.DataLoader([{"a": [Pinnable("plain"), 1]}], None, pin_memory=True)
    assert list(loader) == [{"a": ["pinned" if has_gpu else "plain", 1]}]
