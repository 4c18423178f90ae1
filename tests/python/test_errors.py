"""What a failure in backward says, and what it leaves behind."""

import gc
import inspect
import os
import re
import subprocess
import sys
import traceback
import weakref

import pytest

import tallow
from arrays import leaf
from tallow import nn
from tallow.autograd import Function, detect_anomaly, grad, set_detect_anomaly
from tallow.autograd.graph import saved_tensors_hooks, to_dot
from tallow.utils.checkpoint import checkpoint


def site(marker):
    """How a traceback shows the line of the calling test that ends in `# marker`."""
    lines, first = inspect.getsourcelines(inspect.currentframe().f_back.f_code)
    ((number, line),) = (
        (first + i, line.strip()) for i, line in enumerate(lines) if line.endswith(f"# {marker}\n")
    )
    return rf'File "{re.escape(__file__)}", line {number}, in \S+\n    {re.escape(line)}'


def report_of(call, kind=RuntimeError):
    """The end of the traceback: the exception and its notes, without any frames."""
    with pytest.raises(kind) as caught:
        call()
    text = "".join(traceback.format_exception_only(caught.value))
    assert os.path.dirname(tallow.__file__) not in text
    return text


class Failing(Function):
    @staticmethod
    def forward(ctx, x, error):
        ctx.error = error
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        raise ctx.error


class Unusual(Exception):
    def __init__(self):
        super().__init__("takes no arguments")


@pytest.mark.parametrize("kind", [ValueError, Unusual, KeyboardInterrupt, StopIteration])
@pytest.mark.parametrize("run", [tallow.autograd.backward, lambda y: grad(y, y.source)])
def test_an_exception_from_a_custom_backward_arrives_as_the_same_object(kind, run):
    x, error = leaf([1, 2]), kind()
    loss = Failing.apply(x * 2, error).sum()
    loss.source = x
    with pytest.raises(kind) as caught:
        run(loss)
    assert caught.value is error and error.__context__ is None
    *_, (last, _) = traceback.walk_tb(error.__traceback__)
    assert last.f_code is Failing.backward.__code__
    assert x.grad is None and tallow.is_grad_enabled()
    assert grad((x * x).sum(), x)[0].tolist() == [2, 4]


def test_an_exception_from_a_hook_keeps_its_frames_and_its_cause():
    def hook(gradient):
        raise KeyError("outer") from IndexError("inner")

    y = leaf(1) * 2  # made
    y.register_hook(hook)
    with pytest.raises(KeyError) as caught:
        y.backward()
    assert caught.traceback[-1].name == "hook" and isinstance(caught.value.__cause__, IndexError)
    assert re.search(site("made"), *caught.value.__notes__)


def test_the_note_has_the_node_its_layouts_and_the_forward_line():
    y = Failing.apply(leaf([[1, 2, 3], [4, 5, 6]]).t(), ValueError("bad"))  # made
    report = report_of(y.sum().backward, ValueError)
    assert report.startswith("ValueError: bad\n") and "FailingBackward" in report
    assert "float64 [3, 2] with strides [1, 3]" in report
    assert "its gradient: float64 [3, 2] with strides [0, 0]" in report
    assert re.search(site("made"), report)


def test_the_note_names_the_users_line_and_the_module_for_a_built_in_layer():
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv2 = nn.Conv2d(1, 1, 1)

        def forward(self, x):
            return self.conv2(x)  # made

    model = nn.Sequential()
    model.add_module("layer1", nn.Sequential(Block()))
    loss = model(tallow.ones(1, 1, 2, 2, requires_grad=True)).sum()
    model.layer1[0].conv2.weight.detach().mul_(2)
    assert re.search(site("made") + "\n  in module layer1.0.conv2", report_of(loss.backward))


def test_an_overwritten_tensor_names_the_line_that_saved_it_and_the_line_that_wrote():
    y = leaf([[1, 2], [3, 4]]).exp()  # saved
    corner = y.t()[0].detach()
    corner[1:] += 1  # wrote
    report = report_of(y.sum().backward)
    assert re.search(f"(?s)saved at\n  {site('saved')}.*overwritten.*{site('wrote')}", report)


def test_a_second_backward_names_the_first():
    y = leaf(1).exp()
    y.backward()  # first
    assert re.search(f"first backward.*\n  {site('first')}", report_of(y.backward))


def test_a_node_made_during_backward_leads_back_to_the_forward_line():
    x = leaf([1, 2]) * 1
    y = x.sin()  # forward
    (slope,) = grad(y.sum(), x, create_graph=True)
    x.add_(1)
    report = report_of(slope.sum().backward)
    assert re.search(f"backward pass of SinBackward0.*\n  {site('forward')}", report)


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_failure_inside_a_checkpoint_names_its_line(reentrant):
    def block(x):
        return Failing.apply(x, ValueError())  # made

    y = checkpoint(block, leaf(1), use_reentrant=reentrant)
    assert re.search(site("made"), report_of(y.backward, ValueError))


def test_code_without_source_still_has_a_file_and_a_line():
    y = eval(compile("\n\nx.exp()", "<made up>", "eval"), {"x": leaf(1)})
    assert y.grad_fn.origin == '  File "<made up>", line 3, in <module>'


def test_an_exception_raised_twice_gets_its_note_once():
    error = ValueError()
    for _ in range(2):
        report_of(Failing.apply(leaf(1), error).backward, ValueError)
    assert len(error.__notes__) == 1


@pytest.mark.parametrize(("weight", "word"), [(0.0, "nan"), (1.0, "inf")])
def test_detect_anomaly_names_the_first_node_that_makes_nan_or_inf(weight, word):
    def loss():
        root = (leaf([0, 1]) * 2).sqrt()  # made
        return (root * weight).sum()

    loss().backward()
    recorded_outside = loss()
    with detect_anomaly():
        report = report_of(recorded_outside.backward)
    assert f"SqrtBackward0 returned {word}" in report and re.search(site("made"), report)
    assert not tallow.is_anomaly_enabled()


def test_set_detect_anomaly_is_a_function_and_a_block():
    set_detect_anomaly(True)
    try:
        with set_detect_anomaly(True, check_nan=False):
            leaf(0).sqrt().backward()
        report_of(leaf(0).sqrt().backward)
    finally:
        set_detect_anomaly(False)


def test_a_hook_that_changes_modes_and_fails_does_not_leave_them_changed():
    def hook(gradient):
        tallow.set_grad_enabled(True)
        tallow.inference_mode().__enter__()
        raise ValueError

    y = leaf(1) * 2
    y.register_hook(hook)
    with tallow.no_grad():
        report_of(lambda: y.backward(create_graph=True), ValueError)
        assert not tallow.is_grad_enabled() and not tallow.is_inference_mode_enabled()


def test_a_failure_leaks_neither_memory_nor_the_exception():
    def fail():
        x = tallow.ones(1 << 18, requires_grad=True)
        with saved_tensors_hooks(lambda t: t, lambda t: t):
            loss = (Failing.apply(x.exp(), Unusual).sin() * x).sum()
        try:
            loss.backward()
        except Unusual as error:
            return weakref.ref(error)

    gc.collect()
    before = tallow.cpu.memory_allocated()
    assert fail()() is None
    assert tallow.cpu.memory_allocated() == before


def test_origins_keep_no_frame_local_or_module_alive():
    class Local:
        pass

    def forward():
        local, model = Local(), nn.Sequential(nn.BatchNorm1d(2))
        y = model(tallow.randn(3, 2))
        return y, model[0].running_mean, [weakref.ref(each) for each in (local, model, model[0])]

    gc.disable()
    try:
        y, statistics, watches = forward()
        assert [watch() for watch in watches] == [None] * 3
    finally:
        gc.enable()
    assert "y = model(tallow.randn(3, 2))" in y.grad_fn.origin and statistics._version > 0


@pytest.mark.parametrize("setting", ["0", "1"])
def test_the_native_stack_is_shown_on_request(setting):
    program = "import tallow; tallow.ones(2) + tallow.ones(3)"
    environment = os.environ | {"TALLOW_SHOW_C_STACKTRACES": setting}
    result = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert "RuntimeError: add:" in result.stderr
    assert ("Native stack" in result.stderr) == (setting == "1")


def test_the_picture_has_shapes_origins_and_the_failing_node():
    x = leaf([[1, 2, 3]])
    loss = Failing.apply(x.exp(), ValueError()).sum()
    before = to_dot(loss, {"weight": x})
    assert before.startswith("digraph") and before.count("->") == 3
    assert "weight" in before and "[1, 3]" in before and "test_errors.py" in before
    report_of(loss.backward, ValueError)
    (changed,) = set(to_dot(loss, {"weight": x}).splitlines()) - set(before.splitlines())
    assert "FailingBackward" in changed


def test_users_names_stay_text_in_the_picture():
    def structure(name):
        x = leaf(1)
        y = type(name, (Failing,), {}).apply(x, None)
        dot = to_dot(y, {name: x})
        assert "MARK" in dot
        return re.sub(r'"(?:[^"\\\n]|\\.)*"', "text", dot)

    assert structure('MARK"]; a -> b [label=<c>\n\\') == structure("MARK")
