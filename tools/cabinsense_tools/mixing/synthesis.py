"""Sounds made from nothing: road noise, sirens, ringing phones and the car's own signals."""

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve

from cabinsense.manifest import RATE
from cabinsense.pipeline.kernels import Doubles, Samples
from cabinsense_tools.mixing.signals import (
    add_at,
    clock,
    count,
    faded,
    gain,
    log_uniform,
    normalised,
    shaped,
    tone,
    wander,
    white,
)

SECONDS = 8.0

_OCTAVES = 31.25 * 2.0 ** np.arange(9)


def road_noise(rng: Generator) -> Samples:
    """Tyres and wind, and by chance an engine, booms, rattles, whines, bumps, rain and passing traffic."""
    length = count(SECONDS)
    slope = np.cumsum(rng.normal(-rng.uniform(3, 9), 3, len(_OCTAVES)))
    fine = np.geomspace(30, 8000, 60)
    curve = np.interp(np.log(fine), np.log(_OCTAVES), slope) + rng.normal(0, rng.uniform(0, 3), len(fine))
    noise = shaped(white(rng, length), fine, curve)
    noise *= 1 + rng.uniform(0, 0.2) * wander(rng, length, log_uniform(rng, 0.5, 12))
    audible = float(shaped(noise, [200, 300], [-60, 0]).std())

    def add(layer: Samples, low_db: float, high_db: float) -> None:
        noise[:] += layer * (audible * gain(rng.uniform(low_db, high_db)) / max(layer.std(), 1e-9))

    if rng.random() < 0.6:
        revs = log_uniform(rng, 12, 70) * np.exp(log_uniform(rng, 0.002, 0.15) * wander(rng, length, 0.4))
        orders = np.arange(1, 25)
        add(tone(revs, rng.lognormal(0, 1, 24) * (2 - orders % 2) / orders ** rng.uniform(0.5, 1.5)), -6, 12)
    if rng.random() < 0.3:  # the body booms at whichever of the engine's orders meets its resonances
        firing = log_uniform(rng, 25, 110) * np.exp(log_uniform(rng, 0.005, 0.08) * wander(rng, length, 0.4))
        for order in rng.choice(np.arange(2, 8), rng.integers(1, 4), replace=False):
            swelling = np.exp(rng.uniform(0.2, 1) * wander(rng, length, 0.8)).astype("f")
            boom_db = 14 - 8 * np.log2(order * firing.mean() / 100)
            add(tone(order * firing, [1]) * swelling, boom_db - 14, boom_db)
    if rng.random() < 0.2:  # rattling trim
        add(_knocks(rng, log_uniform(rng, 3, 30), log_uniform(rng, 0.003, 0.02), log_uniform(rng, 800, 6000)), -8, 6)
    for _ in range(rng.poisson(0.5)):
        whine = log_uniform(rng, 200, 5000) * np.exp(log_uniform(rng, 0.0005, 0.03) * wander(rng, length, 0.4))
        add(tone(whine, [1, rng.uniform(0, 0.4)]) * (1 + 0.4 * wander(rng, length, 8)).astype("f"), -26, -8)
    if rng.random() < 0.35:
        add(_knocks(rng, rng.uniform(0.2, 3), log_uniform(rng, 0.01, 0.08), log_uniform(rng, 100, 1500)), -12, 2)
    if rng.random() < 0.2:
        add(_knocks(rng, log_uniform(rng, 5, 200), log_uniform(rng, 0.001, 0.005), 6000), -18, 0)
    if rng.random() < 0.3:
        swell = np.exp(-(((clock(SECONDS) - rng.uniform(0, SECONDS)) / rng.uniform(0.3, 2)) ** 2))
        add(shaped(white(rng, length), _OCTAVES, slope / 2) * swell.astype("f"), -8, 3)
    return normalised(noise)


def _knocks(rng: Generator, per_second: float, decay: float, top_hz: float) -> Samples:
    strikes = np.zeros(count(SECONDS), np.float32)
    moments = rng.integers(0, len(strikes), 1 + rng.poisson(per_second * SECONDS))
    strikes[moments] = rng.lognormal(0, 0.7, len(moments))
    time = clock(5 * decay)
    knocks = fftconvolve(strikes, white(rng, len(time)) * np.exp(-time / decay).astype("f"))[: len(strikes)]
    return shaped(knocks, [top_hz, 4 * top_hz], [0, -24])


def _timbre(rng: Generator) -> Doubles:
    """Between a sine, a square and a sawtooth."""
    numbers = np.arange(1, 10)
    even = np.where(numbers % 2, 1, rng.choice([0, 0.2, 1]))
    return np.asarray(even * rng.lognormal(0, 0.5, 9) / numbers ** rng.uniform(0.5, 3))


def _siren_pitch(rng: Generator) -> Doubles:
    style = rng.choice(["wail", "yelp", "two_tone", "motor", "phaser"], p=[0.38, 0.22, 0.25, 0.1, 0.05])
    periods = {"wail": (2, 8), "yelp": (0.2, 0.6), "two_tone": (0.7, 3), "motor": (6, 16), "phaser": (0.07, 0.14)}
    phase = (clock(SECONDS) / log_uniform(rng, *periods[style]) + rng.random()) % 1
    if style == "two_tone":
        return np.asarray(log_uniform(rng, 350, 1000) * np.where(phase < 0.5, 1, rng.uniform(1.12, 1.5)))
    low = rng.uniform(250, 550) if style == "motor" else rng.uniform(420, 950)
    top, bend = rng.uniform(0.25, 0.75), rng.uniform(0.1, 3.5)
    rising = np.expm1(-bend * phase / top) / np.expm1(-bend)
    falling = 1 - np.expm1(-bend * (phase - top) / (1 - top)) / np.expm1(-bend)
    return np.asarray(low * (1 + rng.uniform(0.7, 1.6) * np.where(phase < top, rising, falling)))


def siren(rng: Generator) -> Samples:
    """One or two vehicles, moving, with the echoes of a street."""
    time = clock(SECONDS)
    out = np.zeros(len(time), np.float32)
    for vehicle in range(1 + (rng.random() < 0.25)):
        pitch = _siren_pitch(rng)
        if rng.random() < 0.2:
            pitch = np.where(time < rng.uniform(2, 6), pitch, _siren_pitch(rng))
        doppler = 1 - rng.uniform(0, 0.05) * np.tanh((time - rng.uniform(-4, 12)) / rng.uniform(0.5, 3))
        loudness = rng.uniform(0, 0.5) * wander(rng, len(time), 0.5) + 0.25 * wander(rng, len(time), 9)
        out += tone(pitch * doppler, _timbre(rng)) * np.exp(loudness) * gain(-rng.uniform(0, 10) * vehicle)
    return _in_a_street(rng, out)


def _in_a_street(rng: Generator, out: Samples) -> Samples:
    tail = clock(rng.uniform(0.2, 1.8))
    street = white(rng, len(tail)) * np.exp(-6 * tail / tail[-1]).astype("f")
    street *= gain(rng.uniform(-15, 10)) / np.linalg.norm(street)
    street[rng.integers(300, len(tail) // 2, 3)] += rng.uniform(-0.5, 0.5, 3)
    street[0] = 1
    return normalised(fftconvolve(out, street)[: len(out)])


def street_sirens(rng: Generator) -> Samples:
    """Several vehicles far down a street, whose sirens wind slowly up and down, often with air horns."""
    length, time = count(SECONDS), clock(SECONDS)
    out = np.zeros(length, np.float32)
    for _ in range(rng.integers(1, 4)):
        pitch = log_uniform(rng, 350, 1500) * np.exp(
            rng.uniform(0.08, 0.3) * wander(rng, length, rng.uniform(0.15, 0.4))
        )
        pitch = _siren_pitch(rng) if rng.random() < 0.3 else pitch
        out += tone(pitch, _timbre(rng)) * np.exp(0.4 * wander(rng, length, 6)).astype("f") * gain(-rng.uniform(0, 9))
    level = float(out.std())
    if rng.random() < 0.6:
        blown = np.convolve(wander(rng, length, rng.uniform(0.4, 2)) > rng.uniform(-1.2, 0.2), np.hanning(400), "same")
        for hertz in log_uniform(rng, 130, 450) * rng.uniform(1, 1.5, rng.integers(1, 3)):
            horn = tone(hertz * (1 - 0.002 * time), rng.lognormal(0, 0.6, 16)) * blown.astype("f")
            out += horn * (level * gain(rng.uniform(-10, 6)) / (horn.std() + 1e-9))
    out += shaped(white(rng, length), [500, 8000], [0, -rng.uniform(5, 25)]) * level * gain(rng.uniform(-20, 4))
    return _in_a_street(rng, out)


def _struck(rng: Generator, hertz: float, decay: float) -> Samples:
    """A small gong, whose partials are not harmonic."""
    time = clock(min(5 * decay, 2.5))
    ratios = np.cumprod([1, *rng.uniform(1.2, 2.4, 5)])
    partials = [
        rng.lognormal(0, 0.7) * np.sin(2 * np.pi * hertz * ratio * time) * np.exp(-time * ratio**0.5 / decay)
        for ratio in ratios[hertz * ratios < 0.48 * RATE]
    ]
    return normalised(np.sum(partials, axis=0))


def _cadence(rng: Generator) -> Doubles:
    """When a phone rings: one, two or three bursts, a rest, and again."""
    bursts = rng.choice([1, 2, 3], p=[0.55, 0.35, 0.1])
    burst, gap = rng.uniform(0.8, 2.2) / bursts, rng.uniform(0.1, 0.25)
    phase = clock(SECONDS) % (bursts * (burst + gap) + rng.uniform(0.3, 2))
    return np.asarray((phase < bursts * (burst + gap)) & (phase % (burst + gap) < burst), float)


def bell_phone(rng: Generator) -> Samples:
    """A clapper between two gongs."""
    ringing, out = _cadence(rng), np.zeros(count(SECONDS), np.float32)
    period, hertz, decay = RATE / rng.uniform(14, 30), log_uniform(rng, 700, 2400), log_uniform(rng, 0.1, 0.8)
    for side in range(rng.integers(1, 3)):
        moments = np.arange(side * period / 2, len(out) - 40, period).astype(int)
        strikes = np.zeros_like(out)
        strikes[moments + rng.integers(0, 30, len(moments))] = rng.uniform(0.5, 1, len(moments))
        gong = _struck(rng, hertz * rng.uniform(1.05, 1.35) ** side, decay)
        gong[:100] += rng.uniform(0, 1.5) * white(rng, 100)
        out += fftconvolve(strikes * ringing, gong)[: len(out)]
    return normalised(out)


def electronic_phone(rng: Generator) -> Samples:
    """A trill between two or three pitches, a pulsed chord, or a beeper's melody."""
    time, base, style = clock(SECONDS), log_uniform(rng, 500, 2600), rng.random()
    if style < 0.45:
        pitches = base * np.cumprod([1, *rng.uniform(1.1, 1.35, rng.integers(1, 3))])
        wave = tone(pitches[(time * rng.uniform(14, 45)).astype(int) % len(pitches)], _timbre(rng))
        gate = _cadence(rng)
    elif style < 0.65:
        steady = np.full(len(time), base)
        wave = tone(steady, _timbre(rng)) + tone(steady * rng.uniform(1.02, 1.5), _timbre(rng))
        gate = _cadence(rng) * (time * rng.uniform(7, 28) % 1 < rng.uniform(0.4, 0.8))
    else:
        notes = rng.choice([0, 2, 4, 5, 7, 9, 11, 12, 14, 16], rng.integers(4, 16))
        beats = np.repeat(notes, rng.choice([1, 1, 1, 2], len(notes)))
        beat = time * rng.uniform(5, 13) % (len(beats) + rng.integers(0, 8))
        wave = tone(min(base, 1400) * 2 ** (beats[beat.astype(int) % len(beats)] / 12), _timbre(rng))
        sounding = (beat < len(beats)) & (beat % 1 < rng.uniform(0.7, 1.1))
        gate = np.where(sounding, np.exp(-rng.uniform(0, 2) * (beat % 1)), 0)
    return normalised(wave * np.convolve(gate, np.hanning(48), "same"))


def start_beep(rng: Generator) -> Samples:
    """The one to three notes with which a car says that it is listening."""
    notes = rng.choice([1, 2, 3], p=[0.55, 0.35, 0.1])
    time, hertz = clock(log_uniform(rng, 0.06, 0.45 / notes**0.7)), log_uniform(rng, 400, 2600)
    envelope = np.exp(-rng.choice([0, rng.uniform(0, 4)]) * time / time[-1])
    timbre = [1.0] if rng.random() < 0.5 else _timbre(rng)
    rest = np.zeros(count(rng.uniform(0, 0.05)), np.float32)
    steps = np.cumprod([1, *rng.choice([0.75, 1, 1.26, 1.33, 1.5], notes - 1)])
    beeps = [faded(tone(np.full(len(time), hertz * step), timbre) * envelope, 0.004) for step in steps]
    return normalised(np.concatenate([part for beep in beeps for part in (beep, rest)]))


def car_signal(rng: Generator) -> Samples:
    """A warning chime or the indicator's relay."""
    out = np.zeros(count(rng.uniform(1, 5)), np.float32)
    if rng.random() < 0.6:
        time = clock(1.2)
        sound = tone(np.full(len(time), log_uniform(rng, 450, 1500)), [1, *rng.uniform(0, 0.15, 2)])
        sound, period = faded(sound * np.exp(-time / rng.uniform(0.08, 0.4)), 0.004), rng.uniform(0.6, 1.5)
    else:
        sound, period = _struck(rng, log_uniform(rng, 600, 2500), rng.uniform(0.003, 0.015)), rng.uniform(0.3, 0.45)
    for start in range(0, len(out), count(period)):
        add_at(out, sound, start)
    return normalised(faded(out))
