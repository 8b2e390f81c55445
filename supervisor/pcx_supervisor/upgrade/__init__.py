"""Replacing an app's worker, and with it perhaps its code or its data.

commands.py decides whether to go ahead. transition.py then takes the steps that steps.py lists,
writing each to journal.py first, and recovery.py ends whatever a failure or a crash cut short.
"""

from pcx_supervisor.upgrade.commands import restart, restore, rollback, upgrade
from pcx_supervisor.upgrade.recovery import recover

__all__ = ["recover", "restart", "restore", "rollback", "upgrade"]
