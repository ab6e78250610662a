"""The VPC's DNS server. It knows the names under eks.test, and no others."""

import socket
import struct
from ipaddress import IPv4Address

from sandbox import web
from sandbox.control import CommandError

ADDRESS = "127.10.0.2"
PRIVATE_ENDPOINT = "127.10.128.4"
ZONE = b"\x03eks\x04test\x00"
HEADER = 12
ANSWERED, NO_SUCH_NAME = 0x8180, 0x8183
A_IN = b"\x00\x01\x00\x01"


class Resolver:
    def __init__(self) -> None:
        self._answer = PRIVATE_ENDPOINT
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((ADDRESS, 53))
        web.background(self._serve)

    def set(self, answer: str) -> None:
        try:
            self._answer = answer if answer in ("unknown", "silent") else str(IPv4Address(answer))
        except ValueError:
            raise CommandError("give an IPv4 address, `unknown` or `silent`") from None

    def _serve(self) -> None:
        while True:
            query, client = self._socket.recvfrom(4096)
            if self._answer != "silent":
                self._socket.sendto(_reply(query, self._answer), client)


def _reply(query: bytes, answer: str) -> bytes:
    name, end, rest = query[HEADER:].partition(b"\x00")
    kind = rest[:4]
    known = answer != "unknown" and (name + end).lower().endswith(ZONE)
    record = b""
    if known and kind == A_IN:
        record = struct.pack("!H4sIH4s", 0xC000 | HEADER, A_IN, 0, 4, IPv4Address(answer).packed)
    counts = struct.pack("!5H", ANSWERED if known else NO_SUCH_NAME, 1, bool(record), 0, 0)
    return query[:2] + counts + name + end + kind + record
