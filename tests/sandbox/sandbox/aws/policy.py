"""Evaluates IAM policies: identity policies, permissions boundaries and trust policies."""

import functools
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from sandbox.aws.wire import Json
from sandbox.world import ACCOUNT

Context = dict[str, str | list[str]]


def permits(iam: Any, principal: Any, action: str, resource: str, context: Context) -> bool:
    """Whether the policies of moto's role or user allow this."""

    def managed(arn: str) -> str:
        policy = iam.managed_policies[arn]
        return str(next(one.document for one in policy.versions if one.version_id == policy.default_version_id))

    def applies(statement: Json) -> bool:
        return _selects(statement, "Resource", resource)

    layers = [[*principal.policies.values(), *map(managed, principal.managed_policies)]]
    if boundary := getattr(principal, "permissions_boundary_arn", None):
        layers.append([managed(boundary)] if boundary in iam.managed_policies else [])
    return all(_effects(documents, action, context, applies) == {"Allow"} for documents in layers)


def trusts(role: Any, kind: str, names: Iterable[str], action: str, context: Context) -> bool:
    """Whether the role's trust policy admits a principal of that kind (`AWS`, `Service`, `Federated`)."""
    accepted = {*names, "*"}

    def applies(statement: Json) -> bool:
        principal = statement.get("Principal", {})
        return principal == "*" or bool(accepted.intersection(_listed(principal.get(kind, []))))

    return _effects([role.assume_role_policy_document], action, context, applies) == {"Allow"}


def trusts_service(role: Any, service: str, source: str = "", action: str = "sts:AssumeRole") -> bool:
    context: Context = {"aws:SourceAccount": ACCOUNT, "aws:SourceArn": source}
    return role is not None and trusts(role, "Service", [f"{service}.amazonaws.com"], action, context)


def _effects(documents: list[str], action: str, context: Context, applies: Callable[[Json], bool]) -> set[str]:
    known = {key.lower(): _listed(value) for key, value in context.items()}
    return {
        statement["Effect"]
        for document in documents
        for statement in _listed(json.loads(document)["Statement"])
        if _selects(statement, "Action", action) and applies(statement)
        if all(
            _holds(operator, known.get(key.lower()), _listed(wanted))
            for operator, tests in statement.get("Condition", {}).items()
            for key, wanted in tests.items()
        )
    }


def _selects(statement: Json, element: str, value: str) -> bool:
    fold = str.lower if element == "Action" else str
    patterns = _listed(statement.get(element, statement.get(f"Not{element}", [])))
    return any(like(fold(value), fold(pattern)) for pattern in patterns) == (element in statement)


def _holds(operator: str, values: list[str] | None, wanted: list[Any]) -> bool:
    quantifier, _, name = operator.rpartition(":")
    texts = [json.dumps(one) if isinstance(one, bool) else str(one) for one in wanted]
    if name == "Null":
        return (not values) == (texts[0] == "true")
    negated = "Not" in name
    if not values:
        return name.endswith("IfExists") or quantifier == "ForAllValues" or (negated and not quantifier)
    fold = str.lower if "IgnoreCase" in name else str
    same: Callable[[str, str], bool] = like if "Like" in name or name.startswith("Arn") else str.__eq__
    results = [any(same(fold(value), fold(text)) for text in texts) != negated for value in values]
    return all(results) if quantifier == "ForAllValues" else any(results)


def like(value: str, pattern: str) -> bool:
    """With the wildcards `*` and `?`."""
    return _compiled(pattern).fullmatch(value) is not None if "*" in pattern or "?" in pattern else value == pattern


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
