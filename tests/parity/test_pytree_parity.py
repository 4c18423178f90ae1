"""tallow's pytrees behave as PyTorch's do."""

import dataclasses
import enum
from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest
import torch
from torch.utils import _pytree as theirs

import tallow
from tallow.utils import _pytree as ours

Point = namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED", module=__name__)


@dataclasses.dataclass
class Record:
    first: object
    second: object = None
    third: object = 3


@dataclasses.dataclass(frozen=True)
class Setting:
    value: int


class Unregistered(dict):
    pass


for each in ours, theirs:
    each.register_dataclass(Record, serialized_type_name="tests.Record")
    each.register_constant(Setting)
    each._register_namedtuple(Point, serialized_type_name="tests.Point")

WRITABLE = [
    5,
    None,
    [],
    [1, (2, None, "text"), {"b": 3, "a": [4.5, {}]}],
    OrderedDict(z=1, y=Point(2, [3])),
    defaultdict(list, k=deque([1, 2], 5)),
    {Colour.RED: 1, 2: Unregistered(a=1)},
    Record([1, 2]),
]


@pytest.mark.parametrize("tree", [*WRITABLE, [Setting(1), 2]], ids=repr)
def test_taking_apart_and_mapping(tree):
    def outcomes(pytree):
        leaves, spec = pytree.tree_flatten(tree)
        paths = pytree.tree_leaves_with_path(tree)
        assert [pytree.key_get(tree, path) for path, _ in paths] == leaves
        assert spec == pytree.tree_structure(tree) != pytree.tree_structure([tree])
        assert hash(spec) == hash(pytree.tree_structure(tree))
        return [
            (leaves, spec.type, spec.num_leaves, spec.num_nodes, spec.num_children, spec.is_leaf()),
            repr(pytree.tree_unflatten(leaves, spec)),
            pytree.treespec_pprint(spec),
            repr(paths),
            pytree.tree_map_with_path(lambda path, _: pytree.keystr(path), tree),
            pytree.tree_map(lambda a, b: [a, b], tree, tree),
            pytree.tree_map_only(int | float, lambda x: -x, tree),
            pytree.tree_map_only(lambda x: x is None, repr, tree),
            pytree.tree_leaves(tree, is_leaf=lambda x: isinstance(x, tuple)),
            (pytree.tree_all(bool, tree), pytree.tree_any_only((str,), bool, tree)),
            pytree.arg_tree_leaves(tree, key=tree),
        ]

    assert outcomes(ours) == outcomes(theirs)


@pytest.mark.parametrize("tree", WRITABLE, ids=repr)
def test_json(tree):
    text = theirs.treespec_dumps(theirs.tree_structure(tree))
    assert ours.treespec_dumps(ours.tree_structure(tree)) == text
    assert ours.treespec_loads(text) == ours.tree_structure(tree)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"a": 1, "b": 2}, OrderedDict(a=[3], b=4)),
        (defaultdict(int, a=1), {"a": 2}),
        (deque([1], 2), deque([3], 4)),
        (0, ([1, 2], 3)),
        ((0, None), ([1, 2], 3)),
        ({"a": 1}, {"b": 1}),
        ([1, 2], (1, 2)),
        ([1, 2], [1]),
        ([[1]], [1]),
        (Point(1, 2), (1, 2)),
        (Record(1), Record(1, 2, None)),
    ],
    ids=repr,
)
def test_matching_one_tree_with_another(first, second):
    def outcomes(pytree):
        spread = pytree._broadcast_to_and_flatten(first, pytree.tree_structure(second))
        try:
            return spread, pytree.tree_map(lambda *pair: pair, first, second)
        except ValueError:
            return spread, "refused"

    assert outcomes(ours) == outcomes(theirs)


@pytest.mark.parametrize(("library", "pytree"), [(tallow, ours), (torch, theirs)])
def test_the_results_of_operators_are_nodes(library, pytree):
    result = library.tensor([[1.0, 4]]).max(1)
    doubled = pytree.tree_map(lambda part: 2 * part, result)
    assert type(doubled) is type(result) and doubled.values.tolist() == [8]
    assert pytree.tree_leaves(library.Size([2, 3])) == [2, 3]
    assert pytree.is_structseq(result) and not pytree.is_namedtuple(result)
    with pytest.raises(ValueError, match="already registered"):
        pytree.register_pytree_node(Record, None, None)
    with pytest.raises(ValueError, match="leaves"):
        pytree.tree_unflatten([1], pytree.tree_structure(result))


def test_dicts_match_by_key_in_any_order():
    first, second = {"a": 1, "b": 2}, {"b": [3, 4], "a": 5}
    assert ours.tree_map(lambda *pair: pair, first, second) == {"a": (1, 5), "b": (2, [3, 4])}
    assert ours._broadcast_to_and_flatten(first, ours.tree_structure(second)) == [2, 2, 1]


def test_no_public_name_is_missing():
    assert [name for name in theirs.__all__ if not hasattr(ours, name)] == []
