import gzip
import inspect
import json
import os

import pytest

import tallow
from tallow import nn
from tallow.profiler import profile, record_function
from tallow.utils.flop_counter import FlopCounterMode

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


def frozen_layers():
    return nn.Sequential(nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16)).eval().requires_grad_(False)


def test_deferred_work_belongs_to_the_block_that_asked_for_it():
    early, first, last, x = *(frozen_layers() for _ in range(3)), tallow.ones(2, 8, 32, 32)
    unread = early(x)
    with profile(with_flops=True) as recording:
        with record_function("asks"):
            y = first(x)
        with record_function("reads"):
            y.relu_(), unread.sum()
        kept = first(x), last(x)
    events = recording.events()
    convs = [event for event in events if event.name == "aten::conv2d"]
    assert [[kernel.name for kernel in event.kernels] for event in convs] == [
        ["conv2d+batch_norm+relu"],
        *[["conv2d+batch_norm"]] * len(kept),
    ]
    assert sum(event.flops for event in events) == 3 * 2 * y.numel() * 8 * 3 * 3
    asks, reads = (event for event in events if event.is_user_annotation)
    duration = convs[0].kernels[0].duration
    assert asks.cpu_time_total == pytest.approx(asks.time_range.elapsed_us() + duration)
    assert reads.cpu_time_total == pytest.approx(reads.time_range.elapsed_us() - duration)
    roots = [event for event in events if not event.cpu_parent]
    assert events.self_cpu_time_total == pytest.approx(sum(e.cpu_time_total for e in roots))


def test_labels_stay_text_and_may_end_in_any_order(tmp_path):
    handler = tallow.profiler.tensorboard_trace_handler(tmp_path / "logs", use_gzip=True)
    name = ODD_NAME + "\0é</script>"
    with profile(on_trace_ready=handler, record_shapes=True) as recording:
        recording.add_metadata(name, name)
        outer, inner = record_function(name).__enter__(), record_function("inner").__enter__()
        outer.__exit__()
        inner.__exit__()
        tallow.ones(3).add_(1)[[0]]
    (path,) = (tmp_path / "logs").glob("*.pt.trace.json.gz")
    trace = json.loads(gzip.decompress(path.read_bytes()))
    events = {event["name"]: event for event in trace["traceEvents"]}
    assert trace[name] == name and events[name]["cat"] == "user_annotation"
    assert events["aten::add_"]["args"]["Input Dims"][0] == [3]
    assert events["ones"]["args"]["module"] == ""
    first, second = recording.events()[:2]
    both = second.time_range.end - first.time_range.start
    assert first.self_cpu_time_total + second.self_cpu_time_total == pytest.approx(both)
    table = recording.key_averages().table(row_limit=1)
    assert len(table.splitlines()) == 6


def test_events_can_carry_their_line_and_module(tmp_path):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    with tallow.autograd.profiler.profile(with_stack=True, with_modules=True) as recording:
        model(tallow.ones(2))
    rows = [row for row in recording.key_averages(group_by_stack_n=5) if row.key == "aten::linear"]
    assert [row.module for row in rows] == ["0", "1"]
    assert __file__ in rows[0].stack[0]
    recording.export_stacks(tmp_path / "stacks")
    assert "\naten::linear;File_" in "\n" + (tmp_path / "stacks").read_text()


def test_what_is_not_measured_says_so(sealed):
    with pytest.warns(UserWarning, match="no XPU device"):
        profile(activities=[tallow.profiler.ProfilerActivity.XPU])
    with profile(profile_memory=True) as recording:
        tallow.ones(3, device=sealed)
    (row,) = recording.key_averages()
    assert 0 < row.device_time_total <= row.cpu_time_total
    assert "GPU's memory was not measured" in recording.key_averages().table("cuda_time_total")
    with pytest.raises(NotImplementedError, match="GPU's memory"):
        row.device_memory_usage  # noqa: B018
    with pytest.raises(NotImplementedError, match="export_memory_timeline"):
        recording.export_memory_timeline("unwritten")


def test_flop_counters_nest_and_count_a_result_that_is_never_read():
    model, x = frozen_layers(), tallow.ones(2, 8, 32, 32)
    with FlopCounterMode(display=False) as outer:
        y = model(x)
        with FlopCounterMode(display=False) as inner:
            y.sum()
            model(x)
    assert outer.get_total_flops() == 2 * inner.get_total_flops() == 4 * y.numel() * 8 * 3 * 3


def test_each_gradient_of_a_grouped_convolution_costs_what_it_does(capsys):
    conv, x = nn.Conv2d(4, 4, 3, groups=4), tallow.ones(1, 4, 7, 7, requires_grad=True)
    with FlopCounterMode() as counter:
        conv(x).sum().backward()
    counts = {"aten.convolution": 1800, "aten.convolution_backward": 3600}
    assert counter.get_flop_counts() == {"Global": counts, "Conv2d": counts}
    assert "5400.000" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_go_on_recording():
    with profile():
        if (child := os.fork()) == 0:
            try:
                with profile():
                    os._exit(0)
            finally:
                os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_what_numpy_computes_has_an_event():
    x = tallow.randn(4, 4)
    with profile() as recording:
        tallow.fft.rfft(x), tallow.linalg.svd(x)
    outermost = [event.name for event in recording.events() if not event.cpu_parent]
    assert outermost == ["aten::fft_rfft", "aten::linalg_svd"]
