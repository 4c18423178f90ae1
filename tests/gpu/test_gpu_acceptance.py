"""The CPU's cases of layouts, accuracy, convolution, autograd, errors and steps, run on the GPU."""

import pytest

import tallow
import tallow.nn.functional as F
import test_convolution_text
from gpu import IS_REAL
from test_autograd import *  # noqa: F403
from test_convolution import *  # noqa: F403
from test_convolution_gradients import *  # noqa: F403
from test_convolution_text import *  # noqa: F403
from test_embedding import *  # noqa: F403
from test_errors import *  # noqa: F403
from test_image_operators import *  # noqa: F403
from test_layouts import *  # noqa: F403
from test_norm import *  # noqa: F403
from test_numerics import *  # noqa: F403
from test_optim_batches import *  # noqa: F403
from test_pool import *  # noqa: F403
from test_resample import *  # noqa: F403
from test_vision import *  # noqa: F403

pytestmark = pytest.mark.usefixtures("gpu_is_the_default")

# These run programs of their own, on the CPU.
del test_the_feature_pyramid_example_learns, test_the_native_stack_is_shown_on_request  # noqa: F821
if not IS_REAL:  # the stand-in is too small and too slow for these
    del test_an_input_of_more_than_two_billion_elements  # noqa: F821
    del test_fast_algorithms_keep_the_accuracy_of_float32  # noqa: F821


@pytest.mark.parametrize("target", [-1, -99, 2])
def test_a_class_out_of_range_is_refused_unless_it_is_the_ignored_one(target):
    """On a GPU the refusal comes with the next wait."""
    x = -tallow.ones(3, 2)
    with pytest.raises(IndexError, match=f"nll_loss: target {target} is out of bounds"):
        F.nll_loss(x, tallow.tensor([1, 0, target])).item()
    assert F.nll_loss(x, tallow.tensor([1, 0, -100])).item() == 1


@pytest.mark.usefixtures("either_backend")
@pytest.mark.parametrize(
    ("width", "batch"),
    [*((width, 5) for width in range(13, 18)), (16, 300)] if IS_REAL else [(16, 1)],
)
def test_a_text_network_whose_kernels_span_the_embedding(width, batch):
    """The stand-in runs each thread of a kernel in turn, so it gets one small case."""
    test_convolution_text.test_a_text_network_whose_kernels_span_the_embedding(width, batch)
