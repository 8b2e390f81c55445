"""Whatever one connection does, the others are served."""

import json
import random
import socket
import struct
from contextlib import ExitStack

import pytest

from support.deployment import eventually
from support.lifecycle_app import NOTES, titles, upload
from support.supervised_worker import raw_request, read_to_end, status_of

CHUNKED = {"Content_Length": None, "Transfer_Encoding": "chunked"}


def chunks(*parts):
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (*parts, b""))


@pytest.mark.parametrize("size", [0, 10, 128 * 1024 + 1, 1_000_000])
def test_a_body_up_to_the_limit_arrives_whole(supervised, size):
    assert supervised.http.post("/size", content=bytes(size)).json() == size
    assert supervised.http.post("/size", content=iter([bytes(size)])).json() == size


def test_a_body_past_the_limit_is_refused_and_the_client_gets_to_read_why(supervised):
    for content in (bytes(5_000_000), iter([bytes(100_000)] * 50)):
        answer = supervised.http.post(
            "/size", content=content, headers={"Origin": "https://a.example"}
        )
        assert answer.status_code == 413
        assert answer.json()["message"] == (
            "Request entity too large: more than 1000000 bytes (the route's body limit)."
        )
        assert "access-control-allow-origin" in answer.headers
        assert answer.headers["connection"] == "close"


def test_a_declared_size_is_refused_before_the_body_is_sent(supervised):
    with supervised.connect(raw_request("POST", "/size", Content_Length=10**15)) as sock:
        assert status_of(sock) == 413


def test_half_a_body_writes_nothing(supervised):
    body = json.dumps({"title": "half"}).encode()
    with supervised.connect(raw_request("POST", NOTES, body, Content_Length=len(body) + 1)):
        supervised.until(inFlight=1)
    supervised.until(inFlight=0)
    assert "half" not in titles(supervised.data)


def test_a_client_that_leaves_does_not_cut_its_write_in_half(supervised):
    with supervised.connect(raw_request("POST", "/twice/left")):
        supervised.await_parked("left")
    supervised.http.get("/who")
    supervised.unpark("left")
    supervised.until(inFlight=0)
    assert {"left first", "left second"} <= set(titles(supervised.data))


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\n\r\n", 400),
        (b"GET /\xff\xfe HTTP/1.1\r\nHost: x\r\n\r\n", 404),
        (b"GET / HTTP/1.1\r\nHost: x\r\nX: " + b"y" * 200_000, 431),
        (b"GET /who HTTP/1.1\r\nHost: x\r\n" + b"a:b\r\n" * 99 + b"\r\n", 200),
        (b"GET /who HTTP/1.1\r\nHost: x\r\n" + b"a:b\r\n" * 100 + b"\r\n", 431),
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400),
        (b"GET /who HTTP/1.0\r\n\r\n", 200),
        (raw_request("GET", "http://elsewhere.example/who"), 200),
        (raw_request("GET", "http://[/who"), 404),
        (raw_request("CONNECT", "elsewhere.example:443"), 404),
        (raw_request("GET", "/%ff%00%"), 404),
        (raw_request("GET", "/who", Upgrade="h2c", HTTP2_Settings="!", Connection="upgrade"), 200),
        (raw_request("GET", "/who", Upgrade="websocket", Connection="upgrade"), 200),
        (raw_request("GET", "/who", X_Name="Zoë"), 200),
        (raw_request("POST", "/size", Content_Length=-1), 400),
        (raw_request("POST", "/size", b"zz\r\n", **CHUNKED), 400),
        (raw_request("POST", "/size", chunks(b"ab", b"c"), **CHUNKED), 200),
        (raw_request("POST", "/size", chunks(b"ab"), Transfer_Encoding="chunked"), 400),
        (raw_request("POST", "/size", b"a", Connection="close") + b"\r\n", 200),
        (raw_request("GET", "/exit"), 500),
        (raw_request("POST", "/size", b"a", Expect="100-continue"), 100),
        (raw_request("GET", "/header?value=a%0d%0aSet-Cookie:%20b"), 500),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_an_odd_request_gets_an_answer(supervised, sent, status):
    with supervised.connect(sent) as sock:
        assert status_of(sock) == status
    assert supervised.http.get("/who").status_code == 200


def test_mangled_requests_leave_nothing_behind(supervised):
    dice, before = random.Random(5), supervised.call("probe")["connections"]
    samples = [
        raw_request("POST", NOTES, b'{"title": "mangled"}'),
        raw_request("POST", "/size", chunks(b"abc"), **CHUNKED) + raw_request("GET", "/who"),
        raw_request("HEAD", "/who", Expect="100-continue") * 3,
    ]
    for _ in range(300):
        data = bytearray(dice.choice(samples))
        for _ in range(dice.randrange(3)):
            at = dice.randrange(len(data))
            data[at : at + dice.randrange(4)] = dice.randbytes(dice.randrange(4))
        with supervised.connect(data[: dice.randrange(len(data) // 2, len(data) * 2)]) as sock:
            if dice.random() < 0.5:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert supervised.http.get("/who", headers={"Connection": "close"}).status_code == 200
    supervised.until(inFlight=0)
    eventually(
        lambda: supervised.call("probe")["connections"] <= before, "the connections to close"
    )


def test_pipelined_requests_are_answered_in_order(supervised):
    requests = [raw_request("POST", "/size", bytes(size)) for size in (1, 2)]
    last = raw_request("POST", "/size", bytes(3), Connection="close")
    answers = read_to_end(supervised.connect(b"".join([*requests, last]))).split(b"HTTP/1.1 200 ")[
        1:
    ]
    assert [answer[-1:] for answer in answers] == [b"1", b"2", b"3"]


def test_a_client_that_closes_its_sending_side_is_still_answered(supervised):
    sock = supervised.connect(raw_request("GET", "/who"))
    sock.shutdown(socket.SHUT_WR)
    assert b'"code":"one"' in read_to_end(sock)


def test_a_file_is_sent_whole_in_ranges_and_as_a_head(supervised):
    content = random.Random(1).randbytes(700_000)
    url = upload(supervised.http, "file", content)["url"]
    assert supervised.http.get(url).content == content
    part = supervised.http.get(url, headers={"Range": "bytes=1000-599999"})
    assert (part.status_code, part.content) == (206, content[1000:600_000])
    head = supervised.http.head(url)
    assert (head.headers["content-length"], head.content) == ("700000", b"")


def test_a_client_that_does_not_read_holds_no_thread(supervised):
    with ExitStack() as stack:
        for _ in range(9):
            assert (
                status_of(stack.enter_context(supervised.connect(raw_request("GET", "/big"))))
                == 200
            )
        assert supervised.http.get("/who").status_code == 200
    supervised.until(inFlight=0)


def test_a_thousand_idle_and_slow_connections_stop_nobody(supervised):
    beginnings = [b"", b"GET /who HTTP/1.1\r\nHo", raw_request("POST", NOTES, Content_Length=50)]
    with ExitStack() as stack:
        for number in range(1002):
            stack.enter_context(supervised.connect(beginnings[number % 3]))
        supervised.until(inFlight=334)
        assert supervised.http.post(NOTES, json={"title": "in a crowd"}).status_code == 200
        assert supervised.call("probe")["oldest"] is None
        # Their bodies have not arrived, so they do not hold up a lock either.
        assert supervised.call("lock")["state"] == "read_only"
        supervised.call("unlock")
    supervised.until(inFlight=0)
