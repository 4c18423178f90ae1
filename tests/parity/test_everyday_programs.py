"""Whole programs report the same under the launcher as under PyTorch."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from reports import differences


def reports_under(launcher, file):
    folders = [str(Path(__file__).parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    subprocess.run([sys.executable, *launcher, "-m", "everyday", file], env=variables, check=True)
    return pickle.loads(file.read_bytes())


def test_programs_report_what_they_do_under_pytorch(tmp_path):
    theirs = reports_under([], tmp_path / "theirs")
    ours = reports_under(["-m", "tallow", "run"], tmp_path / "ours")
    failures = [report for report in theirs.values() if isinstance(report, str)]
    if failures := failures + list(differences(ours, theirs, "")):
        pytest.fail("\n".join(failures), pytrace=False)
