"""Lossy coding, as in a recorded drive or on a wireless link. It blurs faint tones and roughens steady noise."""

import av
import numpy as np
import soxr

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples

_PEAK = 0.5
_RUN_OUT = 320  # samples of silence, so that the decoder gives the last ones back


def through_opus(samples: Samples, bit_rate: int, complexity: int) -> Samples:
    """Coded and decoded by Opus's transform coder, at the same level and a few milliseconds late."""
    encoder, decoder = av.AudioCodecContext.create("libopus", "w"), av.AudioCodecContext.create("libopus", "r")
    encoder.sample_rate, encoder.format, encoder.layout, encoder.bit_rate = RATE, "flt", "mono", bit_rate
    encoder.options = {"application": "lowdelay", "vbr": "constrained", "compression_level": str(complexity)}
    decoder.layout, decoder.options = "mono", {"request_sample_fmt": "flt"}
    scale = _PEAK / max(float(np.abs(samples).max()), 1e-9)
    frame = av.AudioFrame.from_ndarray(np.pad(samples * scale, (0, _RUN_OUT))[None], "flt", "mono")
    frame.sample_rate = RATE
    frames = [decoded for packet in encoder.encode(frame) + encoder.encode(None) for decoded in decoder.decode(packet)]
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    decoded = soxr.resample(decoded, frames[0].sample_rate, RATE)[: len(samples)]
    return np.asarray(np.clip(decoded / scale, -1, 1))
