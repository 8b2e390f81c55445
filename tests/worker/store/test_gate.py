import threading

import pytest

from pcx_worker.errors import StartupError
from pcx_worker.store import gate
from pcx_worker.store.errors import DrainTimeoutError, ReadOnlyError
from pcx_worker.store.gate import WriteGate, WriteTicket
from pcx_worker.store.process_locks import writing
from support.worker import wait_for


def test_a_request_that_has_written_may_finish_and_the_lock_waits(db, insert, values, threads):
    with WriteTicket("request"):
        insert(1)
        locking = threads.submit(db.gate.lock)
        wait_for(lambda: db.gate.status()["state"] == "draining")
        insert(2)
        assert not locking.done()
    locking.result()
    assert (db.gate.status()["state"], values()) == ("read_only", [1, 2])


def test_a_request_that_was_turned_away_stays_out_once_the_gate_opens(db, insert, values):
    db.gate.lock()
    with WriteTicket("request") as ticket:
        with pytest.raises(ReadOnlyError):
            insert(1)
        db.gate.unlock()
        with pytest.raises(ReadOnlyError):
            insert(2)
    assert (ticket.turned_away, values()) == (True, [])


def test_a_write_that_may_be_skipped_does_not_turn_its_request_away(db):
    db.gate.lock()
    with WriteTicket("login") as ticket:
        assert not db.gate.try_pass()
    assert not ticket.turned_away


def test_a_thread_of_the_apps_own_waits_up_to_the_limit(db, insert, values, threads):
    db.gate.lock()
    db.gate.wait_seconds = 0.01
    with pytest.raises(ReadOnlyError):
        insert(1)
    db.gate.wait_seconds = 60
    waiting = threads.submit(insert, 2)
    db.gate.unlock()
    waiting.result()
    assert values() == [2]


def test_the_lock_and_the_hold_do_not_lift_each_other(db, tmp_path):
    db.gate.hold()
    db.gate.lock()
    db.gate.release()
    assert not db.gate.is_open
    assert not WriteGate(tmp_path).is_open
    db.gate.hold()
    db.gate.unlock()
    assert not db.gate.is_open
    db.gate.release()
    assert db.gate.is_open


def test_a_drain_that_times_out_lifts_a_hold_but_not_a_lock(db, insert, monkeypatch):
    monkeypatch.setattr(gate, "DRAIN_SECONDS", 0.01)
    with WriteTicket("POST /slow"):
        insert(1)
        with pytest.raises(DrainTimeoutError, match="POST /slow"):
            db.gate.hold()
        assert db.gate.is_open
        with pytest.raises(DrainTimeoutError):
            db.gate.lock()
        assert not db.gate.is_open


def test_a_hold_waits_for_a_command_and_keeps_the_next_one_out(db, tmp_path, threads):
    closed = threading.Event()
    db.gate.subscribe(closed.set)
    with writing(tmp_path):
        holding = threads.submit(db.gate.hold)
        assert closed.wait(60)
        assert not holding.done()
    holding.result()
    with pytest.raises(StartupError, match="being upgraded"), writing(tmp_path, wait_ms=0):
        pass


@pytest.mark.parametrize(
    ("content", "mode"),
    [
        ("{}", 0o600),
        ('{"readOnly": true}', 0o600),
        ('{"readOnly": null, "generation": 1}', 0o600),
        ('{"readOnly": true, "generation": -1}', 0o600),
        ('{"readOnly": true, "generation": 1, "by": "me"}', 0o600),
        ('{"readOnly": true, "generation": 1} {}', 0o600),
        ('{"readOnly": true, "generation": 1}' + " " * 4096, 0o600),
        ('{"readOnly": true, "generation": 1}', 0o644),
    ],
    ids=range(8),
)
def test_a_marker_that_cannot_be_trusted_stops_the_start(tmp_path, content, mode):
    marker = tmp_path / "maintenance.json"
    marker.write_text(content)
    marker.chmod(mode)
    with pytest.raises(StartupError, match=r"maintenance\.json"):
        WriteGate(tmp_path)
