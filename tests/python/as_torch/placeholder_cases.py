"""Run by test_stand_in.py, with tallow standing in for torch."""

import abc
import copy
import functools
import importlib
import importlib.util
import inspect
import pickle
import sys
import textwrap
import typing
import uuid

import pytest
import torch
from torch import nn
from torch._stand_in import answers, helpers, index

import tallow


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports source as a library."""
    monkeypatch.syspath_prepend(tmp_path)

    def load(source):
        name = f"library_{uuid.uuid4().hex}"
        (tmp_path / f"{name}.py").write_text("import torch\n" + textwrap.dedent(source))
        importlib.invalidate_caches()
        return importlib.import_module(name)

    return load


def lacks(path, feature=""):
    return pytest.raises(NotImplementedError, match=rf"^{path}: tallow lacks {feature}")


@pytest.mark.parametrize(
    ("use", "complaint"),
    [
        ("torch.sparse_coo_tensor([[0]], [1.0])", "torch.sparse_coo_tensor: tallow lacks sparse"),
        ("torch.sparse.mm(x, x)", "torch.sparse.mm: tallow lacks sparse"),
        ("x.to_sparse()", "torch.Tensor.to_sparse: tallow lacks sparse"),
        ("nn.EmbeddingBag(2, 2)", "torch.nn.EmbeddingBag: tallow lacks sparse"),
        ("x.to(torch.qint8)", "torch.qint8: tallow lacks quantisation"),
        ("torch.ones(1, dtype=torch.qint8)", "torch.qint8: tallow lacks quantisation"),
        ("torch.quantization.prepare(model)", "torch.quantization.prepare: tallow lacks quanti"),
        ("torch.ao.quantization.prepare(model)", "torch.ao.quantization.prepare: tallow lacks q"),
        ("torch.ao.nn.qat.Conv2d(1, 1, 1)", "torch.ao.nn.qat.Conv2d: tallow lacks quantisation"),
        ("torch.distributed.fsdp.fully_shard(model)", "fsdp.fully_shard: tallow lacks sharded"),
        ("torch.distributed.fsdp.FullyShardedDataParallel(model)", "Parallel: tallow lacks shard"),
        ("torch.utils.cpp_extension.load('a', ['a.cpp'])", r"load: tallow lacks PyTorch's C\+\+"),
        ("torch.ops.mine.twice.default(x)", "torch.ops.mine.twice.default: tallow lacks"),
        ("torch.distributed.rpc.init_rpc('a')", "torch.distributed.rpc.init_rpc: tallow lacks"),
        ("with torch.cuda.graph(None): pass", "torch.cuda.graph: tallow lacks CUDA graphs"),
        ("print(torch.cuda.memory_summary())", "torch.cuda.memory_summary: tallow lacks"),
        ("o = torch.optim.SparseAdam(model.parameters())", "SparseAdam: tallow lacks sparse"),
        ("o = torch.optim.SparseAdam([]); o.step()", "SparseAdam: tallow lacks sparse"),
        ("if torch.backends.quantized.engine: pass", "engine: tallow lacks quantisation"),
        ("torch.backends.quantized.engine == 'x86'", "engine: tallow lacks quantisation"),
        ("x == torch.cuda.memory_snapshot()", "memory_snapshot: tallow lacks"),
        ("torch.distributed.fsdp.MixedPrecision().param_dtype == x.dtype", "Precision: tallow"),
        ("torch.cuda.memory_snapshot() == [1]", "memory_snapshot: tallow lacks"),
        ("torch.distributed.rpc.shutdown() if x.dim() else 0", "rpc.shutdown: tallow lacks"),
        ("torch._C._set_default_dtype(torch.float64)", "_set_default_dtype: tallow lacks"),
        ("torch.backends.cudnn.set_flags(_deterministic=True)", "set_flags: tallow lacks"),
        ("Shard = torch.distributed.tensor.Shard; Shard(0) == Shard(0)", "Shard: tallow lacks"),
        ("[*torch.backends.quantized.supported_engines]", "engines: tallow lacks quantisation"),
    ],
)
def test_work_fails_by_name_in_a_function_and_during_an_import(use, complaint, load):
    code = f"from torch import nn; x, model = torch.ones(2, 2), nn.Linear(2, 2)\n{use}"
    with pytest.raises((NotImplementedError, TypeError), match=complaint):
        exec(code, {"torch": torch})
    with pytest.raises((NotImplementedError, TypeError), match=complaint):
        load(code)


def test_what_a_library_calls_as_it_loads_succeeds_and_its_use_fails(load):
    library = load("""
        from torch.distributed.tensor import Shard

        placement = Shard(0)
        config = torch.ao.quantization.get_default_qconfig("x86")
        keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU) | torch._C.DispatchKeySet(None)
        operators = torch.library.Library("mine", "DEF")
        operators.define("half(Tensor x) -> Tensor")
        torch._dynamo.config.cache_size_limit = 64
        torch._inductor.config.triton.cudagraphs = True

        @torch.library.custom_op("mine::twice", mutates_args=())
        def twice(x):
            return 2 * x

        @twice.register_fake
        def shape(x):
            return x

        @torch.fx.wrap
        @torch._dynamo.config.patch(suppress_errors=True)
        @torch.compiler.assume_constant_result
        def thrice(x):
            return 3 * x

        @torch.utils.data.functional_datapipe("mine")
        class Pipe(torch.utils.data.IterDataPipe[int]):
            def __iter__(self):
                yield 7
    """)
    assert isinstance(library.placement or None, torch.distributed.tensor.Placement)
    assert (library.shape(1), library.thrice(1), list(library.Pipe())) == (1, 3, [7])
    with lacks("torch.library.custom_op", "PyTorch's C.. extensions and custom operators"):
        library.twice(torch.ones(1))
    with lacks("torch.distributed.tensor.Shard", "sharded"):
        range(library.placement.dim)
    with lacks("torch.ao.quantization.get_default_qconfig", "quantisation"):
        library.config.weight()
    with lacks("torch.ao.quantization.get_default_qconfig"):
        pickle.dumps(library.config)


def test_a_kernel_for_one_of_pytorchs_operators_is_refused():
    with lacks("torch.library.Library"):
        torch.library.Library("aten", "IMPL")
    with lacks("torch.library.register_kernel"):
        torch.library.register_kernel("aten::relu", "cpu", torch.abs)
    assert torch.library.impl("aten::relu", "Meta")(lacks) is lacks


def test_a_lacking_operator_can_be_imported_but_hasattr_is_false():
    from torch import sparse_coo_tensor
    from torch.nn.functional import embedding_bag

    assert torch.sparse_coo_tensor is sparse_coo_tensor
    assert getattr(nn.functional, "embedding" + "_bag") is embedding_bag
    for turn in range(100):  # until the interpreter has specialised these calls
        assert not hasattr(torch, "sparse_coo_tensor" if turn % 2 else "qint8")
        assert getattr(nn.functional, "embedding_bag", None) is None
        assert getattr(torch, "qint8", 0 < turn < 9) is (0 < turn < 9)
        assert getattr(torch, "qint8", [each for each in (1, 2) if each < 2]) == [1]
    assert not hasattr(torch.ops, "fbgemm") and not hasattr(torch.ops.aten, "_flash_attention")
    assert not hasattr(torch.ones(1), "to_sparse") and hasattr(torch, "zeros")
    with pytest.raises(AttributeError, match="module 'torch' has no attribute 'zeroes'"):
        torch.zeroes  # noqa: B018
    with pytest.raises(ImportError):
        from torch.distributed.fsdp import Misspelt  # noqa: F401


def test_features_are_reported_inactive():
    from torch.utils._python_dispatch import is_traceable_wrapper_subclass

    assert torch.xpu.is_available() is torch.distributed.rpc.is_available() is False
    assert torch._C._are_functorch_transforms_active() is torch._utils.is_compiling() is False
    assert torch.xpu.device_count() == 0 and not is_traceable_wrapper_subclass(torch.ones(1))
    assert torch.utils.cpp_extension.CUDA_HOME is None


def test_tracing_is_reported_while_it_happens():
    from torch.fx._symbolic_trace import is_fx_symbolic_tracing

    seen = []
    torch.fx.symbolic_trace(lambda x: seen.append(is_fx_symbolic_tracing()) or x)
    assert seen == [True] and not is_fx_symbolic_tracing()


def test_an_operator_that_is_a_method_of_tensor_is_a_function_too():
    x = torch.ones(2)
    assert torch.fill_(x, 3).tolist() == [3, 3] and torch.zero_(x) is x and x.tolist() == [0, 0]
    assert torch.get_device(x) == -1


def test_functorch_is_func():
    from functorch import grad, make_functional

    assert grad is torch.func.grad
    with lacks("torch._functorch.make_functional.make_functional"):
        make_functional(nn.ReLU())
    with pytest.raises(ImportError):
        from functorch import dim  # noqa: F401


def test_a_class_keeps_its_ancestry_and_its_subclass_works_until_it_needs_the_class():
    from torch.ao.nn.qat import Conv2d
    from torch.distributed.checkpoint.stateful import Stateful
    from torch.distributed.tensor import DTensor
    from torch.utils._python_dispatch import TorchDispatchMode

    class State(Stateful, abc.ABC):
        def __init__(self, step):
            super().__init__()
            self.step = step

    class Layer(Conv2d):
        pass

    class Mode(TorchDispatchMode):
        def __init__(self):
            pass

    assert issubclass(Conv2d, nn.Conv2d) and issubclass(DTensor, torch.Tensor)
    assert not isinstance(torch.ones(1), DTensor | Conv2d | None) and State(3).step == 3
    with lacks("torch.ao.nn.qat.Conv2d"):
        Layer(1, 1, 1)
    with lacks("torch.ao.nn.qat.Conv2d.from_float"):
        Layer.from_float(None)
    with lacks("torch.utils._python_dispatch.TorchDispatchMode"), Mode():
        pass


def test_enums_exceptions_and_annotations_are_what_they_seem():
    from torch.distributed.fsdp import ShardingStrategy
    from torch.distributed.fsdp._common_utils import _FSDPState
    from torch.jit.annotations import BroadcastingList2, Optional
    from torch.optim.optimizer import ParamsT

    assert ShardingStrategy["NO_SHARD"] is ShardingStrategy.NO_SHARD in ShardingStrategy
    with lacks("torch.distributed.fsdp.ShardingStrategy.NO_SHARD"):
        int(ShardingStrategy.NO_SHARD.value)
    with pytest.raises(RuntimeError, match="mine"):
        raise torch._dynamo.exc.Unsupported("mine")

    def annotated(a: BroadcastingList2[int], b: ParamsT | None, c: Optional[_FSDPState]):  # noqa: UP045
        pass

    assert typing.get_type_hints(annotated)["c"] == _FSDPState | None


def test_placeholders_can_be_pickled_copied_and_inspected():
    fsdp = torch.distributed.fsdp
    values = torch.qint8, torch.sparse.mm, fsdp.CPUOffload, fsdp.ShardingStrategy.NO_SHARD
    for value in values:
        assert pickle.loads(pickle.dumps(value)) is copy.deepcopy(value) is value
    assert str(torch.qint8) == "torch.qint8" and torch.ones(1).dtype != torch.qint8
    assert inspect.isclass(dict(inspect.getmembers(fsdp))["CPUOffload"])
    assert inspect.signature(fsdp.fully_shard) and "tallow lacks" in inspect.getdoc(fsdp)
    assert "SparseAdam" not in dir(torch.optim) and "_VF" not in dir(tallow)


def test_star_imports_and_specs():
    names = {}
    exec("from torch.distributed.fsdp import *; from torch.optim import *", names)
    assert names["CPUOffload"] is torch.distributed.fsdp.CPUOffload
    assert names["SGD"] is tallow.optim.SGD and names["SparseAdam"] is torch.optim.SparseAdam
    assert importlib.util.find_spec("torch.distributed.pipelining").submodule_search_locations == []
    assert importlib.util.find_spec("torch.distributed.nonsense") is None


def test_a_name_of_tallows_is_at_each_of_pytorchs_addresses():
    from torch._C._nn import gelu
    from torch.distributed.distributed_c10d import get_rank
    from torch.distributions.beta import Beta
    from torch.nn.modules.conv import F

    assert gelu is F.gelu is tallow.nn.functional.gelu and get_rank is tallow.distributed.get_rank
    assert Beta is torch.distributions.Beta and torch.functional.einsum is tallow.einsum
    assert torch._VF.conv2d is tallow.conv2d and torch._C.Generator is tallow.Generator


def test_names_are_found_where_libraries_borrow_them():
    from torch._functorch.vmap import tree_flatten
    from torch.distributed._composable.fsdp import FSDPModule
    from torch.distributed.fsdp.fully_sharded_data_parallel import BackwardPrefetch

    assert tree_flatten is torch.utils._pytree.tree_flatten
    assert FSDPModule is torch.distributed.fsdp.FSDPModule and torch.torch is torch
    assert BackwardPrefetch is torch.distributed.fsdp.BackwardPrefetch
    assert isinstance(nn.ReflectionPad2d(1), nn.modules.padding._ReflectionPadNd)
    assert torch.__config__.show() == tallow.backends.config()


def test_the_helpers_that_libraries_call_work():
    from torch._utils import _flatten_dense_tensors, _take_tensors, _unflatten_dense_tensors

    for path, helper in helpers.BY_ADDRESS.items():
        assert functools.reduce(getattr, path.split("."), torch) is helper, path
    a, b, c = torch.arange(6.0).view(2, 3).t(), torch.arange(2), torch.tensor([7.0])
    flat = _flatten_dense_tensors([a, c])
    assert flat.tolist() == [0, 3, 1, 4, 2, 5, 7]
    assert all(map(torch.equal, _unflatten_dense_tensors(flat, [a, c]), [a, c]))
    sizes = [[each.numel() for each in bucket] for bucket in _take_tensors([a, b, c, c], 28)]
    assert sizes == [[6, 1], [1], [2]]

    x, weights = torch.randn(3, 2, requires_grad=True), torch.randn(3, 2)
    (x.softmax(0) * weights).sum().backward()
    grad = torch._softmax_backward_data(weights, x.softmax(0), 0, x.dtype)
    assert torch.allclose(grad, x.grad, atol=1e-6)

    step = torch.optim.optimizer._use_grad_for_differentiable(lambda _: torch.is_grad_enabled())
    assert step(torch.optim.SGD([x])) is False

    leaf, number = torch.utils.checkpoint.detach_variable((x * 2, 3))
    assert leaf.is_leaf and leaf.requires_grad and torch.equal(leaf, x * 2) and number == 3
    assert torch.jit.wait(torch.jit.fork(pow, 2, exp=3)) == 8
    assert torch.equal(torch.dropout(a, 1.0, False), a) and not torch.dropout(a, 1.0, True).any()
    assert not nn.functional.has_torch_function_variadic(a, b)


def test_importing_a_module_leaves_a_function_of_the_same_name():
    import torch.ao.quantization.quantize
    import torch.nn.utils.weight_norm

    assert callable(torch.ao.quantization.quantize) and callable(nn.utils.weight_norm)
    assert inspect.ismodule(sys.modules["torch.ao.quantization.quantize"])


def test_every_module_and_every_public_name_can_be_imported():
    failures = []
    for name in index.modules():
        try:
            module = importlib.import_module(name)
            for member in index.exports(name) if "._" not in name else ():
                getattr(module, member)
        except Exception as error:
            failures.append((name, error))
    assert len(index.modules()) > 1500 and failures == []


@pytest.mark.parametrize(
    "table",
    ["ANSWERED_NO", "ANSWERED_ZERO", "FALSE", "NONE", "IGNORED", "MARKS", "SCOPES", "DECLARATIONS"],
)
def test_each_pattern_in_a_table_has_a_name_of_pytorchs(table):
    for pattern in getattr(answers, table).split():
        assert max(pattern.split("*"), key=len) in every_path(), pattern


@functools.cache
def every_path():
    return "\n".join(f"{home}.{name}" for home in index.modules() for name in index.names(home))


def test_a_name_that_was_asked_for_before_is_found_without_the_file_system(monkeypatch):
    def ask():
        return (
            torch._C._log_api_usage_once,
            torch.xpu.is_available,
            torch.nn.EmbeddingBag,
            hasattr(torch, "sparse_bsc_tensor"),
        )

    first = ask()
    with monkeypatch.context() as patch:
        patch.setattr("posix.stat", None)
        patch.setattr("os.stat", None)
        again = ask()
    assert again == first
