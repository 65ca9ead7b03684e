"""From the caller's sample rate to the 16 kHz that the models work at."""

import soxr

from cabinsense.bundle.manifest import RATE
from cabinsense.errors import AudioError
from cabinsense.kernels.arrays import Samples

# Below telephone quality, so much of the spectrum is missing that plain speech is taken for a siren.
MIN_RATE, MAX_RATE = 8_000, 384_000


def check_rate(rate: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"the rate must be between {MIN_RATE} and {MAX_RATE} Hz, not {rate}")


class Resampler:
    def __init__(self, rate: int) -> None:
        check_rate(rate)
        self._stream = soxr.ResampleStream(rate, RATE, 1) if rate != RATE else None

    def push(self, samples: Samples, last: bool) -> Samples:
        """The filter holds a few samples back until `last`."""
        return self._stream.resample_chunk(samples, last) if self._stream else samples
