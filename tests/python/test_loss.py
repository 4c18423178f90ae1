"""The operators of loss.h, beyond their rows in the operator table."""

import numpy as np
import pytest

import tallow
import tallow.nn.functional as F
from arrays import assert_close


@pytest.mark.parametrize("kind", [list, tuple, np.array, tallow.tensor])
def test_ctc_loss_takes_a_large_batch(kind):
    scores, labels = tallow.zeros(2, 40, 2).log_softmax(2), tallow.ones(40, 1, dtype=tallow.long)
    losses = F.ctc_loss(scores, labels, kind([2] * 40), kind([1] * 40), reduction="none")
    assert_close(losses, [-np.log(0.75)] * 40)
