"""Forks the loaded CLI for each client."""

import contextlib
import functools
import gc
import marshal
import os
import signal
import socket
import sys
from typing import Any, NoReturn


def main(argv: list[str]) -> NoReturn:
    gc.disable()
    from awscli import clidriver

    loader = share_models()
    hasten_waiters()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(fileno=int(argv[0]))
    while True:
        connection = listener.accept()[0]
        streams = socket.recv_fds(connection, 1, 3)[1]
        with connection, connection.makefile("rb") as reader, contextlib.suppress(EOFError):
            arguments, env, directory = marshal.loads(reader.read())
            # Loaded before the fork, so that the next call has them too.
            for service in {"ec2", "eks", "iam", "ssm", "sts", "autoscaling", "kms"}.intersection(arguments):
                for model in ("service-2", "paginators-1", "endpoint-rule-set-1"):
                    loader.load_service_model(service, model)
            if os.fork() == 0:
                status = 255
                try:
                    adopt(streams, env, directory)
                    sys.argv = ["aws", *arguments]
                    status = clidriver.main()
                except SystemExit as error:
                    status = error.code if isinstance(error.code, int) else 255
                finally:
                    with contextlib.suppress(OSError):
                        sys.stdout.flush()
                    with contextlib.suppress(OSError):
                        connection.sendall(bytes([status or 0]))
                    os._exit(0)
        for stream in streams:
            os.close(stream)


def adopt(streams: list[int], env: dict[str, str], directory: str) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    # The old objects remember that they wrote to a file, and would seek on a pipe.
    sys.stdin, sys.stdout, sys.stderr = open(0), open(1, "w"), open(2, "w", buffering=1)  # noqa: SIM115
    os.environ.clear()
    os.environ.update(env)
    os.chdir(directory)


def share_models() -> Any:
    """Makes every session use one loader, and so one cache of parsed models."""
    from awscli import clidriver
    from botocore import session

    loader = clidriver.create_clidriver().session.get_component("data_loader")
    session.create_loader = lambda *_, **__: loader
    for name in ("cli", "endpoints", "partitions", "sdk-default-configuration", "_retry"):
        loader.load_data(name)
    loader.load_data_with_path("endpoints")
    loader.list_available_services(type_name="service-2")
    return loader


def hasten_waiters() -> None:
    """Things settle after a number of polls here, so `aws … wait` need not pause for 30 seconds between them."""
    from botocore.waiter import Waiter

    Waiter.wait = functools.partialmethod(Waiter.wait, WaiterConfig={"Delay": 0.5, "MaxAttempts": 600})
