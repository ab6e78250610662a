"""Serves the two forges on loopback, a port each, and lets `sandbox` steer them."""

import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from sandbox import web
from sandbox.world import World

from .base import Forge
from .commands import Commands
from .faults import bad_gateway
from .github import GitHub
from .gitlab import GitLab
from .proxy import Proxy
from .routing import Reply, Request


def start(world: World) -> None:
    # One lock for both forges and the commands: a request sees a project between two actions, never during one.
    lock = threading.Lock()
    forges: dict[str, Forge] = {}
    directory = world.directory / "forge"

    def serve(name: str) -> str:
        return web.serve(lambda request: _handle(world, lock, forges[name], forges[name].origin, request))

    @cache
    def proxy(name: str) -> Proxy:
        return Proxy(directory / f"{name}-proxy", partial(_handle, world, lock, forges[name]))

    forges["github"] = GitHub(directory / "github.git", world.tools.parent.parent, serve("github"))
    forges["gitlab"] = GitLab(directory / "gitlab.git", serve("gitlab"))
    world.commands["forge"] = partial(_command, lock, Commands(forges, directory / "jobs", proxy))


def _command(lock: threading.Lock, commands: Commands, method: str, **arguments: Any) -> Any:
    command: Callable[..., Any] = getattr(commands, method)
    with lock:
        return command(**arguments)


def _handle(world: World, lock: threading.Lock, forge: Forge, origin: str, sent: web.Request) -> web.Response:
    query = sent.target.partition("?")[2]
    request = Request(sent.method, origin, sent.path, dict(sent.query), query, sent.headers, sent.body)
    call = forge.route(request)
    world.faults.delay()
    with lock:
        fault = forge.faults.next(call.action) or ("rate-limit" if world.faults.throttles() else None)
        reply = forge.answer(call, fault)
    if not fault and world.faults.fails():
        reply = bad_gateway()
    world.calls.record(forge.name, call.action, call.write, reply.status, path=sent.target)
    return _response(reply)


def _response(reply: Reply) -> web.Response:
    kind = {} if reply.content is None else {"content-type": "application/json; charset=utf-8"}
    return web.Response(reply.status, reply.encoded(), kind | reply.headers)
