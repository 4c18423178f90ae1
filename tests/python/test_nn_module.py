import copy
import gc
import pickle
import threading
import traceback
import weakref
from unittest import mock

import pytest

import tallow
from tallow import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3)
        self.gain = nn.Parameter(tallow.ones(()))
        self.register_buffer("scratch", tallow.zeros(1), persistent=False)

    def forward(self, x):
        return self.gain * self.norm(self.conv(x))


def names(pairs):
    return " ".join(name for name, _ in pairs)


def test_a_parameter_is_a_leaf_over_the_same_memory_whose_results_are_plain():
    data = tallow.zeros(2)
    parameter = nn.Parameter(data)
    data += 1
    assert parameter.requires_grad and parameter.is_leaf and parameter.tolist() == [1, 1]
    assert type(parameter * 2) is tallow.Tensor
    assert repr(parameter) == "Parameter containing:\ntensor([1., 1.], requires_grad=True)"


def test_members_are_found_in_order_and_shared_ones_once():
    block = Block()
    model = nn.Sequential(block, block)
    assert names(model.named_modules()) == " 0 0.conv 0.norm"
    assert names(model.named_children()) == "0"
    assert names(block.named_parameters()) == "gain conv.weight conv.bias norm.weight norm.bias"
    assert names(block.named_parameters("block", recurse=False)) == "block.gain"
    assert len(list(model.parameters())) == 5
    assert len(list(model.named_parameters(remove_duplicate=False))) == 10
    assert names(block.named_buffers()).startswith("scratch norm.running_mean")
    assert model.get_parameter("1.conv.weight") is block.conv.weight
    assert model.get_buffer("0.scratch") is block.scratch
    assert {"conv", "gain", "scratch"} <= set(dir(block))
    with pytest.raises(AttributeError, match="'gain' of Block is not a Module"):
        model.get_submodule("0.gain")


def test_assignment_moves_a_name_to_the_right_kind_of_member():
    block = Block()
    block.scratch = tallow.ones(2)
    assert "scratch" in names(block.named_buffers()) and "scratch" not in block.state_dict()
    block.scratch = nn.Parameter(tallow.ones(2))
    assert "scratch" not in names(block.named_buffers()) and "scratch" in block.state_dict()
    block.plain = 3
    block.plain = nn.ReLU()
    block.gain = block.conv = None
    del block.norm
    assert names(block.named_children()) == "plain" and isinstance(block.plain, nn.ReLU)
    assert names(block.named_parameters()) == "scratch"


@pytest.mark.parametrize(
    ("misuse", "error", "text"),
    [
        (lambda b: setattr(b, "gain", tallow.ones(())), TypeError, "'Tensor' as parameter 'gain'"),
        (lambda b: setattr(b, "conv", 3), TypeError, "'int' as module 'conv'"),
        (lambda b: setattr(b, "scratch", 3), TypeError, "'int' as buffer 'scratch'"),
        (lambda b: b.register_buffer("conv", None), KeyError, "already exists"),
        (lambda b: b.add_module("a.b", None), KeyError, "no '.'"),
        (lambda b: b.register_parameter(3, None), TypeError, "is a string"),
        (lambda b: b.absent, AttributeError, "no attribute 'absent'"),
        (lambda b: b.train("eval"), ValueError, "True or False"),
        (lambda b: b.to(tallow.int32), TypeError, "floating-point"),
        (lambda b: nn.Module()(1), NotImplementedError, "forward"),
        (lambda b: setattr(object.__new__(Block), "b", b), AttributeError, "before Module"),
    ],
)
def test_misuse_is_explained(misuse, error, text):
    with pytest.raises(error, match=text):
        misuse(Block())


def test_modes_and_apply_reach_every_module():
    block, visited = Block().eval(), []
    assert not any(module.training for module in block.modules())
    assert block.train().apply(visited.append).norm.training
    assert visited == [block.conv, block.norm, block]
    assert not any(p.requires_grad for p in block.requires_grad_(False).parameters())


def test_zero_grad_drops_gradients_or_zeroes_them_in_place():
    block = Block()
    block(tallow.randn(2, 2, 3, 3)).square().sum().backward()
    grad = block.gain.grad
    assert grad.item() > 0
    block.zero_grad(set_to_none=False)
    assert block.gain.grad is grad and grad.item() == 0
    block.zero_grad()
    assert block.gain.grad is None


def test_conversion_keeps_parameters_and_spares_tensors_that_it_does_not_suit():
    block, x = Block(), tallow.randn(2, 2, 3, 3)
    weight, before = block.conv.weight, block(x)
    before.square().sum().backward()
    block.to(tallow.float64, memory_format=tallow.channels_last)
    assert block.conv.weight is weight and weight.requires_grad
    for tensor in (weight, weight.grad):
        assert tensor.dtype == tallow.float64 and tensor.stride() == (8, 1, 4, 2)
    assert block.norm.running_var.dtype == tallow.float64
    assert block.norm.num_batches_tracked.dtype == tallow.int64
    after = block(x.double())
    assert tallow.allclose(after.float(), before, atol=1e-4)
    after.sum().backward()
    assert block.float().conv.weight.grad.dtype == tallow.float32


def test_gradients_are_made_in_a_parameters_new_layout():
    conv, x = nn.Conv2d(2, 3, 2), tallow.randn(1, 2, 3, 3)
    conv(x).sum().backward()
    conv.to(memory_format=tallow.channels_last)
    (gradient,) = tallow.autograd.grad(conv(x).sum(), conv.weight)
    assert gradient.stride() == conv.weight.stride() == (8, 1, 4, 2)


def test_a_state_dict_shares_memory_and_loads_by_copy_or_by_assignment():
    source, copied, assigned = Block(), Block(), Block()
    state = source.state_dict()
    assert not state["gain"].requires_grad and "scratch" not in state
    assert repr(copied.load_state_dict(state)) == "<All keys matched successfully>"
    assigned.load_state_dict(state, assign=True)
    assert tallow.equal(copied.conv.weight, source.conv.weight)
    nn.init.constant_(source.gain, 7)
    assert (state["gain"].item(), copied.gain.item(), assigned.gain.item()) == (7, 1, 7)
    assert isinstance(assigned.gain, nn.Parameter) and assigned.gain.requires_grad


def test_loading_reports_every_key_that_does_not_fit():
    state = Block().state_dict()
    state["conv.extra"] = state["other.weight"] = state.pop("gain")
    assert Block().load_state_dict(state, strict=False) == (
        ["gain"],
        ["other.weight", "conv.extra"],
    )
    state["conv.bias"] = tallow.zeros(4)
    with pytest.raises(
        RuntimeError, match=r'(?s)Missing.*"gain".*Unexp.*size mismatch for conv.bias'
    ):
        Block().load_state_dict(state)
    with pytest.raises(RuntimeError, match=r"got \[4\], but the model has \[3\]"):
        Block().load_state_dict(state, strict=False)


def test_only_an_old_checkpoint_may_lack_the_count_of_batches():
    state = Block().state_dict()
    del state["norm.num_batches_tracked"]
    assert Block().load_state_dict(dict(state)) == ([], [])
    assert Block().load_state_dict(state, False).missing_keys == ["norm.num_batches_tracked"]


def test_extra_state_and_hooks_take_part_in_saving_and_loading():
    class Counter(nn.Module):
        count = 0

        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state

    counter = Counter()
    counter.register_state_dict_pre_hook(lambda module, *_: setattr(module, "count", 5))
    counter.register_state_dict_post_hook(lambda _, state, prefix, __: state.update(note=prefix))
    state = nn.Sequential(counter).state_dict()
    assert state == {"0._extra_state": 5, "note": "0."}
    model = nn.Sequential(Counter())
    model.register_load_state_dict_pre_hook(
        lambda _, state, *__: state.update({"0._extra_state": 6})
    )
    model.register_load_state_dict_post_hook(lambda _, keys: keys.unexpected_keys.remove("note"))
    model.load_state_dict(state)
    assert model[0].count == 6 and state["0._extra_state"] == 5


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_is_independent_and_keeps_its_ties(clone):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    model.handle = model.register_forward_hook(divmod)
    twin, x = clone(model), tallow.randn(2)
    assert twin[0].weight is twin[1].weight is not model[0].weight
    model.handle.remove()
    twin.handle.remove()
    assert isinstance(twin[0].weight, nn.Parameter) and tallow.equal(twin(x), model(x))


@pytest.mark.parametrize("make", [lambda modules: nn.Sequential(*modules), nn.ModuleList])
def test_sequences_behave_as_lists(make):
    a, b, c, d = (nn.Identity() for _ in range(4))
    modules = make([a, b])
    modules.insert(0, c)
    modules += [d]
    assert list(modules) == [c, a, b, d] and list(modules[1::2]) == [a, d]
    assert list(modules[1:3].append(c)) == [a, b, c]
    del modules[0]
    modules[-1] = c
    assert modules.pop(1) is b and list(modules.named_children()) == [("0", a), ("1", c)]
    assert list(modules + modules) == [a, c, a, c]
    with pytest.raises(IndexError, match="index 2 is out of range for 2 modules"):
        modules[2]
    with pytest.raises(TypeError, match="cannot assign 'str'"):
        modules.insert(0, "relu")
    assert list(modules) == [a, c]


def test_a_module_dict_behaves_as_a_dict():
    a, b = nn.Linear(1, 1, bias=False), nn.ReLU()
    modules = nn.ModuleDict([("z", a)])
    modules.update(nn.ModuleDict({"y": b}))
    assert list(modules.items()) == [("z", a), ("y", b)] and "y" in modules
    assert list(modules.state_dict()) == ["z.weight"]
    assert modules.pop("z") is a and list(modules) == ["y"]


def test_repr_shows_the_tree_and_folds_repeats():
    model = nn.Sequential({"stack": nn.ModuleList([nn.ReLU(), nn.ReLU(), nn.ReLU(True)])})
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (stack): ModuleList(",
        "    (0-1): 2 x ReLU()",
        "    (2): ReLU(inplace=True)",
        "  )",
        ")",
    ]


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer1 = nn.ModuleList([Block()])

    def forward(self, x):
        return self.layer1[0](x)


def blame_for_overwriting(model, weight):
    loss = model(tallow.randn(2, 2, 3, 3, requires_grad=True)).sum()
    nn.init.zeros_(weight)
    with pytest.raises(RuntimeError) as caught:
        loss.backward()
    return "".join(traceback.format_exception_only(caught.value))


def test_an_error_in_backward_names_the_path_from_the_outermost_module_as_it_is_now():
    model = Stack()
    weight = model.layer1[0].conv.weight
    report = blame_for_overwriting(model, weight)
    assert "layer1.0.conv" in report and "self.norm(self.conv(x))" in report
    assert "net.layer1.0.conv" in blame_for_overwriting(nn.Sequential({"net": model}), weight)
    assert "layer1" not in blame_for_overwriting(model.layer1[0], weight)


def test_paths_end_with_a_failed_call_and_belong_to_one_thread():
    model, other, reports = Stack(), Stack(), []
    with pytest.raises(RuntimeError):
        model(tallow.zeros(1))
    later = tallow.ones(1, requires_grad=True) * 2
    assert "layer1" not in later.grad_fn.origin

    def blame_on_another_thread(*_):
        weight = other.layer1[0].conv.weight
        thread = threading.Thread(
            target=lambda: reports.append(blame_for_overwriting(other, weight))
        )
        thread.start()
        thread.join()

    model.layer1[0].norm.register_forward_hook(blame_on_another_thread)
    model(tallow.zeros(2, 2, 3, 3))
    assert "layer1.0.conv" in reports[0]


def test_neither_a_graph_nor_a_path_keeps_a_module_alive():
    model = Stack()
    output = model(tallow.randn(2, 2, 3, 3))
    references = [weakref.ref(module) for module in model.modules()]
    gc.disable()
    try:
        del model
        assert [reference() for reference in references] == [None] * 5
    finally:
        gc.enable()
    output.sum().backward()


def test_a_buffer_registers_itself_when_it_is_assigned():
    module = nn.Module()
    module.kept, module.spare = (
        nn.Buffer(tallow.ones(1)),
        nn.Buffer(tallow.ones(1), persistent=False),
    )
    assert list(module.state_dict()) == ["kept"] and len(list(module.buffers())) == 2
    assert isinstance(module.kept, nn.Buffer) and not isinstance(tallow.ones(1), nn.Buffer)


def test_a_submodule_is_set_by_its_path():
    model = nn.Sequential(nn.Sequential(nn.Linear(1, 1)))
    model.set_submodule("0.1", nn.Tanh())
    assert isinstance(model[0][1], nn.Tanh)
    for path, strict in (("0.2", True), ("0.0.weight", False), ("1.0", False)):
        with pytest.raises(AttributeError):
            model.set_submodule(path, nn.Tanh(), strict)


def test_conversions_reach_every_tensor(sealed):
    norm = nn.BatchNorm1d(2)
    weight = norm.weight
    assert all(x.is_shared() for x in norm.share_memory().state_dict().values())
    assert {x.dtype for x in norm.type(tallow.DoubleTensor).state_dict().values()} == {
        tallow.float64
    }
    assert {x.device for x in norm.to_empty(device=sealed).state_dict().values()} == {sealed}
    assert norm.weight is weight


def test_a_pickle_that_lacks_newer_tables_still_runs():
    layer = nn.Tanh.__new__(nn.Tanh)
    layer.__setstate__({"training": False})
    layer.register_forward_hook(lambda module, args, y: y + 1)
    assert layer(tallow.zeros(1)).item() == 1 and not layer.training


def test_a_sequential_repeats_and_slices_as_its_own_class():
    class Block(nn.Sequential):
        pass

    a, b = nn.Tanh(), nn.ReLU()
    assert list(2 * Block(a, b)) == [a, b, a, b] and type(Block(a, b)[1:]) is Block


def test_containers_of_parameters_register_their_tensors():
    listed = nn.ParameterList([tallow.ones(1), "text"]).append(tallow.ones(2))
    assert list(listed.state_dict()) == ["0", "2"] and listed[-2] == "text"
    assert isinstance(listed[1:][1], nn.Parameter)
    with pytest.raises(IndexError, match="index 3"):
        listed[3]
    named = nn.ParameterDict({"b": listed[0], "a": tallow.ones(2)}) | {"c": None}
    assert list(named) == ["a", "b", "c"] and named.pop("b") is listed[0]
    assert named.popitem() == ("c", None) and list(named.state_dict()) == ["a"]
    with pytest.raises(KeyError):
        named["training"]


@pytest.mark.parametrize(
    "options",
    [{"dtype": "float32"}, {"dtype": 3}, {"dtype": str}, {"memory_format": "channels_last"}],
    ids=str,
)
def test_to_refuses_an_argument_of_the_wrong_kind(options):
    with pytest.raises(TypeError, match="to: got"):
        nn.Linear(1, 1).to(**options)


def test_to_takes_pythons_float():
    assert nn.Linear(1, 1).to(float).weight.dtype == tallow.float64


@pytest.mark.parametrize("swaps", [False, True])
@pytest.mark.parametrize("overwrites", [False, True])
def test_the_future_switches_decide_whether_a_parameter_stays_itself(overwrites, swaps):
    future, layer = tallow.__future__, nn.Linear(1, 1, bias=False)
    before = layer.weight
    before.grad = tallow.ones(1, 1)
    future.set_overwrite_module_params_on_conversion(overwrites)
    future.set_swap_module_params_on_conversion(swaps)
    try:
        converted = layer.double().weight
        assert (converted is before) == (swaps or not overwrites)
        assert converted.dtype == converted.grad.dtype == tallow.float64
        layer.load_state_dict({"weight": tallow.full((1, 1), 7.0).double()}, assign=True)
        assert (layer.weight is converted) == swaps and layer.weight == 7
    finally:
        future.set_overwrite_module_params_on_conversion(False)
        future.set_swap_module_params_on_conversion(False)


def test_the_state_of_a_child_that_was_set_to_none_is_passed_over():
    model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    state = model.state_dict()
    model[1] = None
    assert model.load_state_dict(state) == ([], [])


def called_network():
    """From its second call, a class's slots are in C."""
    model = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    model(tallow.ones(2))
    return model


@pytest.mark.parametrize("name", ["__call__", "_call_impl"])
def test_calling_is_by_ordinary_methods(name):
    model = called_network()
    model.run = getattr(model[0], name)
    twin = copy.deepcopy(model)
    assert twin.run.__self__ is twin[0]
    assert weakref.WeakMethod(model.run)() == model.run
    x = tallow.ones(2)
    for patched in (nn.Module, nn.ReLU):
        with mock.patch.object(patched, name, autospec=True, return_value=3) as method:
            assert model[1](x, key=4) == 3
        method.assert_called_once_with(model[1], x, key=4)
        assert model[1](-x).tolist() == [0, 0]


@pytest.mark.parametrize("child", [lambda x: 5, mock.Mock(spec=nn.Module, return_value=5)])
def test_a_child_may_be_any_callable(child):
    model = called_network()
    model._modules["2"] = child
    assert model(tallow.ones(2)) == 5


def test_a_call_does_not_mind_how_deep_the_children_are():
    model = nn.Identity()
    for _ in range(1500):
        child, model = model, nn.Identity()
        model.child = child
    assert model(5) == 5
