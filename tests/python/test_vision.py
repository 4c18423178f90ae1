"""The operators of vision.h, beyond their rows in the operator table."""

from pathlib import Path

import tallow
from arrays import assert_close
from tallow.vision import ops

BOXES = [[0, 0.5, 1, 4, 5], [1, 2, 0, 5, 3.5]]


def test_a_vast_box_costs_no_more_than_the_image_under_it():
    boxes = tallow.tensor([[0, -1e9, -1e9, 1e9, 1e9]], dtype=tallow.float64)
    y = ops.roi_align(tallow.ones(1, 1, 4, 4, dtype=tallow.float64), boxes, 1)
    assert_close(y, [[[[(5 / 2e9) ** 2]]]])


def test_region_layers_pass_their_options_on():
    x, boxes = tallow.randn(2, 3, 6, 6), tallow.tensor(BOXES)
    assert_close(ops.RoIAlign(3, 0.5, 2, True)(x, boxes), ops.roi_align(x, boxes, 3, 0.5, 2, True))
    assert_close(ops.RoIPool(3, 0.5)(x, boxes), ops.roi_pool(x, boxes, 3, 0.5))


def test_the_feature_pyramid_example_learns(run_python):
    example = Path(__file__).resolve().parents[2] / "examples" / "feature_pyramid.py"
    finished = run_python(str(example))
    assert finished.returncode == 0, finished.stderr
    assert float(finished.stdout.splitlines()[-1].removeprefix("test accuracy: ")) > 0.9
