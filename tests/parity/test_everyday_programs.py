"""Whole programs report the same under the launcher as under PyTorch."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


def reports_under(launcher, file):
    folders = [str(Path(__file__).parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    subprocess.run([sys.executable, *launcher, "-m", "everyday", file], env=variables, check=True)
    return pickle.loads(file.read_bytes())


def differences(ours, theirs, path):
    if isinstance(theirs, dict | list):
        keys = [[*(x if isinstance(x, dict) else range(len(x)))] for x in (ours, theirs)]
        if type(ours) is not type(theirs) or keys[0] != keys[1]:
            yield f"{path}: {ours}"
            return
        for key in keys[0]:
            yield from differences(ours[key], theirs[key], f"{path}/{key}")
    elif isinstance(theirs, np.ndarray | float):
        floor = 1e-4 * np.abs(np.nan_to_num(theirs)).max(initial=0.1)
        if np.shape(ours) != np.shape(theirs) or not np.allclose(ours, theirs, 0, floor, True):
            yield f"{path}: {ours}, where PyTorch has {theirs}"
    elif ours != theirs:
        yield f"{path}: {ours!r}, where PyTorch has {theirs!r}"


def test_programs_report_what_they_do_under_pytorch(tmp_path):
    theirs = reports_under([], tmp_path / "theirs")
    ours = reports_under(["-m", "tallow", "run"], tmp_path / "ours")
    failures = [report for report in theirs.values() if isinstance(report, str)]
    if failures := failures + list(differences(ours, theirs, "")):
        pytest.fail("\n".join(failures), pytrace=False)
