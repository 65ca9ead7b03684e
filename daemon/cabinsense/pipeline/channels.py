"""The layouts in which audio may come, and the choice of the channel that is listened to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cabinsense.errors import AudioError, SettingsError

MAX_CHANNELS = 64


def check_channels(channels: int, channel: int | None) -> None:
    if not 1 <= channels <= MAX_CHANNELS:
        raise AudioError(f"samples must be (n,) or (n, channels) with 1 to {MAX_CHANNELS}, not {channels}")
    if channel is not None and not 0 <= channel < channels:
        raise AudioError(f"there is no channel {channel}: the audio has {channels}, counted from 0")


def check_reference(channel: int | None, reference_channel: int | None) -> None:
    if reference_channel == (channel or 0):
        raise SettingsError(f"channel {reference_channel} cannot be both the microphone and the reference")


def highest_channel(channel: int | None, reference_channel: int | None) -> int:
    """Audio that has this one has both."""
    return max(channel or 0, reference_channel or 0)


def check_layout(chunk: NDArray[Any], channel: int | None) -> None:
    if chunk.dtype.kind != "f" and chunk.dtype != np.int16:
        raise AudioError(f"samples must be floats in [-1, 1] or int16, not {chunk.dtype}")
    if chunk.ndim not in (1, 2):
        raise AudioError(f"samples must have the shape (n,) or (n, channels), not {chunk.shape}")
    check_channels(chunk.shape[1] if chunk.ndim == 2 else 1, channel)


def pick_channel(chunk: NDArray[Any], channel: int | None) -> NDArray[Any]:
    """The first unless another is chosen. An average would cancel microphones of opposite polarity."""
    return chunk if chunk.ndim == 1 else chunk[:, channel or 0]
