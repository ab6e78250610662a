"""The log of requests that the product made."""

import threading
import time
from collections.abc import Callable
from typing import Any


class CallLog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: list[dict[str, Any]] = []
        # Run before each read, to record what is logged elsewhere first (an API server's audit log).
        self.collectors: list[Callable[[], None]] = []

    def record(self, service: str, action: str, write: bool, status: int, **details: Any) -> None:
        call = {"service": service, "action": action, "write": write, "status": status, "time": time.time()}
        with self._lock:
            self._calls.append(call | details)

    def read(self, reset: bool = False) -> list[dict[str, Any]]:
        for collect in list(self.collectors):
            collect()
        with self._lock:
            calls = sorted(self._calls, key=lambda call: call["time"])
            if reset:
                self._calls.clear()
        return calls
