"""fx: symbolic tracing, and editing what it gives."""

import copy
import math
import pickle

import pytest

import tallow
from tallow import fx, nn
from tallow.nn import functional as F
from tallow.testing import assert_close


@fx.wrap
def halved_if_wide(x):
    return x / 2 if x.size(1) > 2 else x


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 3), nn.ReLU())
        self.gain = nn.Parameter(tallow.full((3,), 2.0))

    def forward(self, input, shift=1.0):
        rows, columns = input.shape
        y = self.layers(input) * self.gain
        y += tallow.ones(3)
        y[:, 0].mul_(shift)
        return halved_if_wide(F.gelu(y)).view(rows, -1) / math.sqrt(columns)


def test_nodes_have_pytorchs_names():
    names = """input_1 shift getattr_1 getitem getitem_1 layers_0 layers_1 gain mul
        _tensor_constant0 add getitem_2 mul_ gelu halved_if_wide view sqrt truediv output"""
    assert [node.name for node in fx.symbolic_trace(Block()).graph.nodes] == names.split()


def test_the_module_computes_what_the_model_does_and_can_be_copied():
    model, x = Block(), tallow.randn(5, 3)
    traced = fx.symbolic_trace(model)
    assert not traced.graph.eliminate_dead_code() and traced.gain is model.gain
    for each in (traced, copy.deepcopy(traced), pickle.loads(pickle.dumps(traced))):
        assert type(each).__name__ == "Block" and isinstance(each, fx.GraphModule)
        assert_close((each(x), each(x, shift=3)), (model(x), model(x, 3)))


def test_editing_a_graph():
    traced = fx.symbolic_trace(lambda x: x.relu() + 1)
    x, relu, add, _ = traced.graph.nodes
    with pytest.raises(RuntimeError, match="still used by .add"):
        traced.graph.erase_node(relu)
    with traced.graph.inserting_after(relu):
        assert relu.replace_all_uses_with(traced.graph.call_function(tallow.neg, (x,))) == [add]
    assert traced.graph.eliminate_dead_code()
    traced.graph.lint()
    traced.recompile()
    assert traced(tallow.tensor(3)).item() == -2 and "neg = neg(x)" in traced.code


def test_control_flow_needs_concrete_arguments():
    def function(x, flag):
        return x if flag else -x

    call = nn.Module.__call__
    with pytest.raises(fx.proxy.TraceError, match="control flow"):
        fx.symbolic_trace(function)
    assert nn.Module.__call__ is call and not hasattr(math.sqrt, "__wrapped__")
    traced = fx.symbolic_trace(function, {"flag": False})
    assert traced(2, False) == -2
    with pytest.raises(AssertionError, match="flag was False"):
        traced(2, True)
