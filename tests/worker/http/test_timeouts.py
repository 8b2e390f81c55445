"""The limits that take too long to wait for, on real sockets under Trio's virtual clock."""

import io
import socket
from contextlib import closing

import pytest
import trio
import trio.testing

from pcx_worker import memory
from pcx_worker.http import connection, listener, requests, unread
from pcx_worker.http.errors import ClientGone, Refused
from pcx_worker.http.protocol import Site
from pcx_worker.http.responses import Responder
from pcx_worker.http.transfers import slowest
from pcx_worker.http.unread import UnreadAnswers
from pcx_worker.routing.messages import Request, Response
from support.deployment import PATIENCE
from support.supervised_worker import raw_request


@pytest.fixture
def clock():
    return trio.testing.MockClock()


@pytest.fixture
def applied():
    """The paths of the requests whose bodies arrived."""
    return []


@pytest.fixture
async def served(clock, nursery, applied, tmp_path, monkeypatch):
    bodies = requests.BodyReader(tmp_path)

    async def app(scope, receive, send):
        request, client = requests.read_head(scope), requests.Client(receive, send)
        try:
            has_arrived = scope[requests.ARRIVED]
            (await bodies.read(client, request, 10**9, has_arrived=has_arrived)).close()
            applied.append(request.path)
            response = Response(body=bytes(50_000_000 if request.path == "/big" else 1))
        except Refused as refused:
            response = refused.refusal.response()
        except ClientGone:
            return
        await Responder().send(response, request.method, client)

    monkeypatch.setattr(listener, "connection_limit", lambda: 3)
    sock = socket.create_server(("127.0.0.1", 0))
    server = listener.Listener(sock, app)
    nursery.start_soon(server.serve)

    async def connect(data=b""):
        stream = await trio.open_tcp_stream(*sock.getsockname())
        await stream.send_all(data)
        await wait_until_quiet()
        return stream

    return server, connect


async def wait_until_quiet():
    await trio.testing.wait_all_tasks_blocked(cushion=0.02)


async def pass_time(clock, seconds):
    clock.jump(seconds)
    await wait_until_quiet()


async def test_a_head_that_trickles_in_does_not_extend_its_deadline(served, clock):
    server, connect = served
    async with await connect(b"GET / HTTP/1.1\r\n") as stream:
        await pass_time(clock, connection.IDLE_SECONDS - 1)
        await stream.send_all(b"Host: x\r\n")
        await wait_until_quiet()
        assert len(server.connections) == 1
        await pass_time(clock, 2)
        assert await stream.receive_some() == b""


async def test_each_answer_renews_a_kept_alive_connection(served, clock):
    _, connect = served
    async with await connect() as stream:
        for _ in range(3):
            await pass_time(clock, connection.IDLE_SECONDS - 1)
            await stream.send_all(raw_request("GET", "/"))
            assert b" 200 " in await stream.receive_some()
        await wait_until_quiet()
        await pass_time(clock, connection.IDLE_SECONDS + 1)
        assert await stream.receive_some() == b""


@pytest.mark.parametrize(("bytes_per_second", "status"), [(1, b" 408 "), (2000, b" 200 ")])
async def test_a_body_may_take_long_but_not_trickle(served, clock, bytes_per_second, status):
    _, connect = served
    piece = bytes(20 * bytes_per_second)
    async with await connect(raw_request("POST", "/", Content_Length=2 * len(piece))) as stream:
        for _ in range(2):
            await pass_time(clock, 20)
            await stream.send_all(piece)
            await wait_until_quiet()
        assert status in await stream.receive_some()


async def test_a_client_that_stops_reading_is_dropped(served, clock):
    server, connect = served
    async with await connect(raw_request("GET", "/big")):
        assert len(server.connections) == 1
        while server.connections:
            await pass_time(clock, unread.STALL_SECONDS + 1)


@pytest.fixture
async def pair(clock):
    """A connection, and how its client reads. Unlike TCP's, its buffer has a fixed size."""
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200_000)

    async def read(size):
        while size:
            size -= len(await reader.recv(size))

    with ours, theirs, trio.socket.from_stdlib_socket(theirs) as reader:
        yield connection.Connection(ours, ("", 0), Site(None), UnreadAnswers(), None, ()), read


async def test_a_client_that_reads_a_small_part_of_the_kernels_buffer_is_kept(pair, clock, nursery):
    sender, read = pair
    nursery.start_soon(sender.write, bytes(10**6))
    for _ in range(4):
        await read(50_000)
        await pass_time(clock, unread.STALL_SECONDS / 2 + 1)
        assert not sender.closed


async def test_parts_of_an_answer_that_need_no_wait_count_for_its_speed(pair, clock, nursery):
    sender, read = pair
    nursery.start_soon(sender.write, bytes(10**6))
    await read(10**6)
    await pass_time(clock, 60)
    for _ in range(100):
        await sender.write(bytes(4096))
        await read(4096)
    nursery.start_soon(sender.write, bytes(10**6))
    await wait_until_quiet()
    assert slowest({sender: sender.awaited_transfer}) == []


async def test_unread_answers_are_dropped_early_until_the_rest_fit(served, clock, monkeypatch):
    server, connect = served
    monkeypatch.setattr(unread, "MAX_UNREAD_BYTES", 60_000_000)
    streams = [await connect(raw_request("GET", "/big")) for _ in range(3)]
    assert len(server.connections) == 3
    for _ in range(4):
        await pass_time(clock, unread.PRESSED_STALL_SECONDS + 1)
    assert len(server.connections) == 2
    for stream in streams:
        await stream.aclose()


async def test_the_client_that_stalled_first_gives_its_room_to_one_that_reads(served, monkeypatch):
    server, connect = served
    monkeypatch.setattr(memory.BUDGET, "total", 60_000_000)
    last = raw_request("GET", "/big", Connection="close")
    async with await connect(raw_request("GET", "/big")), await connect(last) as reader:
        assert sum([len(part) async for part in reader]) > 50_000_000
        await wait_until_quiet()
        assert not server.connections


async def test_a_stalled_client_gives_way_to_a_request_that_waits_for_memory(
    served, clock, monkeypatch
):
    _, connect = served
    monkeypatch.setattr(memory, "BUDGET", budget := memory.Budget())
    monkeypatch.setattr(memory, "WAIT_SECONDS", PATIENCE)
    async with await connect(raw_request("GET", "/big")), trio.open_nursery() as nursery:
        nursery.start_soon(trio.to_thread.run_sync, budget.take, budget.total, 0)
        while not budget.is_awaited:
            await wait_until_quiet()
        for _ in range(3):
            await pass_time(clock, unread.PRESSED_STALL_SECONDS + 1)


async def test_a_stalled_client_gives_way_to_one_that_waits_for_a_connection(served, clock):
    _, connect = served
    stalled = [await connect(raw_request("GET", "/big")) for _ in range(3)]
    async with await connect(raw_request("GET", "/")) as newcomer:
        for _ in range(3):
            await pass_time(clock, unread.PRESSED_STALL_SECONDS + 1)
        assert b" 200 " in await newcomer.receive_some()
    for stream in stalled:
        await stream.aclose()


async def start_upload(connect, path, first_bytes, size=10**6):
    return await connect(raw_request("POST", path, Content_Length=size) + bytes(first_bytes))


async def test_the_body_that_is_slowest_now_gives_way_and_is_not_applied(served, clock, applied):
    _, connect = served
    steady = await start_upload(connect, "/steady", 0, 100_000)
    others = [await start_upload(connect, "/burst", 200_000), await start_upload(connect, "/", 0)]
    for _ in range(2):
        await pass_time(clock, 10)
        await steady.send_all(bytes(20_000))
        await others[1].send_all(bytes(30_000))
        await wait_until_quiet()
    async with await connect(raw_request("GET", "/newcomer")) as newcomer:
        assert b" 200 " in await newcomer.receive_some()
    assert await others[0].receive_some() == b""
    await steady.send_all(bytes(60_000))
    assert b" 200 " in await steady.receive_some()
    assert applied == ["/newcomer", "/steady"]
    for stream in (steady, *others):
        await stream.aclose()


async def test_new_trickles_do_not_push_out_an_older_upload(served, clock, applied):
    _, connect = served
    upload = await start_upload(connect, "/upload", 20_000, 20_001)
    await pass_time(clock, 2)
    trickles = [await start_upload(connect, "/", 1) for _ in range(2)]
    async with await connect(raw_request("GET", "/newcomer")) as newcomer:
        assert applied == []
        await pass_time(clock, 2)
        assert b" 200 " in await newcomer.receive_some()
    await upload.send_all(b"0")
    assert b" 200 " in await upload.receive_some()
    for stream in (upload, *trickles):
        await stream.aclose()


@pytest.mark.parametrize(
    ("start", "end"),
    [
        (b"GET / HTTP/1.1\r\nHost: ", b"\r\n\r\n"),
        (raw_request("POST", "/", Content_Length=2), b"a"),
    ],
)
async def test_trickles_are_read_in_turn_and_other_requests_at_once(
    served, clock, applied, start, end
):
    _, connect = served
    trickle = await connect(start)
    upload = await start_upload(connect, "/upload", 0, 20_001)
    await pass_time(clock, 2)
    for stream, piece in ((trickle, b"a"), (upload, bytes(20_000))):
        await stream.send_all(piece)
        await wait_until_quiet()
    await trickle.send_all(end)
    await upload.send_all(b"a")
    assert b" 200 " in await upload.receive_some()
    await wait_until_quiet()
    assert applied == ["/upload"]
    await pass_time(clock, connection.TRICKLE_TURN_SECONDS)
    assert b" 200 " in await trickle.receive_some()
    for stream in (trickle, upload):
        await stream.aclose()


async def test_an_upload_that_keeps_up_outlasts_a_long_line_of_trickles(served, clock, monkeypatch):
    _, connect = served
    monkeypatch.setattr(connection, "TRICKLE_TURN_SECONDS", 10 * requests.STALL_SECONDS)
    async with await start_upload(connect, "/", 0, 62_000) as upload:
        for seconds, size in ((2, 2000), (15, 30_000), (15, 30_000)):
            await pass_time(clock, seconds)
            await upload.send_all(bytes(size))
            await wait_until_quiet()
        await pass_time(clock, 15)
        assert b" 200 " in await upload.receive_some()


async def test_busy_connections_lose_keep_alive_only_while_somebody_waits(served, clock):
    _, connect = served
    busy = [await connect() for _ in range(3)]
    async with await connect(raw_request("GET", "/")) as newcomer:
        await busy[0].send_all(raw_request("GET", "/"))
        assert b"connection: close" in await busy[0].receive_some()
        await wait_until_quiet()
        await pass_time(clock, listener.RETRY_ACCEPT_SECONDS)
        assert b"connection: close" not in await newcomer.receive_some()
    for stream in busy:
        await stream.aclose()


async def test_a_slow_body_gives_its_room_on_disk_to_a_new_one(served, clock, monkeypatch):
    _, connect = served
    monkeypatch.setattr(requests, "MAX_SPOOLED_BYTES", 150_000)
    async with await start_upload(connect, "/", 200_000) as stalled:
        async with await start_upload(connect, "/", 140_000, 140_000) as early:
            assert b" 503 " in await early.receive_some()
        await pass_time(clock, 10)
        async with await start_upload(connect, "/", 140_000, 140_000) as later:
            assert b" 200 " in await later.receive_some()
        assert b" 408 " in await stalled.receive_some()


async def test_a_small_body_goes_to_disk_when_there_is_little_room_for_it(tmp_path):
    async def receive():
        return {"type": "http.request", "body": bytes(5000)}

    client, request = requests.Client(receive, None), Request("POST", "/")
    for room, is_in_memory in ((5000, True), (4096, False)):
        with closing(
            await requests.BodyReader(tmp_path).read(client, request, 10**6, room)
        ) as body:
            assert (isinstance(body.open(), io.BytesIO), body.read()) == (is_in_memory, bytes(5000))


async def test_at_the_connection_limit_the_longest_idle_one_makes_room(served, clock):
    _, connect = served
    idle = []
    for _ in range(3):
        idle.append(await connect())
        await pass_time(clock, 2)
    async with await connect(raw_request("GET", "/")) as newcomer:
        assert b" 200 " in await newcomer.receive_some()
    assert await idle[0].receive_some() == b""
    await idle[1].send_all(raw_request("GET", "/"))
    assert b" 200 " in await idle[1].receive_some()
    for stream in idle:
        await stream.aclose()
