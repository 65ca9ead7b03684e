"""One labelled window: a driver, road noise, perhaps events, and perhaps sounds that are no event."""

from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.random import Generator
from pydantic import Field

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples
from cabinsense.result import Span
from cabinsense.settings import Settings
from cabinsense_tools.files.tables import Table
from cabinsense_tools.mixing import variation
from cabinsense_tools.mixing.cabin import Cabin, Response, high_pass, low_pass, record, resonances, ripple
from cabinsense_tools.mixing.signals import add_at, at_speed, count, faded, gain, log_uniform, loud_moment, trimmed
from cabinsense_tools.mixing.sources import Clip, Pool, recorded_pools, synthetic_pools
from cabinsense_tools.progress import progress

EVENTS = ("music", "phone", "talking", "coughing", "laughing", "siren")
DRIVER, OTHER, NOISE = "driver", "other", "car_noise"
_LASTING = ("music", "phone", "siren")

# For each kind, the synthetic pools that stand in for its recordings, and how often.
_STAND_INS = {
    "music": {"song": 0.25},
    "phone": {"bell": 0.1, "beeper": 0.14, "ringtone": 0.16},
    "siren": {"siren": 0.65},
    OTHER: {"car_signal": 0.12},
    NOISE: {"road": 0.65},
}
_WIDE_STAND_INS = _STAND_INS | {
    "music": {"song": 0.3},
    "phone": {"bell": 0.09, "beeper": 0.11, "ringtone": 0.18},
    "siren": {"siren": 0.5, "street_sirens": 0.2},
    OTHER: {"car_signal": 0.11, "street": 0.08},
}
_FINISHING_STAND_INS = _WIDE_STAND_INS | {
    "music": {"song": 0.33},
    "phone": {"bell": 0.09, "beeper": 0.1, "slow_trill": 0.04, "ringtone": 0.22},
    "siren": {"siren": 0.2, "street_sirens": 0.38, "coasting_siren": 0.15},
    OTHER: {"car_signal": 0.11, "street": 0.04, "honks": 0.08},
}
_FINISHING_WEIGHTS = {"music": 1.5, "phone": 1.5, "laughing": 1.3, "siren": 2.3}
_SPEEDS = {"music": 1.3, "phone": 1.3, "siren": 1.2, "speech": 1.17, "coughing": 1.25, "laughing": 1.25}
# Pitch and pace are much of what tells a ringtone from music, so only far-fetched mixtures change them a lot.
_WIDE_SPEEDS = _SPEEDS | {"music": 1.15, "phone": 1.12, "siren": 1.3}
_FAR_SPEEDS = _SPEEDS | {"music": 1.45, "phone": 1.35}


class MixSettings(Settings):
    seed: int = Field(default=0, ge=0)
    wide: bool = Field(default=False, description="Odd lengths, silent drivers, beeps and poor audio chains.")
    far_fetched: bool = Field(default=False, description="Music, phones and sirens further from their recordings.")
    cars: int | None = Field(default=None, ge=1, description="Without it, each window has a car of its own.")
    synthetic_clips: int = Field(default=200, ge=1, description="How many of each synthetic sound to make.")
    sound_font: Path | list[Path] = Field(default=[], description="General MIDI fonts, for rendered music.")


@dataclass
class Mixture:
    samples: Samples
    speaker: str = ""
    snr: float = 0.0
    cabin: int = 0
    other: str = ""  # the group of its sound that is no event
    spans: dict[str, Span] = field(default_factory=dict)  # of each event
    stems: dict[str, Samples] = field(default_factory=dict)  # each part alone, before the audio chain


class Mixer:
    def __init__(self, sources: Table, settings: MixSettings) -> None:
        self.settings, self.finishing = settings, False
        self.recorded = recorded_pools(sources)
        speech = self.recorded["speech"]
        fonts = settings.sound_font if isinstance(settings.sound_font, list) else [settings.sound_font]
        self.synthetic = synthetic_pools(speech, settings.seed, settings.synthetic_clips, fonts)
        self.others = sorted(self.recorded[OTHER].groups) if OTHER in self.recorded else []
        self.events = [e for e in EVENTS if e in self.recorded or e in ("talking", "phone", "siren")]
        self.events += sorted(set(self.recorded) - {*EVENTS, "speech", OTHER, NOISE})

    def for_finishing(self) -> "Mixer":
        """A twin that shares the clips. It keeps tunes near their own pitch and pace, and dwells on the hard events."""
        twin = copy(self)
        twin.finishing = True
        return twin

    def load(self) -> None:
        """Read and make every clip now, so that processes forked later share them."""
        pools = [*self.recorded.values(), *self.synthetic.values()]
        for clip in progress([clip for pool in pools for clip in pool.clips], "sources"):
            clip.samples()

    def draw_seconds(self, rng: Generator) -> float:
        if self.settings.wide and rng.random() < 0.3:
            return float(rng.choice([0.64, 1, 1.6, 2.4, 8, 15], p=[0.05, 0.15, 0.2, 0.35, 0.18, 0.07]))
        return float(rng.choice([3, 3.6, 4.4, 5.6], p=[0.35, 0.35, 0.2, 0.1]))

    def mix(self, index: int, seconds: float | None = None) -> Mixture:
        """Window number `index`, which is the same whenever and wherever it is mixed."""
        rng = np.random.default_rng([self.settings.seed, index])
        cabin = index % self.settings.cars if self.settings.cars else index
        room = Cabin.draw(np.random.default_rng([self.settings.seed, cabin, 1]))
        length, margin = count(seconds or self.draw_seconds(rng)), 0
        if self.settings.wide and length > count(4) and rng.random() < 0.5:  # the button is held before and after
            margin = length - count(rng.uniform(2, min(5.6, length / RATE - 1.5)))
        scene = _Scene(self, rng, room, length - margin)
        shares = [0.17, 0.58, 0.23, 0.02] if self.settings.wide else [0.14, 0.76, 0.1, 0]
        weights = np.array([_FINISHING_WEIGHTS.get(event, 1) for event in self.events])
        odds = weights / weights.sum() if self.finishing else None
        events = rng.choice(self.events, rng.choice(4, p=shares), replace=False, p=odds)
        mixture = scene.play([str(event) for event in events], margin)
        mixture.cabin = cabin
        return mixture


class _Scene:
    """The choices for one window. Levels count from the driver's."""

    def __init__(self, mixer: Mixer, rng: Generator, cabin: Cabin, length: int) -> None:
        self._mixer, self._rng, self._cabin, self._length = mixer, rng, cabin, length
        self._wide, self._far = mixer.settings.wide, mixer.settings.far_fetched and not mixer.finishing
        self._stand_ins = _FINISHING_STAND_INS if mixer.finishing else _WIDE_STAND_INS if self._wide else _STAND_INS
        self._speeds = _FAR_SPEEDS if self._far else _WIDE_SPEEDS if self._wide else _SPEEDS
        self._out = Mixture(np.zeros(length, np.float32))

    def play(self, events: list[str], margin: int) -> Mixture:
        rng, out = self._rng, self._out
        out.snr = rng.uniform(20, 45) if self._sometimes(0.08) else rng.uniform(4, 26)
        # A lone voice can only be taken for the driver's, so a passenger never talks to a silent driver.
        if "talking" in events or not self._sometimes(0.07 if events else 0.11):
            out.speaker = self._mixer.recorded["speech"].draw(rng).group
            command = self._utterance(out.speaker, rng.uniform(0.35, 0.95))
            self._place(DRIVER, command, self._start(command, 0), 0, ripple(rng, 2), rng.uniform(-1, 14))
        for event in events:
            self._event(event)
        if rng.random() < (0.36 if self._wide else 0.25):
            clip, level = self._clip(OTHER), rng.uniform(-16, 5)
            sound, out.other = self._excerpt(clip.samples(), OTHER, count(rng.uniform(1, 5))), clip.group
            self._place(OTHER, sound, self._start(sound, 0.3), level, ripple(rng, 3), rng.uniform(-6, 10))
        if self._sometimes(0.15):
            beep, start = self._mixer.synthetic["start_beep"].draw(rng).samples(), count(rng.uniform(-0.03, 0.25))
            self._place(OTHER, beep, start, rng.uniform(-14, 12), ripple(rng, 1), rng.uniform(-4, 20))
        self._noise()
        if margin:
            self._surround(margin)
        out.samples = record(rng, np.sum(list(out.stems.values()), axis=0), 0.06 * self._wide)
        return out

    def _surround(self, margin: int) -> None:
        """With the noise of another road, which must not count against an event that sounded in between."""
        out, road = self._out, _Scene(self._mixer, self._rng, self._cabin, margin)
        road._out.snr, before = out.snr + self._rng.uniform(-4, 3), int(self._rng.integers(margin))
        road._noise(resonant_chance=0.6)
        out.spans = {event: (start + before / RATE, end + before / RATE) for event, (start, end) in out.spans.items()}
        out.stems = {name: np.pad(stem, (before, margin - before)) for name, stem in out.stems.items()}
        out.stems[NOISE][:before], out.stems[NOISE][before + self._length :] = np.split(
            road._out.stems[NOISE], [before]
        )

    def _sometimes(self, probability: float) -> bool:
        return self._wide and self._rng.random() < probability

    def _pool(self, kind: str) -> Pool:
        mixer = self._mixer
        stand_ins = {name: share for name, share in self._stand_ins.get(kind, {}).items() if name in mixer.synthetic}
        pools, shares = [mixer.synthetic[name] for name in stand_ins], list(stand_ins.values())
        if kind in mixer.recorded:
            pools.append(mixer.recorded[kind])
            shares.append(1 - sum(shares))
        return pools[self._rng.choice(len(pools), p=np.divide(shares, sum(shares)))]

    def _clip(self, kind: str) -> Clip:
        return self._pool(kind).draw(self._rng)

    def _speed(self, kind: str) -> float:
        most = self._speeds.get(kind, 1.35)
        return log_uniform(self._rng, 1 / most, most)

    def _excerpt(self, samples: Samples, kind: str, length: int, loop: bool = False) -> Samples:
        """At most `length` samples from anywhere in a clip, at another speed; with `loop`, that many."""
        rng, speed, tempo = self._rng, self._speed(kind), 1.0 if kind == NOISE else self._tempo()
        needed = int(length * speed * tempo) + 8
        if loop and len(samples) < needed:
            rest = count(rng.uniform(0, 0.8)) if kind == "phone" else 0
            samples = np.pad(np.pad(samples, (0, rest)), (0, needed), "symmetric" if kind == NOISE else "wrap")
        start = int(rng.integers(max(1, len(samples) - needed)))
        if kind not in (NOISE, "music", "speech"):  # these clips may hold long silences
            before_loud = loud_moment(rng, samples) - rng.uniform(0.1, 0.6) * needed
            start = int(max(0, min(before_loud, len(samples) - needed)))
        sound = faded(self._replayed(samples[start : start + needed], speed, tempo)[:length])
        return variation.overdriven(rng, sound) if kind in _LASTING and self._sometimes(0.1) else sound

    def _tempo(self) -> float:
        return log_uniform(self._rng, 1 / 1.3, 1.3) if self._sometimes(0.2) else 1.0

    def _replayed(self, samples: Samples, speed: float, tempo: float) -> Samples:
        samples = at_speed(samples, speed)
        return samples if tempo == 1 else variation.at_tempo(samples, tempo)

    def _utterance(self, speaker: str, share: float) -> Samples:
        """One person's clips, with pauses, for about this share of the window; mostly a command's worth."""
        rng, speech = self._rng, self._mixer.recorded["speech"]
        length = max(count(0.4), int(share * self._length))
        if not self._sometimes(0.4):
            length = min(length, count(rng.uniform(2, 4.5)))
        speed, tempo, parts = self._speed("speech"), self._tempo() ** 0.7, list[Samples]()
        while (missing := int(length * speed * tempo) - sum(map(len, parts))) > count(0.7) or not parts:
            samples = speech.draw_from(rng, speaker).samples()
            size = min(missing, count(rng.uniform(0.6, 2))) if self._sometimes(0.12) else missing
            start = rng.integers(max(1, len(samples) - size)) if rng.random() < 0.6 else 0
            pause = np.zeros(count(log_uniform(rng, 0.1, 1.2)), np.float32)
            parts += [faded(samples[start : start + size], 0.03) * gain(rng.normal(0, 1.5)), pause]
        return self._replayed(np.concatenate(parts[:-1]), speed, tempo)

    def _event(self, event: str) -> None:
        rng, colour = self._rng, ripple(self._rng, 3)
        # An event that drowns in the noise would teach only guessing.
        level, direct = rng.uniform(max(-17, -self._out.snr - 6), 7), rng.uniform(-7, 8)
        if event == "talking":
            while (passenger := self._mixer.recorded["speech"].draw(rng).group) == self._out.speaker:
                pass
            sound = self._utterance(passenger, rng.uniform(0.45, 1))
        else:
            sound = self._lasting(event) if event in _LASTING else self._burst(event)
        if event == "phone" and rng.random() < 0.6:  # a small loudspeaker, perhaps in a pocket
            colour *= high_pass(log_uniform(rng, 250, 1000)) * low_pass(log_uniform(rng, 2500, 16000))
        if event == "siren":  # through the glass
            colour *= low_pass(log_uniform(rng, 700, 6000), int(rng.integers(1, 3))) * high_pass(200)
        start = self._start(sound, 0.15)
        self._place(event, sound, start, level, colour, direct)
        self._out.spans[event] = (max(0, start) / RATE, min(self._length, start + len(sound)) / RATE)

    def _lasting(self, event: str) -> Samples:
        """Music, a ringing phone or a siren, mostly for the whole window."""
        rng, samples = self._rng, self._clip(event).samples()
        whole = rng.random() < (0.65 if event == "phone" else 0.85) * min(1, count(6) / self._length)
        length = self._length if whole else min(self._length, count(rng.uniform(1.2, 5)))
        if event == "phone" and self._far and rng.random() < 0.15:
            samples = variation.looped(rng, samples)
        sound = self._excerpt(samples, event, length, loop=True)
        if self._mixer.settings.far_fetched and rng.random() < 0.35:
            sound = variation.EFFECTS[rng.integers(len(variation.EFFECTS))](rng, sound)

        def add_layer(clip: Clip, kind: str, decibels: float) -> None:
            layer = self._excerpt(clip.samples(), kind, length)
            add_at(sound, layer * (sound.std() * gain(decibels) / (layer.std() + 1e-9)), 0)

        if event != "phone" and self._sometimes(0.25):
            add_layer(self._clip(event), event, rng.uniform(-10, 0))
        if event == "music" and rng.random() < (0.4 if self._wide else 0.3):
            add_layer(self._mixer.synthetic["singing"].draw(rng), "speech", rng.uniform(-5, 7))
        return trimmed(sound) if event == "phone" else sound

    def _burst(self, event: str) -> Samples:
        """A cough, a laugh or the like."""
        rng, clip = self._rng, self._clip(event)
        samples = clip.samples()
        if self._sometimes(0.2):
            samples = variation.spliced(rng, samples, self._mixer.recorded[event].draw_from(rng, clip.group).samples())
        sound = self._excerpt(samples, event, min(self._length, count(rng.uniform(0.9, 3.5))))
        return trimmed(variation.inflected(rng, sound) if self._sometimes(0.3) else sound)

    def _noise(self, resonant_chance: float = 0.2) -> None:
        rng = self._rng
        for layer in range(1 + (rng.random() < 0.25)):
            sound = self._excerpt(self._clip(NOISE).samples(), NOISE, self._length + count(0.2), loop=True)
            colour = ripple(rng, 3) * low_pass(log_uniform(rng, 200, 12000), 1)
            if self._sometimes(resonant_chance):
                colour *= resonances(rng)
            start, level = -count(0.1), -self._out.snr - layer * rng.uniform(0, 12)
            if layer and self._sometimes(0.4):  # another road surface, or a fan that is switched on or off
                start, level = int(rng.uniform(-0.9, 0.9) * self._length), -self._out.snr + rng.uniform(-6, 4)
            self._place(NOISE, sound, start, level, colour, 0)

    def _start(self, sound: Samples, overhang: float) -> int:
        """Anywhere in the window; this share of a short sound may fall outside."""
        spare = max(0, self._length - len(sound))
        outside = int(overhang * min(spare, len(sound)))
        return int(self._rng.integers(-outside, spare + outside + 1))

    def _place(self, stem: str, sound: Samples, start: int, level: float, colour: Response, direct: float) -> None:
        track = self._out.stems.setdefault(stem, np.zeros(self._length, np.float32))
        add_at(track, self._cabin.hear(self._rng, sound, colour, direct) * gain(level), start)
