import asyncio
import socket
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from support import FORMAT, RawClient, clip, eventually, same_scores, scores
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncUnixClient
from wyoming.ping import Ping, Pong

from cabinsense import Client


@pytest.fixture
def client(daemon):
    with RawClient(daemon.socket) as raw:
        yield raw


def upload(client, samples, **start):
    client.say("audio-start", **FORMAT | start)
    client.say("audio-chunk", samples.tobytes())
    client.say("audio-stop")


def test_wyomings_client_gets_the_librarys_scores(daemon, cabin, phone):
    async def talk():
        async with AsyncUnixClient(daemon.socket) as peer:
            await peer.write_event(Ping("are you there").event())
            assert Pong.from_event(await peer.read_event()).text == "are you there"
            await peer.write_event(AudioStart(**FORMAT, timestamp=0).event())
            for number, chunk in enumerate(np.split(phone, 50)):
                await peer.write_event(AudioChunk(**FORMAT, audio=chunk.tobytes(), timestamp=number * 80).event())
            await peer.write_event(AudioStop(timestamp=4000).event())
            return await peer.read_event()

    reply = asyncio.run(talk())
    assert reply.type == "result"
    assert scores(reply.data) == same_scores(cabin.detect(phone))


def test_chunks_may_end_inside_a_sample_and_windows_do_not_mingle(client, cabin, phone):
    upload(client, clip("siren"), id="first")
    stereo = np.stack([clip("talking"), phone], 1)
    client.say("audio-start", id=2, rate=22050, width=2, channels=2, channel=1)
    for start in range(0, stereo.nbytes, 3331):
        client.say("audio-chunk", stereo.tobytes()[start : start + 3331])
    client.say("audio-stop")
    first, second = client.expect("result"), client.expect("result")
    assert (first["id"], second["id"]) == ("first", 2)
    assert scores(second) == same_scores(cabin.detect(phone, 22050))


@pytest.mark.parametrize("channels", [2, 4])
def test_the_first_channel_is_the_default(client, cabin, phone, channels):
    upload(client, np.stack([phone, *[-phone] * (channels - 1)], 1), channels=channels)
    assert scores(client.expect("result")) == same_scores(cabin.detect(phone))


def test_a_key_outside_data_is_refused(client):
    client.socket.sendall(b'{"type": "window-start", "channel": 1}\n')
    assert client.expect("error")["text"] == "window-start: channel (outside data): unknown key"


@pytest.mark.parametrize("stop", [{"speech": [600, 2900]}, {"speech": [2, 1]}, {"speech": 3}, {"speach": [1, 2]}])
def test_a_wrong_stop_gets_an_error_and_then_the_result(client, cabin, phone, stop):
    client.say("audio-start", **FORMAT)
    client.say("audio-chunk", phone.tobytes())
    client.say("audio-stop", **stop)
    error = client.expect("error")
    assert (error["code"], next(iter(stop)) in error["text"]) == ("bad_message", True)
    assert scores(client.expect("result")) == same_scores(cabin.detect(phone))


def test_pause_speech_and_settings_reach_the_window(daemon, cabin, phone):
    with Client(daemon.socket) as client:
        client.start_audio(events={"phone": {"phrase": "ring"}})
        client.pause()
        client.send(clip("siren"))
        client.resume()
        client.send(phone)
        result = client.stop(speech=(5, 7))
    assert scores(result) == same_scores(cabin.detect(phone))
    assert (result.duration, result.explanation, result.events["phone"].overlaps) == (8, "ring", True)


def test_early_notice_comes_once_and_before_the_release(daemon):
    with Client(daemon.socket) as client:
        for name, expected in (("siren", ["siren"]), ("no_event", [])):
            client.start_audio(early=True, id=name)
            for chunk in np.split(clip(name), 200):
                client.send(chunk)
            client.ping()
            assert [(notice.id, notice.event) for notice in client.notices()] == [(name, e) for e in expected]
            assert client.stop().detected == expected


def test_windows_without_an_answer_say_why(client, phone):
    for samples, status in ((phone[:0], "too_short"), (phone[:1], "too_short"), (phone * 0 + 7, "no_signal")):
        upload(client, samples)
        assert client.expect("result")["status"] == status
    client.say("audio-start", **FORMAT)
    client.say("audio-chunk", phone[:8000].tobytes())
    client.say("window-cancel")
    result = client.expect("result")
    assert (result["status"], result["duration"], result["events"]) == ("cancelled", 0.5, {})
    client.say("window-start")
    client.say("window-stop")
    assert client.expect("result")["status"] == "no_microphone"


@pytest.mark.parametrize(
    ("kind", "data", "code"),
    [
        ("audio-stop", {}, "no_window"),
        ("audio-chunk", {}, "no_window"),
        ("window-pause", {}, "no_window"),
        ("dance", {}, "unknown_type"),
        ("audio-start", {}, "bad_message"),
        ("audio-start", FORMAT | {"width": 3}, "bad_message"),
        ("audio-start", FORMAT | {"rate": 7999}, "bad_audio"),
        ("audio-start", FORMAT | {"rate": 10**400}, "bad_audio"),
        ("audio-start", FORMAT | {"channels": 0}, "bad_audio"),
        ("audio-start", FORMAT | {"channels": 2, "channel": 2}, "bad_audio"),
        ("audio-start", FORMAT | {"chanel": 1}, "bad_message"),
        ("window-start", {"events": {"music": {"enable": False}}}, "bad_message"),
        ("window-start", {"events": {"dog": {}}}, "bad_message"),
        ("window-start", {"events": {"phone": {"prior": 2}}}, "bad_message"),
    ],
)
def test_a_wrong_request_gets_an_error_and_the_connection_goes_on(client, phone, kind, data, code):
    client.say(kind, id="x", **data)
    error = client.expect("error")
    assert (error["code"], error["id"]) == (code, "x")
    upload(client, phone)
    assert client.expect("result")["status"] == "ok"


def test_mistakes_inside_a_window_leave_it_with_one_result(client, cabin, phone):
    client.say("audio-start", id="w", **FORMAT)
    client.say("audio-chunk", phone.tobytes())
    for kind, data, code in (
        ("audio-start", FORMAT, "window_open"),
        ("window-stop", {}, "wrong_window"),
        ("audio-chunk", {"rate": 8000}, "bad_audio"),
        ("audio-stop", {"speech": [2, 1]}, "bad_message"),
    ):
        client.say(kind, b"\0\0", **data)
        assert client.expect("error")["code"] == code
    result = client.expect("result")
    assert (result["id"], result["flags"]) == ("w", ["audio_lost"])
    assert scores(result) == same_scores(cabin.detect(phone))


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (b"GET / HTTP/1.1\r\n", "bad_frame"),
        (b'{"type": "audio-chunk", "payload_length": 1000000000000}\n', "too_large"),
        (b'{"type": "ping", "data_length": 70000}\n', "too_large"),
        (b"x" * 70_000, "too_large"),
    ],
    ids=["garbage", "payload", "data", "line"],
)
def test_lost_framing_gets_an_error_a_last_result_and_a_close(client, sent, code):
    client.say("audio-start", **FORMAT)
    client.socket.sendall(sent)
    assert client.expect("error")["code"] == code
    assert client.expect("result")["status"] == "cancelled"
    assert client.is_closed()


def test_a_client_that_has_finished_writing_still_gets_its_results(client, phone):
    for _ in range(3):
        upload(client, phone)
    client.socket.shutdown(socket.SHUT_WR)
    assert [client.expect("result")["status"] for _ in range(3)] == ["ok"] * 3
    assert client.is_closed()


def test_clients_that_vanish_stall_or_never_read_leave_nothing_behind(daemon, phone):
    descriptors = Path(f"/proc/{daemon.process.pid}/fd")
    with Client(daemon.socket) as good, RawClient(daemon.socket) as deaf, RawClient(daemon.socket) as slow:
        eventually(lambda: good.status().connections == 3)
        before = len(list(descriptors.iterdir()))
        for _ in range(20):
            with RawClient(daemon.socket) as vanishing:
                vanishing.say("audio-start", **FORMAT)
                vanishing.say("audio-chunk", phone.tobytes())
        slow.socket.sendall(b'{"type": "audio-chunk", "payload_length": 100}\nabc')
        deaf.socket.settimeout(0.5)
        with pytest.raises(TimeoutError):  # the daemon stops reading instead of storing replies
            deaf.socket.sendall(b'{"type": "describe"}\n' * 1_000_000)
        good.start_audio()
        good.send(phone)
        assert good.stop().detected == ["phone"]
        assert slow.expect("error")["code"] == "timeout"
        eventually(lambda: good.status().connections == 1)
        assert good.status().open_windows == 0
        assert len(list(descriptors.iterdir())) == before - 2


def test_a_flood_does_not_starve_other_clients(daemon, phone):
    done, flooded = threading.Event(), []

    def flood():
        with Client(daemon.socket) as greedy:
            while not done.is_set():
                greedy.start_audio()
                greedy.send(np.tile(phone, 14))
                flooded.append(greedy.stop().status)

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        eventually(lambda: flooded)
        with Client(daemon.socket) as client:
            before = len(flooded)
            for _ in range(20):
                client.start_audio()
                client.send(phone[:8000])
                assert client.stop().status == "ok"
            assert len(flooded) - before < 20  # served within the flood's windows, not one for one
    finally:
        done.set()
        thread.join()


def test_a_window_at_its_limit_ends_by_itself_and_its_rest_is_swallowed(strict_daemon, cabin, phone):
    with RawClient(strict_daemon.socket) as client:
        client.say("audio-start", **FORMAT)
        client.say("audio-chunk", phone.tobytes())
        result = client.expect("result")
        assert (result["flags"], result["duration"]) == (["timed_out"], 1)
        assert scores(result) == same_scores(cabin.detect(phone[:16000]))
        for kind in ("audio-chunk", "audio-stop", "ping", "audio-stop"):
            client.say(kind)
        client.expect("pong")
        assert client.expect("error")["code"] == "no_window"
        for start, data in (("audio-start", FORMAT), ("window-start", {})):  # and one that is never stopped
            client.say(start, **data)
            assert client.expect("result")["flags"] == ["timed_out"]


def test_connections_are_limited(strict_daemon):
    with ExitStack() as stack:
        with Client(strict_daemon.socket) as first:
            eventually(lambda: first.status().connections == 1)
            assert first.describe().limits.connections == 3
            *accepted, refused = (stack.enter_context(RawClient(strict_daemon.socket)) for _ in range(3))
            assert refused.expect("error")["code"] == "too_many_connections"
        accepted[0].say("ping")
        accepted[0].expect("pong")
