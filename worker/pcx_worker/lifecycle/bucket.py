"""Copies to the app's bucket, after a start, the files that are only in its data folder."""

import threading
import time

import apsw

from pcx_worker.app import App
from pcx_worker.errors import MissingError
from pcx_worker.files.storage import LayeredStore
from pcx_worker.log import log
from pcx_worker.store import paths

RETRY_SECONDS = 60


def copy_to_bucket_soon(app: App) -> None:
    if app.settings.s3.enabled and any((app.data_dir / paths.STORAGE).glob("*/*")):
        threading.Thread(target=_copy, args=(app,), name="bucket", daemon=True).start()


def _copy(app: App) -> None:
    from pcx_worker.backups.contents import named_files

    while True:
        try:
            with app.db.reading() as connection:
                keys = list(named_files(connection))
            if isinstance(files := app.files, LayeredStore):
                log.info("the bucket has every file", copied=files.copy_to_bucket(keys))
            return
        except (OSError, MissingError, apsw.Error) as error:
            log.warning("cannot copy the files in storage to the bucket", error=str(error))
            time.sleep(RETRY_SECONDS)
