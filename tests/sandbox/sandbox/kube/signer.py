"""EKS's signer for serving certificates."""

import base64
from datetime import timedelta

from cryptography import x509

from sandbox.eks.model import Cluster
from sandbox.kube.client import now, path_of

SIGNER = "beta.eks.amazonaws.com/app-serving"
USAGES = {"digital signature", "key encipherment", "server auth"}


def reconcile(cluster: Cluster) -> bool:
    watched = cluster.plane.watched["requests"]
    for item in watched.all():
        spec, status = item["spec"], item["status"]
        verdicts = {condition["type"] for condition in status.get("conditions", [])}
        if spec["signerName"] != SIGNER or verdicts != {"Approved"} or "certificate" in status:
            continue
        if item["metadata"]["name"].startswith("csr-"):  # EKS takes these for nodes' requests, and ignores them
            continue
        if "server auth" in spec["usages"] and USAGES.issuperset(spec["usages"]):
            request = x509.load_pem_x509_csr(base64.b64decode(spec["request"]))
            names = [
                name
                for one in request.extensions
                if isinstance(one.value, x509.SubjectAlternativeName)
                for name in one.value
            ]
            limit = cluster.region.cloud.world.faults.settings.certificate_seconds or 45 * 86400
            life = timedelta(seconds=min(limit, spec.get("expirationSeconds", limit)))
            certificate = cluster.plane.authority.issue(request.subject, request.public_key(), names, life)
            outcome: object = {"certificate": base64.b64encode(certificate).decode()}
        else:
            failed = {"type": "Failed", "status": "True", "reason": "SignerValidationFailure", "lastUpdateTime": now()}
            outcome = {
                "conditions": [*status["conditions"], failed | {"message": f"usages must be among {sorted(USAGES)}"}]
            }
        watched.note(cluster.plane.api.send("PATCH", f"{path_of(item)}/status", {"status": outcome}))
    return False
