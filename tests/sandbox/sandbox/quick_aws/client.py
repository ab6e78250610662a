"""Hands this process's arguments, environment and streams to the server, and exits as the CLI did."""

import marshal
import os
import socket


def main(argv: list[str]) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(argv[0])
        socket.send_fds(connection, [b"!"], [0, 1, 2])
        connection.sendall(marshal.dumps((argv[1:], dict(os.environ), os.getcwd())))
        connection.shutdown(socket.SHUT_WR)
        return (connection.recv(1) or b"\xff")[0]
