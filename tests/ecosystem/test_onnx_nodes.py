"""The C loader on the `onnx` package's own tests of single operators."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx.backend.test.case.node as node_tests
import pytest
from c_loader import UNSUPPORTED, Model, Refusal
from onnx.reference import ReferenceEvaluator

ROOT = Path(__file__).resolve().parents[2]
ROW = re.compile(r'^    \{"(\w+)",\s+\d+,\s+"', re.MULTILINE)
OPERATORS = {
    name for path in ROOT.glob("src/io/onnx/ops/*.c") for name in ROW.findall(path.read_text())
}
MANUAL = (ROOT / "docs/export.md").read_text()

# No runtime is bound to give what these expect. A test of each kind shows why, and what is right.
RANDOM = r"test_bernoulli(_double)?_expanded"
CANCELLING = r"test_logsoftmax_small_log_.+_expanded(_ver18)?"
ROUNDED = r"test_attention_4d_causal_fp16_expanded"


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
    return {case.name: case for case in found if set(operators_in(case.model.graph)) <= OPERATORS}


@pytest.fixture
def load(tmp_path):
    def load(case):
        (tmp_path / "case.onnx").write_bytes(case.model.SerializeToString())
        return Model(tmp_path / "case.onnx")

    return load


def matching(cases, pattern):
    return [case for name, case in cases.items() if re.fullmatch(pattern, name)]


def evaluated(case, inputs):
    """By the package's own evaluator."""
    names = [each.name for each in case.model.graph.input]
    return ReferenceEvaluator(case.model).run(None, dict(zip(names, inputs, strict=True)))[0]


def agree(case, ours, theirs):
    if ours.dtype.kind in "biu":
        return np.array_equal(ours, theirs)
    # As in the package's own runner, bfloat16 may be two units off in the last place.
    rtol = max(case.rtol, 2**-6) if ours.dtype.name == "bfloat16" else case.rtol
    return np.allclose(ours.astype("f8"), theirs.astype("f8"), rtol, case.atol, equal_nan=True)


def passes(case, model):
    for inputs, outputs in case.data_sets:
        for ours, theirs in zip(model(*map(as_array, inputs)), outputs, strict=True):
            theirs = np.asarray(as_array(theirs))
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), case.name
            if not agree(case, ours, theirs):
                return False
    return True


def test_each_case_passes_or_is_refused_at_load_time(cases, load):
    refused, differing, passing = 0, set(), set()
    for case in cases.values():
        try:
            model = load(case)
        except Refusal as error:
            assert error.kind == UNSUPPORTED, f"{case.name}: {error}"
            refused += 1
            continue
        if passes(case, model):
            passing |= set(operators_in(case.model.graph))
        else:
            differing.add(case.name)
    explained = {case.name for case in matching(cases, f"{RANDOM}|{CANCELLING}|{ROUNDED}")}
    assert differing <= explained
    # The package has no cases for these, whose results are random.
    assert {name for name in OPERATORS - passing if "Random" not in name} == set()
    stated = re.search(
        r"([\d,]+)\s+pass,\s+(\d+)\s+are\s+refused\D+(\d+)\s+differ", MANUAL
    ).groups()
    assert stated == (
        f"{len(cases) - refused - len(explained):,}",
        str(refused),
        str(len(explained)),
    )


def test_cases_that_expect_one_random_draw_have_their_graphs_distribution(cases, load):
    draws = 2000
    for case in matching(cases, RANDOM):
        (p,), _ = case.data_sets[0]
        model = load(case)
        # The graph asks whether a uniform number is greater than p.
        mean = np.mean([model(p)[0] for _ in range(draws)], 0)
        np.testing.assert_allclose(mean, 1 - p, atol=6 * 0.5 / draws**0.5)


def test_cases_that_take_the_log_of_a_sum_that_rounds_to_one_miss_in_the_package_too(cases, load):
    for case in matching(cases, CANCELLING):
        inputs, (expected,) = case.data_sets[0]
        theirs = evaluated(case, inputs)
        assert not agree(case, theirs, expected)
        assert agree(case, load(case)(*inputs)[0], theirs)


def test_float16_attention_is_nearer_to_float64_than_the_expected_values_are(cases, load):
    case = cases[ROUNDED]
    inputs, (expected,) = case.data_sets[0]
    exact = evaluated(cases[ROUNDED.removesuffix("_expanded")], [x.astype("f8") for x in inputs])
    ours = load(case)(*inputs)[0]
    assert agree(case, ours, exact)
    assert np.abs(ours - exact).mean() <= np.abs(expected - exact).mean()


def test_the_manual_lists_the_operators():
    table = MANUAL.partition("### Operators")[2].partition("|\n\n")[0] + "|"
    rows = re.findall(r"^\| [^|]+ \| (.+) \|$", table, re.MULTILINE)[2:]
    assert {name for row in rows for name in row.split(", ")} == OPERATORS
