import asyncio

import numpy as np
import pytest
from support import eventually

from cabinsense import AsyncClient, Client
from cabinsense.errors import AudioError, Refusal


class Awaiting:
    """An AsyncClient with the blocking client's interface."""

    def __init__(self, path):
        self._client = AsyncClient(path)
        self.close = self._client.close

    def __getattr__(self, name):
        return lambda *arguments, **options: asyncio.run(getattr(self._client, name)(*arguments, **options))


@pytest.fixture(params=[Client, Awaiting])
def client(request, strict_daemon):
    client = request.param(strict_daemon.socket)
    yield client
    client.close()


@pytest.mark.parametrize("first_samples", [8000, 32_000], ids=["still open", "timed out"])
@pytest.mark.parametrize("ids", [(None, None), ("first", "second")])
def test_a_result_belongs_to_the_latest_start(client, phone, first_samples, ids):
    client.start_audio(id=ids[0])
    client.send(phone[:first_samples])
    for samples in (12_000, 6000):
        client.start_audio(id=ids[1])
        client.send(phone[:samples])
        result = client.stop()
        assert (result.id, result.duration, result.flags) == (ids[1], samples / 16000, [])


def test_a_microphone_window_that_timed_out_does_not_answer_for_the_next(client, strict_daemon):
    client.start(id="first")
    with Client(strict_daemon.socket) as watcher:
        eventually(lambda: watcher.status().open_windows == 1)
        eventually(lambda: watcher.status().open_windows == 0)
    client.start(id="second")
    assert client.stop().id == "second"


@pytest.mark.parametrize(
    ("channels", "shape", "dtype"),
    [(1, (800, 2), "int16"), (2, (800,), "int16"), (2, (2, 800), "int16"), (1, (800,), "uint8"), (1, (800,), "f4")],
)
def test_an_array_of_another_layout_is_refused_and_the_window_goes_on(client, channels, shape, dtype):
    client.start_audio(channels=channels)
    with pytest.raises(AudioError):
        client.send(np.zeros(shape, dtype))
    client.send(np.zeros((4000, channels), "int16"))
    client.send(bytes(4000 * 2 * channels))
    assert client.stop().duration == 0.5


@pytest.mark.parametrize("option", [{"chanel": 1}, {"width": 4}, {"age": 1}])
def test_no_option_is_dropped_in_silence(client, option):
    client.start_audio(**option)
    with pytest.raises(Refusal, match=next(iter(option))):
        client.stop()


def test_the_blocking_client_also_works_inside_an_event_loop(strict_daemon):
    async def ask():
        with Client(strict_daemon.socket) as client:
            return client.describe().limits.window_seconds

    assert asyncio.run(ask()) == 1


def test_the_age_of_a_press_reaches_the_daemon(client):
    client.start(age=4000)
    with pytest.raises(Refusal, match=r"age: .* 3600"):
        client.stop()
