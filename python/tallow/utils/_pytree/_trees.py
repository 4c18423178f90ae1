"""Taking trees apart, and mapping functions over them. `is_leaf` stops the descent at a node."""

import functools
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tallow.utils._pytree._nodes import SUPPORTED_NODES, KeyPath, NodeDef, PyTree, _get_node_type
from tallow.utils._pytree._spec import TreeSpec, treespec_leaf

__all__ = [
    "_broadcast_to_and_flatten",
    "_is_leaf",
    "arg_tree_leaves",
    "key_get",
    "keystr",
    "map_only",
    "tree_all",
    "tree_all_only",
    "tree_any",
    "tree_any_only",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_is_leaf",
    "tree_iter",
    "tree_leaves",
    "tree_leaves_with_path",
    "tree_map",
    "tree_map_",
    "tree_map_only",
    "tree_map_only_",
    "tree_map_with_path",
    "tree_structure",
    "tree_unflatten",
]

Function = Callable[..., Any]
IsLeaf = Callable[[PyTree], bool] | None


def _node_def(tree: PyTree, is_leaf: IsLeaf) -> NodeDef | None:
    return None if is_leaf and is_leaf(tree) else SUPPORTED_NODES.get(_get_node_type(tree))


def tree_is_leaf(tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    return _node_def(tree, is_leaf) is None


_is_leaf = tree_is_leaf


def _take_apart(tree: PyTree, is_leaf: IsLeaf, leaves: list[Any]) -> TreeSpec:
    """Not a closure: a recursive one is a cycle, which would keep the leaves alive."""
    node = _node_def(tree, is_leaf)
    if node is None:
        leaves.append(tree)
        return treespec_leaf()
    children, context = node.flatten_fn(tree)
    return TreeSpec(node.type, context, [_take_apart(c, is_leaf, leaves) for c in children])


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves, depth first, and the structure."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, is_leaf, leaves)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten: takes a TreeSpec second, not {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_iter(tree: PyTree, is_leaf: IsLeaf = None) -> Iterator[Any]:
    if node := _node_def(tree, is_leaf):
        for child in node.flatten_fn(tree)[0]:
            yield from tree_iter(child, is_leaf)
    else:
        yield tree


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    return list(tree_iter(tree, is_leaf))


def arg_tree_leaves(*args: PyTree, **kwargs: PyTree) -> list[Any]:
    return tree_leaves((args, kwargs))


def tree_structure(tree: PyTree, is_leaf: IsLeaf = None) -> TreeSpec:
    return tree_flatten(tree, is_leaf)[1]


def _results(func: Function, spec: TreeSpec, rests: Iterable[PyTree], *columns: Any) -> list[Any]:
    others = [spec.flatten_up_to(rest) for rest in rests]
    return [func(*row) for row in zip(*columns, *others, strict=True)]


def tree_map(func: Function, tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """A tree of `func(leaf, *others)`, where the others stand at that leaf's place in `rests`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    return spec.unflatten(_results(func, spec, rests, leaves))


def tree_map_(func: Function, tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """The same calls, for their effects. Returns `tree`."""
    leaves, spec = tree_flatten(tree, is_leaf)
    _results(func, spec, rests, leaves)
    return tree


def _selector(wanted: Any) -> Callable[[Any], Any]:
    if isinstance(wanted, type | tuple | types.UnionType):
        return lambda leaf: isinstance(leaf, wanted)
    if not callable(wanted):
        raise TypeError(f"leaves are chosen by a class, classes or a predicate, not by {wanted!r}")
    predicate: Callable[[Any], Any] = wanted
    return predicate


def map_only(type_or_types_or_pred: Any, /) -> Callable[[Function], Function]:
    """A decorator, after which a function returns all but the chosen values as they are."""
    is_chosen = _selector(type_or_types_or_pred)
    return lambda func: functools.wraps(func)(lambda x: func(x) if is_chosen(x) else x)


def tree_map_only(
    type_or_types_or_pred: Any, /, func: Function, tree: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    return tree_map(map_only(type_or_types_or_pred)(func), tree, is_leaf=is_leaf)


def tree_map_only_(
    type_or_types_or_pred: Any, /, func: Function, tree: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    return tree_map_(map_only(type_or_types_or_pred)(func), tree, is_leaf=is_leaf)


def tree_all(pred: Function, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    return all(map(pred, tree_iter(tree, is_leaf)))


def tree_any(pred: Function, tree: PyTree, is_leaf: IsLeaf = None) -> bool:
    return any(map(pred, tree_iter(tree, is_leaf)))


def tree_all_only(
    type_or_types: Any, /, pred: Function, tree: PyTree, is_leaf: IsLeaf = None
) -> bool:
    return all(map(pred, filter(_selector(type_or_types), tree_iter(tree, is_leaf))))


def tree_any_only(
    type_or_types: Any, /, pred: Function, tree: PyTree, is_leaf: IsLeaf = None
) -> bool:
    return any(map(pred, filter(_selector(type_or_types), tree_iter(tree, is_leaf))))


def _broadcast_to_and_flatten(
    tree: PyTree, treespec: TreeSpec, is_leaf: IsLeaf = None
) -> list[Any] | None:
    """A value for each leaf of `treespec`, from a tree that is a prefix of it; otherwise None."""
    values, prefix = tree_flatten(tree, is_leaf)
    try:
        places = prefix.flatten_up_to(treespec.unflatten(range(treespec.num_leaves)))
    except ValueError:
        return None
    found = {at: v for v, part in zip(values, places, strict=True) for at in tree_iter(part)}
    return [found[at] for at in range(treespec.num_leaves)]


def _with_paths(path: KeyPath, tree: PyTree, is_leaf: IsLeaf) -> Iterator[tuple[KeyPath, Any]]:
    node = _node_def(tree, is_leaf)
    if node is None:
        yield path, tree
    elif node.flatten_with_keys_fn is None:
        raise ValueError(f"{node.type} was registered without a flatten_with_keys_fn")
    else:
        for key, child in node.flatten_with_keys_fn(tree)[0]:
            yield from _with_paths((*path, key), child, is_leaf)


def tree_leaves_with_path(tree: PyTree, is_leaf: IsLeaf = None) -> list[tuple[KeyPath, Any]]:
    return list(_with_paths((), tree, is_leaf))


def tree_flatten_with_path(
    tree: PyTree, is_leaf: IsLeaf = None
) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def tree_map_with_path(
    func: Function, tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None
) -> PyTree:
    """A tree of `func(path, leaf, *others)`."""
    pairs, spec = tree_flatten_with_path(tree, is_leaf)
    return spec.unflatten(_results(lambda pair, *more: func(*pair, *more), spec, rests, pairs))


def keystr(kp: KeyPath) -> str:
    """The path as Python spells it, such as `['a'][0].b`."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    """What stands at a path."""
    return functools.reduce(lambda node, key: key.get(node), kp, obj)
