"""Finding a log's clock offset, by sliding its presses along the recording until they cover speech."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cabinsense.errors import CabinsenseError
from cabinsense.pipeline.channels import pick_channel
from cabinsense.result import Span
from cabinsense_tools.files.decoding import STDIN, Gap, open_audio
from cabinsense_tools.files.options import RawFormat

STEP_SECONDS = 0.05
MIN_PRESSES = 4
MAX_LOG_HOURS = 24

_SPEECH_BAND_HZ = (300, 3400)  # road noise lies mostly below it
_FLOOR_SECONDS, _FLOOR_PERCENTILE = 10.0, 20  # of the stretch whose quiet part counts as the background
_RISE_DB = (2.0, 8.0)  # over the background: below the first is no speech, and above the second counts no more
_FLANK_SECONDS = 1.0  # before and after a press, where speech counts against the match
_PEAK_SECONDS = 3.0  # offsets this close are the same match
_RIVAL_SHARE = 0.7  # of the best match; if another offset reaches it, the answer would be a guess
_CHANCE_DEVIATIONS = 5.0  # by which the match must exceed what as many presses get at random times
_PLATEAU_SHARE = 0.9

Curve = NDArray[np.float64]  # one value for each step


def find_clock_offset(
    drive: Path, raw: RawFormat | None, channel: int | None, presses: Sequence[Span]
) -> tuple[float, float]:
    """The log's time at the recording's first sample, and the recording's length."""
    refusal = f"{drive}: cannot find the clock offset"
    if drive == STDIN:
        raise CabinsenseError(f"{refusal}, since a pipe can be read only once")
    if len(presses) < MIN_PRESSES:
        raise CabinsenseError(f"{refusal} from fewer than {MIN_PRESSES} presses")
    origin = min(start for start, _ in presses) - _FLANK_SECONDS
    if max(end for _, end in presses) - origin > MAX_LOG_HOURS * 3600:
        raise CabinsenseError(f"{refusal} in a log of more than {MAX_LOG_HOURS} hours")
    activity = _speech_activity(_band_levels(drive, raw, channel))
    pattern = _press_pattern([(start - origin, end - origin) for start, end in presses])
    match = _correlate(pattern, activity)
    best, reach = int(match.argmax()), round(_PEAK_SECONDS / STEP_SECONDS)
    near = np.arange(max(0, best - reach), min(len(match), best + reach + 1))
    # Speech leaves room at both ends of a press, so the peak is flat, and its middle is the best estimate.
    middle = float(near[match[near] >= _PLATEAU_SHARE * match[best]].mean()) if match[best] > 0 else best
    offset, length = origin + (middle - len(activity) + 1) * STEP_SECONDS, len(activity) * STEP_SECONDS
    inside = sum(offset <= start and end <= offset + length for start, end in presses)
    typical = float(np.median([end - start for start, end in presses]))
    chance = _correlate(_press_pattern([(_FLANK_SECONDS, _FLANK_SECONDS + typical)]), activity).std() * inside**0.5
    rival = np.delete(match, near).max(initial=0)
    if inside < MIN_PRESSES or match[best] <= _CHANCE_DEVIATIONS * chance or rival >= _RIVAL_SHARE * match[best]:
        raise CabinsenseError(f"{refusal}: none puts the presses on speech clearly better than the others")
    return round(offset, 2), length


def _band_levels(drive: Path, raw: RawFormat | None, channel: int | None) -> Curve:
    """The energy in the speech band, in dB."""
    with open_audio(drive, channel, raw) as audio:
        step = STEP_SECONDS * audio.rate
        size = int(step)
        frequencies = np.fft.rfftfreq(size, 1 / audio.rate)
        band = (frequencies >= _SPEECH_BAND_HZ[0]) & (frequencies <= _SPEECH_BAND_HZ[1])
        taper = np.hanning(size).astype(np.float32)
        energies, done = [np.zeros(0)], 0
        rest = np.zeros(0, np.float32)  # the samples from step `done` on
        for piece in audio:
            complete = max(done, int(piece.end / step))
            if isinstance(piece, Gap):
                energies.append(np.zeros(complete - done))
                rest = np.zeros(piece.end - int(complete * step), np.float32)
            else:
                rest = np.concatenate([rest, pick_channel(piece.samples, channel)], dtype=np.float32)
                starts = (np.arange(done, complete + 1) * step).astype(int) - int(done * step)
                frames = rest[starts[:-1, None] + np.arange(size)]
                energies.append(np.square(np.abs(np.fft.rfft(frames * taper)[:, band])).sum(axis=1))
                rest = rest[starts[-1] :]
            done = complete
    return 10 * np.log10(np.nan_to_num(np.concatenate(energies)) + 1e-10)


def _speech_activity(levels: Curve) -> Curve:
    """From 0 to 1: how far the level stands above the background around it."""
    if not len(levels):
        return np.zeros(1)
    size = round(_FLOOR_SECONDS / STEP_SECONDS)
    hop = size // 4
    stretches = sliding_window_view(np.pad(levels, size // 2, "symmetric"), size)[::hop]
    floors = np.percentile(stretches, _FLOOR_PERCENTILE, axis=1)
    floor = np.interp(np.arange(len(levels)), hop * np.arange(len(floors)), floors)
    return np.interp(levels - floor, _RISE_DB, (0, 1))


def _press_pattern(presses: Sequence[Span]) -> Curve:
    """Each press sums to zero with its flanks, so steady sound and long talk match nowhere."""
    flank = round(_FLANK_SECONDS / STEP_SECONDS)
    steps = [(max(flank, round(start / STEP_SECONDS)), round(end / STEP_SECONDS) + 1) for start, end in presses]
    pattern = np.zeros(max(end for _, end in steps) + flank)
    for start, end in steps:
        pattern[start - flank : start] -= 0.5 / flank
        pattern[start:end] += 1 / (end - start)
        pattern[end : end + flank] -= 0.5 / flank
    return pattern


def _correlate(pattern: Curve, activity: Curve) -> Curve:
    """Element n is the match when the recording's last step lies on the pattern's step n."""
    length = len(pattern) + len(activity) - 1
    size = 1 << length.bit_length()
    backwards = (activity - activity.mean())[::-1]
    return np.fft.irfft(np.fft.rfft(pattern, size) * np.fft.rfft(backwards, size))[:length]
