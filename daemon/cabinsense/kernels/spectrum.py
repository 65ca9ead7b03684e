"""Log energies in mel bands. The kernel transforms 16 frames at once, one in each vector lane."""

import math
from functools import cache
from typing import Annotated, NamedTuple

import numpy as np

from cabinsense.bundle.manifest import RATE, FeatureSettings
from cabinsense.kernels.arrays import Doubles, Floats, Frames, Indices, Samples
from cabinsense.kernels.compiling import kernel
from cabinsense.kernels.helpers import helper
from cabinsense.kernels.lanes import LANES, Lanes, carve, load, log, scratch, splat, store

# Below the rounding noise of 16-bit audio, so it matters only in digital silence.
ENERGY_FLOOR = 1e-10

_POINT = 2 * LANES  # one complex point of all lanes: the real parts, then the imaginary ones

Point = tuple[Lanes, Lanes]


class Tables(NamedTuple):
    taper: Floats
    slots: Indices  # where each sample of a frame goes in the transform's input
    cosines: Floats
    sines: Floats
    filters: Floats  # (bands, bins)
    reach: Indices  # (bands, 2): the bins that each filter covers
    depth: int  # the hops that 16 frames cover


def mel_corners(settings: FeatureSettings) -> Doubles:
    """In Hz, evenly spaced on HTK's mel scale: the low edge, each band's centre, and the high edge."""
    low, high = np.log1p(np.array([settings.low_hz, settings.high_hz]) / 700)
    return np.asarray(700 * np.expm1(np.linspace(low, high, settings.bands + 2)))


def mel_filters(settings: FeatureSettings, fft_size: int) -> Doubles:
    """Triangles of height one; (bands, bins)."""
    corners = mel_corners(settings)
    hertz = np.arange(fft_size // 2 + 1) * RATE / fft_size
    return np.array([np.interp(hertz, corners[band : band + 3], [0, 1, 0]) for band in range(settings.bands)])


@cache
def _prepared(settings: FeatureSettings) -> tuple[Tables, int]:
    """The tables, and how much working memory the kernel needs with them."""
    bits = (settings.frame_samples - 1).bit_length()
    size = 1 << bits
    periodic = {"hamming": np.hamming, "hann": np.hanning}[settings.taper](settings.frame_samples + 1)[:-1]
    # Even samples are the real parts and odd ones the imaginary parts of a half-size, bit-reversed input.
    slots = [int(f"{n // 2:0{bits - 1}b}"[::-1], 2) * _POINT + n % 2 * LANES for n in range(size)]
    angles = 2 * np.pi * np.arange(size // 2 + 1) / size
    filters = mel_filters(settings, size)
    covered = filters > 0
    reach = np.stack([covered.argmax(axis=1), covered.argmax(axis=1) + covered.sum(axis=1)], axis=1)
    tables = Tables(
        periodic.astype(np.float32),
        np.array(slots, np.int64),
        np.cos(angles).astype(np.float32),
        -np.sin(angles).astype(np.float32),
        filters.astype(np.float32),
        reach.astype(np.int64),
        math.ceil(settings.frame_samples / settings.hop_samples) + LANES - 1,
    )
    return tables, (len(slots) + len(angles)) * LANES + tables.depth * settings.hop_samples


@helper
def _butterfly(a: Point, b: Point, cosine: float, sine: float) -> tuple[Point, Point]:
    real, imaginary = b[0] * cosine - b[1] * sine, b[0] * sine + b[1] * cosine
    return (a[0] + real, a[1] + imaginary), (a[0] - real, a[1] - imaginary)


@helper
def _get(points: Floats, at: int) -> Point:
    return load(points, at), load(points, at + LANES)


@helper
def _put(points: Floats, at: int, point: Point) -> None:
    store(points, at, point[0])
    store(points, at + LANES, point[1])


@helper
def _transform(points: Floats, cosines: Floats, sines: Floats) -> None:
    """A complex FFT in place, from bit-reversed order. Each pass over the memory does two radix-2 stages."""
    count = len(cosines) - 1
    half = 1
    if count & 0x2AAA:  # an odd number of stages
        for at in range(0, count * _POINT, 2 * _POINT):
            a, b = _butterfly(_get(points, at), _get(points, at + _POINT), 1.0, 0.0)
            _put(points, at, a)
            _put(points, at + _POINT, b)
        half = 2
    while half < count:
        step, spacing = half * _POINT, count // (2 * half)
        for first in range(0, count * _POINT, 4 * step):
            for turn in range(half):
                at, inner, outer = first + turn * _POINT, np.uint64(2 * turn * spacing), np.uint64(turn * spacing)
                a, b = _butterfly(_get(points, at), _get(points, at + step), cosines[inner], sines[inner])
                c, d = _get(points, at + 2 * step), _get(points, at + 3 * step)
                c, d = _butterfly(c, d, cosines[inner], sines[inner])
                a, c = _butterfly(a, c, cosines[outer], sines[outer])
                b, d = _butterfly(b, d, sines[outer], -cosines[outer])  # a quarter turn further
                _put(points, at, a)
                _put(points, at + step, b)
                _put(points, at + 2 * step, c)
                _put(points, at + 3 * step, d)
        half *= 4


@helper
def _power(points: Floats, cosines: Floats, sines: Floats, power: Floats) -> None:
    """The power spectrum of the real frames whose even and odd samples were transformed together."""
    count = len(cosines) - 1
    for index in range(count // 2 + 1):
        own, mirror = index * _POINT, ((count - index) & (count - 1)) * _POINT
        even_real = load(points, own) + load(points, mirror)
        even_imaginary = load(points, own + LANES) - load(points, mirror + LANES)
        odd_real = load(points, own + LANES) + load(points, mirror + LANES)
        odd_imaginary = load(points, mirror) - load(points, own)
        turned_real = odd_real * cosines[index] - odd_imaginary * sines[index]
        turned_imaginary = odd_real * sines[index] + odd_imaginary * cosines[index]
        real, imaginary = even_real + turned_real, even_imaginary + turned_imaginary
        store(power, index * LANES, (real * real + imaginary * imaginary) * 0.25)
        real, imaginary = even_real - turned_real, even_imaginary - turned_imaginary
        store(power, (count - index) * LANES, (real * real + imaginary * imaginary) * 0.25)


@kernel
def _log_band_energies(
    samples: Samples,
    hop: int,
    taper: Floats,
    slots: Indices,
    cosines: Floats,
    sines: Floats,
    filters: Annotated[Floats, 2],
    reach: Annotated[Indices, 2],
    depth: int,
    memory: Floats,
    out: Frames,
) -> None:
    """Fill `out`, (frames, bands), from samples that hold at least that many whole frames."""
    length = len(taper)
    points, memory = carve(memory, len(slots) * LANES)
    power, memory = carve(memory, len(cosines) * LANES)
    columns, memory = carve(memory, depth * hop)
    for first in range(0, len(out), LANES):
        lanes = min(LANES, len(out) - first)
        # With the samples written down columns of one hop, the same sample of 16 frames lies side by side.
        if first == 0 or lanes < LANES:
            columns[:] = 0
        for column in range(depth):
            part = samples[(first + column) * hop : (first + column + 1) * hop]
            for row in range(len(part)):
                columns[np.uint64(row * depth + column)] = part[row]
        for start in range(0, length, hop):
            for row in range(min(hop, length - start)):
                store(points, slots[start + row], load(columns, row * depth + start // hop) * taper[start + row])
        for padding in range(length, len(slots)):
            store(points, slots[padding], splat(0.0))
        _transform(points, cosines, sines)
        _power(points, cosines, sines, power)
        for band in range(len(filters)):
            energy = splat(ENERGY_FLOOR)
            for index in range(reach[band, 0], reach[band, 1]):
                energy += load(power, index * LANES) * filters[band, np.uint64(index)]
            store(points, 0, log(energy))
            for lane in range(lanes):
                out[first + lane, band] = points[lane]


def band_energies(settings: FeatureSettings, samples: Samples) -> Frames:
    """The natural log of each band's energy in every whole frame, (frames, bands)."""
    count = max(0, (len(samples) - settings.frame_samples) // settings.hop_samples + 1)
    energies = np.empty((count, settings.bands), np.float32)
    tables, scratch_size = _prepared(settings)
    samples = np.ascontiguousarray(samples, np.float32)
    _log_band_energies(samples, settings.hop_samples, *tables, scratch(scratch_size), energies)
    return energies
