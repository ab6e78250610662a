"""A self-managed forge as a company runs it: behind a proxy, with a certificate from a private authority."""

import contextlib
import socket
from collections.abc import Callable
from pathlib import Path

from sandbox import web
from sandbox.kube.pki import Authority

Handler = Callable[[str, web.Request], web.Response]


class Proxy:
    def __init__(self, directory: Path, handler: Handler) -> None:
        """`handler` also gets the origin that the request was sent to."""
        directory.mkdir(parents=True)
        authority = Authority()
        self._tls = authority.serve(directory / "server.pem")
        self.authority_file = directory / "authority.pem"
        self.authority_file.write_bytes(authority.pem)
        # Ours, and never listening: a client that goes round the proxy is refused.
        self._closed = socket.socket()
        self._closed.bind(("127.0.0.1", 0))
        self._host = f"localhost:{self._closed.getsockname()[1]}"
        self.origin = f"https://{self._host}"
        self._handler = handler
        self._listener = socket.create_server(("127.0.0.1", 0))
        web.background(self._accept)

    @property
    def variables(self) -> dict[str, str]:
        """AWS and the clusters are at 127.0.0.1, and so stay direct."""
        return {
            "HTTPS_PROXY": f"http://127.0.0.1:{self._listener.getsockname()[1]}",
            "NO_PROXY": "127.0.0.1",
            "SANDBOX_FORGE_CA": str(self.authority_file),
        }

    def _accept(self) -> None:
        while True:
            web.background(self._tunnel, self._listener.accept()[0])

    def _tunnel(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError), connection:
            head = b""
            while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
                head += byte
            if not head.startswith(f"CONNECT {self._host} ".encode()):
                connection.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
                return
            connection.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            inside = self._tls.wrap_socket(connection, server_side=True)
            web.converse(inside, lambda request: self._handler(self.origin, request))
