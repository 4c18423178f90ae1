import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def root():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def run():
    def run(*command, **options):
        words = [str(word) for word in command]
        return subprocess.run(words, capture_output=True, text=True, timeout=300, **options)

    return run


@pytest.fixture(scope="session")
def succeed(run):
    def succeed(*command, **options):
        result = run(*command, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return succeed
