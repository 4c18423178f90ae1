"""as_strided, resize_, set_ and the views taken in place, where they meet memory and history."""

import pytest

import tallow


def leaf(*shape):
    count = tallow.Size(shape).numel()
    return tallow.arange(count, dtype=tallow.float64).view(shape).clone().requires_grad_()


def test_as_strided_reaches_the_storage_beyond_its_input():
    base = tallow.arange(10.0)
    view = base[4:6].as_strided((3,), (4,), 1)
    assert view.tolist() == [1, 5, 9] and view.storage_offset() == 1
    view.zero_()
    assert base.tolist() == [0, 0, 2, 3, 4, 0, 6, 7, 8, 0]


def test_elements_that_share_a_place_share_its_gradient():
    x = leaf(3)
    x.expand(4, 3).as_strided((2, 2), (1, 1)).sum().backward()
    assert x.grad.tolist() == [1, 2, 1]


def test_gradients_follow_a_write_through_as_strided():
    def function(x, w):
        base = x.t().clone()
        diagonal = base[1:].as_strided((3,), (4,), 0)
        diagonal.mul_(w)
        return base * base, diagonal.exp()

    inputs = ((leaf(3, 3) / 9).detach().requires_grad_(), (leaf(3) / 3).detach().requires_grad_())
    assert tallow.autograd.gradcheck(function, inputs)
    assert tallow.autograd.gradgradcheck(function, inputs)


def test_a_write_outside_the_base_takes_no_gradient_from_it():
    x = leaf(2)
    base = tallow.zeros(4, dtype=tallow.float64)[1:3].detach().copy_(x)
    base.as_strided((2,), (1,), 2).zero_()
    base.sum().backward()
    assert x.grad.tolist() == [1, 0]


def test_a_view_reshaped_in_place_still_writes_to_its_base():
    x = leaf(2, 3)
    base = x * 1
    row = base[1].unsqueeze_(0).t_()
    row.mul_(tallow.tensor([[1.0], [2.0], [3.0]]))
    base.sum().backward()
    assert x.grad.tolist() == [[1, 1, 1], [1, 2, 3]]


def test_views_taken_before_a_base_is_reshaped_keep_their_gradient():
    x = leaf(2, 3)
    base = x * 2
    row = base[0]
    base.t_()
    (row.sum() + base[0].sum()).backward()
    assert x.grad.tolist() == [[4, 2, 2], [2, 0, 0]]


def test_history_follows_a_change_of_shape_under_no_grad():
    x = leaf(3)
    y = x * 2
    with tallow.no_grad():
        y.unsqueeze_(0)
    y.backward(tallow.ones(1, 3, dtype=tallow.float64))
    assert x.grad.tolist() == [2, 2, 2]


def test_a_leaf_changes_shape_only_under_no_grad():
    x = leaf(3)
    with pytest.raises(RuntimeError, match="leaf"):
        x.unsqueeze_(0)
    with tallow.no_grad():
        x.unsqueeze_(0)
    x.sum().backward()
    assert x.is_leaf and x.grad.shape == (1, 3)


def test_squeezing_no_dimensions_changes_nothing():
    assert tallow.ones(1, 2, 1).squeeze(()).shape == (1, 2, 1)


def test_resize_keeps_the_storage_while_it_fits_and_the_values_beyond():
    x = tallow.arange(6)
    address = x.data_ptr()
    assert x.resize_(2).resize_(2, 3).tolist() == [[0, 1, 2], [3, 4, 5]]
    assert x.data_ptr() == address
    array = x.numpy()
    assert x.resize_(1000)[:6].tolist() == array.ravel().tolist() == [*range(6)]
    assert tallow.arange(6)[4:].resize_(9)[:2].tolist() == [4, 5]


def test_resize_to_the_same_shape_keeps_the_strides_unless_asked():
    x = tallow.zeros(2, 3).t()
    assert x.resize_(3, 2).stride() == x.resize_as_(x).stride() == (1, 3)
    images = tallow.empty(0).resize_(2, 3, 4, 5, memory_format=tallow.channels_last)
    assert images.stride() == (60, 1, 15, 3)


def test_resize_refuses_borrowed_memory_and_gradients():
    with pytest.raises(RuntimeError, match="not resizable"):
        tallow.frombuffer(bytearray(4), dtype=tallow.uint8).resize_(5)
    with pytest.raises(RuntimeError, match="requires grad"):
        leaf(3).resize_(2)


def test_set_shares_memory():
    source, x = tallow.arange(8.0), tallow.empty(0)
    assert x.set_(source).is_set_to(source)
    assert x.set_(source[1:], 1, (2, 2)).tolist() == [[2, 3], [4, 5]]
    x.set_(source, 1, (2,), (3,)).zero_()
    assert source[:5].tolist() == [0, 0, 2, 3, 0] and not x.is_set_to(source)
    assert x.set_().shape == (0,)
    with pytest.raises(RuntimeError, match="out of bounds"):
        x.set_(source, 7, (2,))
    with pytest.raises(RuntimeError, match="requires grad"):
        leaf(2).set_(leaf(3))


def test_a_view_as_another_dtype_shares_the_bytes():
    x = tallow.zeros(2)
    x.view(dtype=tallow.int32)[1] = 0x3F800000
    assert x.tolist() == [0, 1] and x.view(tallow.uint8).shape == (8,)
    with pytest.raises(RuntimeError, match="whole numbers"):
        x.view(tallow.uint8)[1:5].view(tallow.float32)


def test_set_takes_an_untyped_storage_or_one_of_its_dtype():
    x = tallow.arange(4.0)
    for storage in (x.untyped_storage(), x.storage()):
        assert tallow.empty(0).set_(storage, 1, (2,), (2,)).tolist() == [1, 3]
    with pytest.raises(RuntimeError, match="storage of tallow.float32"):
        tallow.empty(0, dtype=tallow.int32).set_(x.storage())


def test_a_write_through_a_view_of_a_reshaped_base_is_refused():
    base = leaf(2, 3) * 2
    row = base[0]
    base.t_()
    with pytest.raises(RuntimeError, match="take the view again"):
        row.mul_(2)


def test_a_view_of_memory_that_is_not_aligned_for_the_dtype_is_a_copy():
    memory = bytearray(1) + tallow.tensor([1.5, -2.0]).numpy().tobytes()
    odd = tallow.frombuffer(memory, dtype=tallow.uint8, offset=1)
    assert odd.view(tallow.float32).tolist() == [1.5, -2]


def test_resize_takes_a_memory_format_of_another_rank():
    x = tallow.zeros(2).resize_(1, 3, 2, 2, memory_format=tallow.channels_last)
    assert x.stride() == (12, 1, 6, 3)
