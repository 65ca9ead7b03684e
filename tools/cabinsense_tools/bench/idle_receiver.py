"""The daemon's peer: a program that only receives audio, from a socket or the microphone, and drops it."""

import socket
import sys

from cabinsense.service.microphone.capture import BUFFER_SECONDS, READ_SECONDS


def from_socket() -> None:
    connection = socket.socket(fileno=sys.stdin.fileno())
    print(flush=True)
    while connection.recv(1 << 16):
        pass


def from_microphone() -> None:
    import sounddevice

    with sounddevice.RawInputStream(16_000, round(16_000 * READ_SECONDS), None, 1, "int16", BUFFER_SECONDS) as stream:
        print(flush=True)
        while True:
            stream.read(stream.blocksize)


if __name__ == "__main__":
    {"socket": from_socket, "microphone": from_microphone}[sys.argv[1]]()
