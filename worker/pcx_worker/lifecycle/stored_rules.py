"""Names, at the start, the stored rules that cannot be compiled.

A rule is checked when it is saved, but data from another server can hold any, and a rule can name
a field that another collection has since lost.
"""

import hashlib
from contextlib import suppress

from pcx_worker import __version__
from pcx_worker.app import App
from pcx_worker.log import log
from pcx_worker.records.schema.checks import broken_rules
from pcx_worker.store import paths
from pcx_worker.values.wire import encode_json


def report_broken_rules(app: App) -> None:
    # The parser is slow to load, so a schema that has passed is not checked again.
    marker = app.data_dir / paths.PRIVATE / paths.RULES_CHECKED
    schema = hashlib.sha256(encode_json(app.sql("SELECT * FROM _collections"))).hexdigest()
    passed = f"{__version__} {schema}".encode()
    with suppress(OSError):
        if marker.read_bytes() == passed:
            return
    broken = {
        f"{collection.name}.{key}": error
        for collection in app.collections.all()
        for key, error in broken_rules(app, collection).items()
    }
    for rule, error in broken.items():
        log.error("a stored rule cannot be compiled, so it refuses", rule=rule, error=str(error))
    if not broken:
        with suppress(OSError):
            marker.write_bytes(passed)
