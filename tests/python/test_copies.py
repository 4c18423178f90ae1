"""What copy and deepcopy share, and the storage objects behind that."""

import copy
import sys

import numpy as np
import pytest

import tallow
from tallow import nn


class Tagged(tallow.Tensor):
    pass


def test_a_deep_copy_keeps_views_tied_to_each_other_alone():
    base = tallow.from_numpy(np.zeros((2, 4), np.float32)[::-1])
    views = [base, base[0], base.t()[1:], base.view(tallow.int32), base[1].as_subclass(Tagged)]
    *copies, storage = copy.deepcopy([*views, base.storage()])
    storage.fill_(1)
    assert not base.any() and all(each.all() for each in copies)
    for twin, view in zip(copies, views, strict=True):
        assert (type(twin), twin.dtype, twin.stride()) == (type(view), view.dtype, view.stride())


def test_a_deep_copy_of_a_module_keeps_buffers_tied_and_gives_parameters_their_own_memory(sealed):
    module = nn.Module()
    module.register_buffer("ring", tallow.zeros(2, 3, device=sealed))
    module.register_buffer("head", module.ring[0])
    module.weight = nn.Parameter(module.ring[1])
    module.weight.grad = tallow.ones(3, device=sealed)
    twin = copy.deepcopy(module)
    twin.ring += 1
    assert twin.head.tolist() == [1, 1, 1] and module.head.tolist() == [0, 0, 0]
    assert twin.weight.untyped_storage().nbytes() == 12 and twin.weight.grad is None


def test_a_deep_copy_does_not_take_a_new_tensor_for_one_that_is_gone():
    class Fresh:
        def __init__(self, value):
            self.value = value

        def __deepcopy__(self, memo):
            return tallow.full((4,), self.value).__deepcopy__(memo)

    assert [each[0].item() for each in copy.deepcopy([Fresh(i) for i in range(5)])] == [*range(5)]


@pytest.mark.parametrize("kind", [tallow.Tensor, nn.Parameter, Tagged])
def test_a_shallow_copy_is_another_leaf_on_the_same_memory(kind):
    original = tallow.Tensor._make_subclass(kind, tallow.zeros(4, 2)[1:].t(), True)
    original.note, original.grad = [], tallow.ones(2, 3)
    twin = copy.copy(original)
    assert type(twin) is kind and twin.is_set_to(original) and twin.note is original.note
    assert twin.requires_grad and twin.is_leaf and twin.grad is None


def test_a_lazy_parameter_is_copied_as_one():
    assert type(copy.copy(nn.UninitializedParameter())) is nn.UninitializedParameter


def test_a_storage_is_copied_measured_and_made_in_shared_memory():
    storage = tallow.ones(1000).storage()
    assert copy.copy(storage).data_ptr() != storage.data_ptr()
    assert 4000 < sys.getsizeof(storage) < 4200 and sys.getsizeof(storage.untyped()) > 4000
    for model, nbytes in ((storage, 24), (storage.untyped(), 6)):
        made = model._new_shared(6)
        assert type(made) is type(model) and made.nbytes() == nbytes and made.is_shared()
    assert len(storage._new_shared(0)) == len(storage.new()) == 0
    batch = tallow.ones(1).new(storage._new_shared(6)).resize_(2, 3)
    assert tallow.stack([tallow.ones(3)] * 2, out=batch).is_shared()
