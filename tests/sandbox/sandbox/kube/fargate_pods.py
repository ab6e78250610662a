"""Fargate inside the cluster: a webhook claims new pods that match a profile, and each gets a node of its own."""

import base64
import contextlib
import json
import socket
import time
import zlib

from sandbox import web
from sandbox.aws.policy import like
from sandbox.eks import authentication
from sandbox.eks.model import Cluster, Resource
from sandbox.kube import nodes
from sandbox.kube.client import Json, KubeError, path_of

PROFILE = "eks.amazonaws.com/fargate-profile"
COMPUTE = "eks.amazonaws.com/compute-type"
SCHEDULER = "fargate-scheduler"
WEBHOOK = "0500-amazon-eks-fargate-mutation.amazonaws.com"


def install_webhook(cluster: Cluster) -> None:
    """Returns once the API server calls it."""
    if cluster.fargate_webhook_called is not None:
        return
    cluster.fargate_webhook_called = False
    listener = socket.create_server(("127.0.0.1", 0))

    def serve(connection: socket.socket) -> None:
        with contextlib.suppress(OSError):
            web.converse(cluster.plane.tls.wrap_socket(connection, True), lambda request: _admit(cluster, request))

    def accept() -> None:
        while True:
            web.background(serve, listener.accept()[0])

    web.background(accept)
    webhook = {
        "name": WEBHOOK,
        "clientConfig": {"url": f"https://127.0.0.1:{listener.getsockname()[1]}/mutate", "caBundle": cluster.authority},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
    cluster.plane.api.apply(kind | {"metadata": {"name": WEBHOOK}, "webhooks": [webhook]})
    probe = {"metadata": {"name": "probe"}, "spec": {"containers": [{"name": "probe", "image": "probe"}]}}
    deadline = time.monotonic() + 60
    while not cluster.fargate_webhook_called and time.monotonic() < deadline:
        with contextlib.suppress(KubeError):
            cluster.plane.api.send("POST", "/api/v1/namespaces/kube-system/pods?dryRun=All", probe)
        time.sleep(0.05)


def _admit(cluster: Cluster, request: web.Request) -> web.Response:
    cluster.fargate_webhook_called = True
    review = json.loads(request.body)
    asked = review.pop("request")
    metadata = asked["object"]["metadata"]
    labels = metadata.get("labels", {})
    daemon = any(owner["kind"] == "DaemonSet" for owner in metadata.get("ownerReferences", []))
    names = sorted(name for name, one in list(cluster.profiles.items()) if _selects(one, asked["namespace"], labels))
    response = {"uid": asked["uid"], "allowed": True}
    if names and not daemon and metadata.get("annotations", {}).get(COMPUTE) != "ec2":
        chosen = labels[PROFILE] if labels.get(PROFILE) in names else names[0]
        patch = [
            {"op": "add", "path": "/metadata/labels", "value": labels | {PROFILE: chosen}},
            {"op": "add", "path": "/spec/schedulerName", "value": SCHEDULER},
        ]
        response |= {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
    return web.json_response(review | {"response": response})


def _selects(profile: Resource, namespace: str, labels: dict[str, str]) -> bool:
    return profile.data["status"] == "ACTIVE" and any(
        like(namespace, selector["namespace"])
        and all(
            any(like(key, wanted) and like(value, pattern) for key, value in labels.items())
            for wanted, pattern in selector.get("labels", {}).items()
        )
        for selector in profile.data["selectors"]
    )


def reconcile(cluster: Cluster) -> bool:
    watched = cluster.plane.watched
    pods = [pod for pod in watched["pods"].all() if pod["spec"]["schedulerName"] == SCHEDULER]
    for pod in [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]:
        profile = cluster.profiles.get(pod["metadata"].get("labels", {}).get(PROFILE))
        if profile is None or profile.data["status"] == "DELETING":
            cluster.plane.api.delete(path_of(pod))
        elif "nodeName" not in pod["spec"]:
            role = cluster.region.cloud.principal(profile.data["podExecutionRoleArn"])
            if role and authentication.maps_node(cluster, role, "{{SessionName}}"):
                _place(cluster, pod, profile)
    wanted = {_node_name(cluster, pod) for pod in pods}
    for name in [node["metadata"]["name"] for node in watched["nodes"].all()]:
        if name.startswith("fargate-") and name not in wanted:
            cluster.plane.api.delete(f"/api/v1/nodes/{name}")
    return False


def _address(pod: Json) -> str:
    return "127." + ".".join(map(str, (zlib.crc32(pod["metadata"]["uid"].encode()) | 1 << 23).to_bytes(4)[1:]))


def _node_name(cluster: Cluster, pod: Json) -> str:
    return f"fargate-ip-{_address(pod).replace('.', '-')}.{cluster.region.name}.compute.internal"


def _place(cluster: Cluster, pod: Json, profile: Resource) -> None:
    api, name = cluster.plane.api, _node_name(cluster, pod)
    zone = cluster.region.ec2.get_subnet(profile.data["subnets"][0]).availability_zone
    labels = {
        COMPUTE: "fargate",
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "topology.kubernetes.io/zone": zone,
    }
    node = nodes.manifest(name, cluster.version, labels, _address(pod), {"cpu": "2", "memory": "4Gi", "pods": "1"})
    node["spec"]["taints"] = [{"key": COMPUTE, "value": "fargate", "effect": "NoSchedule"}]
    binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"kind": "Node", "name": name}}
    for path, body in (("/api/v1/nodes", node), (f"{path_of(pod)}/binding", binding)):
        try:
            api.send("POST", path, body)
        except KubeError as error:
            if error.status != 409:  # done by an earlier pass
                raise
