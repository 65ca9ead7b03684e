"""Chunks that come one by one are taken in below the interpreter. Nothing else may wait for that."""

import asyncio
import json
import socket
import time

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import FORMAT, RawClient, same_scores, scores

from cabinsense.protocol.framing import PacketReader, encode
from cabinsense.service.gathering import GatheringSelector, Run

CHUNK = encode("audio-chunk", None, b"\1" * 40)
LINE = CHUNK[:-40]


def wait_for(*pieces, other=None):
    """Sends the pieces to a selector that expects three chunks. Gives what it handed over, and what it left."""
    selector, (near, far) = GatheringSelector(), socket.socketpair(type=socket.SOCK_SEQPACKET)  # one piece a read
    far.setblocking(False)

    async def one_wait():
        handed = []
        asyncio.get_running_loop().add_reader(far, lambda: None)  # as a transport would be, but leaving the bytes
        for piece in pieces:
            near.send(piece)
        if other:
            asyncio.get_running_loop().add_reader(other, other.recv, 1)
        selector.expect(Run(far.fileno(), LINE, len(CHUNK), 3, handed.append))
        await asyncio.sleep(0.05)
        near.close()
        return b"".join(handed), b"".join(iter(lambda: far.recv(999), b""))

    with near, far, asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
        selector.compile()
        return runner.run(one_wait())


def test_like_chunks_are_handed_over_together_however_they_are_cut():
    assert wait_for(*[CHUNK] * 4) == (CHUNK * 3, CHUNK)
    assert wait_for(*[LINE[:9], LINE[9:], CHUNK[-40:]] * 4) == (CHUNK * 3, CHUNK)


def test_any_other_message_is_handed_over_as_it_comes():
    stop, longer = encode("audio-stop"), encode("audio-chunk", None, b"\1" * 41)
    assert wait_for(CHUNK, stop, CHUNK) == (CHUNK + stop, CHUNK)
    assert wait_for(CHUNK + stop, CHUNK) == (CHUNK + stop, CHUNK)
    assert wait_for(longer[:-42], longer[-42:]) == (longer[:-42], longer[-42:])


def test_a_timer_ends_the_wait_and_other_input_goes_first():
    assert wait_for(CHUNK, LINE) == (CHUNK + LINE, b"")
    other, its_client = socket.socketpair()
    with other, its_client:
        its_client.send(b"!")
        assert wait_for(CHUNK, other=other) == (b"", CHUNK)


@given(st.lists(st.sampled_from([b"ab", b"cd", b"efg", b""])), st.integers(1, 9), st.integers(1, 300))
def test_taking_repeats_at_once_loses_and_reorders_nothing(payloads, wanted, step):
    stream, reader, seen = b"".join(encode("a", None, payload) for payload in payloads), PacketReader(), b""
    for start in range(0, len(stream), step):
        reader.buffer += stream[start : start + step]
        while packet := reader.next():
            repeats = reader.repeated_payloads(wanted)
            assert len(repeats) < wanted + 3
            seen += packet.payload + repeats
    assert (seen, reader.buffer) == (b"".join(payloads), b"")


def test_paced_windows_side_by_side_get_the_librarys_scores(daemon, cabin, phone):
    with RawClient(daemon.socket) as steady, RawClient(daemon.socket) as halting:
        header = json.dumps({"type": "audio-chunk", "payload_length": 640}).encode() + b"\n"
        for client in (steady, halting):
            client.say("audio-start", **FORMAT)
        for number, chunk in enumerate(np.split(phone, 200)):
            steady.say("audio-chunk", chunk.tobytes())
            if number < 120:
                halting.socket.sendall(header)
                time.sleep(0.001)
                halting.socket.sendall(chunk.tobytes())
            time.sleep(0.001)
        for client, samples in ((steady, phone), (halting, phone[: 120 * 320])):
            client.say("audio-stop")
            assert scores(client.expect("result")) == same_scores(cabin.detect(samples))
