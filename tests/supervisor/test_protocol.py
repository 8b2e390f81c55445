import pytest

from pcx_supervisor import protocol
from pcx_supervisor.errors import WorkerError


def test_a_newer_workers_unknown_keys_are_ignored():
    writer = {"name": "hook", "seconds": 2, "thread": 7}
    probe = protocol.read(protocol.Probe, {"idleMs": 5, "writer": writer, "mood": "fine"})
    assert (probe.idle_ms, probe.writer) == (5, protocol.Activity("hook", 2))


def test_an_older_workers_missing_keys_take_their_defaults():
    start = protocol.read(protocol.StartEvent, {"event": "ready"})
    assert (start.adopted, start.locked) == (False, False)
    assert protocol.read(protocol.Probe, {}).wal_bytes is None


def test_a_value_of_the_wrong_type_is_named():
    with pytest.raises(WorkerError, match=r"makes no sense.*idleMs"):
        protocol.read(protocol.Probe, {"idleMs": "long"})
