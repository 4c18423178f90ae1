"""The corners of PyTorch that other libraries rely on. Each test runs on both frameworks."""

import copy
import importlib
import itertools
import pickle
import subprocess
import sys
import threading
import types
import typing
from collections import OrderedDict

import pytest


@pytest.fixture(params=["tallow", "torch"])
def torch(request):
    return importlib.import_module(request.param)


def test_a_tensor_lists_its_hooks(torch):
    x = torch.ones(2, requires_grad=True)
    assert x._backward_hooks is None and x._post_accumulate_grad_hooks is None
    hooks = [lambda grad: grad * 2, lambda grad: grad * 3, lambda grad: grad * 5]
    handles = [x.register_hook(hook) for hook in hooks]
    handles[0].remove()
    assert list(x._backward_hooks.values()) == hooks[1:] and not vars(x)
    assert not copy.deepcopy(x)._backward_hooks
    del x._backward_hooks[handles[1].id]
    assert torch.autograd.grad(x.sum(), x)[0].tolist() == [5, 5]
    x._backward_hooks = OrderedDict()
    assert torch.autograd.grad(x.sum(), x)[0].tolist() == [1, 1]


def test_a_view_knows_that_it_is_one(torch):
    x = torch.ones(2, 2)
    assert [t._is_view() for t in (x, x[0], x.t(), x + 1)] == [False, True, True, False]


def recorder(torch, calls):
    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            calls.append(func)
            return func(*args, **(kwargs or {}))

    return Recorder()


def test_a_mode_sees_each_outermost_call_of_its_own_thread(torch):
    calls, functional = [], torch.nn.functional
    x, layer = torch.ones(2, 2), torch.nn.Linear(2, 2)
    with recorder(torch, calls):
        functional.relu(layer(torch.einsum("ab,bc->ac", torch.zeros(2, 2), x)))[0].var()
        other = threading.Thread(target=x.exp)
        other.start()
        other.join()
        with pytest.raises(RuntimeError):
            torch.cat([x, x.sum()])
        assert x != "text"
    x.exp()
    members = torch.Tensor.__getitem__, torch.Tensor.var, torch.Tensor.sum
    expected = [torch.zeros, torch.einsum, functional.linear, functional.relu, *members, torch.cat]
    assert calls[:8] == expected and torch.Tensor.exp not in calls


def test_modes_come_innermost_first_and_before_subclasses(torch):
    calls = []

    class Doubling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            calls.append(types)
            return func(*args, **(kwargs or {})) * 2

    class Marked(torch.Tensor):
        pass

    x = torch.ones(1).as_subclass(Marked)
    with recorder(torch, calls), Doubling():
        y = torch.neg(x)
    assert calls[:2] == [(Marked,), torch.neg] and type(y) is Marked and y.item() == -2


def test_a_function_of_ones_own_can_be_overridden(torch):
    overrides = torch.overrides

    class Duck:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func.__name__, types, kwargs

    @overrides.wrap_torch_function(lambda a, b, scale=1: (a,))
    def scaled(a, b, scale=1):
        return "plain"

    x = torch.nn.Parameter(torch.ones(1))
    assert scaled(Duck(), x, scale=2) == ("scaled", (Duck,), {"scale": 2})
    assert scaled(x, Duck()) == "plain"
    assert overrides.has_torch_function_variadic(x, Duck())
    assert not overrides.has_torch_function((x, 1)) and not overrides.has_torch_function_unary(x)
    assert [overrides.is_tensor_like(each) for each in (x, Duck(), 1)] == [True, True, False]
    assert overrides.is_tensor_method_or_property(torch.Tensor.add)
    assert not overrides.is_tensor_method_or_property(torch.add)
    assert overrides.resolve_name(torch.nn.functional.relu).endswith(".nn.functional.relu")
    assert torch.Tensor.grad.__get__ in overrides.get_default_nowrap_functions()


def test_futures_chain_across_threads(torch):
    first, second, seen = torch.futures.Future(), torch.futures.Future(), []
    chained = first.then(lambda done: done.value() + 1).then(lambda done: done.wait() * 2)
    first.add_done_callback(seen.append)
    both = torch.futures.collect_all([chained, second])
    second.set_result("second")
    assert not both.done() and not seen
    setter = threading.Thread(target=first.set_result, args=[3])
    setter.start()
    assert [each.value() for each in both.wait()] == [8, "second"]
    setter.join()
    assert seen == [first] and torch.futures.wait_all([]) == []
    with pytest.raises(RuntimeError, match="only be marked completed once"):
        first.set_result(4)


def test_a_future_passes_its_exception_on(torch):
    future = torch.futures.Future()
    future.set_exception(KeyError("lost"))
    for wait in future.wait, future.value, lambda: torch.futures.wait_all([future]):
        with pytest.raises(KeyError, match="lost"):
            wait()
    with pytest.raises((KeyError, RuntimeError), match="lost"):
        future.then(lambda done: done.wait()).wait()


def test_hub_builds_a_model_from_a_folder(torch, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "hub_layers", raising=False)
    (tmp_path / "hub_layers.py").write_text(f"from {torch.__name__}.nn import Linear")
    (tmp_path / "hubconf.py").write_text(
        "dependencies = ['json']\n"
        "def head(size, bias=True):\n"
        "    import hub_layers\n"
        "    return hub_layers.Linear(size, 2, bias)\n"
    )
    path = list(sys.path)
    model = torch.hub.load(str(tmp_path), "head", 3, source="local", bias=False)
    assert isinstance(model, torch.nn.Linear) and (model.in_features, model.bias) == (3, None)
    assert sys.path == path
    with pytest.raises(RuntimeError, match="tail"):
        torch.hub.load(str(tmp_path), "tail", source="local")
    with pytest.raises(FileNotFoundError, match="hubconf.py"):
        torch.hub.load(str(tmp_path / "absent"), "head", source="local")


def test_a_loaders_iterator_shows_its_processes(torch):
    batches = iter(
        importlib.import_module(f"{torch.__name__}.utils.data").DataLoader(range(9), num_workers=2)
    )
    assert [each.is_alive() for each in batches._workers] == [True, True]
    batches._shutdown_workers()
    assert [each.is_alive() for each in batches._workers] == [False, False]


def test_a_checkpoint_loads_whatever_is_said_of_checksums(torch, tmp_path):
    torch.serialization.set_crc32_options(False)
    try:
        assert not torch.serialization.get_crc32_options()
        torch.save(torch.arange(3), tmp_path / "x.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert torch.load(tmp_path / "x.pt").tolist() == [0, 1, 2]


def test_activations_take_attributes(torch):
    for name in "relu", "relu6", "leaky_relu", "silu", "mish", "dropout", "cross_entropy":
        function = getattr(torch.nn.functional, name)
        function.gain = 2
        assert function.gain == 2 and function.__name__ == name and function.__doc__
        assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function
        del function.gain


def test_every_layers_annotations_resolve_anywhere_and_pickle():
    nn = importlib.import_module("tallow.nn")
    layers = [each for each in vars(nn).values() if isinstance(each, type)]
    layers = [each for each in layers if issubclass(each, nn.Module)]
    assert len(layers) > 100
    for layer in layers:
        pickle.dumps(typing.get_type_hints(object.__new__(layer), {}, {}))


@pytest.mark.parametrize("workers", [0, 1])
def test_the_iterators_serve_a_loader_of_another_class(torch, workers):
    loading = importlib.import_module(f"{torch.__name__}.utils.data.dataloader")
    template = loading.DataLoader([], None, num_workers=workers, collate_fn=str)
    members = {name: getattr(template, name) for name in dir(template) if name[:2] != "__"}
    members |= {"dataset": {3: None, 4: None}, "_index_sampler": itertools.count()}
    members["_dataset_kind"] = loading._DatasetKind.Iterable
    kinds = loading._SingleProcessDataLoaderIter, loading._MultiProcessingDataLoaderIter
    assert list(kinds[workers](types.SimpleNamespace(**members))) == ["3", "4"]


def test_ranks_start_under_this_build_of_python():
    program = "import torch.distributed as d; d.init_process_group(); print(d.get_world_size())"
    command = [sys.executable, "-m", "tallow", "run", "--nproc", "2", "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stdout.count("2")) == (0, 2), done.stderr


def test_deterministic_mode_can_be_read_back(torch):
    for mode, warn_only in (True, True), (False, False):
        torch.use_deterministic_algorithms(mode, warn_only=warn_only)
        assert torch.are_deterministic_algorithms_enabled() is mode
        assert torch.is_deterministic_algorithms_warn_only_enabled() is warn_only
