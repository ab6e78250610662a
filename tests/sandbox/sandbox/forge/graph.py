"""Runs a query against the part of a forge's GraphQL schema that we serve. Any other field is an error."""

import base64
import json
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from .model import Json
from .routing import Reply, Request

PAGE_LIMIT = 100


@cache
def _schema(path: Path) -> Any:
    # Imported here because most sandboxes never see a query.
    from graphql import build_schema

    return build_schema(path.read_text())


def run(schema: Path, root: Json, request: Request) -> Reply:
    """In `root`, a field with arguments is a function of `(info, **arguments)`."""
    from graphql import graphql_sync

    try:
        asked = json.loads(request.body)
        query = asked["query"]
    except (ValueError, KeyError, TypeError):
        return Reply(400, {"message": "Problems parsing JSON"})
    result = graphql_sync(
        _schema(schema), query, root, variable_values=asked.get("variables"), operation_name=asked.get("operationName")
    )
    # Errors come with 200 on both forges.
    return Reply(200, {key: value for key, value in result.formatted.items() if value is not None})


def connection(items: Callable[[], Sequence[Json]], *, bounds_required: bool) -> Callable[..., Json]:
    """A Relay connection. GitHub insists on a page size within the limit; GitLab silently caps it."""

    def resolve(
        _info: object,
        first: int | None = None,
        last: int | None = None,
        after: str | None = None,
        before: str | None = None,
    ) -> Json:
        size = first if last is None else last
        if bounds_required and size is None:
            raise ValueError("You must provide a `first` or `last` value to properly paginate the connection.")
        if bounds_required and size and size > PAGE_LIMIT:
            raise ValueError(f"Requesting {size} records on the connection exceeds the limit of 100 records.")
        size = PAGE_LIMIT if size is None else min(size, PAGE_LIMIT)
        nodes = items()
        start = _position(after) + 1 if after else 0
        end = _position(before) if before else len(nodes)
        start, end = (start, min(end, start + size)) if last is None else (max(start, end - size), end)
        edges = [{"cursor": _cursor(index), "node": nodes[index]} for index in range(start, end)]
        return {
            "nodes": nodes[start:end],
            "edges": edges,
            "totalCount": len(nodes),
            "pageInfo": {
                "hasNextPage": end < len(nodes),
                "hasPreviousPage": start > 0,
                "startCursor": edges[0]["cursor"] if edges else None,
                "endCursor": edges[-1]["cursor"] if edges else None,
            },
        }

    return resolve


def _cursor(index: int) -> str:
    return base64.b64encode(f"cursor:{index}".encode()).decode()


def _position(cursor: str) -> int:
    return int(base64.b64decode(cursor).removeprefix(b"cursor:"))
