"""Small signal operations that synthesis, the cabin and the mixer share. Everything is 16 kHz float32."""

import math

import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import fft

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Doubles, Samples

CLIP_SECONDS = 8.0  # of most synthetic sounds

_LEVEL_FRAME = 320


def to_samples(seconds: float) -> int:
    return round(seconds * RATE)


def time_axis(seconds: float) -> Doubles:
    return np.arange(to_samples(seconds)) / RATE


def gain(decibels: float) -> float:
    return math.pow(10, decibels / 20)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def white(rng: Generator, length: int) -> Samples:
    return rng.standard_normal(length, np.float32)


def reverberant_tail(rng: Generator, seconds: float, nepers: float) -> Samples:
    """White noise that dies away by so much."""
    time = time_axis(seconds)
    return np.asarray(white(rng, len(time)) * np.exp(-nepers * time / time[-1]).astype("f"))


def normalised(samples: ArrayLike) -> Samples:
    """With a peak of one."""
    single = np.asarray(samples, np.float32)
    return single / max(float(np.abs(single).max()), 1e-9)


def at_level(samples: Samples | Doubles, decibels: float) -> Samples:
    """With its RMS this far above one."""
    return np.asarray(samples * (gain(decibels) / (samples.std() + 1e-9)), np.float32)


def wander(rng: Generator, length: int, per_second: float) -> Doubles:
    """A slow random curve of about unit size."""
    knots = rng.standard_normal(int(length / RATE * per_second) + 2)
    return np.interp(np.arange(length) * per_second / RATE, np.arange(len(knots)), knots)


def add_at(track: Samples, sound: ArrayLike, start: int) -> None:
    """Add the part of `sound` that falls within `track`; `start` may be negative."""
    part = np.asarray(sound)[max(0, -start) : max(0, len(track) - start)]
    track[max(0, start) : max(0, start) + len(part)] += part


def faded(samples: ArrayLike, seconds: float = 0.008) -> Samples:
    out = np.array(samples, np.float32)
    ramp = np.linspace(0, 1, min(to_samples(seconds), len(out) // 2), dtype=np.float32)
    out[: len(ramp)] *= ramp
    out[len(out) - len(ramp) :] *= ramp[::-1]
    return out


def at_speed(samples: Samples, speed: float) -> Samples:
    """Faster and higher, or slower and lower, as a tape would be."""
    return np.asarray(soxr.resample(samples, RATE * speed, RATE, quality="QQ"))


def frame_powers(samples: Samples) -> Samples:
    """The mean square of each 20 ms."""
    frames = samples[: len(samples) // _LEVEL_FRAME * _LEVEL_FRAME].reshape(-1, _LEVEL_FRAME)
    return np.asarray(np.einsum("ij,ij->i", frames, frames) / _LEVEL_FRAME)


def active_share(samples: Samples) -> float:
    """The share of the time within 25 dB of the loudest moment."""
    powers = frame_powers(samples)
    return float(np.mean(powers >= powers.max() * gain(-50))) if len(powers) else 1.0


def loud_moment(rng: Generator, samples: Samples) -> int:
    """A sample's position, drawn by the power around it."""
    totals = np.cumsum(frame_powers(samples))
    return int(np.searchsorted(totals, rng.random() * totals[-1])) * _LEVEL_FRAME if len(totals) else 0


def trimmed(samples: Samples) -> Samples:
    """Without the ends that lie 35 dB or more below the loudest moment."""
    powers = frame_powers(samples)
    loud = np.flatnonzero(powers >= powers.max(initial=0) * gain(-70))
    return samples[max(0, loud[0] - 1) * _LEVEL_FRAME : (loud[-1] + 3) * _LEVEL_FRAME] if len(loud) else samples


def phrase_of(rng: Generator, speech: Samples, length: int) -> Samples:
    """At most about `length` samples that start and end with speech, cut where the speaker is quietest."""
    powers = frame_powers(speech)
    threshold = min(max(powers.max() * gain(-54), 4 * np.percentile(powers, 5)), powers.max() * gain(-24))
    spoken = np.flatnonzero(powers >= threshold)
    wanted = max(length // _LEVEL_FRAME, 12)
    first, end = spoken[0], spoken[-1] + 1
    if end - first > wanted + 15 and rng.random() < 0.6:
        near = rng.integers(first, end - wanted - 10)
        first = spoken[spoken >= near + np.argmin(powers[near : near + 15])][0]
    if end - first > wanted:
        near = first + int(0.65 * wanted)
        end = spoken[spoken <= near + np.argmin(powers[near : first + wanted])][-1] + 1
    end = max(end, first + 10)
    return faded(speech[max(0, first - 1) * _LEVEL_FRAME : (end + 1) * _LEVEL_FRAME], 0.025)


def one_pulse(rng: Generator, samples: Samples) -> Samples:
    """The stretch around one loud moment, such as a single cough or bark, for as long as it stays within 25 dB."""
    powers, peak = frame_powers(samples), loud_moment(rng, samples) // _LEVEL_FRAME
    quiet = np.flatnonzero(powers < powers[peak] * gain(-50))
    first = int(quiet[quiet < peak].max(initial=0))
    end = quiet[quiet > max(peak, first + 10)].min(initial=len(powers))
    return faded(samples[first * _LEVEL_FRAME : (end + 1) * _LEVEL_FRAME])


def coloured_noise(rng: Generator, length: int, centre_hz: float) -> Samples:
    """An uneven hump of noise around a frequency."""
    octaves = np.linspace(-5, 7, 37)
    slopes = np.where(octaves < 0, rng.uniform(2, 12), -rng.uniform(3, 14))
    curve = slopes * octaves + rng.normal(0, rng.uniform(1, 5), len(octaves))
    return shaped(white(rng, length), centre_hz * 2**octaves, curve)


def shaped(samples: Samples, hertz: ArrayLike, decibels: ArrayLike) -> Samples:
    """Filtered, with no delay, by the curve through these points."""
    size = fft.next_fast_len(len(samples), real=True)
    octaves = np.log2(fft.rfftfreq(size, 1 / RATE) + 1)
    curve = np.interp(octaves, np.log2(np.asarray(hertz) + 1), np.asarray(decibels, float))
    spectrum = fft.rfft(samples, size) * (10 ** (curve / 20)).astype(np.float32)
    return np.asarray(fft.irfft(spectrum, size)[: len(samples)], np.float32)


def tone(hertz: Doubles, harmonics: ArrayLike) -> Samples:
    """A periodic wave that follows a frequency track, with these amplitudes for its harmonics."""
    phase = (2 * np.pi * (np.cumsum(hertz) / RATE % 1)).astype(np.float32)
    out = np.zeros(len(phase), np.float32)
    for number, amplitude in enumerate(np.asarray(harmonics, np.float32), 1):
        if amplitude and number * hertz.min() < RATE / 2:
            out += amplitude * np.sin(number * phase) * (number * hertz < 0.49 * RATE)
    return out


def draw_timbre(rng: Generator) -> Doubles:
    """Between a sine, a square and a sawtooth."""
    numbers = np.arange(1, 10)
    even = np.where(numbers % 2, 1, rng.choice([0, 0.2, 1]))
    return np.asarray(even * rng.lognormal(0, 0.5, 9) / numbers ** rng.uniform(0.5, 3))
