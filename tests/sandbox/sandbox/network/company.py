"""A company's network: two CONNECT proxies, and servers with certificates from its own authority."""

import base64
import contextlib
import select
import socket
import ssl
import tempfile
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from sandbox import web
from sandbox.kube.pki import Authority
from sandbox.world import World

USER, PASSWORD, WRITTEN_PASSWORD = "ci", "pass@w0rd", "pass%40w0rd"


class Company:
    """Its proxies reach every name under eks.test, whatever the runner's DNS says."""

    def __init__(self, world: World) -> None:
        directory = Path(tempfile.mkdtemp(prefix="company-", dir=world.directory))
        authority = Authority()
        self._tls = authority.serve(directory / "server.pem")
        self._aws = urlsplit(world.env["AWS_ENDPOINT_URL"]).port or 80
        self._log, self._files = directory / "tunnels.log", directory / "files"
        self._log.touch()
        self._files.mkdir()
        (directory / "authority.pem").write_bytes(authority.pem)
        proxy = f"http://{USER}:{WRITTEN_PASSWORD}@127.0.0.1"
        self.addresses = {
            "proxy": f"{proxy}:{_listen(lambda client: self._tunnel(client, inspect=False))}",
            "inspectingProxy": f"{proxy}:{_listen(lambda client: self._tunnel(client, inspect=True))}",
            "aws": f"https://aws.eks.test:{_listen(self._serve_aws)}",
            "files": f"https://files.eks.test:{_listen(self._serve_files)}",
            "filesDirectory": str(self._files),
            "authority": str(directory / "authority.pem"),
            "log": str(self._log),
        }

    def _serve_aws(self, client: socket.socket) -> None:
        with self._tls.wrap_socket(client, True) as inside, _connect(self._aws) as server:
            _relay(inside, server)

    def _serve_files(self, client: socket.socket) -> None:
        def answer(request: web.Request) -> web.Response:
            file = self._files / Path(request.path).name
            return web.Response(200, file.read_bytes()) if file.is_file() else web.Response(404)

        web.converse(self._tls.wrap_socket(client, True), answer)

    def _tunnel(self, client: socket.socket, inspect: bool) -> None:
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            if not (byte := client.recv(1)):
                return
            head += byte
        method, target, *words = head.decode("latin-1").split()
        host, _, port = target.rpartition(":")
        if base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode() not in words:
            return _refuse(client, "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic")
        if method != "CONNECT" or not host.endswith(".eks.test"):
            return _refuse(client, "403 Forbidden")
        with self._log.open("a") as log:
            print(host, file=log)
        try:
            server = _connect(int(port))
        except OSError:
            return _refuse(client, "502 Bad Gateway")
        with server:
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            if not inspect:
                return _relay(client, server)
            trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
            with self._tls.wrap_socket(client, True) as inside, trusting.wrap_socket(server) as onward:
                _relay(inside, onward)


def _listen(serve: Callable[[socket.socket], None]) -> int:
    listener = socket.create_server(("0.0.0.0", 0), backlog=512)

    def guarded(client: socket.socket) -> None:
        with contextlib.suppress(OSError), client:
            serve(client)

    def accept() -> None:
        while True:
            web.background(guarded, listener.accept()[0])

    web.background(accept)
    return int(listener.getsockname()[1])


def _connect(port: int) -> socket.socket:
    server = socket.create_connection(("127.0.0.1", port), timeout=10)
    server.settimeout(None)
    return server


def _refuse(client: socket.socket, status: str) -> None:
    client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n".encode())


def _relay(one: socket.socket, other: socket.socket) -> None:
    """Reads do not block, since a TLS record that makes a socket readable may hold no data."""
    peers = {one.fileno(): (one, other), other.fileno(): (other, one)}
    poller = select.poll()
    for descriptor in peers:
        poller.register(descriptor, select.POLLIN)
    while True:
        for descriptor, _ in poller.poll():
            source, target = peers[descriptor]
            source.setblocking(False)
            try:
                data = source.recv(1 << 16)
            except ssl.SSLWantReadError:
                continue
            if not data:
                return
            target.setblocking(True)
            target.sendall(data)
