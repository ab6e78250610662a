"""The add-ons on offer: their versions, the schemas of their values, and small stand-ins for their objects."""

from dataclasses import dataclass, field

from sandbox.aws.images import VERSIONS
from sandbox.aws.wire import Json

DEFAULTS = ("vpc-cni", "kube-proxy", "coredns")
BOOTSTRAP_MANAGER = "kubectl-client-side-apply"
STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "gp2"},
    "provisioner": "kubernetes.io/aws-ebs",
    "parameters": {"type": "gp2", "fsType": "ext4"},
    "volumeBindingMode": "WaitForFirstConsumer",
}
STRING, INTEGER, BOOLEAN, OBJECT, ARRAY = (
    {"type": name} for name in ("string", "integer", "boolean", "object", "array")
)


def _closed(**properties: Json) -> Json:
    return {"type": "object", "additionalProperties": False, "properties": properties}


POD = {
    "resources": OBJECT,
    "tolerations": ARRAY,
    "affinity": OBJECT,
    "nodeSelector": OBJECT,
    "podAnnotations": OBJECT,
    "podLabels": OBJECT,
}
CNI_ENV = """
ADDITIONAL_ENI_TAGS ANNOTATE_POD_IP AWS_VPC_ENI_MTU AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG AWS_VPC_K8S_CNI_EXTERNALSNAT
AWS_VPC_K8S_CNI_LOGLEVEL ENABLE_POD_ENI ENABLE_PREFIX_DELEGATION ENABLE_SUBNET_DISCOVERY ENABLE_V4_EGRESS
ENABLE_V6_EGRESS ENI_CONFIG_LABEL_DEF MINIMUM_IP_TARGET POD_SECURITY_GROUP_ENFORCING_MODE WARM_ENI_TARGET
WARM_IP_TARGET WARM_PREFIX_TARGET
"""
CSI = {
    "controller": _closed(replicaCount=INTEGER, extraVolumeTags=OBJECT, logLevel=INTEGER, **POD),
    "node": OBJECT,
    "sidecars": OBJECT,
}


@dataclass(frozen=True)
class Addon:
    type: str
    version: str  # with {} for a number that follows the Kubernetes minor version
    offset: int  # that number, less the minor version
    values: Json
    deployment: str | None = None
    daemonset: str | None = None
    account: str | None = None  # the service account that takes a role
    policies: list[str] = field(default_factory=list)


CATALOG = {
    "vpc-cni": Addon(
        "networking",
        "v1.{}.4",
        -14,
        {
            "env": _closed(**dict.fromkeys(CNI_ENV.split(), STRING)),
            "init": OBJECT,
            "eniConfig": OBJECT,
            "nodeAgent": OBJECT,
        }
        | dict.fromkeys(["enableWindowsIpam", "enableWindowsPrefixDelegation", "enableNetworkPolicy"], STRING),
        daemonset="aws-node",
        account="aws-node",
        policies=["AmazonEKS_CNI_Policy"],
    ),
    "kube-proxy": Addon(
        "networking",
        "v1.{}.0",
        0,
        {"mode": {"enum": ["iptables", "ipvs", "nftables"]}, "ipvs": OBJECT},
        daemonset="kube-proxy",
    ),
    "coredns": Addon(
        "networking",
        "v1.{}.3",
        -22,
        {
            "replicaCount": INTEGER,
            "computeType": STRING,
            "corefile": STRING,
            "autoScaling": OBJECT,
            "podDisruptionBudget": OBJECT,
        },
        deployment="coredns",
    ),
    "eks-pod-identity-agent": Addon("security", "v1.3.{}", -25, {"agent": OBJECT}, daemonset="eks-pod-identity-agent"),
    "aws-ebs-csi-driver": Addon(
        "storage",
        "v1.{}.0",
        17,
        CSI | {"defaultStorageClass": _closed(enabled=BOOLEAN)},
        "ebs-csi-controller",
        "ebs-csi-node",
        "ebs-csi-controller-sa",
        ["service-role/AmazonEBSCSIDriverPolicy"],
    ),
    "aws-efs-csi-driver": Addon(
        "storage",
        "v2.1.{}",
        -21,
        CSI,
        "efs-csi-controller",
        "efs-csi-node",
        "efs-csi-controller-sa",
        ["service-role/AmazonEFSCSIDriverPolicy"],
    ),
    "metrics-server": Addon("observability", "v0.8.{}", -29, {"replicas": INTEGER}, deployment="metrics-server"),
    "snapshot-controller": Addon(
        "storage", "v8.{}.0", -29, {"replicaCount": INTEGER}, deployment="snapshot-controller"
    ),
}


def default_version(name: str, kubernetes: str) -> str:
    return f"{CATALOG[name].version.format(int(kubernetes.split('.')[1]) + CATALOG[name].offset)}-eksbuild.1"


def versions(name: str) -> dict[str, list[str]]:
    """Newest first, with the Kubernetes versions that each fits: its own and the next."""
    minors = list(VERSIONS)
    return {
        default_version(name, minor).replace("eksbuild.1", f"eksbuild.{build}"): minors[index : index + 2]
        for index, minor in reversed(list(enumerate(minors)))
        for build in (2, 1)
    }


def schema(name: str) -> Json:
    """Behind a reference and in draft 6, as the real ones are."""
    root = {"$schema": "http://json-schema.org/draft-06/schema#", "$ref": "#/definitions/Values"}
    return root | {"definitions": {"Values": _closed(**POD | CATALOG[name].values)}}


def objects(name: str, version: str, values: Json, role: str | None = None) -> list[Json]:
    addon = CATALOG[name]
    account = addon.account or addon.deployment or addon.daemonset
    items = [_object("v1", "ServiceAccount", account)]
    if role:
        items[0]["metadata"]["annotations"] = {"eks.amazonaws.com/role-arn": role}
    container = {"image": f"registry.eks.test/eks/{name}:{version}"}
    if addon.daemonset:
        env = [{"name": key, "value": value} for key, value in values.get("env", {}).items()]
        spec = _workload(
            addon.daemonset, addon.daemonset, container | ({"env": env} if env else {}), [{"operator": "Exists"}]
        )
        not_fargate = {"key": "eks.amazonaws.com/compute-type", "operator": "NotIn", "values": ["fargate"]}
        required = {
            "requiredDuringSchedulingIgnoredDuringExecution": {
                "nodeSelectorTerms": [{"matchExpressions": [not_fargate]}]
            }
        }
        spec["template"]["spec"] |= {"hostNetwork": True, "affinity": {"nodeAffinity": required}}
        items.append(_object("apps/v1", "DaemonSet", addon.daemonset, spec=spec))
    if addon.deployment:
        own = values.get("controller", values)
        tolerations = own.get("tolerations", [{"key": "CriticalAddonsOnly", "operator": "Exists"}])
        spec = _workload(
            addon.deployment, "kube-dns" if name == "coredns" else addon.deployment, container, tolerations
        )
        spec["replicas"] = own.get("replicaCount", own.get("replicas", 2))
        items.append(_object("apps/v1", "Deployment", addon.deployment, spec=spec))
        if name == "coredns":
            if values.get("computeType", "").lower() != "fargate":
                spec["template"]["metadata"]["annotations"] = {"eks.amazonaws.com/compute-type": "ec2"}
            service = {
                "selector": spec["selector"]["matchLabels"],
                "ports": [{"name": "dns", "port": 53, "protocol": "UDP"}],
            }
            items += [
                _object("v1", "Service", "kube-dns", spec=service),
                _object("v1", "ConfigMap", "coredns", data={"Corefile": values.get("corefile", ".:53 {\n}\n")}),
                _object(
                    "policy/v1",
                    "PodDisruptionBudget",
                    "coredns",
                    spec={"maxUnavailable": 1, "selector": spec["selector"]},
                ),
            ]
    if name == "vpc-cni":
        settings = {
            "enable-windows-ipam": "enableWindowsIpam",
            "enable-windows-prefix-delegation": "enableWindowsPrefixDelegation",
        }
        items.append(
            _object(
                "v1",
                "ConfigMap",
                "amazon-vpc-cni",
                data={key: values.get(value, "false") for key, value in settings.items()},
            )
        )
    return items


def _object(version: str, kind: str, name: str | None, **body: Json) -> Json:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "kube-system"}} | body


def _workload(name: str, label: str, container: Json, tolerations: list[Json]) -> Json:
    pod = {
        "containers": [{"name": name} | container],
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "tolerations": tolerations,
    }
    return {
        "selector": {"matchLabels": {"k8s-app": label}},
        "template": {"metadata": {"labels": {"k8s-app": label}}, "spec": pod},
    }
