"""Writes names.pkl.xz into the current folder: every public class and function, and the modes.

A plain pickle names each by the module that defines it, which may be private.
"""

import inspect
import lzma
import pickle
import pkgutil
import sys
from pathlib import Path

import tallow

RECORD = Path(__file__).resolve().parents[1] / "api" / "python.txt"
MODES = {
    "no_grad": tallow.no_grad,
    "enable_grad": tallow.enable_grad,
    "inference_mode": tallow.inference_mode,
    "no inference_mode": lambda: tallow.inference_mode(False),
    "set_grad_enabled": lambda: tallow.set_grad_enabled(False),
    "detect_anomaly": tallow.autograd.detect_anomaly,
    "no detect_anomaly": lambda: tallow.autograd.detect_anomaly(False),
}


def public_names(record):
    """The lines of tests/api/python.txt, without their parameters."""
    return {line.partition("(")[0].split()[0] for line in record.read_text().splitlines() if line}


if __name__ == "__main__":
    record = Path(sys.argv[1] if sys.argv[1:] else RECORD)
    pickles = {}
    for name in sorted(public_names(record)):
        try:
            value = pkgutil.resolve_name(name)
            if inspect.isclass(value) or inspect.isroutine(value):
                pickle.loads(data := pickle.dumps(value, 4))
                pickles[name] = data
        except (pickle.PicklingError, AttributeError, TypeError):
            continue  # no stored file can hold it
    modes = {}
    for name, make in MODES.items():
        with tallow.enable_grad():
            modes[name] = pickle.dumps(make(), 4)
    limits = pickle.dumps([tallow.finfo(tallow.float16), tallow.iinfo(tallow.int8)], 4)
    Path("names.pkl.xz").write_bytes(lzma.compress(pickle.dumps((pickles, modes, limits), 4)))
