"""Starts the resolver, and on request the company's proxies."""

import socket

from sandbox.network.resolver import Resolver
from sandbox.world import World


def start(world: World) -> None:
    if all(name != "to-runner" for _, name in socket.if_nameindex()):
        return

    def company() -> list[dict[str, str]]:
        from sandbox.network.company import Company

        return [Company(world).addresses]

    world.endpoint_address = "0.0.0.0"  # here, that is loopback and the wire
    world.commands |= {"dns": Resolver().set, "company": company}
    world.add_program("runner", 'exec nsenter --net=/run/runner "$@"')
