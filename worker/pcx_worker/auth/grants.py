"""Gives an app its grants."""

from pcx_worker.access.grants import Grants
from pcx_worker.app import App

_KEY = "pcx.grants"


def grants_of(app: App) -> Grants:
    """The app's grants. From the first call on, they follow the changes of its accounts."""
    if _KEY not in app.store:
        app.store[_KEY] = Grants(app, app.data_dir)
        app.write_listeners.append(app.store[_KEY].follow_account)
    grants: Grants = app.store[_KEY]
    return grants
