"""Malformed packets of PostgreSQL's protocol get an error, and harm no other connection."""

import socket
import struct
from contextlib import closing

import pytest

from bench.process import HOST
from postgres_port import ENDLESS, await_query, connect, port_of

LOGIN = b"user\0ann\0database\0tpch\0\0"


def sized(body):
    return struct.pack("!i", len(body) + 4) + body


def start_up(major=3, minor=0, body=LOGIN):
    return sized(struct.pack("!hh", major, minor) + body)


def message(kind, body=b""):
    return kind + sized(body)


def parse(sql, *types):
    return message(b"P", b"\0" + sql + struct.pack(f"!bh{len(types)}i", 0, len(types), *types))


def bind_binary(value):
    return message(b"B", struct.pack("!2b3hi", 0, 0, 1, 1, 1, len(value)) + value + b"\0\0")


SYNC = message(b"S")


class Client:
    def __init__(self, cluster):
        self.socket = socket.create_connection((HOST, port_of(cluster)), timeout=60)
        self.stream = self.socket.makefile("rb")

    def exchange(self, packets):
        """The last reply of each kind, up to ReadyForQuery or the end of the connection."""
        self.socket.sendall(packets)
        replies = {}
        while b"Z" not in replies and (kind := self.stream.read(1)):
            (length,) = struct.unpack("!i", self.stream.read(4))
            replies[kind] = self.stream.read(length - 4)
        return replies

    def close(self):
        self.stream.close()
        self.socket.close()


@pytest.fixture
def client(cluster):
    logged_before = len(cluster.coordinator.log.read_text())
    with connect(cluster) as bystander, closing(Client(cluster)) as client:
        yield client
        assert bystander.execute("SELECT 1").fetchone() == (1,)
    assert "panicked" not in cluster.coordinator.log.read_text()[logged_before:]


def error(replies):
    fields = {field[:1]: field[1:].decode() for field in replies[b"E"].split(b"\0")}
    return fields[b"S"], fields[b"C"]


@pytest.mark.parametrize(
    ("packet", "state"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "08P01"),
        (struct.pack("!i", 0), "08P01"),
        (sized(b"\0"), "08P01"),
        (start_up(body=b"user\0ann"), "08P01"),
        (start_up(body=b"user\0\xff\0\0"), "22021"),
        (start_up(body=b"\0"), "28000"),
        (start_up(major=2), "0A000"),
        (start_up(1234, 5678, b"short"), "08P01"),
    ],
)
def test_a_bad_start_up_ends_the_connection(client, packet, state):
    replies = client.exchange(packet)
    assert (error(replies), list(replies)) == (("FATAL", state), [b"E"])


def test_a_later_version_is_talked_down(client):
    replies = client.exchange(start_up(minor=9, body=b"_pq_.new\0on\0" + LOGIN))
    assert replies[b"v"] == struct.pack("!hhi", 3, 0, 1) + b"_pq_.new\0"
    assert replies[b"Z"] == b"I"


@pytest.mark.parametrize(
    "packet",
    [message(b"?"), b"Q\0\0\0\3", b"Q\xff\xff\xff\xff", b"Q" + struct.pack("!i", (16 << 20) + 1)],
)
def test_a_bad_frame_ends_the_connection(client, packet):
    client.exchange(start_up())
    replies = client.exchange(packet)
    assert (error(replies), list(replies)) == (("FATAL", "08P01"), [b"E"])


@pytest.mark.parametrize(
    ("packets", "state"),
    [
        (message(b"Q", b"SELECT 1"), "08P01"),
        (message(b"Q", b"SELECT '\xff'\0"), "22021"),
        (message(b"F"), "0A000"),
        (message(b"P", b"\0SELECT 1\0\xff\xff") + SYNC, "08P01"),
        (message(b"B", b"\0\0\0\0\0\1\x7f\xff\xff\xff") + SYNC, "08P01"),
        (message(b"D") + SYNC, "08P01"),
        (message(b"E", b"\0") + SYNC, "08P01"),
        (message(b"E", b"nowhere\0\0\0\0\0") + SYNC, "34000"),
        (parse(b"SELECT 1; SELECT 2") + SYNC, "42601"),
        (parse(b"SELECT $2") + bind_binary(b"") + SYNC, "08P01"),
        (parse(b"SELECT $1", 600) + bind_binary(b"") + SYNC, "0A000"),
        (parse(b"SELECT $1", 23) + bind_binary(b"12345") + SYNC, "22P03"),
        (parse(b"SELECT $1", 1700) + bind_binary(b"\0\0\x7f\xff\0\0\0\0") + SYNC, "22P03"),
        (parse(b"SELECT $1", 1007) + bind_binary(b"\0\0\0\1" + b"\x7f" * 16) + SYNC, "22P03"),
    ],
)
def test_a_bad_message_fails_only_its_statement(client, packets, state):
    client.exchange(start_up())
    assert error(client.exchange(packets)) == ("ERROR", state)
    assert client.exchange(message(b"Q", b"SELECT 7\0"))[b"D"].endswith(b"7")


def test_a_cancel_needs_the_secret(cluster, client):
    key = client.exchange(start_up())[b"K"]
    client.socket.sendall(message(b"Q", ENDLESS.format("by_secret").encode() + b"\0"))

    def cancel(key):
        with closing(Client(cluster)) as other:
            assert other.exchange(start_up(1234, 5678, key)) == {}

    await_query(cluster, "by_secret", "RUNNING")
    cancel(key[:-1] + bytes([key[-1] ^ 1]))
    await_query(cluster, "by_secret", "RUNNING")
    cancel(key)
    assert error(client.exchange(b"")) == ("ERROR", "57014")
