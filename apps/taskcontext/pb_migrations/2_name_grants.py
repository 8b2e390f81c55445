"""Each audit entry names the grant that made its write."""

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c


def up(app: App) -> None:
    c.add_grant_to_audit_log(app)


def down(app: App) -> None:
    c.remove_grant_from_audit_log(app)
