"""The maintenance lock, set over HTTP."""

from contextlib import contextmanager

PATH = "/api/context/maintenance"


@contextmanager
def locked(operator):
    """`operator` is an httpx client with a superuser's token."""

    def set_lock(read_only):
        change = {
            "readOnly": read_only,
            "expectedGeneration": operator.get(PATH).json()["generation"],
        }
        operator.put(PATH, json=change).raise_for_status()

    set_lock(True)
    try:
        yield
    finally:
        set_lock(False)
