"""`out=`, named tuples, and the keywords that every operator shares."""

import pickle

import pytest

import tallow


def test_out_may_be_an_argument_or_overlap_one():
    x = tallow.arange(4.0)
    assert tallow.add(x, x, out=x) is x
    tallow.add(x[:-1], 1, out=x[1:])
    assert x.tolist() == [0, 1, 3, 5]


def test_out_takes_a_result_of_its_kind_or_a_lower_one():
    out = tallow.empty(0, dtype=tallow.float64)
    assert tallow.add(tallow.arange(2), 1, out=out).dtype == tallow.float64
    integers = tallow.zeros(5, dtype=tallow.int64)
    with pytest.raises(RuntimeError, match="add: the result is float32.* out of int64"):
        tallow.add(tallow.ones(2), 1, out=integers)
    assert integers.tolist() == [0] * 5


def test_out_settles_a_dtype_that_is_left_open():
    x, out = tallow.tensor([1e8, 1.0]), tallow.empty((), dtype=tallow.float64)
    assert tallow.sum(x, out=out).item() == 1e8 + 1
    with pytest.raises(RuntimeError, match="dtype is float32, but out is float64"):
        tallow.sum(x, dtype=tallow.float32, out=out)


def test_out_refuses_to_lose_a_gradient():
    leaf, plain = tallow.ones(2, requires_grad=True), tallow.zeros(2)
    for x, out in [(leaf, plain), (plain, leaf)]:
        with pytest.raises(RuntimeError, match="requires grad"):
            tallow.add(x, 1, out=out)
    with tallow.no_grad():
        assert tallow.add(leaf, 1, out=leaf).tolist() == [2, 2]


def test_a_write_to_out_is_noticed_by_backward():
    factor = tallow.ones(2)
    product = tallow.ones(2, requires_grad=True) * factor
    tallow.add(factor, 1, out=factor)
    with pytest.raises(RuntimeError, match="in.?place"):
        product.sum().backward()


def test_no_out_is_written_unless_all_can_be():
    values = tallow.zeros(2)
    with pytest.raises(RuntimeError, match="int64"):
        tallow.max(tallow.ones(2, 3), 1, out=(values, tallow.empty(2, dtype=tallow.bool)))
    assert values.tolist() == [0, 0]


@pytest.mark.parametrize("out", [3, tallow.ones(2), (tallow.ones(2),), (tallow.ones(2), None)])
def test_out_must_have_the_form_of_the_results(out):
    with pytest.raises(TypeError, match="out must be a tuple of 2"):
        tallow.max(tallow.ones(2, 3), 1, out=out)


def test_methods_take_no_out():
    with pytest.raises(TypeError, match="no argument 'out'"):
        tallow.ones(2).add(1, out=tallow.ones(2))


def test_a_named_tuple_is_named_after_its_operator_and_can_be_pickled():
    found = tallow.tensor([[1.0, 5.0]]).max(1)
    assert repr(found).startswith("tallow.return_types.max(values=")
    copy = pickle.loads(pickle.dumps(found))
    assert type(copy) is tallow.return_types.max
    assert (copy.values.tolist(), copy.indices.tolist()) == ([5], [1])


def test_numpys_keywords_serve_functions_in_c_and_in_python():
    x = tallow.arange(6.0).view(2, 3)
    assert tallow.add(x1=x, x2=x).equal(2 * x)
    for name in ("sum", "std"):
        assert getattr(x, name)(axis=1, keepdims=True).equal(getattr(x, name)(dim=1, keepdim=True))


def test_creation_takes_a_layout_and_pin_memory():
    assert tallow.ones(2, layout=tallow.strided, pin_memory=False).tolist() == [1, 1]
    with pytest.raises(TypeError, match="no sparse"):
        tallow.ones(2, layout="sparse")


def test_pin_memory_pins_the_new_leaf(monkeypatch):
    pinned = tallow.ones(2)
    monkeypatch.setattr(tallow.Tensor, "pin_memory", lambda self: pinned)
    assert tallow.ones(2, pin_memory=True, requires_grad=True) is pinned
    assert pinned.requires_grad


def test_einsum_multiplies_small_integers_after_summing_one_operand():
    a = tallow.arange(4, dtype=tallow.int32).view(2, 2)
    result = tallow.einsum("ij,jk->k", a, a)
    assert result.dtype == tallow.int32 and result.tolist() == [8, 14]
