"""Tensor's views, indexing and writes on NumPy arrays, so that one program runs on either."""

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view


def tensor(values):
    return np.array(values)


def _writer(function):
    def write(self, *operands):
        self[...] = function(np.array(self), *(self._fitted(each) for each in operands))
        return self

    return write


class Model(np.ndarray):
    """Raises ValueError or IndexError for what a tensor must refuse."""

    @staticmethod
    def of(values):
        return np.ndarray.view(np.asarray(values), Model)

    @staticmethod
    def laid_out(values, strides):
        """A copy with those strides, counted in elements, and zeros in any gaps."""
        memory = np.zeros(1 + int(np.dot(np.maximum(values.shape, 1) - 1, strides)))
        copy = Model.of(memory).as_strided(values.shape, strides)
        np.copyto(copy, values)
        return copy

    def _fitted(self, operand):
        return np.broadcast_to(np.array(operand), self.shape)

    def _in_two_steps(self, key):
        """Integers select before arrays pick, where NumPy would count them among the arrays."""
        items = list(key) if isinstance(key, tuple) else [key]
        used = sum(np.ndim(i) if np.asarray(i).dtype == bool else i is not None for i in items)
        for place, item in enumerate(items):
            if item is ...:
                items[place : place + 1] = [slice(None)] * (self.ndim - used + 1)
                break
        first, second = [], []
        for item in items:
            if isinstance(item, np.ndarray):
                first += [slice(None)] * (item.ndim if item.dtype == bool else 1)
                second.append(item)
            else:
                first.append(item)
                second += [] if isinstance(item, int) else [slice(None)]
        return np.asarray(self)[(*first, ...)], (*second, ...)

    def _overlaps_itself(self):
        places = np.tensordot(np.array(self.strides, int), np.indices(self.shape), 1)
        return len(np.unique(places)) < self.size

    def __getitem__(self, key):
        part, picks = self._in_two_steps(key)
        return Model.of(part[picks])

    def __setitem__(self, key, value):
        part, picks = self._in_two_steps(key)
        value = np.array(value)
        while value.ndim > part[picks].ndim and len(value) == 1:
            value = value[0]
        is_copy = value.ndim and not any(isinstance(pick, np.ndarray) for pick in picks)
        if is_copy and Model.of(part)._overlaps_itself():
            raise ValueError("the target overlaps itself")
        part[picks] = np.broadcast_to(value, part[picks].shape)

    def __repr__(self):
        return repr(np.asarray(self))

    def __array_wrap__(self, result, *context):
        return Model.of(result)

    def view(self, shape):
        return np.reshape(self, shape, copy=False)

    def permute(self, order):
        return self.transpose(order)

    def expand(self, shape):
        return self.as_strided(shape, np.array(np.broadcast_to(self, shape).strides) // 8)

    def as_strided(self, shape, strides):
        return Model.of(as_strided(self, shape, [8 * stride for stride in strides]))

    def _along(self, dim, item):
        return self[(slice(None),) * dim + (item,)]

    def unfold(self, dim, size, step):
        windows = sliding_window_view(np.asarray(self), size, dim, writeable=True)
        return Model.of(windows)._along(dim, slice(None, None, step))

    def diagonal(self, offset, first, second):
        view = np.asarray(self).diagonal(offset, first, second)
        view.flags.writeable = True
        return Model.of(view)

    def split(self, size, dim):
        return [self._along(dim, slice(at, at + size)) for at in range(0, self.shape[dim], size)]

    def unbind(self, dim):
        return [self._along(dim, at) for at in range(self.shape[dim])]

    def flip(self, dims):
        return Model.of(np.flip(np.asarray(self), dims if self.ndim else None)).clone()

    def clone(self):
        return self.copy()

    def sin(self):
        return np.sin(self)

    def tanh(self):
        return np.tanh(self)

    add_ = __iadd__ = _writer(np.add)
    mul_ = __imul__ = _writer(np.multiply)
    sub_ = _writer(np.subtract)
    neg_ = _writer(np.negative)
    tanh_ = _writer(np.tanh)
    copy_ = _writer(lambda old, new: new)
    sigmoid_ = _writer(lambda x: (1 + np.tanh(x / 2)) / 2)
    addcmul_ = _writer(lambda x, y, z: x + y * z)

    def masked_fill_(self, mask, value):
        np.asarray(self)[self._fitted(mask)] = np.array(value)
        return self

    def index_add_(self, dim, index, source):
        total = np.array(self)
        np.add.at(total, (slice(None),) * dim + (index,), np.array(source))
        return self.copy_(total)


def double_and_square(x):
    square = x * x
    x.mul_(2)
    return square
