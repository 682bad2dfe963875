"""Runs a program that would listen on every interface in a network of its own, which has only loopback.

Run as a script, it is the part inside: it hands over sockets that listen there, and becomes the program.
"""

import fcntl
import os
import socket
import struct
import sys
import threading
from contextlib import suppress

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def start_enclosed(processes, name, command, environment, ports):
    """The program reaches these ports of our loopback under the same numbers, and nothing else."""
    door = str(processes.folder / f"{name}.socket")
    enclosing = ["unshare", "--user", "--map-root-user", "--net", sys.executable, "-I", __file__]
    with socket.create_server(door, family=socket.AF_UNIX) as server:
        server.settimeout(60)
        processes.start(name, [*enclosing, door, ",".join(map(str, ports)), *command], environment)
        with server.accept()[0] as connection:
            _, descriptors, _, _ = socket.recv_fds(connection, 1, len(ports))
    for descriptor in descriptors:
        _in_background(_relay, socket.socket(fileno=descriptor))


def _in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _relay(listener):
    while True:
        _in_background(_connect, listener.accept()[0], listener.getsockname())


def _connect(inside, address):
    with inside, suppress(OSError), socket.create_connection(address) as outside:
        answers = _in_background(_copy, outside, inside)
        _copy(inside, outside)
        answers.join()


def _copy(source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _enter(door, ports, *command):
    with socket.socket(socket.AF_UNIX) as connection:
        fcntl.ioctl(connection, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        listeners = [socket.create_server(("127.0.0.1", int(port))) for port in ports.split(",")]
        connection.connect(door)
        socket.send_fds(connection, [b"."], [each.fileno() for each in listeners])
    os.execv(command[0], command)


if __name__ == "__main__":
    _enter(*sys.argv[1:])
