"""Synthetic phones, and the car's own signals, which are much like them."""

import numpy as np
from numpy.random import Generator
from scipy.signal import fftconvolve

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Doubles, Samples
from cabinsense_tools.mixing.signals import (
    CLIP_SECONDS,
    add_at,
    draw_timbre,
    faded,
    log_uniform,
    normalised,
    time_axis,
    to_samples,
    tone,
    white,
)


def bell_phone(rng: Generator) -> Samples:
    """A clapper between two gongs."""
    ringing, out = _cadence(rng), np.zeros(to_samples(CLIP_SECONDS), np.float32)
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
    time, base, style = time_axis(CLIP_SECONDS), log_uniform(rng, 500, 2600), rng.random()
    if style < 0.45:
        pitches = base * np.cumprod([1, *rng.uniform(1.1, 1.35, rng.integers(1, 3))])
        wave = tone(pitches[(time * rng.uniform(14, 45)).astype(int) % len(pitches)], draw_timbre(rng))
        gate = _cadence(rng)
    elif style < 0.65:
        steady = np.full(len(time), base)
        wave = tone(steady, draw_timbre(rng)) + tone(steady * rng.uniform(1.02, 1.5), draw_timbre(rng))
        gate = _cadence(rng) * (time * rng.uniform(7, 28) % 1 < rng.uniform(0.4, 0.8))
    else:
        notes = rng.choice([0, 2, 4, 5, 7, 9, 11, 12, 14, 16], rng.integers(4, 16))
        beats = np.repeat(notes, rng.choice([1, 1, 1, 2], len(notes)))
        beat = time * rng.uniform(5, 13) % (len(beats) + rng.integers(0, 8))
        wave = tone(min(base, 1400) * 2 ** (beats[beat.astype(int) % len(beats)] / 12), draw_timbre(rng))
        sounding = (beat < len(beats)) & (beat % 1 < rng.uniform(0.7, 1.1))
        gate = np.where(sounding, np.exp(-rng.uniform(0, 2) * (beat % 1)), 0)
    return normalised(wave * np.convolve(gate, np.hanning(48), "same"))


def slow_trill(rng: Generator) -> Samples:
    """A desk phone's low warble between two pitches, slow enough to be near a siren's."""
    time, base = time_axis(CLIP_SECONDS), log_uniform(rng, 380, 1300)
    pitch = np.where(time * log_uniform(rng, 2.5, 10) % 1 < 0.5, base, base * rng.uniform(1.1, 1.35))
    gate = np.convolve(np.maximum(_cadence(rng), rng.random() < 0.3), np.hanning(48), "same")
    return normalised(tone(pitch, draw_timbre(rng)) * gate)


def start_beep(rng: Generator) -> Samples:
    """The one to three notes with which a car says that it is listening."""
    notes = rng.choice([1, 2, 3], p=[0.55, 0.35, 0.1])
    time, hertz = time_axis(log_uniform(rng, 0.06, 0.45 / notes**0.7)), log_uniform(rng, 400, 2600)
    envelope = np.exp(-rng.choice([0, rng.uniform(0, 4)]) * time / time[-1])
    timbre = [1.0] if rng.random() < 0.5 else draw_timbre(rng)
    rest = np.zeros(to_samples(rng.uniform(0, 0.05)), np.float32)
    steps = np.cumprod([1, *rng.choice([0.75, 1, 1.26, 1.33, 1.5], notes - 1)])
    beeps = [faded(tone(np.full(len(time), hertz * step), timbre) * envelope, 0.004) for step in steps]
    return normalised(np.concatenate([part for beep in beeps for part in (beep, rest)]))


def car_signal(rng: Generator) -> Samples:
    """A warning chime or the indicator's relay."""
    out = np.zeros(to_samples(rng.uniform(1, 5)), np.float32)
    if rng.random() < 0.6:
        time = time_axis(1.2)
        sound = tone(np.full(len(time), log_uniform(rng, 450, 1500)), [1, *rng.uniform(0, 0.15, 2)])
        sound, period = faded(sound * np.exp(-time / rng.uniform(0.08, 0.4)), 0.004), rng.uniform(0.6, 1.5)
    else:
        sound, period = _struck(rng, log_uniform(rng, 600, 2500), rng.uniform(0.003, 0.015)), rng.uniform(0.3, 0.45)
    for start in range(0, len(out), to_samples(period)):
        add_at(out, sound, start)
    return normalised(faded(out))


def _struck(rng: Generator, hertz: float, decay: float) -> Samples:
    """A small gong, whose partials are not harmonic."""
    time = time_axis(min(5 * decay, 2.5))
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
    phase = time_axis(CLIP_SECONDS) % (bursts * (burst + gap) + rng.uniform(0.3, 2))
    return np.asarray((phase < bursts * (burst + gap)) & (phase % (burst + gap) < burst), float)
