from itertools import product

import pytest

from pcx_supervisor.upgrade.steps import Predecessor, Remedy, Step, plan, remedy


@pytest.mark.parametrize(("predecessor", "installs"), list(product(Predecessor, [False, True])))
def test_data_changes_only_between_a_snapshot_and_the_commit(predecessor, installs):
    steps = plan(predecessor, snapshots=True, installs=installs)
    remedies = [remedy(step, snapshots=True) for step in steps]
    assert remedies == sorted(remedies, key=[Remedy.DROP, Remedy.UNDO, Remedy.FINISH].index)
    assert steps.index(Step.SNAPSHOT) < remedies.index(Remedy.UNDO)
    assert steps[remedies.index(Remedy.UNDO)] is (Step.INSTALL if installs else Step.BOOT)
    assert steps[remedies.index(Remedy.FINISH)] is Step.COMMIT
    assert steps[-1] is Step.ACTIVATE


def test_a_restart_never_puts_data_back():
    assert Remedy.UNDO not in {remedy(step, snapshots=False) for step in Step}
