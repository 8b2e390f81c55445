import pytest

from support.soak import faults, soak


@pytest.mark.timeout(600)
def test_each_fault_strikes_once_and_nothing_is_lost_damaged_or_leaked(tmp_path, bucket):
    outcome = soak(tmp_path, bucket, seed=1, seconds=0, pace=1)
    assert outcome.problems == []
    assert len(outcome.faults) == len(faults.GENTLE + faults.REPLACING + faults.TO_THE_SUPERVISOR)
    assert outcome.requests["writes"] > 100
