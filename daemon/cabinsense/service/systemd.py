"""The two things that systemd and a daemon tell each other: a listening socket, and signs of life."""

import os
import socket
from contextlib import suppress

_FIRST_PASSED_DESCRIPTOR = 3


def passed_socket() -> socket.socket | None:
    if os.environ.get("LISTEN_PID") != str(os.getpid()) or os.environ.get("LISTEN_FDS", "0") == "0":
        return None
    os.set_inheritable(_FIRST_PASSED_DESCRIPTOR, False)
    return socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR)


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.sendto(state.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


def watchdog_interval() -> float | None:
    """How often to send WATCHDOG=1, in seconds."""
    if os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return None
    return int(os.environ.get("WATCHDOG_USEC", "0")) / 3e6 or None
