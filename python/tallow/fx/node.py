"""One step of a graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from tallow._capture import trees

if TYPE_CHECKING:
    from tallow.fx.graph import Graph

__all__ = ["Argument", "Node", "Target", "map_arg"]

Target: TypeAlias = Callable[..., Any] | str
Argument: TypeAlias = Any


class Node:
    """`op` says what `target` is.

    placeholder    the name of a parameter of `forward`; `args` has its default, if any
    get_attr       the dotted path of a tensor
    call_module    the dotted path of a module
    call_function  a function
    call_method    the name of a method of the first argument
    output         "output"; the first argument is the result
    """

    def __init__(
        self,
        graph: Graph,
        name: str,
        op: str,
        target: Target,
        args: tuple[Argument, ...],
        kwargs: dict[str, Argument],
        return_type: Any = None,
    ) -> None:
        self.graph, self.name, self.op, self.type = graph, name, op, return_type
        self.target: Any = target
        self.args, self.kwargs = args, kwargs
        self.meta: dict[str, Any] = {}

    @property
    def all_input_nodes(self) -> list[Node]:
        """Those among its arguments, each once."""
        return list(dict.fromkeys(trees.leaves((self.args, self.kwargs), Node)))

    @property
    def users(self) -> dict[Node, None]:
        """The nodes that have this one among their arguments."""
        return {node: None for node in self.graph.nodes if self in node.all_input_nodes}

    def replace_input_with(self, old_input: Node, new_input: Node) -> None:
        """Wherever it is among the arguments."""
        self.args, self.kwargs = map_arg(
            (self.args, self.kwargs), lambda node: new_input if node is old_input else node
        )

    def replace_all_uses_with(
        self, replace_with: Node, delete_user_cb: Callable[[Node], bool] | None = None
    ) -> list[Node]:
        """In every user, or those that the callback accepts. Returns the users that changed."""
        changed = [user for user in self.users if delete_user_cb is None or delete_user_cb(user)]
        for user in changed:
            user.replace_input_with(self, replace_with)
        return changed

    def __repr__(self) -> str:
        return self.name


def map_arg(a: Argument, fn: Callable[[Node], Any]) -> Any:
    """Nested arguments, with `fn` applied to each node."""
    return trees.mapped(lambda leaf: fn(leaf) if isinstance(leaf, Node) else leaf, a)
