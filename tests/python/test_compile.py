import copy
import pickle
import subprocess
import sys

import pytest

import tallow
from tallow import nn


class Versioned(nn.Linear):
    _version = 7

    def __init__(self):
        super().__init__(2, 1)

    def _load_from_state_dict(self, state_dict, prefix, local_metadata, *rest):
        self.loaded_version = local_metadata.get("version")
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest)


@pytest.mark.parametrize(
    "mark", [tallow.compile, tallow.compile(mode="max-autotune"), tallow.compiler.disable]
)
def test_a_module_is_wrapped_once_and_a_function_is_left_alone(mark):
    # An empty Sequential is false, and must not be taken for a missing argument.
    model = nn.Sequential()
    wrapper = mark(model)
    assert wrapper._orig_mod is model and mark(wrapper) is wrapper and mark(abs) is abs


def test_the_wrapper_stands_for_its_module():
    model, x = nn.Sequential(nn.Linear(2, 1), nn.Dropout()), tallow.ones(2)
    wrapper = tallow.compile(model).eval()
    assert not (wrapper.training or model.training) and tallow.equal(wrapper(x), model(x))
    assert list(wrapper.state_dict()) == ["_orig_mod.0.weight", "_orig_mod.0.bias"]
    assert len(wrapper) == 2 and wrapper[0] is model[0] and list(wrapper) == list(model)
    wrapper.names, wrapper.head = ["cat"], nn.Tanh()
    assert model.names == wrapper.names == ["cat"] and model[2] is wrapper.head
    del wrapper.names
    assert not hasattr(model, "names") and "head" in dir(wrapper)
    for twin in (copy.deepcopy(wrapper), pickle.loads(pickle.dumps(wrapper))):
        assert twin._orig_mod is not model and tallow.equal(twin(x), model(x))


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("saves_compiled", [False, True])
@pytest.mark.parametrize("loads_compiled", [False, True])
def test_state_fits_whichever_side_is_compiled(loads_compiled, saves_compiled, nested):
    def around(layer, is_compiled):
        layer = tallow.compile(layer, disable=not is_compiled)
        return nn.Sequential(layer, nn.PReLU()) if nested else layer

    saved, loaded = Versioned(), Versioned()
    around(loaded, loads_compiled).load_state_dict(around(saved, saves_compiled).state_dict())
    assert tallow.equal(loaded.weight, saved.weight) and loaded.loaded_version == 7


def test_keys_that_do_not_fit_are_named_as_they_were_given():
    wrapper = tallow.compile(nn.Linear(1, 1))
    state = {"_orig_mod.weight": tallow.ones(1, 1), "other": tallow.ones(1)}
    assert wrapper.load_state_dict(state, strict=False) == (["_orig_mod.bias"], ["other"])
    with pytest.raises(RuntimeError, match=r'Missing key\(s\) in state_dict: "bias"'):
        wrapper.load_state_dict({"weight": tallow.ones(1, 1)})


def test_programs_find_the_wrappers_class_under_the_launcher():
    script = """if True:
        import torch, torch._dynamo
        from torch._dynamo.eval_frame import OptimizedModule
        assert OptimizedModule is torch._dynamo.OptimizedModule
        assert isinstance(torch.compile(torch.nn.Tanh()), OptimizedModule)
        assert not torch.__future__.get_swap_module_params_on_conversion()
        import torch.__future__
    """
    subprocess.run([sys.executable, "-m", "tallow", "run", "-c", script], check=True)
