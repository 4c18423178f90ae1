"""A step length that meets the strong Wolfe conditions (Nocedal and Wright, chapter 3)."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tallow import Tensor

SUFFICIENT_DECREASE, CURVATURE = 1e-4, 0.9


class Probe(NamedTuple):
    """What was found at a distance along the line."""

    at: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Probe, b: Probe, low: float, high: float) -> float:
    """Of the cubic that matches both probes, within bounds; their middle if it has none."""
    try:
        bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.at - b.at)
        root = math.copysign(math.sqrt(bend * bend - a.slope * b.slope), b.at - a.at)
        at = b.at - (b.at - a.at) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        at = math.nan
    return (low + high) / 2 if math.isnan(at) else min(max(at, low), high)


class LineSearch:
    """`probe` may be called once, and then `budget` more times."""

    def __init__(self, probe: Callable[[float], Probe], start: Probe, budget: int) -> None:
        self._probe, self._start, self._budget = probe, start, budget
        self.evaluations = 0

    def _look(self, at: float) -> Probe:
        self.evaluations += 1
        return self._probe(at)

    def _is_too_high(self, probe: Probe) -> bool:
        start = self._start
        return not probe.loss <= start.loss + SUFFICIENT_DECREASE * probe.at * start.slope

    def _is_flat(self, probe: Probe) -> bool:
        return abs(probe.slope) <= -CURVATURE * self._start.slope

    def run(self, first_guess: float, resolution: float) -> Probe:
        """Strides outward until it has passed a minimum, then closes in on that."""
        behind, ahead = self._start, self._look(first_guess)
        while self.evaluations <= self._budget:
            if self._is_too_high(ahead) or (self.evaluations > 2 and ahead.loss >= behind.loss):
                return self._close_in(behind, ahead, resolution)
            if self._is_flat(ahead):
                return ahead
            if ahead.slope >= 0:
                return self._close_in(behind, ahead, resolution)
            nearest = ahead.at + 0.01 * (ahead.at - behind.at)
            behind, ahead = ahead, self._look(_cubic_minimum(behind, ahead, nearest, 10 * ahead.at))
        return ahead if ahead.loss < self._start.loss else self._start

    def _close_in(self, best: Probe, other: Probe, resolution: float) -> Probe:
        if other.loss < best.loss:
            best, other = other, best
        was_near_an_end = False
        while self.evaluations <= self._budget and abs(best.at - other.at) >= resolution:
            low, high = sorted((best.at, other.at))
            at, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
            # A guess near an end hardly narrows the bracket, so a second in a row is moved in.
            is_near_an_end = min(at - low, high - at) < margin
            must_move = is_near_an_end and (was_near_an_end or at in (low, high))
            was_near_an_end = is_near_an_end and not must_move
            probe = self._look(min(max(at, low + margin), high - margin) if must_move else at)
            if self._is_too_high(probe) or probe.loss >= best.loss:
                best, other = (probe, best) if probe.loss < best.loss else (best, probe)
            elif self._is_flat(probe):
                return probe
            else:
                best, other = probe, best if probe.slope * (other.at - best.at) >= 0 else other
        return best
