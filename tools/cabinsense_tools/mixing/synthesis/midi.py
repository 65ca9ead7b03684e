"""Random songs and ringtones, played by FluidSynth on General MIDI sound fonts."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import mido
import numpy as np
from numpy.random import Generator

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples
from cabinsense_tools.files.audio import read_samples
from cabinsense_tools.mixing.signals import log_uniform, normalised, to_samples

SECONDS = 7.0
_SLOT = SECONDS + 1  # a second for each piece to die away
_TICKS_PER_SECOND = 960  # at mido's default tempo and resolution
_DRUMS = 9
_SCALES = ([0, 2, 4, 5, 7, 9, 11], [0, 2, 3, 5, 7, 8, 10], [0, 2, 3, 5, 7, 9, 10], [0, 2, 3, 5, 7, 8, 11])

# General MIDI programs
_CHORDS = [*range(8), *range(16, 32), *range(24, 31), 46, *range(48, 55), 61, 62, *range(88, 96), 105]
_LEADS = [0, 1, 4, *range(21, 31), 40, 41, 42, 52, 53, 54, *range(56, 88), *range(104, 112)]
_SOLOISTS = [0, 0, 0, 1, 2, 4, 6, 19, 21, 24, 24, 25, 26, 40, 42, 46, 48, 104, 105, 107]
_RINGERS = [0, 4, 5, *range(8, 16), *range(8, 14), 24, 45, 46, 72, 79, 80, 81, 98, 108, 112, 114]

Timed = tuple[float, mido.Message]
Composer = Callable[[Generator], Iterator[Timed]]


def _note(rng: Generator, channel: int, pitch: int, start: float, length: float) -> Iterator[Timed]:
    if start < SECONDS:
        start, pitch = start + rng.uniform(0, 0.012), int(np.clip(pitch, 21, 108))
        yield start, mido.Message("note_on", channel=channel, note=pitch, velocity=int(rng.integers(65, 115)))
        yield min(start + length, SECONDS + 0.1), mido.Message("note_off", channel=channel, note=pitch)


def _instrument(rng: Generator, channel: int, programs: list[int]) -> Iterator[Timed]:
    yield 0, mido.Message("program_change", channel=channel, program=int(rng.choice(programs)))
    for control, low, high in ((7, 70, 120), (91, 0, 110), (1, 0, 90)):  # volume, reverb, vibrato
        yield 0, mido.Message("control_change", channel=channel, control=control, value=int(rng.integers(low, high)))


def _key(rng: Generator) -> Callable[[int], int]:
    """From a degree of a random scale to a pitch around middle C."""
    scale, tonic = _SCALES[rng.integers(len(_SCALES))], int(rng.integers(53, 65))
    return lambda degree: tonic + 12 * (degree // 7) + scale[degree % 7]


def _slide(rng: Generator, channel: int, start: float) -> Iterator[Timed]:
    """Into a note from below or above, as singers and guitars do, and sirens do not."""
    bend, seconds = rng.uniform(-8000, 4000), rng.uniform(0.04, 0.25)
    for share in np.linspace(0, 1, 8):
        at = min(start + share * seconds, SECONDS)
        yield at, mido.Message("pitchwheel", channel=channel, pitch=int(bend * (1 - share)))


def _drums(rng: Generator, steps: int, eighth: float) -> Iterator[Timed]:
    yield from _instrument(rng, _DRUMS, [0, 8, 16, 24, 25, 32, 40])
    cymbal, snare = int(rng.choice([42, 42, 44, 46, 51, 54, 70])), int(rng.choice([37, 38, 38, 39, 40]))
    sixteenths = np.arange(2 * steps)
    off_beat = np.where(sixteenths[:16] % 2, rng.uniform(0, 0.8), 1)
    densities = {36: 0.35, cymbal: 0.9} | dict.fromkeys(rng.integers(41, 82, rng.integers(3)).tolist(), 0.25)
    for drum, density in densities.items():
        for step in sixteenths[(rng.random(16) < density * off_beat)[sixteenths % 16]]:
            yield from _note(rng, _DRUMS, drum, step * eighth / 2, 0.1)
    for step in range(2, steps, 4):
        yield from _note(rng, _DRUMS, snare, step * eighth, 0.1)


def song(rng: Generator) -> Iterator[Timed]:
    """A band of chords, bass, a lead and drums, of which any may be missing; or one player, in free time."""
    return _solo(rng) if rng.random() < 0.2 else _band(rng)


def _solo(rng: Generator) -> Iterator[Timed]:
    pitch, pulse, pedal = _key(rng), log_uniform(rng, 0.1, 0.45), rng.uniform(1, 4)
    start, degree, root, bar = 0.0, int(rng.integers(0, 10)), 0, int(rng.choice([3, 4, 6, 8]))
    yield from _instrument(rng, 0, _SOLOISTS)
    for step in range(int(1.5 * SECONDS / pulse)):
        if step % bar == 0:
            root, pulse = int(rng.choice([0, 1, 3, 4, 5])), pulse * rng.uniform(0.92, 1.1)
            for below in [-14, *rng.choice([-10, -7, -5, -3], rng.integers(3), replace=False)]:
                yield from _note(rng, 0, pitch(root + below), start, bar * pulse)
        elif rng.random() < 0.4:
            yield from _note(rng, 0, pitch(root + int(rng.choice([-7, -5, -3, 0]))), start, pedal * pulse)
        if rng.random() < 0.75:
            degree = int(np.clip(degree + rng.choice([-3, -2, -1, -1, 1, 1, 2, 4]), 0, 17))
            yield from _note(rng, 0, pitch(degree), start, pedal * pulse)
        start += pulse * rng.uniform(0.9, 1.12)


def _band(rng: Generator) -> Iterator[Timed]:
    pitch, eighth, only_beat = _key(rng), 30 / rng.uniform(55, 180), rng.random() < 0.12
    bar = int(rng.choice([8, 8, 8, 6]))
    steps = int(SECONDS / eighth) + 1
    roots = np.repeat(rng.choice([0, 0, 1, 3, 4, 5], steps), bar // rng.integers(1, 3))

    def rhythm(density: float) -> list[tuple[int, float]]:
        """The steps on which a part plays, the same in each bar, with the time to its next note."""
        pattern = rng.random(bar) < density
        played = [step for step in range(steps) if step % bar == 0 or pattern[step % bar]]
        return [(step, (after - step) * eighth) for step, after in zip(played, [*played[1:], steps], strict=True)]

    for channel in range(0 if only_beat else rng.integers(1, 3)):
        yield from _instrument(rng, channel, _CHORDS)
        arpeggio, strum, legato = rng.random() < 0.35, rng.uniform(0, 0.02), rng.uniform(0.6, 1)
        for step, length in rhythm(0.9 if arpeggio else rng.uniform(0, 0.8)):
            chord = [rng.choice([-7, -3, 0, 2, 4, 7])] if arpeggio else [-7, -3, 0, 2, 4]
            for string, degree in enumerate(chord):
                start = step * eighth + string * strum
                yield from _note(rng, channel, pitch(roots[step] + degree), start, length * (legato + arpeggio))
    if rng.random() < 0.75:
        yield from _instrument(rng, 2, list(range(32, 40)))
        for step, length in rhythm(rng.uniform(0.1, 0.9)):
            yield from _note(rng, 2, pitch(roots[step] + rng.choice([0, 0, 4])) - 24, step * eighth, 0.9 * length)
    if rng.random() < 0.65:
        yield from _instrument(rng, 3, _LEADS)
        degree, sliding = int(rng.integers(0, 9)), rng.uniform(-0.7, 0.7)
        for step, length in rhythm(rng.uniform(0.2, 0.8)):
            degree = int(np.clip(degree + rng.integers(-2, 3), -2, 13))
            yield from _note(rng, 3, pitch(degree), step * eighth, 0.95 * length)
            if rng.random() < sliding:
                yield from _slide(rng, 3, step * eighth)
    if only_beat or rng.random() < 0.65:
        yield from _drums(rng, steps, eighth)


def ringtone(rng: Generator) -> Iterator[Timed]:
    """A short, high, mostly quick figure, repeated exactly; by chance over a chord or a light beat."""
    pitch, beat, octave = _key(rng), log_uniform(rng, 0.06, 0.3), int(rng.choice([0, 12, 12, 24, 24]))
    degrees = np.clip(np.cumsum(rng.integers(-3, 5, rng.integers(2, 14))), -3, 11)
    starts = np.cumsum([0, *rng.choice([1, 1, 1, 2], len(degrees))]) * beat
    period, doubled = starts[-1] + beat * rng.integers(0, 9), rng.choice([0, 0, -2, -7])
    ringing, chord = rng.choice([0.6, 0.95, 0.95, 3]), [-7, -3, 2] if rng.random() < 0.25 else []
    yield from _instrument(rng, 0, _RINGERS if rng.random() < 0.8 else _LEADS)
    yield from _instrument(rng, 1, [4, 5, 11, 12, 38, 45, *range(88, 104)])
    for repeat in np.arange(0, SECONDS, period):
        for degree, start in zip(degrees, starts, strict=False):
            for interval in {0, doubled}:
                yield from _note(rng, 0, pitch(degree + interval) + octave, repeat + start, ringing * beat)
        for degree in chord:
            yield from _note(rng, 1, pitch(degree), repeat, starts[-1])
    if rng.random() < 0.12:
        yield from _drums(rng, int(SECONDS / beat / 2), 2 * beat)


def render(rng: Generator, composer: Composer, pieces: int, sound_font: Path) -> list[Samples]:
    """All pieces in one run, since loading the sound font takes longer than playing one."""
    timed = [(piece * _SLOT + at, message) for piece in range(pieces) for at, message in composer(rng)]
    for piece in range(1, pieces + 1):
        silence = [mido.Message("control_change", channel=channel, control=120) for channel in (0, 1, 2, 3, _DRUMS)]
        silence.append(mido.Message("pitchwheel", channel=3, pitch=0))
        timed += [(piece * _SLOT - 0.7, message) for message in silence]
    track, now = mido.MidiTrack(), 0
    for at, message in sorted(timed, key=lambda pair: pair[0]):
        message.time = round(at * _TICKS_PER_SECOND) - now
        now += message.time
        track.append(message)
    with tempfile.TemporaryDirectory() as folder:
        score, sound = Path(folder, "score.mid"), Path(folder, "sound.wav")
        mido.MidiFile(tracks=[track]).save(score)
        options = ["-niq", "-C0", "-g0.3", f"-r{RATE}", "-F", sound]
        subprocess.run(["fluidsynth", *map(str, [*options, sound_font, score])], check=True, capture_output=True)
        played = read_samples(sound)[0].mean(axis=1, dtype=np.float32)
    return [normalised(played[to_samples(piece * _SLOT) :][: to_samples(SECONDS)]) for piece in range(pieces)]
