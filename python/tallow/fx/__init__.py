"""Symbolic tracing: a model's `forward`, run on proxies, as a graph of calls that can be edited."""

from typing import TYPE_CHECKING

from tallow import _lazy
from tallow.fx._symbolic_trace import Tracer, symbolic_trace, wrap
from tallow.fx.graph import Graph
from tallow.fx.graph_module import GraphModule
from tallow.fx.node import Node, map_arg
from tallow.fx.proxy import Proxy

__all__ = ["Graph", "GraphModule", "Node", "Proxy", "Tracer", "map_arg", "symbolic_trace", "wrap"]

if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.loader(__name__)
