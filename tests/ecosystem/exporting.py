"""Exporting a model, and running the file in ONNX Runtime and in libtallow-io."""

import tempfile
from types import SimpleNamespace

import c_loader
import numpy as np
import onnx
import onnxruntime

import tallow
from tallow._capture import trees


def session_of(model):
    """`model` is a ModelProto or a path."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def c_session_of(model, session):
    """The C loader, in the guise of `session`."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(model.SerializeToString())
        file.flush()
        loaded = c_loader.Model(file.name)
    return SimpleNamespace(
        get_inputs=session.get_inputs, run=lambda _, feed: loaded(*feed.values())
    )


def assert_runs_alike(session, model, *args, tolerance=1e-4, **kwargs):
    arrays = [x.detach().numpy().copy() for x in trees.leaves((args, kwargs), tallow.Tensor)]
    feed = {each.name: array for each, array in zip(session.get_inputs(), arrays, strict=True)}
    found = session.run(None, feed)
    with tallow.no_grad():
        expected = trees.leaves(model(*args, **kwargs), tallow.Tensor | int | float)
    for ours, theirs in zip(found, expected, strict=True):
        theirs = theirs.detach().numpy() if tallow.is_tensor(theirs) else np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        scale = np.abs(theirs[np.isfinite(theirs)].astype("f8")).max(initial=0)
        error = tolerance if theirs.dtype.kind == "f" else 0
        np.testing.assert_allclose(ours, theirs, rtol=error, atol=error * scale / 10)


def assert_exports(model, shape, *other_shapes, **options):
    """The axes in which the shapes differ are dynamic. Returns the ModelProto."""
    tallow.manual_seed(0)
    axes = [axis for axis, size in enumerate(shape) if any(s[axis] != size for s in other_shapes)]
    if "dynamic_shapes" not in options:
        options["dynamic_axes"] = {"x": axes}
    program = tallow.onnx.export(model, (tallow.randn(shape),), input_names=["x"], **options)
    session = session_of(program.model_proto)
    for each in (shape, *other_shapes):
        assert_runs_alike(session, model, tallow.randn(each))
    from_c = c_session_of(program.model_proto, session)
    assert_runs_alike(from_c, model, tallow.randn((shape, *other_shapes)[-1]))
    return program.model_proto
