"""Placeholders and PyTorch's addresses. Standing in changes a process, so they get their own."""

from pathlib import Path


def test_the_cases_pass_under_the_launcher(run_python):
    cases = Path(__file__).with_name("as_torch") / "placeholder_cases.py"
    options = ["-q", "--noconftest", "-p", "no:cacheprovider"]
    result = run_python("-m", "tallow", "run", "-m", "pytest", *options, str(cases))
    assert result.returncode == 0, result.stdout + result.stderr
