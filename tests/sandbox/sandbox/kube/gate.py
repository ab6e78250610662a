"""A cluster's endpoint. It passes bytes on, drops connections where no path allows them, and injects faults."""

import contextlib
import http.client
import select
import socket
import ssl
import threading
import uuid
from pathlib import Path

from sandbox import web
from sandbox.kube.audit import GATE_ADDRESS, AuditLog, is_write
from sandbox.kube.client import Client
from sandbox.kube.pki import Authority
from sandbox.web import Request, Response
from sandbox.world import World


def reserve_port() -> socket.socket:
    """Holds a free port against other sandboxes. A server that sets SO_REUSEADDR can still listen on it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Gate:
    def __init__(
        self, world: World, directory: Path, tls: ssl.SSLContext, port: int, api: Client, audit: AuditLog
    ) -> None:
        self._world, self._directory, self._tls, self._upstream, self._api, self._audit = (
            world,
            directory,
            tls,
            port,
            api,
            audit,
        )
        self._holder = reserve_port()
        self.port: int = self._holder.getsockname()[1]
        self._state = "refused"
        self._sockets: list[socket.socket] = []
        self._accepting = threading.Lock()

    def set_open(self, reachable: bool | None) -> None:
        """None: nothing listens. Connections that exist stay, as they do behind a security group."""
        refused = reachable is None or self._world.faults.settings.endpoint == "refused"
        state = "refused" if refused else "open" if reachable else "dropped"
        if state == self._state:
            return
        self._state = state
        for old in self._sockets:
            with contextlib.suppress(OSError):
                old.shutdown(socket.SHUT_RDWR)
        with self._accepting:
            for old in self._sockets:
                old.close()
        address = (self._world.endpoint_address, self.port)
        self._sockets = [] if refused else [socket.create_server(address, backlog=512 if reachable else 0)]
        if state == "open":
            web.background(self._accept, self._sockets[0])
        elif state == "dropped":
            # With its queue full, a listener ignores further SYNs: a real timeout, without a firewall.
            self._sockets.append(filler := socket.socket())
            filler.setblocking(False)
            filler.connect_ex(address)

    def _accept(self, listener: socket.socket) -> None:
        with self._accepting, contextlib.suppress(OSError):
            while True:
                web.background(self._serve, listener.accept()[0])

    def _serve(self, connection: socket.socket) -> None:
        faults = self._world.faults
        with connection, contextlib.suppress(OSError, http.client.HTTPException):
            if faults.settings.endpoint == "tls":
                Authority().serve(self._directory / f"{uuid.uuid4()}.pem").wrap_socket(connection, True).close()
            elif faults.touch_requests:
                with contextlib.closing(self._api.connect(GATE_ADDRESS)) as upstream:
                    web.converse(
                        self._tls.wrap_socket(connection, True), lambda request: self._disturb(upstream, request)
                    )
            else:
                with socket.create_connection(("127.0.0.1", self._upstream), None, (GATE_ADDRESS, 0)) as raw:
                    self._pass_bytes(connection, raw)

    def _pass_bytes(self, client: socket.socket, server: socket.socket) -> None:
        peers = {client.fileno(): (client, server), server.fileno(): (server, client)}
        poller = select.poll()
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            poller.register(end, select.POLLIN)
        answered = False
        while True:
            ready = poller.poll(200)
            # A fault needs to see requests, so an idle connection is closed and the client makes another.
            if not ready and answered and self._world.faults.touch_requests:
                return
            for descriptor, _ in ready:
                source, target = peers[descriptor]
                if not (data := source.recv(1 << 18)):
                    return
                target.sendall(data)
                answered = source is server

    def _disturb(self, upstream: http.client.HTTPSConnection, request: Request) -> Response:
        faults, write = self._world.faults, is_write(request.method.lower(), request.target)
        faults.delay()
        with faults.counting(write, request.abandoned) as took_effect:
            if faults.throttles():
                return self._refuse(
                    request, write, 429, "TooManyRequests", "Too many requests, please try again later."
                )
            audit_id, fails = str(uuid.uuid4()), faults.fails()
            if fails:
                self._audit.overridden.add(audit_id)
            headers = {name: value for name, value in request.headers.items() if name != "transfer-encoding"}
            upstream.request(request.method, request.target, request.body or None, headers | {"audit-id": audit_id})
            answer = upstream.getresponse()
            streams = dict(request.query).get("watch") in ("1", "true") and not fails
            body = b"" if streams or (fails and not write) else answer.read()
            if answer.status < 300:
                took_effect()
        if fails:
            upstream.close()
            return self._refuse(request, write, 500, "InternalError", "etcdserver: request timed out")
        kept = {k: v for k, v in answer.getheaders() if k.lower() not in ("content-length", "transfer-encoding")}
        return Response(answer.status, body, kept, iter(answer.read1, b"") if streams else None)

    def _refuse(self, request: Request, write: bool, code: int, reason: str, message: str) -> Response:
        self._world.calls.record(
            "kubernetes", f"{request.method.lower()} {request.path}", write, code, uri=request.target
        )
        status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "reason": reason}
        return web.json_response(status | {"code": code}, code, {"Retry-After": "1"} if code == 429 else {})
