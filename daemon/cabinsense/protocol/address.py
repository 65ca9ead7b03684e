"""Where the socket is, and how a daemon claims it."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cabinsense.errors import CabinsenseError

SYSTEM_SOCKET = Path("/run/cabinsense.sock")


def default_socket() -> Path:
    """The system's socket if there is one, and otherwise one in the user's runtime folder."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return Path(runtime, SYSTEM_SOCKET.name) if runtime and not SYSTEM_SOCKET.exists() else SYSTEM_SOCKET


@contextmanager
def listening(path: Path) -> Iterator[socket.socket]:
    """A socket at `path` that only this user may open. It replaces a dead daemon's, but never a live one's."""
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            _bind(listener, path)
        except OSError as error:
            raise CabinsenseError(f"cannot listen on {path}: {error.strerror or error}") from error
        ours = path.stat()
        try:
            yield listener
        finally:
            with suppress(OSError):
                if os.path.samestat(ours, path.stat()):
                    path.unlink()


def _bind(listener: socket.socket, path: Path) -> None:
    folder = os.open(path.parent, os.O_RDONLY)
    umask = os.umask(0o177)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # or two daemons that start together could both find it stale
        if path.is_socket():
            with socket.socket(socket.AF_UNIX) as probe:
                probe.setblocking(False)
                try:
                    probe.connect(str(path))
                except ConnectionRefusedError:
                    path.unlink()
                else:
                    raise OSError("another daemon is listening there")
        elif path.exists():
            raise OSError("it exists and is not a socket")
        listener.bind(str(path))
        listener.listen()
    finally:
        os.umask(umask)
        os.close(folder)
