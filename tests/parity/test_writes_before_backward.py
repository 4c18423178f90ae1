"""An argument or a result that PyTorch lets a program overwrite before backward, tallow lets it."""

import pytest
import torch

import tallow
from arrays import DENSE_LAYOUTS, assert_close
from operators import ROWS
from operators.row import gradients

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DIFFERENTIABLE = [
    row
    for row in ROWS
    if "float64" in row.dtypes
    and not row.name.startswith(("Tensor.unfold", "Tensor.as_strided"))  # views that overlap
    and "everything" not in row.differences
    and any(data.is_differentiable for data in row.data)
]


def gradients_after_write(T, row, layout, target):
    """`target` counts the arguments and then the results. None writes nothing."""
    leaves = row.tensors(T, "float64", layouts=[layout] * len(row.data))
    arguments = [leaf.clone() for leaf in leaves]
    results = row.run(T, arguments)
    if target is not None:
        with T.no_grad():
            [*arguments, *results][target].zero_()
    return gradients(T, results, leaves)


@pytest.mark.parametrize("layout", DENSE_LAYOUTS)
@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=lambda row: row.id)
def test_a_write_that_pytorch_allows_leaves_the_gradients_as_they_were(row, layout):
    expected = gradients_after_write(tallow, row, layout, None)
    for target in range(len(row.data) + 3):
        try:
            gradients_after_write(torch, row, layout, target)
        except (RuntimeError, IndexError):
            continue
        found = gradients_after_write(tallow, row, layout, target)
        for ours, before in zip(found, expected, strict=True):
            assert_close(ours, before, scale=1)
