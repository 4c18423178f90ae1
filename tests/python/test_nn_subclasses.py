"""What programs do to layers, containers and loaders by subclassing them."""

import copy

import pytest

import tallow
from tallow import nn
from tallow.utils import data


def test_a_module_may_forward_unknown_attributes_to_a_child():
    class Forwarding(nn.Module):
        def __getattr__(self, name):
            return self._modules["model"] if name == "model" else getattr(self.model, name)

    module = Forwarding()
    module.model = nn.Linear(2, 3)
    assert module.out_features == 3


@pytest.mark.parametrize(
    ("base", "method"),
    [
        (nn.ModuleDict, "update"),
        (nn.ParameterDict, "update"),
        (nn.ModuleList, "extend"),
        (nn.ParameterList, "extend"),
    ],
)
def test_an_empty_container_calls_no_method_to_fill_itself(base, method):
    assert len(type("Metrics", (base,), {method: None})()) == 0


def test_conversions_and_calls_do_not_go_through_other_overrides():
    model = type("Model", (nn.Sequential,), {"to": None, "named_modules": None})(nn.Linear(1, 1))
    assert model.cpu().half().bfloat16().float().double()(tallow.ones(1).double()).shape == (1,)


def test_a_sequential_runs_what_it_iterates_and_a_child_may_hide_its_own():
    class Backwards(nn.Sequential):
        def __iter__(self):
            return reversed(self._modules.values())

        def named_modules(self, memo=None, prefix="", remove_duplicate=True):
            yield prefix, self

    model = nn.Sequential(Backwards(nn.Hardtanh(1, 2), nn.Hardtanh(3, 4)))
    assert model(tallow.zeros(())) == 2 and len(list(model.modules())) == 2


def test_a_subclass_may_use_any_private_name_that_pytorch_leaves_free():
    conv = nn.Conv2d(1, 1, 1)
    conv._rank = 8
    assert conv(tallow.ones(1, 1, 2, 2)).shape == (1, 1, 2, 2)
    sgd = type("Mine", (tallow.optim.SGD,), {"_update_all": None, "_hooks": []})(conv.parameters())
    conv.bias.data.zero_()
    conv.bias.grad = tallow.ones(1)
    sgd.step()
    assert conv.bias.item() == pytest.approx(-1e-3)


def test_layers_may_be_built_on_the_private_bases():
    class Widening(nn.modules.conv._ConvTransposeNd):
        def forward(self, x, size):
            return self._output_padding(x, size, self.stride, self.padding, self.kernel_size, 1)

    class Norm4d(nn.modules.instancenorm._InstanceNorm):
        def _get_no_batch_dim(self):
            return 5

        def _check_input_dim(self, input):
            pass

    widening = Widening(1, 1, (3,), (2,), (0,), (1,), True, (0,), 1, True, "zeros")
    assert widening(tallow.ones(1, 1, 2), [6]) == [1]
    assert not Norm4d(1)(tallow.ones(1, 2, 2, 2, 2)).any()


def test_a_lazy_layer_knows_its_size_when_it_resets():
    class Counted(nn.LazyLinear):
        def reset_parameters(self):
            if not self.has_uninitialized_params():
                nn.init.constant_(self.weight, self.in_features)

    assert Counted(1, bias=False)(tallow.ones(3)) == 9


def test_a_joined_dataset_may_report_a_length_of_its_own():
    short = type("Short", (data.ConcatDataset,), {"__len__": lambda self: 2})([range(2), range(3)])
    assert short[4] == 2


def test_a_shallow_copy_of_a_parametrized_layer_shares_its_tensors():
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))
    twin = copy.copy(layer)
    assert twin.parametrizations is layer.parametrizations and twin.weight.equal(layer.weight)
