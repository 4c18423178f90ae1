"""Where tallow is meant to differ from PyTorch. These still count against the rate of agreement.

Each file in this folder whose name starts with `deliberate_` adds the entries of its families.
"""

import importlib
import re
from dataclasses import dataclass
from pathlib import Path

DIFFERENCES = []


@dataclass(frozen=True)
class Difference:
    operators: str  # a regular expression for the whole name
    pattern: str  # one to find in "[form] call -> complaint"
    reason: str


def differs(operators, pattern, reason):
    DIFFERENCES.append(Difference(operators, pattern, reason))


def difference_for(case, complaint):
    text = f"[{case.form}] {case} -> {complaint}"
    for each in DIFFERENCES:
        if re.fullmatch(each.operators, case.operator) and re.search(each.pattern, text):
            return each
    return None


for path in sorted(Path(__file__).parent.glob("deliberate_*.py")):
    importlib.import_module(f"{__package__}.{path.stem}")
