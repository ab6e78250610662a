"""SSM's public image parameters, and its limits. Writes are atomic, as every request holds the cloud's lock."""

import json

from sandbox.aws import images, wire
from sandbox.aws.cloud import Call, action
from sandbox.aws.errors import AwsError
from sandbox.aws.wire import Json
from sandbox.web import Response


def _public(call: Call, name: str) -> Json | None:
    value = images.parameters(call.cloud.releases).get(name) if name.startswith("/aws/") else None
    fields = {"Name": name, "Type": "String", "Value": value, "Version": 1, "DataType": "text"}
    arn = f"arn:aws:ssm:{call.region.name}::parameter{name}"
    return fields | {"ARN": arn, "LastModifiedDate": 1796083200.0} if value else None


@action("ssm")
def get_parameter(call: Call) -> Json | Response:
    parameter = _public(call, call.params["Name"])
    return {"Parameter": parameter} if parameter else call.forward()


@action("ssm")
def get_parameters(call: Call) -> Json | Response:
    response = call.forward()
    if response.status >= 300:
        return response
    result = json.loads(response.body)
    public = {name: found for name in call.params["Names"] if (found := _public(call, name))}
    return {
        "Parameters": result.get("Parameters", []) + list(public.values()),
        "InvalidParameters": [name for name in result.get("InvalidParameters", []) if name not in public],
    }


@action("ssm")
def get_parameters_by_path(call: Call) -> Json | Response:
    params, prefix = call.params, call.params["Path"].rstrip("/") + "/"
    if not prefix.startswith("/aws/"):
        return call.forward()
    names = [name for name in images.parameters(call.cloud.releases) if name.startswith(prefix)]
    names = [name for name in names if params.get("Recursive") or "/" not in name.removeprefix(prefix)]
    names, token = wire.page(names, params.get("NextToken"), params.get("MaxResults", 10))
    return {"Parameters": [_public(call, name) for name in names], "NextToken": token}


@action("ssm")
def put_parameter(call: Call) -> Response:
    params = call.params
    if params.get("Overwrite") and params.get("Tags"):
        raise AwsError("ValidationException", "Invalid request: tags and overwrite can't be used together.")
    if len(params["Value"]) > (4096 if params.get("Tier", "Standard") == "Standard" else 8192):
        raise AwsError(
            "ValidationException", "Standard tier parameters support a maximum parameter value of 4096 characters."
        )
    if "{{" in params["Value"] and "}}" in params["Value"] and params.get("Type") != "SecureString":
        raise AwsError(
            "ValidationException", 'Parameter value can\'t nest another parameter. Do not use "{{}}" in the value.'
        )
    return call.forward()
