"""The failures that tallow was made to end, run on the GPU."""

import pytest

import test_founding
from test_founding import *  # noqa: F403

pytestmark = pytest.mark.usefixtures("arrays_go_to_gpu", "layers_go_to_gpu")


@pytest.fixture
def layers_go_to_gpu(monkeypatch):
    load = test_founding.with_parameters
    monkeypatch.setattr(test_founding, "with_parameters", lambda *args: load(*args).cuda())
