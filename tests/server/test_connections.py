"""Connections that stall are closed, and those that are merely slow are not."""

import socket
import time

import pytest
from serving import served

from askwise.server import create_app, process

STALL_SECONDS = 0.4
HEAD = b"POST /v1/advise HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
WHOLE = HEAD % 2 + b"{}"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def connect(fitted):
    app = create_app(fitted("tree"), token="")
    with (
        pytest.MonkeyPatch.context() as patch,
        served(app, http=process.StallGuard) as address,
    ):
        patch.setattr(process, "STALL_SECONDS", STALL_SECONDS)
        yield lambda: socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), timeout=60)


def all_that_comes(connection):
    """Up to the end of the connection."""
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def test_a_connection_is_closed_wherever_it_stalls(connect):
    stalls = {b"": 0, WHOLE[:20]: 0, WHOLE[:-1]: 0, WHOLE + WHOLE[:20]: 1, WHOLE + WHOLE[:-1]: 1}
    stalled = [connect() for _ in stalls]
    for connection, sent in zip(stalled, stalls, strict=True):
        connection.sendall(sent)
    replies = [all_that_comes(connection).count(b"200 OK") for connection in stalled]
    assert replies == list(stalls.values())


def test_a_byte_now_and_then_does_not_keep_it_open(connect):
    with connect() as connection, pytest.raises(ConnectionError):
        connection.sendall(HEAD % 10_000)
        for _ in range(1000):
            connection.sendall(b" ")
            time.sleep(STALL_SECONDS / 10)


def test_endless_headers_are_cut_off_before_the_timer(connect, monkeypatch):
    monkeypatch.setattr(process, "STALL_SECONDS", 600)
    with connect() as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 2**25)


def test_a_slow_upload_is_answered_and_its_connection_is_kept(connect):
    parts = [b" " * 20_000] * 20 + [b"{}"]
    connection = connect()
    connection.sendall(HEAD % sum(map(len, parts)))
    for part in parts:
        connection.sendall(part)
        time.sleep(STALL_SECONDS / 8)
    time.sleep(STALL_SECONDS / 2)
    connection.sendall(WHOLE.replace(b"Host: x", b"Host: x\r\nConnection: close"))
    assert all_that_comes(connection).count(b"200 OK") == 2


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 2\r\n\r\n{}", b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"]
)
def test_a_request_that_offers_an_upgrade_to_http2_gets_its_answer(connect, framing, caplog):
    offer = (
        b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQCAAAAAAIAAAAA\r\n"
    )
    connection = connect()
    connection.sendall(b"POST /v1/advise HTTP/1.1\r\nHost: x\r\n" + offer + framing)
    connection.sendall(WHOLE.replace(b"Host: x", b"Host: x\r\nConnection: close"))
    assert all_that_comes(connection).count(b'"ranking"') == 2 and "upgrade" not in caplog.text
