import h11
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcx_worker.errors import ApiError
from pcx_worker.http.parsing import MAX_HEAD_BYTES, RequestParser

POST = b"POST / HTTP/1.1\r\nHost: a\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
NEXT = b"GET /next HTTP/1.1\r\nHost: a\r\n\r\n"


def requests_in(*reads):
    """Yields each whole request's method, target, headers and body."""
    parser, head, body = RequestParser(set()), None, b""
    for data in reads:
        parser.unparsed += data
        while head := head or parser.read_head():
            body += parser.read_body()
            if parser.is_amid_body:
                break
            yield head.method, head.target, head.headers, body
            if parser.is_last:
                return
            parser.release()
            head, body = None, b""


def bodies_in(*reads):
    return [body for *_, body in requests_in(*reads)]


def test_requests_are_the_same_wherever_the_reads_end():
    sent = (
        POST + b"Content-Length: 3 \r\nEmpty:\r\n\r\nabc\r\n"
        + "brew /?q=café HTTP/1.1\nHOST:  b \n\n".encode()
        + CHUNKED + b"2;name=value\r\nab\r\nA\r\n0\r\n\r\n56789\r\n0\r\nUpgrade: x\r\n\r\n"
    )  # fmt: skip
    host = (b"host", b"a")
    expected = [
        ("POST", b"/", [host, (b"content-length", b"3"), (b"empty", b"")], b"abc"),
        ("BREW", b"/?q=caf%C3%A9", [(b"host", b"b")], b""),
        ("POST", b"/", [host, (b"transfer-encoding", b"chunked")], b"ab0\r\n\r\n56789"),
    ]
    for end in range(len(sent)):
        assert list(requests_in(sent[:end], sent[end:])) == expected
    assert list(requests_in(*(bytes([each]) for each in sent))) == expected


def test_a_chunks_size_may_be_padded_with_spaces():
    assert bodies_in(CHUNKED + b"1  \r\nx\r\n0 \r\n\r\n") == [b"x"]
    with pytest.raises(ApiError, match="chunk"):
        bodies_in(CHUNKED + b"0 1\r\nx\r\n0\r\n\r\n")


def test_any_of_several_connection_headers_can_end_the_connection():
    assert bodies_in(POST + b"Connection: close\r\nConnection: TE\r\n\r\n" + NEXT) == [b""]


def test_a_request_to_upgrade_keeps_its_body():
    upgrade = POST + b"Connection: Upgrade\r\nUpgrade: h2c\r\n"
    assert bodies_in(upgrade + b"Content-Length: 1\r\n\r\nx" + NEXT) == [b"x", b""]
    assert bodies_in(upgrade + b"Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n0\r\n\r\n") == [b"x"]


def test_a_request_that_comes_with_the_end_of_chunks_ends_the_connection_unread():
    first, second = CHUNKED + b"1\r\nx\r\n0\r\n\r\n", POST + b"Content-Length: 1\r\n\r\ny"
    assert bodies_in(first, second) == [b"x", b"y"]
    assert bodies_in(first + second, NEXT) == [b"x"]


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        (b"\x16\x03\x01", 400, "plain HTTP"),
        (b"GET /a b HTTP/1.1\r\nHost: a\r\n\r\n", 400, "a line such as"),
        (b"GET / HTTP/1.1\r\n\r\n", 400, "one Host"),
        (POST + b"Host: b\r\n\r\n", 400, "one Host"),
        (POST + b"Content-Length : 1\r\n\r\n", 400, "Invalid header"),
        (POST + b"A: b\rContent-Length: 1\r\n\r\n", 400, "headers"),
        (POST + b"A: b\r\n Content-Length: 1\r\n\r\n", 400, "headers"),
        (POST + b"Content-Length: +1\r\n\r\n", 400, "Content-Length"),
        (POST + b"Content-Length:\r\n\r\n", 400, "Content-Length"),
        (POST + b"Content-Length: " + b"0" * 5000 + b"\r\n\r\n", 400, "digits"),
        (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400, "Duplicate"),
        (POST + b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400, "present with"),
        (POST + b"Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n", 400, "present with"),
        (POST + b"Transfer-Encoding: gzip, chunked\r\n\r\n", 501, "only"),
        (POST + b"Transfer-Encoding: identity\r\nTransfer-Encoding: chunked\r\n\r\n", 501, "only"),
        (CHUNKED + b"zz\r\n", 400, "chunk size"),
        (CHUNKED + b"1\nx\n0\n\n", 400, "chunks"),
        (CHUNKED + b"1\r\nxy\r\n", 400, "chunks"),
        (POST + b"A: " + b"b" * MAX_HEAD_BYTES, 431, "bytes"),
        (POST + b"A: b\r\n" * 100 + b"\r\n", 431, "100 headers"),
    ],
    ids=lambda value: repr(value)[-40:],
)
def test_what_is_no_request_or_has_no_one_meaning_is_refused(sent, status, cause):
    with pytest.raises(ApiError, match=cause) as refusal:
        bodies_in(sent)
    assert refusal.value.status == status


LINES = st.tuples(
    st.sampled_from(
        [b"Content-Length", b"Transfer-Encoding", b"Connection", b"Upgrade", b"", b"A"]
    ),
    st.sampled_from([b":", b": ", b":\t", b" :"]),
    st.sampled_from([b"", b"3", b"03 ", b"3, 3", b"chunked", b"Chunked\t", b"upgrade", b"\xff\v"]),
    st.sampled_from([b"\r\n", b"\r\n", b"\n", b"\r", b"\r\r\n", b"\r\n "]),
).map(b"".join)


@settings(max_examples=400)
@given(st.lists(LINES, max_size=3))
def test_h11_reads_an_accepted_request_in_the_same_way(lines):
    sent = POST + b"".join(lines) + b"\r\n3\r\nabc\r\n0\r\n\r\n"
    try:
        _, _, headers, body = next(requests_in(sent))
    except ApiError:
        return
    peer = h11.Connection(h11.SERVER)
    peer.receive_data(sent)
    request, *parts = iter(peer.next_event, h11.EndOfMessage())
    assert b"".join(part.data for part in parts) == body
    assert [(name.lower(), value) for name, value in request.headers.raw_items()] == [
        (name, b"chunked" if name == b"transfer-encoding" else value) for name, value in headers
    ]
