import json
import threading
from time import perf_counter

import pytest

from pcx_worker.tracing import annotate, record_spans, span
from pcx_worker.tracing.recorder import Recording
from pcx_worker.tracing.trace import cap_sql
from support.traces import make_trace


def names(recording):
    return [name for name, _, _ in recording.spans]


def test_spans_are_kept_in_completion_order_even_when_they_fail():
    with Recording() as recording, pytest.raises(KeyError), span("outer"), span("inner"):
        raise KeyError
    assert names(recording) == ["inner", "outer"]


def test_nothing_reaches_a_recording_from_another_thread_or_after_its_end():
    def work():
        with span("elsewhere"):
            annotate(rows=5)

    with Recording() as recording:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    work()
    assert (recording.spans, recording.rows) == ([], 0)


def test_a_request_keeps_its_first_128_spans():
    with Recording() as recording:
        for number in range(200):
            with span(str(number)):
                pass
        record_spans([("elsewhere", 0, 0)])
    assert names(recording) == [str(number) for number in range(128)]


def test_a_span_timed_elsewhere_is_kept_inside_the_request():
    with Recording() as recording:
        record_spans([("child", recording.started - 5, recording.started + 500)])
    trace = make_trace(1, recording=recording, duration=perf_counter() - recording.started)
    line = json.loads(trace.encode())
    assert line["spans"][0]["offset_ms"] == 0
    assert line["spans"][0]["duration_ms"] <= line["duration_ms"]


def test_sql_is_capped_between_characters():
    assert cap_sql("a" + "é" * 9000) == "a" + "é" * 8191
