"""The failures that tallow was made to end, run on the GPU."""

import pytest

import test_founding
from gpu import IS_REAL
from test_founding import *  # noqa: F403

pytestmark = pytest.mark.usefixtures("gpu_is_the_default")


@pytest.mark.usefixtures("either_backend")
@pytest.mark.parametrize(
    ("width", "batch"),
    [*((width, 5) for width in range(13, 18)), (16, 300)] if IS_REAL else [(16, 1)],
)
def test_a_text_network_whose_kernels_span_the_embedding(width, batch):
    """The stand-in runs each thread of a kernel in turn, so it gets one small case."""
    test_founding.test_a_text_network_whose_kernels_span_the_embedding(width, batch)
