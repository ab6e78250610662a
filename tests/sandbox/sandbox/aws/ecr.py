"""ECR's login. There is no registry behind it."""

import base64
import secrets
import time

from sandbox.aws.cloud import Call, action
from sandbox.aws.wire import Json
from sandbox.world import ACCOUNT


@action("ecr")
def get_authorization_token(call: Call) -> Json:
    login = {
        "authorizationToken": base64.b64encode(f"AWS:ecr-password-{secrets.token_hex(16)}".encode()).decode(),
        "expiresAt": time.time() + 12 * 3600,
        "proxyEndpoint": f"https://{ACCOUNT}.dkr.ecr.{call.region.name}.amazonaws.com",
    }
    return {"authorizationData": [login]}
