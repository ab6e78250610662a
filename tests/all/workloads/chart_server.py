"""Serves ./served as a chart repository and, to clients that use it as their HTTPS proxy, as a registry like ECR."""

import base64
import hashlib
import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def blob(media_type: str, data: bytes) -> dict[str, object]:
    return {"mediaType": media_type, "digest": digest(data), "size": len(data)}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def reply(self, status: int, body: bytes = b"", headers: dict[str, str] | None = None) -> None:
        self.send_response(status)
        for name, value in {
            "Content-Length": str(len(body)),
            **(headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Registry(Handler):
    def do_GET(self) -> None:
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        if not login.startswith(b"AWS:ecr-password-"):
            self.reply(401, headers={"WWW-Authenticate": 'Basic realm="ecr"'})
            return
        chart = Path("served/leaf-1.0.0.tgz").read_bytes()
        config = json.dumps({"apiVersion": "v2", "name": "leaf", "version": "1.0.0"}).encode()
        parts = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": blob("application/vnd.cncf.helm.config.v1+json", config),
            "layers": [blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", chart)],
        }
        manifest = json.dumps(parts).encode()
        known = {"1.0.0": manifest, "list": b'{"tags": ["1.0.0"]}'} | {digest(d): d for d in (manifest, config, chart)}
        if body := known.get(self.path.rpartition("/")[2]):
            self.reply(
                200,
                body,
                {"Content-Type": MANIFEST, "Docker-Content-Digest": digest(body)},
            )
        else:
            self.reply(404)

    def do_HEAD(self) -> None:
        self.do_GET()


class Front(Handler):
    def do_GET(self) -> None:
        file = Path("served") / Path(self.path).name
        if file.is_file():
            self.reply(200, file.read_bytes())
        else:
            self.reply(404)

    def do_CONNECT(self) -> None:
        self.send_response(200)
        self.end_headers()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("cert.pem", "key.pem")
        with context.wrap_socket(self.connection, server_side=True) as connection:
            Registry(connection, self.client_address, self.server)
        self.close_connection = True


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Front)
    sys.stdout.write("listening\n")
    sys.stdout.flush()
    server.serve_forever()
