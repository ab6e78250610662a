"""Turns an API server's audit log into entries of the call log."""

import json
import threading
from datetime import datetime
from pathlib import Path

from sandbox.calls import CallLog

# The gate connects from here, which tells the product's requests from everyone else's.
GATE_ADDRESS = "127.0.0.2"
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": ["system:apiserver", "eks:system", "observer"]}, {"level": "Metadata"}],
}


def is_write(verb: str, uri: str) -> bool:
    """`verb` is Kubernetes's or HTTP's. Dry runs and access reviews store nothing."""
    review = uri.startswith(("/apis/authorization.k8s.io/", "/apis/authentication.k8s.io/"))
    return verb not in ("get", "list", "watch", "head", "options") and "dryRun=" not in uri and not review


class AuditLog:
    def __init__(self, path: Path, calls: CallLog) -> None:
        self.path = path
        self.overridden: set[str] = set()  # audit ids of requests that the gate logs itself
        self._calls = calls
        self._offset = 0
        self._lock = threading.Lock()
        path.touch()
        calls.collectors.append(self._collect)

    def _collect(self) -> None:
        with self._lock, self.path.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                event = json.loads(line)
                if event["sourceIPs"][-1] != GATE_ADDRESS or event["auditID"] in self.overridden:
                    continue
                self.overridden.add(event["auditID"])  # a watch is logged when it starts and when it ends
                target, uri = event.get("objectRef", {}), event["requestURI"]
                resource = "/".join(filter(None, [target.get("resource"), target.get("subresource")]))
                self._calls.record(
                    "kubernetes",
                    f"{event['verb']} {resource or uri.partition('?')[0]}",
                    is_write(event["verb"], uri),
                    event.get("responseStatus", {}).get("code", 0),
                    time=datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
                    caller=event["user"].get("username"),
                    namespace=target.get("namespace"),
                    name=target.get("name"),
                    uri=uri,
                )
