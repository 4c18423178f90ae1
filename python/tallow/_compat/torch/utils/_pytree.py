"""Takes nested lists, tuples and dicts apart into leaves, and puts them together again."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

IsLeaf = Callable[[Any], bool] | None


class Kind(NamedTuple):
    """`split` gives a node's children and whatever else `join` needs to rebuild it."""

    split: Callable[[Any], tuple[Iterable[Any], Any]]
    join: Callable[[list[Any], Any], Any]


def _sequence(cls: type) -> Kind:
    return Kind(lambda node: (node, None), lambda children, _: cls(children))


def _mapping(cls: type) -> Kind:
    return Kind(
        lambda node: (node.values(), list(node)),
        lambda children, keys: cls(zip(keys, children, strict=True)),
    )


_NAMED_TUPLE = Kind(lambda node: (node, type(node)), lambda children, cls: cls(*children))
_KINDS: dict[type, Kind] = {
    list: _sequence(list),
    tuple: _sequence(tuple),
    dict: _mapping(dict),
    OrderedDict: _mapping(OrderedDict),
    defaultdict: Kind(
        lambda node: (node.values(), (node.default_factory, list(node))),
        lambda children, kept: defaultdict(kept[0], zip(kept[1], children, strict=True)),
    ),
}


class TreeSpec(NamedTuple):
    """A tree without its leaves. A leaf has no kind."""

    kind: Kind | None = None
    context: Any = None
    children: tuple["TreeSpec", ...] = ()
    num_leaves: int = 1


def register_pytree_node(cls: type, flatten_fn: Any, unflatten_fn: Any, **naming: object) -> None:
    _KINDS[cls] = Kind(flatten_fn, unflatten_fn)


def tree_flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    leaves: list[Any] = []

    def take_apart(node: Any) -> TreeSpec:
        is_named_tuple = isinstance(node, tuple) and hasattr(node, "_fields")
        kind = _KINDS.get(type(node), _NAMED_TUPLE if is_named_tuple else None)
        if kind is None or (is_leaf and is_leaf(node)):
            leaves.append(node)
            return TreeSpec()
        children, context = kind.split(node)
        specs = tuple(map(take_apart, children))
        return TreeSpec(kind, context, specs, sum(spec.num_leaves for spec in specs))

    return leaves, take_apart(tree)


def _put_together(spec: TreeSpec, leaves: Iterator[Any]) -> Any:
    if spec.kind is None:
        return next(leaves)
    return spec.kind.join([_put_together(child, leaves) for child in spec.children], spec.context)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    leaves = list(leaves)
    if len(leaves) != treespec.num_leaves:
        raise ValueError(f"tree_unflatten: got {len(leaves)} leaves for {treespec.num_leaves}")
    return _put_together(treespec, iter(leaves))


def tree_leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    return tree_flatten(tree, is_leaf)[0]


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: IsLeaf = None) -> Any:
    leaves, spec = tree_flatten(tree, is_leaf)
    rows = zip(leaves, *(tree_leaves(rest, is_leaf) for rest in rests), strict=True)
    return tree_unflatten([func(*row) for row in rows], spec)
