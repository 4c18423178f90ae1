"""The dtypes under autocast, beside those of PyTorch on the same GPU."""

import functools
import sys
from pathlib import Path

import pytest
import torch

import tallow

sys.path.append(str(Path(__file__).resolve().parents[1] / "parity"))

from autocast_dtypes import LAYER_CALLS, OPERATOR_CALLS, Side, disagreements  # noqa: E402

PARTS = {"layers": LAYER_CALLS} | {f"operators{i}": OPERATOR_CALLS[i::3] for i in range(3)}


@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("lower", ["bfloat16", "float16"])
def test_result_dtypes(part, lower):
    ours = Side(tallow, "cuda", functools.partial(tallow.autocast, "cuda"), differentiates=True)
    theirs = Side(torch, "cuda", functools.partial(torch.autocast, "cuda"))
    lines, compared = disagreements(PARTS[part], ours, theirs, lower)
    if lines:
        pytest.fail("\n".join(lines), pytrace=False)
    assert compared > 3 * len(PARTS[part])
