import inspect
import json

import pytest

import tallow
from tallow import nn
from tallow.profiler import profile

ODD_NAME = 'a "quoted\\\n name'


@pytest.fixture(scope="module")
def recorded():
    model = nn.Sequential(nn.Conv2d(3, 8, 3, bias=False))
    model.add_module(ODD_NAME, nn.ReLU())
    x = tallow.randn(2, 3, 10, 10)
    with profile() as recording:
        line = inspect.currentframe().f_lineno + 1
        y = model(x)
        y.sum().backward()
    return recording, line


def calls_by_label(table):
    rows = [row.split(maxsplit=6) for row in table.split("\n")[1:-1]]
    return {row[6]: int(row[2]) for row in rows}


def test_backward_work_is_credited_to_the_forward_module_and_line(recorded):
    recording, line = recorded
    operators = calls_by_label(recording.table())
    assert operators["conv2d"] == operators["ConvolutionBackward0"] == 1
    assert calls_by_label(recording.table("module"))["0"] == 2
    lines = calls_by_label(recording.table("line"))
    assert lines[f'File "{__file__}", line {line}, in recorded'] == 4


def test_a_row_limit_keeps_the_total(recorded):
    rows = calls_by_label(recorded[0].table(row_limit=1))
    everything = calls_by_label(recorded[0].table(row_limit=-1))
    assert len(rows) == 2
    assert 2 * rows["(all kernels)"] == sum(everything.values())


def test_the_trace_is_json_with_flops_and_names_as_text(recorded, tmp_path):
    recorded[0].export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    calls = {event["name"]: event for event in events if event["ph"] == "X"}
    assert calls["conv2d"]["args"]["flops"] == 2 * (2 * 8 * 8 * 8) * (3 * 3 * 3)
    assert calls["ReluBackward0"]["args"]["module"] == ODD_NAME
    assert calls["ReluBackward0"]["ts"] >= calls["conv2d"]["ts"] + calls["conv2d"]["dur"]


def test_misuse_is_refused_and_the_next_recording_works():
    with profile() as outer:
        with pytest.raises(RuntimeError, match="already running"), profile():
            pass
        with pytest.raises(RuntimeError, match="only after"):
            outer.table()
    with pytest.raises(ValueError, match="'colour'"):
        outer.table("colour")
    with profile() as again:
        tallow.ones(3)
    assert calls_by_label(again.table()) == {"ones": 1, "(all kernels)": 1}
