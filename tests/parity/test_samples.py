"""PyTorch's own samples, for every operator on its list that tallow has."""

import pytest
from samples import record
from samples.judge import disagreements, is_offered, is_refusal, summary

MIN_AGREEMENT = 0.97
OPERATORS = [operator for operator, names in record.catalogue().items() if is_offered(names)]


@pytest.fixture(scope="module")
def verdicts():
    """For each operator, how many cases it has and which of them disagree."""
    runs = ((operator, record.cases_of(operator)) for operator in OPERATORS)
    return {operator: (len(cases), disagreements(cases)) for operator, cases in runs}


@pytest.mark.parametrize("operator", OPERATORS)
def test_every_disagreement_is_deliberate(operator, verdicts):
    count, found = verdicts[operator]
    assert count > 0
    unexplained = [str(each) for each in found if not each.reason]
    assert not unexplained, "\n".join([f"{len(unexplained)} of {count}:", *unexplained[:5]])


def test_nearly_all_cases_agree(verdicts, capsys):
    total = sum(count for count, _ in verdicts.values())
    found = [each for _, own in verdicts.values() for each in own]
    with capsys.disabled():
        print(f"\nPyTorch's samples for {len(OPERATORS)} operators: {summary(total, found)}")
    assert len(OPERATORS) > 400
    assert len(found) <= (1 - MIN_AGREEMENT) * total


def test_complex_samples_agree_or_are_refused():
    """No operator takes a complex tensor for its pairs of reals."""
    agreeing, unexplained = set(), []
    for operator in OPERATORS:
        found = disagreements(cases := record.complex_cases_of(operator))
        unexplained += [str(each) for each in found if not (each.reason or is_refusal(each))]
        if cases and not any(map(is_refusal, found)):
            agreeing.add(operator)
    assert not unexplained, "\n".join(unexplained[:10])
    assert len(agreeing) > 200 and {"mul", "einsum", "fft.irfft2", "linalg.svd"} <= agreeing
