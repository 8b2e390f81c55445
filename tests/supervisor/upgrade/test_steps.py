from itertools import product

import pytest

from pcx_supervisor.upgrade.steps import OldWorker, Remedy, Step, plan, remedy


@pytest.mark.parametrize(("old_worker", "installs"), list(product(OldWorker, [False, True])))
def test_data_changes_only_between_the_backup_and_the_commit(old_worker, installs):
    steps = plan(old_worker, backs_up=True, installs=installs)
    remedies = [remedy(step, backs_up=True) for step in steps]
    assert remedies == sorted(remedies, key=[Remedy.DROP, Remedy.UNDO, Remedy.FINISH].index)
    assert steps.index(Step.BACK_UP) < remedies.index(Remedy.UNDO)
    assert steps[remedies.index(Remedy.UNDO)] is (Step.INSTALL if installs else Step.BOOT)
    assert steps[remedies.index(Remedy.FINISH)] is Step.COMMIT
    assert steps[-1] is Step.ACTIVATE


def test_a_restart_never_puts_data_back():
    assert Remedy.UNDO not in {remedy(step, backs_up=False) for step in Step}
