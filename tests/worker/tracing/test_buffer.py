from pcx_worker.tracing.buffer import TraceBuffer
from support.traces import make_trace

MIB = 1 << 20


def fill(buffer, traces):
    for trace in traces:
        buffer.add(trace, "key")
    return [bool(buffer.get(trace.request_id, trace.user_id, "key")) for trace in traces]


def test_only_the_same_account_with_the_same_token_key_finds_a_trace():
    buffer, trace = TraceBuffer(MIB), make_trace(1)
    buffer.add(trace, "key")
    assert buffer.get(trace.request_id, "alice", "key") is trace
    assert buffer.get(trace.request_id, "bob", "key") is None
    assert buffer.get(trace.request_id, "alice", "rotated") is None


def test_a_trace_expires_after_two_minutes():
    now = 0
    buffer, trace = TraceBuffer(MIB, clock=lambda: now), make_trace(1)
    buffer.add(trace, "key")
    now = 119
    assert buffer.get(trace.request_id, "alice", "key")
    now = 121
    assert buffer.get(trace.request_id, "alice", "key") is None


def test_a_busy_account_evicts_only_its_own_oldest_traces():
    traces = [make_trace(0, user_id="bob"), *(make_trace(number) for number in range(1, 101))]
    assert fill(TraceBuffer(MIB), traces) == [True] + [False] * 36 + [True] * 64


def test_the_buffer_holds_1024_traces_in_all():
    traces = [make_trace(number, user_id=str(number)) for number in range(1030)]
    assert fill(TraceBuffer(MIB), traces) == [False] * 6 + [True] * 1024


def test_bytes_are_bounded_for_each_account_and_in_all():
    sql = "x" * 16384
    one_account = fill(TraceBuffer(16 * MIB), [make_trace(n, sql=sql) for n in range(64)])
    many = fill(TraceBuffer(MIB), [make_trace(n, sql=sql, user_id=str(n)) for n in range(100)])
    for kept in (one_account, many):
        assert kept == sorted(kept)
        assert 60 <= sum(kept) < 64
