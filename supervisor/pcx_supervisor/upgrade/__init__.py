"""Upgrades, which replace an app's worker and perhaps its code or its data.

A restart, a restore and a rollback are kinds of upgrade. commands.py decides whether to go ahead.
runner.py then takes the steps that steps.py lists, writing each to journal.py first, and
recovery.py ends whatever a failure or a crash cut short.
"""

from pcx_supervisor.upgrade.commands import restart, restore, rollback, upgrade
from pcx_supervisor.upgrade.recovery import clean_up, is_unfinished, recover

__all__ = ["clean_up", "is_unfinished", "recover", "restart", "restore", "rollback", "upgrade"]
