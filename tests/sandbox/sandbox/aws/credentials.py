"""Access keys and Signature Version 4."""

import hashlib
import hmac
import math
import re
import time
from dataclasses import dataclass
from urllib.parse import quote

from sandbox.aws.errors import common
from sandbox.web import Request
from sandbox.world import ACCOUNT

ADMIN_KEY = "AKIASANDBOXADMIN0001"
ADMIN_SECRET = "sandbox-administrator-secret"
ADMIN_ARN = f"arn:aws:iam::{ACCOUNT}:user/admin"


@dataclass(frozen=True)
class Caller:
    secret: str
    principal: str  # the user's or role's ARN, with its path
    principal_id: str  # a recreated role has another
    session: str = ""
    token: str = ""
    expires: float = math.inf

    @property
    def name(self) -> str:
        return self.principal.rpartition("/")[2]

    @property
    def arn(self) -> str:
        return f"arn:aws:sts::{ACCOUNT}:assumed-role/{self.name}/{self.session}" if self.session else self.principal


@dataclass(frozen=True)
class Signature:
    key: str
    scope: str  # date/region/service/aws4_request
    headers: list[str]
    value: str
    date: str
    token: str

    @staticmethod
    def of(request: Request) -> "Signature | None":
        """From the Authorization header, or from a presigned URL."""
        fields = dict(re.findall(r"(\w+)=([^, ]+)", request.headers.get("authorization", "")))
        date, token = request.headers.get("x-amz-date", ""), request.headers.get("x-amz-security-token", "")
        if not fields:
            fields = {name.removeprefix("X-Amz-"): value for name, value in request.query}
            date, token = fields.get("Date", ""), fields.get("Security-Token", "")
        key, _, scope = fields.get("Credential", "").partition("/")
        if scope.count("/") != 3:
            return None
        return Signature(
            key, scope, fields.get("SignedHeaders", "").split(";"), fields.get("Signature", ""), date, token
        )

    @property
    def region(self) -> str:
        return self.scope.split("/")[1]

    @property
    def service(self) -> str:
        return self.scope.split("/")[2]

    def check(self, request: Request, caller: Caller | None, protocol: str) -> Caller:
        if caller is None or caller.token != self.token:
            raise common("unknown key", protocol, "The security token included in the request is invalid.")
        if not hmac.compare_digest(self._expected(request, caller.secret), self.value):
            message = "The request signature we calculated does not match the signature you provided."
            raise common("bad signature", protocol, message)
        if caller.expires < time.time():
            raise common("expired", protocol, "The security token included in the request is expired")
        return caller

    def _expected(self, request: Request, secret: str) -> str:
        query = sorted((quote(k, safe=""), quote(v, safe="")) for k, v in request.query if k != "X-Amz-Signature")
        canonical = [
            request.method,
            request.path if self.service == "s3" else quote(request.path or "/"),
            "&".join(f"{name}={value}" for name, value in query),
            "".join(f"{name}:{' '.join(request.headers.get(name, '').split())}\n" for name in self.headers),
            ";".join(self.headers),
            request.headers.get("x-amz-content-sha256") or hashlib.sha256(request.body).hexdigest(),
        ]
        digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        key = f"AWS4{secret}".encode()
        for part in [*self.scope.split("/"), f"AWS4-HMAC-SHA256\n{self.date}\n{self.scope}\n{digest}"]:
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex()
