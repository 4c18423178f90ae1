"""The structure of a tree."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from tallow.utils._pytree._nodes import (
    STANDARD_DICT_TYPES,
    SUPPORTED_NODES,
    Context,
    PyTree,
    _get_node_type,
)

__all__ = [
    "LeafSpec",
    "PyTreeSpec",
    "TreeSpec",
    "treespec_dict",
    "treespec_leaf",
    "treespec_pprint",
    "treespec_tuple",
]


class TreeSpec:
    """A tree without its leaves: the kind of its root, that node's context, and its children."""

    def __init__(self, type: Any, context: Context, children_specs: Iterable[TreeSpec]) -> None:
        self.type, self.context, self.children_specs = type, context, list(children_specs)
        self.num_children = len(self.children_specs)
        self.num_nodes: int = 1 + sum(child.num_nodes for child in self.children_specs)
        self.num_leaves: int = (type is None) + sum(c.num_leaves for c in self.children_specs)

    def is_leaf(self) -> bool:
        return self.type is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    def child(self, index: int) -> TreeSpec:
        return self.children_specs[index]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TreeSpec):
            return NotImplemented
        ours, theirs = ((each.type, each.context, each.children_specs) for each in (self, other))
        return ours == theirs

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))  # a context may be a list

    def __repr__(self) -> str:
        if self.is_leaf():
            return "*"
        return f"TreeSpec({self.type.__name__}, {self.context}, {self.children_specs})"

    def unflatten(self, leaves: Iterable[Any]) -> PyTree:
        """The tree that has these leaves."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"got {len(leaves)} leaves for {self}, which has {self.num_leaves}")
        return self._filled_from(iter(leaves))

    def _filled_from(self, leaves: Iterator[Any]) -> PyTree:
        if self.is_leaf():
            return next(leaves)
        children = [child._filled_from(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)

    def flatten_up_to(self, tree: PyTree) -> list[PyTree]:
        """The subtrees of `tree` that stand where this has leaves."""
        if self.is_leaf():
            return [tree]
        pairs = zip(self.children_specs, self._matching_children(tree), strict=True)
        return [part for spec, child in pairs for part in spec.flatten_up_to(child)]

    def _matching_children(self, node: PyTree) -> list[PyTree]:
        """Dicts match by key, whatever their order and their class."""
        kind = _get_node_type(node)
        if {kind, self.type} <= STANDARD_DICT_TYPES:
            keys = self.context[1] if self.type is defaultdict else self.context
            if set(keys) != set(node):
                raise ValueError(f"the trees differ: one has the keys {keys}, and one {[*node]}")
            return [node[key] for key in keys]
        if kind is not self.type:
            raise ValueError(
                f"the trees differ: one has a {self.type.__name__} where another has a "
                f"{type(node).__name__}"
            )
        children, context = SUPPORTED_NODES[kind].flatten_fn(node)
        children = list(children)
        if len(children) != self.num_children or (context != self.context and kind is not deque):
            raise ValueError(
                f"the trees differ: one has {self}, and another a {kind.__name__} of "
                f"{len(children)} children, with the context {context}"
            )
        return children


PyTreeSpec = TreeSpec


class LeafSpec(TreeSpec):
    def __init__(self) -> None:
        super().__init__(None, None, ())


_LEAF = LeafSpec()


def treespec_leaf() -> LeafSpec:
    return _LEAF


def _checked(specs: Iterable[TreeSpec]) -> list[TreeSpec]:
    specs = list(specs)
    if not all(isinstance(spec, TreeSpec) for spec in specs):
        raise ValueError(f"the children of a TreeSpec are TreeSpecs, but got {specs}")
    return specs


def treespec_tuple(iterable: Iterable[TreeSpec] = (), /) -> TreeSpec:
    return TreeSpec(tuple, None, _checked(iterable))


def treespec_dict(mapping: Any = (), /, **kwargs: TreeSpec) -> TreeSpec:
    specs = dict(mapping, **kwargs)
    return TreeSpec(dict, list(specs), _checked(specs.values()))


def treespec_pprint(treespec: TreeSpec) -> str:
    """The tree, with a star for each leaf."""
    return repr(treespec.unflatten([_LEAF] * treespec.num_leaves))
