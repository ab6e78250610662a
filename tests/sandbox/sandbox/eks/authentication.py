"""Answers the API server's two webhooks. They take no lock: its holder may be waiting for that server."""

import time
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from sandbox import oidc
from sandbox.aws.credentials import Caller, Signature
from sandbox.aws.errors import AwsError
from sandbox.aws.wire import Json
from sandbox.eks import access_policies, aws_auth
from sandbox.eks.model import AccessEntry, Cluster
from sandbox.web import Request
from sandbox.world import ACCOUNT

PREFIX = "k8s-aws-v1."
QUERY_KEYS = {"action", "version", "x-amz-algorithm", "x-amz-credential", "x-amz-date", "x-amz-expires"}
QUERY_KEYS |= {"x-amz-security-token", "x-amz-signature", "x-amz-signedheaders"}


def authenticate(cluster: Cluster, spec: Json) -> Json:
    try:
        caller = _caller(cluster, spec["token"])
    except (AwsError, ValueError, KeyError):
        return {"authenticated": False}
    mapping = _mapping(cluster, caller.principal, caller.principal_id)
    if (
        mapping is None
        and cluster.auth_mode == "CONFIG_MAP"
        and cluster.creator
        and cluster.creator.principal == caller.principal
    ):
        mapping = "kubernetes-admin", ["system:masters"]
    if mapping is None:
        return {"authenticated": False}
    values = {"SessionName": caller.session.replace("@", "-"), "SessionNameRaw": caller.session, "AccountID": ACCOUNT}
    username = mapping[0] or caller.arn
    for name, value in values.items():
        username = username.replace(f"{{{{{name}}}}}", value)
    extra = {"arn": [caller.arn], "canonicalarn": [caller.principal], "principalid": [caller.principal_id]}
    return {"authenticated": True, "user": {"username": username, "groups": mapping[1], "extra": extra}}


def authorize(cluster: Cluster, spec: Json) -> Json:
    """Runs after RBAC has said no."""
    extra, asked = spec.get("extra", {}), spec.get("resourceAttributes")
    entry = _entry(cluster, extra.get("canonicalarn", [""])[0], extra.get("principalid", [""])[0])
    for arn, association in list(entry.policies.items()) if entry else []:
        scope = association["accessScope"]
        if asked is None:
            allowed = scope["type"] == "cluster" and arn.endswith("/AmazonEKSClusterAdminPolicy")
        else:
            namespace = asked.get("namespace", "")
            covered = scope["type"] == "cluster" or any(
                namespace == one or (namespace and one.endswith("*") and namespace.startswith(one[:-1]))
                for one in scope["namespaces"]
            )
            resource = "/".join(filter(None, [asked.get("resource"), asked.get("subresource")]))
            allowed = covered and access_policies.allows(arn, asked.get("group", ""), resource, asked["verb"])
        if allowed:
            return {"allowed": True}
    return {"allowed": False}


def maps_node(cluster: Cluster, role: Any, placeholder: str) -> bool:
    username, groups = _mapping(cluster, role.arn, role.id) or ("", [])
    return username == f"system:node:{placeholder}" and "system:nodes" in groups


def _entry(cluster: Cluster, principal: str, principal_id: str) -> AccessEntry | None:
    entry = cluster.entries.get(principal)
    return entry if entry and entry.principal_id == principal_id else None


def _mapping(cluster: Cluster, principal: str, principal_id: str) -> tuple[str, list[str]] | None:
    if entry := _entry(cluster, principal, principal_id):
        return entry.data["username"], entry.data["kubernetesGroups"]
    row = aws_auth.row_for(cluster, principal) if cluster.auth_mode != "API" else None
    return (row.get("username", ""), row.get("groups") or []) if row else None


def _caller(cluster: Cluster, token: str) -> Caller:
    """Checks the presigned GetCallerIdentity request as STS would, had it been sent."""
    url = urlsplit(oidc.decode(token.removeprefix(PREFIX)).decode())
    request = Request("GET", f"{url.path}?{url.query}", {"host": url.netloc, "x-k8s-aws-id": cluster.name}, b"")
    query, signature = dict(request.query), Signature.of(request)
    host = str(url.hostname)
    if not (
        token.startswith(PREFIX)
        and len(token) <= 4096
        and (
            host == "127.0.0.1"
            or (url.scheme == "https" and host.startswith("sts") and host.endswith(".amazonaws.com"))
        )
        and QUERY_KEYS.issuperset(key.lower() for key in query)
        and query["Action"] == "GetCallerIdentity"
        and 0 <= int(query["X-Amz-Expires"]) <= 900
        and signature
        and signature.service == "sts"
        and "x-k8s-aws-id" in signature.headers
        and abs(time.time() - datetime.fromisoformat(signature.date).timestamp()) < 900
    ):
        raise ValueError("not a token for this cluster")
    return signature.check(request, cluster.region.cloud.caller(signature.key), "query")
