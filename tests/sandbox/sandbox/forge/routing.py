"""Requests, replies, routes and pages: the HTTP that the two APIs share."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qsl, unquote, urlencode

from .model import Json, User

Api = TypeVar("Api")
Item = TypeVar("Item")


@dataclass(frozen=True)
class Grant:
    """Who a token is, and what it may do."""

    user: User
    scopes: frozenset[str]


@dataclass
class Request:
    method: str
    origin: str
    path: str  # still percent-encoded, so that `%2F` is no separator
    query: dict[str, str]
    raw_query: str
    headers: dict[str, str]  # names in lower case
    body: bytes
    params: dict[str, str] = field(default_factory=dict)
    grant: Grant | None = None

    @property
    def user(self) -> User:
        assert self.grant, "the route takes no token"
        return self.grant.user

    def values(self, name: str) -> list[str]:
        return [value for key, value in parse_qsl(self.raw_query) if key == name]

    def bearer(self, *schemes: str) -> str | None:
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        return token if scheme.lower() in ("bearer", *schemes) else None


@dataclass
class Reply:
    status: int
    content: Any = None  # bytes go as they are, anything else as JSON
    headers: dict[str, str] = field(default_factory=dict)

    def encoded(self) -> bytes:
        if self.content is None:
            return b""
        return self.content if isinstance(self.content, bytes) else json.dumps(self.content).encode()


class Failure(Exception):
    """Ends a request early with this reply."""

    def __init__(self, status: int, content: Json) -> None:
        super().__init__(content)
        self.reply = Reply(status, content)


@dataclass(frozen=True)
class Route(Generic[Api]):
    method: str
    template: str
    pattern: re.Pattern[str]
    scope: str | None
    handler: Callable[[Api, Request], Reply]

    @property
    def action(self) -> str:
        """The name in the call log: `create_comment` is `CreateComment`."""
        return self.handler.__name__.title().replace("_", "")


class Routes(Generic[Api]):
    """In a template, `{name}` is one segment and `{name*}` any number of them."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self.all: list[Route[Api]] = []

    def add(
        self, method: str, path: str, scope: str | None
    ) -> Callable[[Callable[[Api, Request], Reply]], Callable[[Api, Request], Reply]]:
        template = self._prefix + path
        pattern = re.sub(r"\{(\w+)\*\}", r"(?P<\1>.*)", re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template))

        def register(handler: Callable[[Api, Request], Reply]) -> Callable[[Api, Request], Reply]:
            self.all.append(Route(method, template.replace("*", ""), re.compile(pattern), scope, handler))
            return handler

        return register


def match(routes: Sequence[Route[Api]], request: Request, base: str) -> Route[Api] | None:
    """The first route that fits a request under that base path. Fills in the request's `params`."""
    if not request.path.startswith(base):
        return None
    for route in routes:
        if route.method == request.method and (found := route.pattern.fullmatch(request.path, len(base))):
            request.params = {name: unquote(value) for name, value in found.groupdict().items() if value is not None}
            return route
    return None


def number(text: str | None, default: int = 0) -> int:
    return int(text) if text and text.isdecimal() else default


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    number: int
    size: int
    total: int

    @classmethod
    def of(cls, items: Sequence[Item], request: Request, default_size: int) -> "Page[Item]":
        size = min(number(request.query.get("per_page")) or default_size, 100)
        page = number(request.query.get("page")) or 1
        return cls(list(items[(page - 1) * size : page * size]), page, size, len(items))

    @property
    def last(self) -> int:
        return max(1, -(-self.total // self.size))

    def links(self, request: Request) -> dict[str, str]:
        pages = {"prev": self.number - 1, "first": 1} if self.number > 1 else {}
        pages |= {"next": self.number + 1, "last": self.last} if self.number < self.last else {}
        address = f"{request.origin}{request.path}?"
        links = [f'<{address}{urlencode(request.query | {"page": page})}>; rel="{rel}"' for rel, page in pages.items()]
        return {"link": ", ".join(links)} if links else {}
