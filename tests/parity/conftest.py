"""These tests hold tallow to PyTorch itself, and so need both: run `make parity`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
