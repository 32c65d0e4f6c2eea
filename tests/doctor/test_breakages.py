"""The quick part of `scripts/try doctor`."""

import sys

import breakages
import pytest

CASES = breakages.cases()


def test_there_are_enough_cases_of_each_cause():
    causes = [case.cause for case in CASES.values()]
    assert len(causes) >= 30 and min(map(causes.count, causes)) >= 3


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cases are Linux's")
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.quick])
def test_the_first_fix_makes_the_program_work(name, tmp_path):
    outcome = breakages.attempt(CASES[name], tmp_path / name, tmp_path)
    assert (outcome.cause, outcome.works) == (CASES[name].cause, True), outcome
