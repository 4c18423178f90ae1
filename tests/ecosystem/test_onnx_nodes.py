"""The C loader on the `onnx` package's own tests of single operators."""

import collections
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test.case.node as node_tests
import pytest
from c_loader import UNSUPPORTED, Model, Refusal

ROOT = Path(__file__).resolve().parents[2]
ROW = re.compile(r'^    \{"(\w+)",\s+\d+,\s+"', re.MULTILINE)
OPERATORS = {
    name for path in ROOT.glob("src/io/onnx/ops/*.c") for name in ROW.findall(path.read_text())
}
MANUAL = (ROOT / "docs/export.md").read_text()

# These spell an operator out in others, and expect the package's own random numbers, or more digits
# than are left when each step rounds to its dtype.
UNREACHABLE = re.compile(
    r"test_(bernoulli(_double)?|logsoftmax_small_log_.*|attention_4d_causal_fp16)_expanded"
)


def operators_in(graph):
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from operators_in(attribute.g)


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        found = node_tests.collect_testcases()
    found = [case for case in found if not UNREACHABLE.match(case.name)]
    return [case for case in found if set(operators_in(case.model.graph)) <= OPERATORS]


def check(case, path):
    path.write_bytes(case.model.SerializeToString())
    model = Model(path)
    for inputs, outputs in case.data_sets:
        for ours, theirs in zip(model(*map(as_array, inputs)), outputs, strict=True):
            theirs = np.asarray(as_array(theirs))
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
            if ours.dtype.kind in "biu":
                np.testing.assert_array_equal(ours, theirs)
                continue
            # As in the package's own runner, bfloat16 may be two units off in the last place.
            rtol = max(case.rtol, 2**-6) if ours.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(ours.astype("f8"), theirs.astype("f8"), rtol, case.atol)


def test_each_case_passes_or_is_refused_as_unsupported(cases, tmp_path):
    outcomes, wrong, passing = collections.Counter(), {}, set()
    for case in cases:
        try:
            check(case, tmp_path / "case.onnx")
            outcomes["pass"] += 1
            passing |= set(operators_in(case.model.graph))
        except (Refusal, AssertionError) as error:
            if getattr(error, "kind", None) != UNSUPPORTED:
                wrong[case.name] = str(error)
            outcomes["refused"] += 1
    assert not wrong, "\n".join(f"{name}: {error}" for name, error in wrong.items())
    # The package has no cases for these, whose results are random.
    assert {name for name in OPERATORS - passing if "Random" not in name} == set()
    stated = re.search(r"([\d,]+)\s+pass,\s+([\d,]+)\s+are\s+refused", MANUAL).groups()
    assert stated == (f"{outcomes['pass']:,}", f"{outcomes['refused']:,}")


def test_the_manual_lists_the_operators():
    table = MANUAL.partition("### Operators")[2].partition("\n#")[0]
    rows = re.findall(r"^\| [^|]+ \| (.+) \|$", table, re.MULTILINE)[2:]
    assert {name for row in rows for name in row.split(", ")} == OPERATORS
