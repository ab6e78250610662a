"""A small threaded HTTP/1.1 server on loopback."""

import contextlib
import json
import select
import socket
import threading
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from io import BufferedIOBase
from typing import Any
from urllib.parse import parse_qsl


@dataclass
class Request:
    method: str
    target: str  # path and query, as sent
    headers: dict[str, str]  # names in lower case
    body: bytes
    connection: socket.socket | None = None

    def abandoned(self) -> bool:
        """Whether the sender has hung up."""
        poller = select.poll()
        if self.connection:
            poller.register(self.connection, select.POLLRDHUP)
        return bool(poller.poll(0))

    @property
    def path(self) -> str:
        """Still percent-encoded."""
        return self.target.partition("?")[0]

    @property
    def query(self) -> list[tuple[str, str]]:
        return parse_qsl(self.target.partition("?")[2], keep_blank_values=True)


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    stream: Iterable[bytes] | None = None  # sent in chunks, instead of `body`


Handler = Callable[[Request], Response]


def json_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(status, json.dumps(value).encode(), {"Content-Type": "application/json"} | (headers or {}))


def background(function: Callable[..., object], *arguments: Any) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def serve(handler: Handler) -> str:
    """Serves on a free port until the supervisor ends. Returns the URL, without a final slash."""
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)

    def accept() -> None:
        while True:
            background(converse, listener.accept()[0], handler)

    background(accept)
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def converse(connection: socket.socket, handler: Handler) -> None:
    """Answers one connection's requests until it closes."""
    with contextlib.suppress(OSError, ValueError), connection, connection.makefile("rb") as reader:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while request := _read(reader, connection):
            try:
                response = handler(request)
            except ConnectionError:
                return
            except Exception:
                traceback.print_exc()
                response = Response(500, f"The sandbox failed:\n{traceback.format_exc()}".encode())
            _write(connection, request, response)
            if request.headers.get("connection", "").lower() == "close":
                return


def _read(reader: BufferedIOBase, connection: socket.socket) -> Request | None:
    first = reader.readline().decode("latin-1")
    if not first:
        return None
    method, target, _ = first.split(" ")
    headers: dict[str, str] = {}
    while line := reader.readline().decode("latin-1").strip():
        name, _, value = line.partition(":")
        name = name.lower()
        headers[name] = f"{headers[name]},{value.strip()}" if name in headers else value.strip()
    if headers.get("expect", "").lower() == "100-continue":
        connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    if headers.get("transfer-encoding") == "chunked":
        body = b""
        while size := int(reader.readline().split(b";")[0], 16):
            body += reader.read(size + 2)[:-2]
        reader.readline()
        return Request(method, target, headers, body, connection)
    length = int(headers.get("content-length", 0))
    body = reader.read(length)
    return Request(method, target, headers, body, connection) if len(body) == length else None


def _write(connection: socket.socket, request: Request, response: Response) -> None:
    framing = "Transfer-Encoding: chunked" if response.stream else f"Content-Length: {len(response.body)}"
    lines = [f"HTTP/1.1 {response.status} {HTTPStatus(response.status).phrase}", framing]
    lines += [f"{name}: {value}" for name, value in response.headers.items()]
    head = "\r\n".join([*lines, "", ""]).encode("latin-1")
    connection.sendall(head if request.method == "HEAD" else head + response.body)
    if response.stream:
        for chunk in response.stream:
            connection.sendall(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        connection.sendall(b"0\r\n\r\n")
