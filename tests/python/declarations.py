"""The `@python` lines of the public headers, which say what the operator table must cover."""

import re
from dataclasses import dataclass
from pathlib import Path

HEADERS = Path(__file__).resolve().parents[2] / "include" / "tallow"

ENTRY = re.compile(r"/\*\*((?:(?!\*/).)*)\*/\s*TL_API\s+([^;(]*?)(\w+)\s*\(", re.DOTALL)
LINE = re.compile(r"@python ([\w.|]+)\((.*?)\)(?: -> .*| \*/)?$", re.MULTILINE)

# These move handles and state about, and compute nothing.
OTHER_HEADERS = {"autograd.h", "function.h", "graph.h", "hooks.h", "host.h", "host_profiler.h"}
OTHER_FUNCTIONS = {"tl_pin_memory", "tl_rng_state"}


@dataclass(frozen=True)
class Signature:
    function: str  # in C
    names: tuple
    parameters: tuple

    def takes(self, args, kwargs):
        """Whether the number of arguments and the keywords fit."""
        left, keywords, is_positional = len(args), set(kwargs), True
        for parameter in self.parameters:
            name = re.match(r"\*?\w*", parameter)[0]
            if name.startswith("*"):
                left, is_positional = (left if name == "*" else 0), False
            elif is_positional and left:
                left -= 1
            elif name in keywords:
                keywords.remove(name)
            elif "=" not in parameter:
                return False
        return not left and not keywords


def _signatures():
    for header in sorted(HEADERS.glob("*.h")):
        for comment, result, function in ENTRY.findall(header.read_text()):
            computes = re.match("tl_tensor|tl_selection", result) or function.endswith("_step")
            if computes and header.name not in OTHER_HEADERS and function not in OTHER_FUNCTIONS:
                for names, parameters in LINE.findall(comment.rstrip()):
                    yield Signature(function, (*names.split("|"),), (*parameters.split(", "),))


SIGNATURES = list(_signatures())


def full_name(name):
    """In the table, `F` stands for nn.functional."""
    return "nn.functional" + name[1:] if name.startswith("F.") else name


def signatures_of(row, name=None):
    """Those that go by the row's name, or by another, and take its arguments."""
    name = full_name(name or row.name)
    found = [s for s in SIGNATURES if name in s.names and s.takes(row.args, row.kwargs)]
    return [] if row.function else found


def aliases_of(row):
    """The names that are declared together with the row's, whichever overload it means."""
    names = [set(s.names) for s in signatures_of(row)]
    return sorted(set.intersection(*names)) if names else []


def in_place_forms(row):
    """Each way to run the row in place, as a name and extra keywords."""
    name = f"Tensor.{row.name.rpartition('.')[2]}_"
    forms = [(alias, {}) for s in signatures_of(row, name) for alias in s.names]
    if any("inplace=False" in s.parameters for s in signatures_of(row)):
        forms.append((row.name, {"inplace": True}))
    return forms
