"""Backups on request and on a schedule. The app's own worker does the work, as the app's user."""

from pcx_supervisor.backups.commands import backup, list_backups, serve_request
from pcx_supervisor.backups.scheduling import schedule

__all__ = ["backup", "list_backups", "schedule", "serve_request"]
