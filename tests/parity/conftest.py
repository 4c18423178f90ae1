"""These tests hold tallow to PyTorch itself, and so need both: run `make parity`."""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

# PyTorch's threads would spin between its calls, on the cores that other tests need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
