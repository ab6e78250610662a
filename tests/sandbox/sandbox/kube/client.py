"""A minimal Kubernetes client, and caches that follow a watch."""

import contextlib
import http.client
import json
import ssl
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from sandbox.web import background

Json = dict[str, Any]
CONTENT_TYPES = {"PATCH": "application/merge-patch+json", "APPLY": "application/apply-patch+yaml"}


class KubeError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status  # 0 if there was no answer


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def path_of(item: Json) -> str:
    version, kind, metadata = item["apiVersion"], item["kind"].lower(), item["metadata"]
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    plural = f"{kind}es" if kind.endswith("s") else f"{kind}s"
    return f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{plural}/{metadata['name']}"


class Client:
    def __init__(self, port: int, authority: bytes, token: str) -> None:
        self._port = port
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(cadata=authority.decode())
        self.headers = {"Authorization": f"Bearer {token}", "User-Agent": "eks"}
        self._idle: list[http.client.HTTPSConnection] = []

    def connect(self, source: str = "127.0.0.1", timeout: float | None = None) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(
            "127.0.0.1", self._port, context=self._tls, source_address=(source, 0), timeout=timeout
        )

    def send(self, method: str, path: str, body: Json | None = None) -> Json:
        """`PATCH` is a merge patch, and `APPLY` a server-side apply."""
        headers = self.headers | {"Content-Type": CONTENT_TYPES.get(method, "application/json")}
        payload = json.dumps(body).encode() if body else None
        while True:
            try:
                connection, fresh = self._idle.pop(), False
            except IndexError:
                connection, fresh = self.connect(timeout=60), True
            try:
                connection.request(method.replace("APPLY", "PATCH"), path, payload, headers)
                response = connection.getresponse()
                text = response.read().decode()
                break
            except (OSError, http.client.HTTPException) as error:
                connection.close()
                if fresh:  # an idle one may only have timed out
                    raise KubeError(0, str(error)) from error
        self._idle.append(connection)
        result: Json = json.loads(text) if text.startswith("{") else {"message": text}
        if response.status >= 300:
            raise KubeError(response.status, result.get("message", text))
        return result

    def get(self, path: str) -> Json | None:
        return self._unless_missing("GET", path, None)

    def delete(self, path: str, **options: Any) -> None:
        self._unless_missing("DELETE", path, options or None)

    def apply(self, item: Json, manager: str = "eks", force: bool = True) -> Json:
        return self.send("APPLY", f"{path_of(item)}?fieldManager={manager}&force={json.dumps(force)}", item)

    def _unless_missing(self, method: str, path: str, body: Json | None) -> Json | None:
        try:
            return self.send(method, path, body)
        except KubeError as error:
            if error.status != 404:
                raise
            return None


class Watched:
    """The objects of one collection."""

    def __init__(self, client: Client, path: str, changed: threading.Event, running: Callable[[], bool]) -> None:
        self._client, self._path, self._changed, self._running = client, path, changed, running
        self._items: dict[str, Json] = {}
        self._lock = threading.Lock()
        background(self._follow)

    def all(self) -> list[Json]:
        with self._lock:
            return list(self._items.values())

    def named(self, name: str) -> Json | None:
        return next((item for item in self.all() if item["metadata"]["name"] == name), None)

    def note(self, item: Json, new: bool = False) -> None:
        """Takes the answer to a write, so that the next pass does not act on the older copy."""
        metadata = item["metadata"]
        with self._lock:
            known = self._items.get(metadata["uid"])
            if int(known["metadata"]["resourceVersion"]) < int(metadata["resourceVersion"]) if known else new:
                self._items[metadata["uid"]] = item

    def _follow(self) -> None:
        while self._running():
            with contextlib.suppress(OSError, ValueError, http.client.HTTPException, KubeError):
                listing = self._client.send("GET", self._path)
                identity = {"apiVersion": listing["apiVersion"], "kind": listing["kind"].removesuffix("List")}
                with self._lock:
                    self._items = {item["metadata"]["uid"]: identity | item for item in listing["items"]}
                self._changed.set()
                self._watch(listing["metadata"]["resourceVersion"])
            time.sleep(0.2)

    def _watch(self, version: str) -> None:
        with contextlib.closing(self._client.connect()) as connection:
            path = f"{self._path}{'&' if '?' in self._path else '?'}watch=1&resourceVersion={version}"
            connection.request("GET", path, headers=self._client.headers)
            for line in connection.getresponse():
                event = json.loads(line)
                if event.get("type") == "DELETED":
                    with self._lock:
                        self._items.pop(event["object"]["metadata"]["uid"], None)
                elif event.get("type") in ("ADDED", "MODIFIED"):
                    self.note(event["object"], new=True)
                else:
                    return
                self._changed.set()
