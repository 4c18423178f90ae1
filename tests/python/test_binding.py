"""How calls cross into C: arguments, overloads, overrides, the GIL and the generator."""

import compileall
import gc
import inspect
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tallow
from tallow import _C

GENERATOR = Path(__file__).parents[2] / "tools" / "generate_binding"


def test_sizes_may_be_spread_listed_or_named():
    for made in (
        tallow.zeros(2, 3),
        tallow.zeros([2, 3]),
        tallow.zeros(size=(2, 3)),
        tallow.zeros(np.int32(2), tallow.tensor(3)),
        tallow.zeros(6).view(-1, 3),
    ):
        assert made.shape == (2, 3)


def test_the_first_overload_that_fits_is_called():
    x = tallow.tensor([[1, 5], [4, 2]])
    assert x.max().item() == 5
    assert x.max(x.t()).tolist() == [[1, 5], [5, 2]]
    assert x.max(1).indices.tolist() == x.max(axis=1, keepdims=False)[1].tolist() == [1, 0]
    assert x.add(x, alpha=2).tolist() == [[3, 15], [12, 6]]


def test_long_lists_are_passed_whole():
    parts = tallow.arange(500).split([1] * 500)
    assert tallow.cat(list(parts)).tolist() == list(range(500))


def test_operators_take_numbers_on_either_side():
    x = tallow.tensor([2.0])
    results = [1 - x, x - 1, 3**x, x**3, 5 // x, 5 % x, 1 / x, x < 3, abs(-x), +x]
    assert [y.item() for y in results] == [-1, 1, 9, 8, 2, 1, 0.5, True, 2, 2]
    alias = x
    x += True
    assert alias is x and x.item() == 3


def test_an_operator_gives_way_to_an_operand_that_it_does_not_know():
    class Other:
        def __radd__(self, left):
            return "reflected"

    for x in (tallow.ones(1), Tagged([1])):
        assert x + Other() == "reflected"
        with pytest.raises(TypeError, match="unsupported operand"):
            x - "text"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: tallow.relu(), "'input' is missing"),
        (lambda x: tallow.relu(x, x), "too many"),
        (lambda x: tallow.relu(x, input=x), "'input' is given twice"),
        (lambda x: x.sum(dim=0, axis=0), "'dim' is given twice"),
        (lambda x: x.sum(dims=0), "no argument 'dims'"),
        (lambda x: tallow.relu([1.0]), r"got \(list of float\)(.|\n)*'input' must be a Tensor"),
        (lambda x: x.view(1, 2.0), "'size' must be an int"),
        (lambda x: x.unsqueeze(x[0]), "'dim' must be an int"),
        (lambda x: tallow.cat([x, 1]), "list or tuple of Tensors"),
        (lambda x: tallow.cat([x, None]), "absent"),
        (lambda x: tallow.rand(2, generator=x), "must be a Generator"),
        (lambda x: x.max("a"), r"(?s)max\(other\).*max\(dim, keepdim=False\)"),
    ],
)
def test_a_call_that_does_not_fit_says_why(call, words):
    with pytest.raises(TypeError, match=words):
        call(tallow.ones(2))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x + tallow.ones(3), RuntimeError),
        (lambda x: x.sum(1), IndexError),
        (lambda x: x.unsqueeze(2**70), ValueError),
        (lambda x: tallow.set_num_threads(2**40), ValueError),
        (lambda x: tallow.backends.cpu.set_isa("a\0b"), ValueError),
        (lambda x: tallow.empty(2**55), tallow.OutOfMemoryError),
    ],
)
def test_errors_have_pytorchs_types(call, error):
    with pytest.raises(error) as caught:
        call(tallow.ones(2))
    assert type(caught.value) is error


def test_signatures_and_documentation_come_from_the_headers():
    assert (
        str(inspect.signature(tallow.topk))
        == "(input, k, dim=-1, largest=True, sorted=True, *, out=None)"
    )
    assert "in order" in tallow.Tensor.topk.__doc__


class Tagged(tallow.Tensor):
    pass


def test_a_subclass_is_kept_by_functions_methods_and_operators():
    x = Tagged([[1, 2]])
    plain = tallow.ones(1, 2)
    results = [plain + x, -x, x[0], x.double(), tallow.cat([plain, x]), x.max(1).values, *x]
    assert {type(y) for y in results} == {Tagged}
    assert repr(x) == "Tagged([[1., 2.]])"
    with _C.DisableTorchFunctionSubclass():
        assert type(x + 1) is tallow.Tensor


def test_gradients_flow_through_a_subclass():
    x = tallow.ones(2, requires_grad=True)
    (x.as_subclass(Tagged) * 3).sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_a_subclass_can_switch_the_override_off():
    class Plain(tallow.Tensor):
        __torch_function__ = _C._disabled_torch_function_impl

    x = tallow.Tensor._make_subclass(Plain, tallow.ones(2), True)
    assert type(x) is Plain and x.requires_grad and type(x * 2) is tallow.Tensor
    with pytest.raises(TypeError, match="subclass"):
        tallow.Tensor._make_subclass(int, x)


def test_any_class_can_take_a_call_over():
    class Spy:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return NotImplemented if func is tallow.exp else (func, types, args, kwargs)

    spy = Spy()
    assert tallow.sum(spy, dim=1) == (tallow.sum, (Spy,), (spy,), {"dim": 1})
    assert tallow.cat([tallow.ones(1), spy])[0] is tallow.cat
    with pytest.raises(TypeError, match="declined"):
        tallow.exp(spy)


def test_the_override_of_the_most_derived_class_is_asked_first():
    class Derived(Tagged):
        pass

    assert type(tallow.add(Tagged([1]), Derived([1]))) is Derived


def test_calls_leak_no_references():
    x, size, key = tallow.ones(2, 3), [3, 2], (0, [1])
    gc.collect()
    counts = [sys.getrefcount(each) for each in (x, size, key, tallow.Tensor, tallow.float32)]
    for _ in range(100):
        tallow.cat([x, x]), x.view(size), x[key], x.max(0), x.dtype, x.numpy(), x.add_(0)
        with pytest.raises(TypeError):
            x.view(size, x)
    gc.collect()
    assert [
        sys.getrefcount(each) for each in (x, size, key, tallow.Tensor, tallow.float32)
    ] == counts


def test_another_thread_runs_during_a_large_kernel():
    x, may_run, ran = tallow.ones(1 << 20), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(may_run.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # the lock now changes hands only when it is given up
    try:
        other.start()
        may_run.set()
        assert any(x.exp() is not None and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_importing_loads_neither_numpy_nor_the_layers_until_they_are_used():
    program = """
import sys, tallow
print(tallow.tensor([1.0], requires_grad=True).sum().tolist())
assert not {"numpy", "tallow.nn", "inspect", "dis"} & set(sys.modules)
tallow.nn.functional.relu, tallow.optim.SGD, tallow.utils.checkpoint.checkpoint
assert "dis" not in sys.modules and "tallow.serialization" not in sys.modules
assert tallow.save is sys.modules["tallow.serialization"].save
assert not hasattr(tallow, "no_such_name")
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_names_that_load_on_first_use_are_listed_and_need_no_source(tmp_path):
    copy = shutil.copytree(
        tallow.__path__[0], tmp_path / "tallow", ignore=shutil.ignore_patterns("__pycache__")
    )
    compileall.compile_file(copy / "__init__.py", legacy=True, quiet=1)
    (copy / "__init__.py").unlink()
    program = """
import random, sys, tallow
assert tallow.__file__.endswith(".pyc")
assert {"save", "einsum", "optim"} <= set(dir(tallow)) and "tallow.serialization" not in sys.modules
from tallow.nn import *
from tallow import *
assert save is tallow.serialization.save and DataParallel is nn.parallel.DataParallel
assert random is sys.modules["random"]
assert FloatTensor is tallow.FloatTensor and "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)


@pytest.mark.parametrize(
    ("line", "declaration", "words"),
    [
        ("f(x)", "tl_tensor *tl_f(float x)", "`x` has the type `float`"),
        ("f(y)", "tl_tensor *tl_f(int x)", "`y` is neither"),
        ("f()", "float tl_f(void)", "returns `float`"),
        ("f(*x)", "bool tl_f(int x)", "must be a tl_ints"),
        ("f(x='a')", "bool tl_f(int x)", "cannot be the default"),
        ("f", "bool tl_f(int x)", "needs parentheses"),
    ],
)
def test_the_generator_names_the_line_that_it_cannot_bind(tmp_path, line, declaration, words):
    header = tmp_path / "include" / "tallow" / "bad.h"
    header.parent.mkdir(parents=True)
    header.write_text(f"\n/** @python {line} */\nTL_API {declaration};\n")
    command = [sys.executable, "-B", GENERATOR, tmp_path, tmp_path / "out.c", tmp_path / "stubs"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith(f"{header}:2: error:") and words in result.stderr


def test_a_subclass_with_a_dispatch_hook_is_refused_and_not_computed_without_it():
    class Doubling(tallow.Tensor):
        __torch_function__ = tallow._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return 2 * func(*args, **kwargs)

    x = tallow.ones(1).as_subclass(Doubling)
    with pytest.raises(NotImplementedError, match="Doubling.__torch_dispatch__: tallow lacks"):
        x + 1
