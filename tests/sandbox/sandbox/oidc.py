"""Signs the CI jobs' OIDC tokens, and checks them for STS. One key stands for every issuer's."""

import base64
import json
import threading
import time
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256

GITHUB_ISSUER = "https://token.actions.githubusercontent.com"
GITLAB_ISSUER = "https://gitlab.com"

_keys: list[rsa.RSAPrivateKey] = []
_lock = threading.Lock()


def sign(claims: dict[str, Any]) -> str:
    """An RS256 JWT. `claims` needs `iss`, `sub` and `aud`; without `exp` it lasts five minutes."""
    now = int(time.time())
    parts = [{"typ": "JWT", "alg": "RS256", "kid": "sandbox"}, {"iat": now, "nbf": now, "exp": now + 300} | claims]
    signed = ".".join(_encode(json.dumps(part).encode()) for part in parts)
    return f"{signed}.{_encode(_key().sign(signed.encode(), padding.PKCS1v15(), SHA256()))}"


def verify(token: str) -> dict[str, Any] | None:
    """The claims, if `sign` made this token. The caller checks `exp`."""
    try:
        header, payload, signature = token.split(".")
        _key().public_key().verify(decode(signature), f"{header}.{payload}".encode(), padding.PKCS1v15(), SHA256())
    except (ValueError, InvalidSignature):
        return None
    return dict(json.loads(decode(payload)))


def decode(text: str) -> bytes:
    """Unpadded base64url."""
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _key() -> rsa.RSAPrivateKey:
    with _lock:
        if not _keys:
            _keys.append(rsa.generate_private_key(65537, 2048))
        return _keys[0]
