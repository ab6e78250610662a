"""Failures that a test schedules for the forges' APIs."""

import re
import time
from dataclasses import dataclass, field
from typing import Literal, get_args

from .routing import Reply

Kind = Literal["rate-limit", "rate-limit-reset", "error-before", "error-after", "forbidden", "not-found"]
KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass
class Fault:
    kind: Kind
    action: str  # a regular expression for the whole action name
    skip: int
    times: int | None  # None: until cleared


@dataclass
class Faults:
    scheduled: list[Fault] = field(default_factory=list)
    limited_until: float = 0

    def clear(self) -> None:
        self.scheduled.clear()
        self.limited_until = 0

    def next(self, action: str) -> Kind | None:
        # A client that does not wait as it was told stays limited.
        if time.time() < self.limited_until:
            return "rate-limit"
        for fault in self.scheduled:
            if fault.times == 0 or not re.fullmatch(fault.action, action):
                continue
            if fault.skip:
                fault.skip -= 1
                continue
            if fault.times:
                fault.times -= 1
            if fault.kind.startswith("rate-limit"):
                self.limited_until = time.time() + 0.9
            return fault.kind
        return None


def bad_gateway() -> Reply:
    """From the proxy in front of the API, so not JSON."""
    return Reply(502, b"<html><body><h1>502 Bad Gateway</h1></body></html>", {"content-type": "text/html"})
