"""The microphone's state machine, with a fake clock and a fake capture process."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from cabinsense.protocol.framing import Packet
from cabinsense.protocol.messages import WindowStart
from cabinsense.service.config import MicrophoneSettings
from cabinsense.service.microphone.capture import CLOSE, OPEN
from cabinsense.service.microphone.device import Microphone
from cabinsense.service.sessions import MicrophoneSession, SessionContext


class FakeClock:
    def __init__(self):
        self.now = 0.0
        self.timers = {}

    def time(self):
        return self.now

    def call_later(self, delay, callback):
        key = object()
        self.timers[key] = self.now + delay, callback
        return SimpleNamespace(cancel=lambda: self.timers.pop(key, None))

    def advance(self, seconds):
        end = self.now + seconds
        while due := [key for key, (when, _) in self.timers.items() if when <= end]:
            self.now, callback = self.timers.pop(min(due, key=lambda key: self.timers[key][0]))
            callback()
        self.now = end


class FakeProcess:
    def __init__(self, settings, receive):
        self.settings, self.receive = settings, receive
        self.commands = []
        self.killed = False

    def send(self, command):
        self.commands.append(command)

    def kill(self):
        self.killed = True

    def says(self, kind, payload=b"", **data):
        self.receive(Packet(kind, data, payload))


class Listener:
    def __init__(self):
        self.blocks = []
        self.lost = False

    def on_audio(self, block):
        self.blocks.append(block)
        self.lost |= block.follows_gap

    def mark_audio_lost(self):
        self.lost = True


class Rig:
    def __init__(self, **settings):
        self.clock, self.processes = FakeClock(), []
        self.microphone = Microphone(MicrophoneSettings(**settings), self.clock, self.spawn)

    def spawn(self, settings, receive):
        self.process = FakeProcess(settings, receive)
        self.processes.append(self.process)
        return self.process

    def press(self):
        self.microphone.attach(listener := Listener())
        return listener

    def open(self):
        self.process.says("ready")
        listener = self.press()
        self.process.says("opened", device="card")
        return listener

    def capture(self, frame=(1, 1), lost=False):
        self.clock.advance(0.25)
        pcm = np.tile(np.int16(frame), 4000).tobytes()
        self.process.says("audio", pcm, rate=16000, channels=2, end=self.clock.now, lost=lost)


def test_it_is_open_from_the_first_press_to_the_last_release():
    rig = Rig()
    assert rig.microphone.state == "starting"
    rig.process.says("ready")
    rig.clock.advance(1000)
    assert (rig.microphone.state, rig.process.commands) == ("closed", [])
    first, second = rig.press(), rig.press()
    assert rig.microphone.state == "opening"
    rig.process.says("opened", device="card")
    rig.capture()
    rig.microphone.detach(first)
    rig.capture(lost=True)
    assert (rig.microphone.state, rig.process.commands) == ("open", [OPEN])
    rig.microphone.detach(second)
    assert (rig.microphone.state, rig.process.commands) == ("closed", [OPEN, CLOSE])
    assert [(len(listener.blocks), listener.lost) for listener in (first, second)] == [(1, False), (2, True)]


def test_a_press_while_it_closes_opens_it_again():
    rig = Rig()
    rig.microphone.detach(rig.open())
    rig.press()
    rig.process.says("closed")
    assert rig.process.commands == [OPEN, CLOSE, OPEN]


@pytest.mark.parametrize(("phase", "seconds"), [("opening", 1.5), ("open", 0.9), ("closing", 0.5)])
def test_a_hung_process_is_replaced(phase, seconds):
    rig = Rig()
    rig.process.says("ready")
    listener = rig.press()
    if phase != "opening":
        rig.process.says("opened", device="card")
    if phase == "closing":
        rig.microphone.detach(listener)
    rig.clock.advance(seconds - 0.01)
    assert [process.killed for process in rig.processes] == [False]
    rig.clock.advance(0.02)
    assert [process.killed for process in rig.processes] == [True, False]
    assert rig.microphone.error.endswith(phase)
    assert listener.lost == (phase != "closing")


def test_a_process_that_cannot_start_is_tried_again_only_for_a_press():
    rig = Rig()
    rig.process.says("unusable", text="no library")
    rig.clock.advance(1000)
    assert (rig.microphone.state, rig.microphone.error, len(rig.processes)) == ("missing", "no library", 1)
    rig.press()
    assert len(rig.processes) == 2


@pytest.mark.parametrize(("pre_roll", "interval"), [(0, 0.3), (1, 3)])
def test_a_busy_device_is_tried_at_intervals_until_it_opens(pre_roll, interval):
    rig = Rig(pre_roll=pre_roll)
    rig.process.says("ready")
    if not pre_roll:
        rig.press()
    rig.process.says("failed", text="held", busy=True)
    rig.clock.advance(interval - 0.01)
    assert (rig.microphone.state, rig.process.commands) == ("busy", [OPEN])
    rig.clock.advance(0.02)
    assert rig.process.commands == [OPEN, OPEN]
    rig.process.says("opened", device="card")
    assert (rig.microphone.state, rig.microphone.error) == ("open", None)


def test_a_new_process_keeps_to_the_device_until_new_settings_apply_between_presses():
    rig = Rig()
    listener = rig.open()
    rig.process.receive(None)
    rig.microphone.configure(MicrophoneSettings(device="other"))
    assert [process.settings["in_use"] for process in rig.processes] == [None, "card"]
    rig.microphone.detach(listener)
    assert (rig.process.settings["device"], rig.process.settings["in_use"]) == ("other", None)


def test_the_pre_roll_holds_only_its_seconds():
    rig = Rig(pre_roll=0.6)
    rig.microphone.detach(rig.open())
    for _ in range(8):
        rig.capture()
    assert [block.end for block in rig.press().blocks] == [1.5, 1.75, 2]


@pytest.mark.parametrize(
    ("start", "overflow_at", "duration", "lost"),
    [
        ({}, None, 2, False),
        ({"age": 1}, None, 2.25, False),
        ({"age": 0.8, "pre_roll": 0}, None, 0.8, False),
        ({"age": 0.8, "pre_roll": 0.3}, None, 1.1, False),
        ({"age": 2, "pre_roll": 0}, None, 2, False),
        ({"age": 3}, None, 2.25, True),
        ({"age": 1, "pre_roll": 2}, None, 2.25, True),
        ({"age": 0.8, "pre_roll": 0}, 3.75, 0.8, True),
        ({"age": 0.8, "pre_roll": 0}, 2.5, 0.8, False),
    ],
)
def test_a_backdated_window_starts_when_asked_or_says_that_audio_is_gone(cabin, start, overflow_at, duration, lost):
    rig, results = Rig(pre_roll=2), []
    rig.microphone.detach(rig.open())
    while rig.clock.now < 4:
        rig.capture(lost=rig.clock.now + 0.25 == overflow_at)

    async def press_and_release():
        context = SessionContext(cabin, 60, None, None, lambda result, _: results.append(result))
        session = MicrophoneSession(context, WindowStart(**start), rig.microphone, arrived=4)
        rig.microphone.attach(session)
        session.stop(None, moment=4)
        rig.capture()

    asyncio.run(press_and_release())
    assert [(result.duration, result.flags) for result in results] == [(duration, ["audio_lost"] * lost)]


@pytest.mark.parametrize(("settings", "level_db"), [({}, -6.02), ({"channel": 1}, -60.21)])
def test_the_level_is_of_the_channel_in_use(settings, level_db):
    rig = Rig(**settings)
    rig.open()
    rig.capture((16384, 32))
    assert rig.microphone.level_db == pytest.approx(level_db, abs=0.01)
