"""Every row of the operator table is either exported faithfully, or refused."""

import sys
import warnings
from pathlib import Path

import pytest
from exporting import assert_runs_alike, c_session_of, session_of

import tallow

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
from operators import ROWS
from operators.row import Holds

# ONNX leaves these to the runtime: a NaN among the values to compare, and the mean of nothing.
ORDERING = ("max", "min", "amax", "amin", "argmax", "argmin", "median")


# What ONNX or a trace lacks. Any other complaint of ONNX's checker is a fault.
REFUSALS = ("cannot export", "trace cannot hold", "after their update", "type: tensor(int64)")


def is_left_to_the_runtime(row, tensors):
    return (row.name in ORDERING and tensors[0].isnan().any()) or (
        row.name == "mean" and not tensors[0].numel()
    )


@pytest.mark.parametrize(
    ("dtype", "opset", "is_dynamic", "least"),
    [("float32", 20, False, 700), ("float32", 13, True, 660), ("int64", 18, False, 185)],
)
def test_rows(dtype, opset, is_dynamic, least):
    exported, wrong = 0, {}
    for row in ROWS:
        if dtype not in row.dtypes or not row.data or isinstance(row.expected, Holds):
            continue
        tensors = [each.detach() for each in row.tensors(tallow, dtype)]
        if is_left_to_the_runtime(row, tensors):
            continue

        def model(*tensors, row=row):
            return row.run(tallow, tensors)

        shapes = [[tallow.export.Dim.AUTO] * x.ndim for x in tensors] if is_dynamic else None
        try:
            with warnings.catch_warnings(action="error", category=tallow.jit.TracerWarning):
                program = tallow.onnx.export(
                    model, tuple(tensors), opset_version=opset, dynamic_shapes=shapes
                )
            session = session_of(program.model_proto)
            if is_dynamic and row.name != "bucketize":  # whose boundaries must be in order
                assert_runs_at_twice_the_size(session, model, tensors)
            assert_runs_alike(session, model, *tensors)
            assert_runs_alike(c_session_of(program.model_proto, session), model, *tensors)
            exported += 1
        except tallow.onnx.OnnxExporterError as error:
            if not any(reason in str(error) for reason in REFUSALS):
                wrong[row.id] = str(error)[:250]
        except Exception as error:
            wrong[row.id] = " ".join(repr(error).split())[:250]
    assert not wrong, "\n".join(f"{name}: {error}" for name, error in wrong.items())
    assert exported >= least


def assert_runs_at_twice_the_size(session, model, tensors):
    def doubled(tensor, shape):
        result = tensor.repeat([1 + isinstance(size, str) for size in shape]).clone()
        if result.is_floating_point():  # without ties
            result *= 1 - tallow.rand(result.shape) / 64
        return result

    larger = [doubled(x, info.shape) for x, info in zip(tensors, session.get_inputs(), strict=True)]
    try:
        model(*(each.clone() for each in larger))
    except (RuntimeError, ValueError, IndexError):
        return
    assert_runs_alike(session, model, *larger)
