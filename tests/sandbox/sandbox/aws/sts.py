"""STS: role sessions, for callers and OIDC tokens that the role's trust policy admits."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any

from sandbox import oidc
from sandbox.aws import policy
from sandbox.aws.cloud import Call, action
from sandbox.aws.credentials import Caller
from sandbox.aws.errors import AwsError
from sandbox.aws.wire import Json
from sandbox.world import ACCOUNT


@action("sts")
def get_caller_identity(call: Call) -> Json:
    caller = call.caller
    return {"Account": ACCOUNT, "Arn": caller.arn, "UserId": f"{caller.principal_id}:{caller.session}".rstrip(":")}


@action("sts")
def assume_role(call: Call) -> Json:
    caller, arn, name = call.caller, call.params["RoleArn"], "sts:AssumeRole"
    role, principal = _role(call), call.cloud.principal(caller.principal)
    context: policy.Context = {"aws:PrincipalArn": caller.principal, "aws:PrincipalAccount": ACCOUNT}
    context |= {f"sts:{key}": call.params[key] for key in ("ExternalId", "RoleSessionName") if key in call.params}
    # Trusting the whole account leaves the decision to the caller's own policies.
    names = [caller.principal, caller.arn]
    if principal and policy.permits(call.cloud.iam, principal, name, arn, context):
        names += [ACCOUNT, f"arn:aws:iam::{ACCOUNT}:root"]
    if not (role and policy.trusts(role, "AWS", names, name, context)):
        raise AwsError(
            "AccessDenied", f"User: {caller.arn} is not authorized to perform: {name} on resource: {arn}", 403
        )
    if caller.session and call.params.get("DurationSeconds", 0) > 3600:
        message = "The requested DurationSeconds exceeds the 1 hour session limit for roles assumed by role chaining."
        raise AwsError("ValidationError", message)
    return _session(call, role)


@action("sts")
def assume_role_with_web_identity(call: Call) -> Json:
    claims = oidc.verify(call.params["WebIdentityToken"])
    if claims is None:
        raise AwsError("InvalidIdentityToken", "The web identity token provided could not be validated.")
    if claims["exp"] < time.time():
        raise AwsError("ExpiredTokenException", "Token expired: current date/time must be before the expiration date")
    host = claims["iss"].removeprefix("https://")
    provider = call.cloud.iam.open_id_providers.get(f"arn:aws:iam::{ACCOUNT}:oidc-provider/{host}")
    if provider is None:
        raise AwsError("InvalidIdentityToken", f"No OpenIDConnect provider found in your account for {claims['iss']}")
    if claims["aud"] not in provider.client_id_list:
        raise AwsError("InvalidIdentityToken", "Incorrect token audience")
    role, name = _role(call), "sts:AssumeRoleWithWebIdentity"
    context: policy.Context = {f"{host}:{key}": str(value) for key, value in claims.items()}
    if not (role and policy.trusts(role, "Federated", [provider.arn], name, context)):
        raise AwsError("AccessDenied", f"Not authorized to perform {name}", 403)
    identity = {"SubjectFromWebIdentityToken": claims["sub"], "Provider": provider.arn, "Audience": claims["aud"]}
    return _session(call, role) | identity


def _role(call: Call) -> Any:
    arn = call.params["RoleArn"]
    return call.cloud.principal(arn) if ":role/" in arn and not call.cloud.lags(arn) else None


def _session(call: Call, role: Any) -> Json:
    seconds = call.params.get("DurationSeconds", 3600)
    if seconds > int(role.max_session_duration or 3600):
        raise AwsError(
            "ValidationError", "The requested DurationSeconds exceeds the MaxSessionDuration set for this role."
        )
    if not call.observer:
        seconds = call.cloud.world.faults.settings.session_seconds or seconds
    key, expires = f"ASIA{secrets.token_hex(8).upper()}", int(time.time()) + seconds
    name = call.params["RoleSessionName"]
    # Like a real one, the session token has characters that need escaping in a URL.
    token = f"{secrets.token_urlsafe(96)}/+="
    call.cloud.keys[key] = caller = Caller(secrets.token_urlsafe(30), role.arn, role.id, name, token, expires)
    return {
        "Credentials": {
            "AccessKeyId": key,
            "SecretAccessKey": caller.secret,
            "SessionToken": token,
            "Expiration": datetime.fromtimestamp(expires, UTC),
        },
        "AssumedRoleUser": {"Arn": caller.arn, "AssumedRoleId": f"{role.id}:{name}"},
    }
