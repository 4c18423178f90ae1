"""Tensors as existing programs use them: old constructors, `.data`, limits and assertions."""

import copy
import pickle
import weakref

import numpy as np
import pytest

import tallow
from tallow import nn
from tallow.testing import assert_close


@pytest.mark.parametrize(
    "data",
    [3, True, 2.5, [], [[], []], [1, 2], (True, False), [True, 2], [[1, 2.5], (3, -(2**40))]],
)
@pytest.mark.parametrize("dtype", [None, "float32", "float64", "int64", "bool", "float16"])
def test_plain_numbers_become_what_numpy_makes_of_them(data, dtype):
    with np.errstate(over="ignore"):
        expected = np.array(data).astype(dtype or np.array(data).dtype)
    expected = expected.astype("float32") if not dtype and expected.dtype == "f8" else expected
    made = tallow.tensor(data, dtype=dtype and getattr(tallow, dtype))
    np.testing.assert_array_equal(made.numpy(), expected, strict=True)
    assert made.numel() != 1 or made.item() == expected.item()


def test_data_that_is_not_plain_is_still_checked():
    endless = []
    endless.append(endless)
    for data in ([[1, 2], [3]], endless):
        with pytest.raises(ValueError, match="length|deep"):
            tallow.tensor(data)
    with pytest.raises(RuntimeError, match="overflow"):
        tallow.tensor([2**63])
    assert tallow.tensor([0.5, 2**70]).tolist() == [0.5, 2.0**70]
    assert tallow.tensor([2**62 + 1]).item() == 2**62 + 1


def test_new_follows_its_tensor():
    x = tallow.zeros(2, dtype=tallow.int16)
    assert (x.new().shape, x.new(2, 3).shape, x.new(x.shape).shape) == ((0,), (2, 3), (2,))
    assert_close(x.new([1, 2]), tallow.ShortTensor([1, 2]))
    assert x.new_empty_strided((2, 3), (1, 2)).stride() == (1, 2)
    assert x.type(tallow.Tensor).dtype is x.type("torch.FloatTensor").dtype is tallow.float32
    assert x.type(x.type()) is x and x.get_device() == -1 and not x.is_sparse


def test_a_list_that_holds_more_than_numbers_stands_for_a_tuple():
    x = tallow.arange(6).view(2, 3)
    assert x[[slice(None), 1]].tolist() == [1, 4] and x[[[0, 1], [1, 2]]].tolist() == [1, 5]
    assert x[[1, 0]].shape == (2, 3)
    x[[..., tallow.tensor([0, 2])]] = -1
    assert x.tolist() == [[-1, 1, -1], [-1, 4, -1]]


def test_older_spellings():
    x = tallow.arange(4.0)
    assert x.resize(1, 4, 1).squeeze(0, 2).resize_as(x[None]).shape == (1, 4)
    assert x.view(2, 2).t().apply_(lambda value: value + 1).tolist() == [[1, 3], [2, 4]]
    assert x.uniform_(to=0).tolist() == [0] * 4 and x.real.conj().to_dense() is x
    assert type((1,) + x.shape) is tallow.Size and tallow.Tensor(size=(2, 3)).shape == (2, 3)


def test_the_default_tensor_type_sets_the_dtype_and_never_a_missing_device():
    try:
        tallow.set_default_tensor_type("torch.DoubleTensor")
        assert tallow.Tensor([1]).dtype is tallow.float64
    finally:
        tallow.set_default_tensor_type(tallow.FloatTensor)
    if not tallow.cuda.is_available():
        with pytest.raises(RuntimeError, match="cuda|GPU"):
            tallow.set_default_tensor_type(tallow.cuda.DoubleTensor)
    assert tallow.ones(1).dtype is tallow.float32


@pytest.mark.parametrize("make", [tallow.ones, lambda size: nn.Parameter(tallow.ones(size))])
def test_a_weak_reference_lasts_exactly_as_long_as_the_tensor(make):
    x = tallow.zeros(3)
    for _ in range(2):
        x.grad = make(3)
        watch = weakref.ref(x.grad)
        assert watch() is x.grad
        x.grad = None
        assert watch() is None
    base = make(3)
    watch, view = weakref.ref(base), base[1:]
    del base
    x.grad = watch()
    del view
    assert watch() is x.grad is not None
    del x
    assert watch() is None


def test_asarray_shares_what_it_can():
    x, memory = tallow.zeros(2), bytearray(8)
    tallow.asarray(x.untyped_storage(), dtype=tallow.uint8).view(tallow.float32).fill_(1)
    tallow.asarray(memory, dtype=tallow.int32).fill_(-1)
    tallow.asarray(x, copy=True).zero_()
    assert x.tolist() == [1, 1] and memory == b"\xff" * 8
    assert tallow.FloatTensor(x.untyped_storage()).data_ptr() == x.data_ptr()
    with pytest.raises(ValueError, match="without a copy"):
        tallow.asarray(x, dtype=tallow.float64, copy=False)


def test_clipping_and_averaging_through_data_between_steps():
    critic = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1))
    average, optimizer = copy.deepcopy(critic), tallow.optim.SGD(critic.parameters(), 0.1)
    expected = critic[0].weight.detach().clone()
    for _ in range(3):
        optimizer.zero_grad()
        (critic(tallow.randn(8, 3)).mean() - critic(tallow.randn(8, 3)).mean()).backward()
        optimizer.step()
        for mean, p in zip(average.parameters(), critic.parameters(), strict=True):
            p.data.clamp_(-0.01, 0.01)
            mean.data.mul_(0.5).add_(p.data, alpha=0.5)
        expected = (expected + critic[0].weight.detach()) / 2
    assert critic[0].weight.abs().max() <= 0.01
    assert_close(average[0].weight, expected)


@pytest.mark.parametrize("style", ["assign", "copy"])
def test_a_hand_written_spectral_norm_runs_twice_before_backward(style):
    w = nn.Parameter(tallow.tensor([[3.0, 0], [0, 1]]))
    u = nn.Parameter(tallow.ones(2, 1), requires_grad=False)

    def normalised():
        v = w.data.t() @ u.data
        v = v / v.norm()
        fresh = w.data @ v / (w.data @ v).norm()
        if style == "assign":
            u.data = fresh
        else:
            u.data.copy_(fresh)
        return w / ((u if style == "assign" else fresh).t() @ w @ v)

    for _ in range(6):
        w.grad = None
        (normalised() + normalised()).sum().backward()
    assert_close(w.grad, tallow.tensor([[-2 / 9, 2 / 3], [2 / 3, 2 / 3]]))


@pytest.mark.parametrize("name", ["float16", "float32", "float64"])
def test_finfo_agrees_with_numpy(name):
    ours, theirs = tallow.finfo(getattr(tallow, name)), np.finfo(name)
    for field in ("bits", "eps", "max", "min", "tiny", "smallest_normal"):
        assert getattr(ours, field) == getattr(theirs, field)
    assert ours.resolution == float(f"1e-{theirs.precision}")


def test_limits_of_the_other_dtypes():
    assert tallow.finfo() == tallow.finfo(tallow.float32) != tallow.finfo(tallow.bfloat16)
    assert tallow.finfo(tallow.bfloat16).max == float.fromhex("0x1.FEp127")
    assert repr(tallow.iinfo(tallow.int8)) == "iinfo(min=-128, max=127, dtype=int8)"
    assert (tallow.iinfo(tallow.uint8).max, tallow.iinfo(tallow.int64).min) == (255, -(2**63))
    for info, dtype in ((tallow.iinfo, tallow.bool), (tallow.finfo, tallow.int8)):
        with pytest.raises(TypeError, match="is not"):
            info(dtype)


def test_assert_close_says_what_differs_and_where():
    x = tallow.ones(2, 3)
    y = x.clone()
    y[1, 2] = 1.5
    assert_close({"a": [x, 1.0]}, {"a": (x + 1e-6, 1)})
    assert_close(x, y, rtol=0, atol=0.5)
    assert_close(x, x.double(), check_dtype=False)
    assert_close(x * tallow.nan, x * tallow.nan, equal_nan=True)
    for actual, expected, words in [
        ({"a": [x]}, {"a": [y]}, r"(?s)at \['a'\]\[0\].*1 of 6.*0\.5 at index \(1, 2\)"),
        (x * tallow.nan, x * tallow.nan, "6 of 6"),
        (tallow.tensor(2**60), tallow.tensor(2**60 + 1), "1 of 1"),
        (x, x.double(), "dtypes"),
        (x, x[0], "shapes"),
        ([x], [x, x], "1 and 2 items"),
        ({"a": x}, {"b": x}, "only one"),
    ]:
        with pytest.raises(AssertionError, match=words):
            assert_close(actual, expected)
    with pytest.raises(AssertionError, match="^mine: the values"):
        assert_close(x, y, msg=lambda text: f"mine: {text}")
    with pytest.raises(TypeError, match="Tensor and ndarray"):
        assert_close(x, x.numpy())
    with pytest.raises(ValueError, match="both or neither"):
        assert_close(x, x, rtol=1)
    with pytest.raises(AssertionError, match="why"):
        tallow._assert(x.ndim == 3, "why")


def test_forked_and_cloned_generators_repeat_the_stream():
    with tallow.random.fork_rng():
        inside = tallow.rand(3)
    clone = tallow.default_generator.clone_state()
    assert inside.tolist() == tallow.rand(3).tolist() == tallow.rand(3, generator=clone).tolist()


def test_shapes_broadcast_without_tensors():
    assert tallow.broadcast_shapes(2, (3, 1), (0, 1, 1)) == (0, 3, 2)
    with pytest.raises(RuntimeError, match="do not broadcast"):
        tallow.broadcast_shapes((2,), (3,))


def test_range_includes_its_end_and_is_floating():
    assert tallow.range(1, 3).dtype == tallow.float32
    assert tallow.range(1, 3).tolist() == [1, 2, 3] and tallow.range(2, 2).tolist() == [2]
    assert tallow.range(1, 0, -0.25).tolist() == [1, 0.75, 0.5, 0.25, 0]
    assert tallow.range(0, 5, 2, out=tallow.LongTensor()).tolist() == [0, 2, 4]
    with pytest.raises(RuntimeError, match="do not lead from 3 to 1"):
        tallow.range(3, 1)


def test_qr_typename_and_newaxis():
    x = tallow.ones(3, 2).tril()
    assert [tallow.qr(x, some).Q.shape for some in (True, False)] == [(3, 2), (3, 3)]
    assert [*map(tallow.typename, [x, 1, tallow.device])] == [x.type(), "int", "tallow.device"]
    assert x[tallow.newaxis].shape == (1, 3, 2)


def test_determinism_takes_warn_only(settings):
    settings(
        tallow.are_deterministic_algorithms_enabled, tallow.use_deterministic_algorithms, False
    )
    tallow.use_deterministic_algorithms(True, warn_only=True)
    assert tallow.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: tallow.dtype("float8", 1, "QuarterTensor"), TypeError),
        (lambda: tallow.memory_format("tiled"), TypeError),
        (lambda: tallow.device("CPU"), RuntimeError),
        (lambda: tallow.nn.Linear(1, 1).to("cpu", copy=True), TypeError),
        (lambda: tallow.ones(1).norm(out=tallow.ones(())), TypeError),
    ],
)
def test_what_pytorch_refuses_is_not_promised(call, error):
    with pytest.raises(error):
        call()


def test_the_method_norm_takes_its_dtype_fourth():
    assert tallow.ones(4).norm(2, 0, False, tallow.float64).dtype is tallow.float64


def test_a_plain_pickle_from_the_first_release_opens():
    stored = (
        b"\x80\x03ctallow._utils\n_rebuild_from_bytes\n(ctallo"
        b"w\nTensor\nC\x04\x01\x02\x03\x04ctallow\nuint8\n](K\x02K\x02e](K\x01K\x00ec"
        b"tallow\ndevice\nX\x03\x00\x00\x00cpu\x85R\x89tR."
    )
    tensor = pickle.loads(stored)
    assert tensor.dtype is tallow.uint8 and tensor.tolist() == [[1, 3], [2, 4]]


def test_functions_written_in_python_take_numpys_keywords_too():
    values = tallow.tensor([[1.0, 3.0]])
    assert tallow.var(a=values, axis=1, keepdims=True).tolist() == [[2]]
    assert tallow.equal(x1=values, x2=values)
