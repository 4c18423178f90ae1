"""Runs chosen operators on PyTorch's samples, and lists where tallow disagrees."""

import argparse
import collections
import fnmatch
import functools
import importlib
import importlib.metadata
import os
import pickle
import sys
import zlib
from pathlib import Path

from .judge import disagreements, is_offered, is_refusal, summary


@functools.cache
def cache_folder():
    sources = b"".join(Path(__file__).with_name(f).read_bytes() for f in ("case.py", "record.py"))
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = (
        root / "tallow" / f"samples-{importlib.metadata.version('torch')}-{zlib.crc32(sources)}"
    )
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached(function, *args):
    """Calls a function of `record`, which is slow to import, unless its result was kept."""
    path = cache_folder() / "-".join((function, *args))
    if not path.exists():
        value = getattr(importlib.import_module(f"{__package__}.record"), function)(*args)
        unfinished = path.with_name(f"{os.getpid()}.part")
        unfinished.write_bytes(pickle.dumps(value))
        unfinished.replace(path)
    return pickle.loads(path.read_bytes())


def is_chosen(operator, patterns):
    """A name stands for its variants too, as `max` does for `max.binary`."""
    patterns = [pattern.replace("F.", "nn.functional.") for pattern in patterns]
    return any(fnmatch.fnmatchcase(operator, p + end) for p in patterns for end in ("", ".*"))


def main():
    parser = argparse.ArgumentParser(prog="python -m samples", description=__doc__)
    parser.add_argument("operators", nargs="*", default=["*"], help="such as sum or 'F.conv*'")
    parser.add_argument("-n", type=int, default=3, help="disagreements to show for each operator")
    parser.add_argument("--deliberate", action="store_true", help="show the deliberate ones too")
    parser.add_argument("--lacking", action="store_true", help="list the operators tallow lacks")
    parser.add_argument("--complex", action="store_true", help="run the complex samples instead")
    options = parser.parse_args()

    chosen = {k: v for k, v in cached("catalogue").items() if is_chosen(k, options.operators)}
    offered = [operator for operator, names in chosen.items() if is_offered(names)]
    if options.lacking:
        print(*(operator for operator in chosen if operator not in offered))
        return
    total, found = 0, []
    for operator in offered:
        cases = cached("complex_cases_of" if options.complex else "cases_of", operator)
        own = [each for each in disagreements(cases) if not (options.complex and is_refusal(each))]
        total, found = total + len(cases), found + own
        if shown := [each for each in own if options.deliberate or not each.reason]:
            forms = collections.Counter(each.case.form for each in shown)
            print(f"== {operator}: {len(shown)} of {len(cases)}, {dict(forms)}")
            unlike = {each.complaint[:40]: each for each in shown}
            print(*list(unlike.values())[: options.n], sep="\n", flush=True)
    print(
        f"{len(offered)} operators, {len(chosen) - len(offered)} lacking: {summary(total, found)}"
    )
    sys.exit(any(each.reason is None for each in found))


main()
