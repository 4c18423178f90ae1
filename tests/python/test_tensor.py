"""The Tensor object: making one, converting it, indexing it and printing it."""

import copy
import gc
import operator
import pickle
import weakref

import numpy as np
import pytest

import tallow
from arrays import NUMPY_DTYPES


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (True, tallow.bool, ()),
        (3, tallow.int64, ()),
        ([1, True], tallow.int64, (2,)),
        ([[1, 2.5], (3, 4)], tallow.float32, (2, 2)),
        ([], tallow.float32, (0,)),
        ([[], []], tallow.float32, (2, 0)),
        (range(3), tallow.int64, (3,)),
        (np.float64(1.5), tallow.float64, ()),
        ([np.float64(1), np.float64(2)], tallow.float64, (2,)),
        ([np.int32(1), np.int32(2)], tallow.int32, (2,)),
        ([np.ones(3, np.float32)] * 2, tallow.float32, (2, 3)),
        (np.arange(3, dtype=">i4"), tallow.int32, (3,)),
    ],
)
def test_tensor_infers_dtype_and_shape(data, dtype, shape):
    made = tallow.tensor(data)
    assert (made.dtype, made.shape) == (dtype, shape)
    assert made.tolist() == np.array(data).tolist()
    assert made._base is None


def test_tensor_keeps_every_bit_of_large_integers():
    assert tallow.tensor([2**63 - 1, -(2**63)]).tolist() == [2**63 - 1, -(2**63)]


def test_tensor_gathers_tensors_of_one_element():
    assert tallow.tensor([tallow.tensor(1.5), tallow.tensor([2.0]), 3]).tolist() == [1.5, 2, 3]


@pytest.mark.parametrize(
    ("data", "dtype", "error", "words"),
    [
        ([[1, 2], [3]], None, ValueError, "length 2 at dimension 1"),
        ([[1], 2], None, TypeError, "expected a sequence"),
        ([1, [2, 3]], None, ValueError, "one shape"),
        (["a"], None, TypeError, "str"),
        (None, None, TypeError, "NoneType"),
        ([2**63], None, RuntimeError, "overflow"),
        ([300], tallow.uint8, RuntimeError, "overflow"),
        ([float("nan")], tallow.int32, RuntimeError, "overflow"),
        ([1], "float32", TypeError, "dtype"),
        (np.ones(2, "m8[s]"), None, TypeError, "timedelta"),
    ],
)
def test_tensor_refuses_bad_data(data, dtype, error, words):
    with pytest.raises(error, match=words):
        tallow.tensor(data, dtype=dtype)


def test_tensor_refuses_a_list_that_holds_itself():
    data = []
    data.append(data)
    with pytest.raises(ValueError, match="nested"):
        tallow.tensor(data)


def test_tensor_copies_and_as_tensor_shares():
    array = np.zeros(3, np.float32)
    copied, shared = tallow.tensor(array), tallow.as_tensor(array)
    array[0] = 7
    assert (copied[0].item(), shared[0].item()) == (0, 7)
    assert tallow.as_tensor(shared) is shared


def test_older_constructors():
    assert tallow.Tensor().shape == (0,)
    assert tallow.Tensor(2, 3).shape == tallow.Tensor(tallow.Size([2, 3])).shape == (2, 3)
    assert tallow.Tensor([1, 2]).dtype is tallow.float32
    assert tallow.LongTensor([1.5, 2]).tolist() == [1, 2]
    assert isinstance(tallow.ones(1), tallow.FloatTensor)
    assert not isinstance(tallow.ones(1), tallow.LongTensor)


@pytest.mark.parametrize("name", NUMPY_DTYPES)
def test_numpy_round_trip_shares_memory_through_any_strides(name):
    array = (np.arange(24).reshape(4, 6) % 5).astype(name)[::-1, 1::2]
    shared = tallow.from_numpy(array)
    assert shared.dtype is getattr(tallow, name)
    assert shared.stride() == (-6, 2)
    back = shared.numpy()
    assert (back.dtype, back.strides, back.ctypes.data) == (name, array.strides, array.ctypes.data)
    assert shared.tolist() == array.tolist()
    shared[0, 0] = 0
    assert array[0, 0] == 0


def test_read_only_memory_stays_read_only():
    shared = tallow.from_numpy(np.broadcast_to(np.float32(2), (3,)))
    assert (shared + 1).tolist() == [3, 3, 3]
    assert not shared.numpy().flags.writeable
    with pytest.raises(RuntimeError, match="read"):
        shared[0] = 1


def test_from_numpy_refuses_what_it_cannot_share():
    with pytest.raises(ValueError, match="byte order"):
        tallow.from_numpy(np.ones(2, ">f4"))
    with pytest.raises(ValueError, match="stride of 5 bytes"):
        tallow.from_numpy(np.ones(3, "f4,u1")["f0"])
    with pytest.raises(ValueError, match="aligned"):
        tallow.from_numpy(np.frombuffer(bytes(9), "f4", offset=1))
    with pytest.raises(TypeError, match="timedelta"):
        tallow.from_numpy(np.ones(2, "m8[s]"))
    with pytest.raises(TypeError, match="list"):
        tallow.from_numpy([1])


def test_shared_memory_lives_as_long_as_either_side():
    array = np.arange(4.0)
    watch = weakref.ref(array)
    back = tallow.from_numpy(array)[1:].numpy()
    del array
    assert watch() is not None and back.tolist() == [1, 2, 3]
    del back
    assert watch() is None


def test_an_array_survives_its_tensor_being_given_other_data():
    x = tallow.ones(1000)
    array = x.numpy()
    x.data = tallow.zeros(5)
    tallow.full((1000,), 9.0)
    assert array.sum() == 1000


def test_numpy_refuses_history_and_bfloat16():
    x = tallow.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="detach"):
        x.numpy()
    assert x.numpy(force=True).tolist() == [1, 1]
    with pytest.raises(TypeError, match="bfloat16"):
        tallow.ones(2).bfloat16().numpy()


def test_numpy_functions_and_scalars_work_with_tensors():
    x = tallow.tensor([1.0, 4.0])
    assert np.asarray(x).ctypes.data == x.data_ptr() != np.array(x).ctypes.data
    assert np.asarray(x, np.int8).tolist() == [1, 4]
    assert np.sqrt(x).tolist() == [1, 2]
    for product in (np.float32(2) * x, x * np.int64(2), x * np.array([2, 2], np.float32)):
        assert isinstance(product, tallow.Tensor) and product.tolist() == [2, 8]


def test_frombuffer_shares_and_checks_bounds():
    memory = bytearray(12)
    tallow.frombuffer(memory, dtype=tallow.int16, offset=2, count=2).fill_(257)
    assert list(memory[:8]) == [0, 0, 1, 1, 1, 1, 0, 0]
    for options in ({"count": 4}, {"offset": 13}, {"offset": -4}, {"offset": 2}):
        with pytest.raises(ValueError, match="12 bytes"):
            tallow.frombuffer(memory, dtype=tallow.float32, **options)


def test_to_takes_each_of_its_forms():
    x = tallow.ones(2, 3, 4, 5)
    assert x.to("cpu") is x.to(tallow.float32) is x.float() is x.cpu() is x.to("cpu:0") is x
    assert x.to(x, copy=True) is not x
    for double in (
        x.to(float),
        x.to("cpu", tallow.double),
        x.to(dtype=tallow.double),
        x.to(x.double()),
        x.type(tallow.DoubleTensor),
        x.type("tallow.DoubleTensor"),
        x.type_as(x.double()),
    ):
        assert double.type() == "tallow.DoubleTensor"
    assert x.to(memory_format=tallow.channels_last).stride() == (60, 1, 15, 3)
    with pytest.raises(TypeError, match="to: got"):
        x.to(3.5)
    with pytest.raises(TypeError, match="must be a Tensor"):
        x.type_as(tallow.double)
    with pytest.raises(RuntimeError, match="nowhere"):
        x.to("nowhere")


def test_shape_and_strides():
    x = tallow.zeros(2, 3, 4)
    assert type(x.shape) is type(x.shape[1:]) is type(x.shape + (1,)) is tallow.Size
    assert (x.shape.numel(), x.size(-1), x.stride(0), x.ndim, len(x)) == (24, 4, 12, 3, 2)
    assert (x.T.shape, x.mT.shape, x.element_size()) == ((4, 3, 2), (2, 4, 3), 4)
    for method in (x.size, x.stride):
        with pytest.raises(IndexError):
            method(3)


def test_one_element_converts_to_a_number():
    assert [type(tallow.tensor([v]).item()) for v in (True, 1, 1.0)] == [bool, int, float]
    assert (int(tallow.tensor(2.9)), float(tallow.tensor(2))) == (2, 2.0)
    assert "abc"[tallow.tensor(1)] == "b"
    assert not tallow.tensor([0]) and f"{tallow.tensor(0.25):.1%}" == "25.0%"
    two = tallow.ones(2, dtype=tallow.int64)
    for convert, error in [
        (bool, RuntimeError),
        (tallow.Tensor.item, RuntimeError),
        (float, ValueError),
        (operator.index, TypeError),
    ]:
        with pytest.raises(error, match="2"):
            convert(two)
    for convert in (len, iter, operator.index):
        with pytest.raises(TypeError):
            convert(tallow.tensor(1.0))


def test_a_tensor_iterates_and_hashes_by_identity():
    x = tallow.tensor([[1, 2], [3, 4]])
    assert [row.tolist() for row in x] == [[1, 2], [3, 4]]
    assert 3 in x and 5 not in x
    assert len({x, x, x.clone()}) == 2
    assert operator.eq(x, None) is False


KEYS = [
    np.s_[1],
    np.s_[-1, ..., None],
    np.s_[:, ::2, 1:-1],
    np.s_[::-1, :, 4:0:-3],
    np.s_[-(10**30) : 10**30],
    np.s_[np.int64(1), [0, 2]],
    np.s_[[0, 2], :, [1, 3]],
    np.s_[:, [[0], [3]], np.array([1, 3])],
    np.s_[np.array([True, False, True])],
    np.s_[..., np.arange(20).reshape(4, 5) % 3 == 0],
    np.s_[[]],
    np.s_[True],
    np.s_[:, False],
    (),
]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing_reads_assigns_and_differentiates_as_numpy_selects(key):
    array = np.arange(60.0).reshape(3, 4, 5)
    x = tallow.tensor(array, requires_grad=True)
    assert x[key].shape == array[key].shape and x[key].tolist() == array[key].tolist()

    values = tallow.full(array[key].shape, -1.0, dtype=tallow.float64, requires_grad=True)
    y = x.clone()
    y[key] = values
    y.backward(tallow.tensor(array))
    assert values.grad.tolist() == array[key].tolist()
    array[key] = -1
    assert y.tolist() == array.tolist()
    assert x.grad.tolist() == np.maximum(array, 0).tolist()


@pytest.mark.parametrize("key", [3, 10**30, (0, 0, 0), 1.5, "a", [5], [0.5], (None,) * 99], ids=str)
def test_a_bad_index_is_an_index_error(key):
    with pytest.raises(IndexError):
        tallow.zeros(3, 3)[key]


def test_elements_cannot_be_deleted_or_given_text():
    x = tallow.zeros(3)
    with pytest.raises(TypeError):
        del x[0]
    with pytest.raises(TypeError, match="but got str"):
        x[0] = "1"


def test_other_spellings_of_nonzero_where_norm_and_scatter():
    x = tallow.tensor([[0.0, 3.0], [4.0, 0.0]])
    for found in (x.nonzero(as_tuple=True), tallow.where(x > 0)):
        assert [each.tolist() for each in found] == [[0, 1], [1, 0]]
    assert tallow.tensor(2).nonzero(as_tuple=True)[0].tolist() == [0]
    assert x.norm("fro").item() == tallow.norm(x, None).item() == 5
    assert x[0].scatter(0, tallow.tensor([0]), value=2.0).tolist() == [2, 3]
    assert x.norm("nuc").item() == 7
    with pytest.raises(RuntimeError, match="euclid"):
        x.norm("euclid")


def test_equal_allclose_and_spread():
    x = tallow.tensor([1.0, 2.0, 6.0])
    assert tallow.equal(x, x.clone()) and not x.equal(x[None]) and not x.equal(x + 1e-6)
    assert tallow.allclose(x, x + 1e-6) and not x.allclose(x + 1e-3)
    assert x.var().item() == pytest.approx(7)
    for biased in (x.var(False), x.var(0, False), tallow.var(x, correction=0), x.std(False) ** 2):
        assert biased.item() == pytest.approx(14 / 3)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("dtype", [tallow.float32, tallow.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3, 4, 5)])
def test_copies_keep_values_layout_and_attributes(duplicate, dtype, shape):
    x = tallow.randn(shape).to(dtype).T.requires_grad_()
    x.labels = ["a"]
    y = duplicate(x)
    assert y.equal(x) and y.dtype is dtype and y.requires_grad
    assert y.labels == ["a"] and y.labels is not x.labels
    assert x.numel() == 0 or (y.stride() == x.stride() and y.data_ptr() != x.data_ptr())


def test_constants_and_functions_pickle_as_themselves():
    for value in (tallow.float32, tallow.bool, tallow.channels_last, tallow.relu):
        assert pickle.loads(pickle.dumps(value)) is value
    for value in (tallow.device("cuda", 1), tallow.Size([2])):
        assert repr(pickle.loads(pickle.dumps(value))) == repr(value)


def test_generators_are_independent_and_restorable():
    generator = tallow.Generator().manual_seed(-1)
    assert generator.initial_seed() == 2**64 - 1
    twin, untouched = copy.deepcopy(generator), tallow.get_rng_state()
    assert tallow.rand(5, generator=generator).equal(tallow.rand(5, generator=twin))
    assert tallow.get_rng_state().equal(untouched)
    assert tallow.manual_seed(3) is tallow.default_generator
    assert tallow.rand(5).equal(tallow.rand(5, generator=generator.manual_seed(3)))


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: tallow.tensor(3), "tensor(3)"),
        (lambda: tallow.tensor([True, False]), "tensor([ True, False])"),
        (lambda: tallow.tensor([1.0, -20.0]), "tensor([  1., -20.])"),
        (lambda: tallow.tensor([0.5, float("nan")]), "tensor([0.5000,    nan])"),
        (lambda: tallow.tensor([1e-5, 1.0]), "tensor([1.0000e-05, 1.0000e+00])"),
        (lambda: tallow.eye(2).int(), "tensor([[1, 0],\n        [0, 1]], dtype=tallow.int32)"),
        (lambda: tallow.zeros(0, 2), "tensor([], size=(0, 2))"),
        (lambda: tallow.arange(2000), "tensor([   0,    1,    2,  ..., 1997, 1998, 1999])"),
        (lambda: tallow.ones(1, requires_grad=True), "tensor([1.], requires_grad=True)"),
        (lambda: -tallow.ones(1, requires_grad=True), "tensor([-1.], grad_fn=<NegBackward0>)"),
    ],
)
def test_repr(make, text):
    assert repr(make()) == text


class Labelled(tallow.Tensor):
    pass


def test_class_and_attributes_survive_while_only_the_core_holds_the_tensor():
    x = tallow.zeros(2)
    x.grad = Labelled([1, 2])
    x.grad.label = {"kept": True}
    x.grad.itself = [x.grad]
    gc.collect()
    assert type(x.grad) is Labelled and x.grad.label == {"kept": True}
    assert x.grad is x.grad.itself[0]


def test_attributes_survive_when_the_object_was_last_held_by_garbage():
    x = tallow.zeros(2)
    x.grad = tallow.ones(2)
    x.grad.label = ["kept"]
    cycle = [x.grad]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert x.grad.label == ["kept"]


def test_parked_attributes_are_freed_with_the_tensor():
    class Label:
        pass

    x = tallow.zeros(2)
    x.grad = tallow.ones(2)
    x.grad.label = Label()
    x.grad.label.owner = x
    watch = weakref.ref(x.grad.label)
    del x
    gc.collect()
    assert watch() is None


def test_assigning_data_keeps_the_object_and_its_gradient_flag():
    x = tallow.ones(2, requires_grad=True)
    x.label = "kept"
    x.data = tallow.zeros(3, dtype=tallow.float64)
    assert (x.shape, x.dtype, x.requires_grad, x.label) == ((3,), tallow.float64, True, "kept")
    for name in ("data", "grad", "requires_grad"):
        with pytest.raises(TypeError, match=name):
            setattr(x, name, "text")
