"""Holds tallow's outcome of each case to PyTorch's."""

from dataclasses import dataclass

import numpy as np

import tallow

from .case import Case, Values, perform
from .deliberate import Difference, difference_for

# Relative to each value, and absolute. They are those of PyTorch's own assert_close, but that the
# absolute one grows with the largest value: sums may be taken in another order.
TOLERANCES = {
    "float64": (1e-7, 1e-7),
    "float32": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
    "complex64": (1.3e-6, 1e-5),
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
}


@dataclass
class Disagreement:
    case: Case
    complaint: str
    reason: Difference | None

    def __str__(self):
        return f"{self.case.operator} [{self.case.form}] {self.case}\n    {self.complaint}"


def is_offered(names):
    """A member is asked of an instance, since one that tallow lacks says so only there."""

    def has(name):
        owner = tallow.zeros(1, 1) if name.startswith("Tensor.") else tallow
        for part in name.removeprefix("Tensor.").split("."):
            owner = getattr(owner, part, None)
        return owner is not None

    return any(map(has, names))


def compare_values(ours, theirs, dtype):
    if np.array_equal(ours, theirs):
        return None
    differs = ours != theirs
    if dtype in TOLERANCES:
        relative, absolute = TOLERANCES[dtype]
        absolute *= max(1.0, float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0)))
        differs = ~np.isclose(ours, theirs, relative, absolute, equal_nan=True)
    if not differs.any():
        return None
    place = tuple(map(int, np.argwhere(differs)[0]))
    return f"{differs.sum()} of {ours.size} differ: {ours[place]}, not {theirs[place]}, at {place}"


def compare(ours, theirs, is_random):
    """What is wrong with `ours`, or None."""
    if isinstance(theirs, list):
        if len(ours) != len(theirs):
            return f"{len(ours)} of them, not {len(theirs)}"
        complaints = (compare(a, b, is_random) for a, b in zip(ours, theirs, strict=True))
        return next((f"item {i}: {text}" for i, text in enumerate(complaints) if text), None)
    if type(ours) is not type(theirs):
        return f"a {type(ours).__name__}, not a {type(theirs).__name__}"
    if not isinstance(theirs, Values):
        return None if ours == theirs else f"{ours!r}, not {theirs!r}"
    kinds = [f"{each.dtype}{list(each.array.shape)}" for each in (ours, theirs)]
    if kinds[0] != kinds[1]:
        return ", not ".join(kinds)
    return None if is_random else compare_values(ours.array, theirs.array, ours.dtype)


def compare_strides(ours, theirs):
    """Those of size-1 dimensions too. A tensor without elements has no layout to speak of."""
    for i, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if isinstance(b, Values) and b.array.size and a.strides != b.strides:
            return f"strides: item {i}, {list(b.array.shape)}: {a.strides}, not {b.strides}"
    return None


def complaint_about(case):
    ours, theirs = perform(tallow, case), case.expected
    if theirs.error:
        # NotImplementedError is a RuntimeError, and PyTorch's choice between them is loose.
        wanted = "RuntimeError" if "RuntimeError" in theirs.error else theirs.error[0]
        if wanted in ours.error:
            return None
        got = f"raises {ours.error[0]}: {ours.message[:150]}" if ours.error else "succeeds"
        return f"{got}, where PyTorch raises {theirs.error[0]}: {theirs.message[:150]}"
    if ours.error:
        return f"raises {ours.error[0]}: {' '.join(ours.message.split())[:300]}"
    for part, expected in theirs.parts.items():
        if text := compare(ours.parts[part], expected, case.is_random):
            return f"{part}: {text}"
    return compare_strides(ours.parts["results"], theirs.parts["results"])


def disagreements(cases):
    complaints = ((case, complaint_about(case)) for case in cases)
    return [Disagreement(c, text, difference_for(c, text)) for c, text in complaints if text]


def is_refusal(disagreement):
    return "tallow has no complex form of this operator" in disagreement.complaint


def summary(total, found):
    unexplained = sum(each.reason is None for each in found)
    return (
        f"{total - len(found)} of {total} cases agree ({1 - len(found) / max(total, 1):.2%}); "
        f"{len(found) - unexplained} differ on purpose and {unexplained} do not"
    )
