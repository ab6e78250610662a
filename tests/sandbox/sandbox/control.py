"""How the `sandbox` command talks to the supervisor: a JSON line each way, on a Unix socket."""

import json
import os
import socket
from typing import Any


class CommandError(Exception):
    """A mistake by the user of `sandbox`, which prints the message and exits with 1."""


def call(command: str, /, **arguments: Any) -> Any:
    """Runs `World.commands[command](**arguments)` in the supervisor and returns its result."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(os.environ["SANDBOX_SOCKET"])
        except (KeyError, OSError) as error:
            raise CommandError("no sandbox is running here; start one with tests/sandbox/run") from error
        connection.sendall(json.dumps([command, arguments]).encode() + b"\n")
        reply = json.loads(connection.makefile("rb").readline())
    if "error" in reply:
        raise CommandError(reply["error"])
    return reply["result"]
