"""Whole recordings in memory: reading them, and writing them as WAV or Opus."""

import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from cabinsense.bundle.manifest import RATE
from cabinsense.errors import AudioError
from cabinsense.kernels.arrays import Samples
from cabinsense.pipeline.intake import Intake
from cabinsense_tools.files.decoding import Block, Decoder, Gap, open_audio
from cabinsense_tools.files.options import RawFormat


class Recording:
    """Keeps audio as the pipeline hears it: one channel at 16 kHz."""

    def __init__(self, rate: int, channel: int | None) -> None:
        self._parts = parts = [np.empty(0, np.float32)]
        self._intake = Intake(rate, channel, lambda samples, _: parts.append(samples))
        self.push = self._intake.push

    def finish(self) -> Samples:
        self._intake.flush(last=True)
        return np.concatenate(self._parts)


def _undamaged_blocks(audio: Decoder) -> Iterator[Block]:
    for piece in audio:
        if isinstance(piece, Gap):
            raise AudioError(piece.text)
        yield piece.samples


def read_samples(path: Path) -> tuple[Block, int]:
    """All channels as they are stored, (frames, channels), and their rate."""
    with open_audio(path) as audio:
        blocks: list[NDArray[Any]] = [np.empty((0, audio.channels), np.int16), *_undamaged_blocks(audio)]
        return np.concatenate(blocks), audio.rate


def read_mono(path: Path) -> Samples:
    """The first channel, at 16 kHz."""
    with open_audio(path) as audio:
        recording = Recording(audio.rate, None)
        for block in _undamaged_blocks(audio):
            recording.push(block)
        return recording.finish()


def duration(path: Path, raw: RawFormat | None = None) -> float:
    """In seconds. Unless the file is a WAV, this decodes all of it."""
    with open_audio(path, raw=raw) as audio:
        audio.skip_to(sys.maxsize)
        return max((piece.end for piece in audio), default=0) / audio.rate


def to_pcm(samples: Block) -> NDArray[np.int16]:
    """Exact for samples that were 16-bit to begin with."""
    if samples.dtype == np.int16:
        return np.asarray(samples, np.int16)
    if not np.isfinite(samples).all():
        raise AudioError("the audio holds samples that are not finite numbers")
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)


def _encode(samples: Block, container_format: str, codec: str, bit_rate: int | None = None) -> bytes:
    layout = "mono" if samples.ndim == 1 else f"{samples.shape[1]}c"
    file = io.BytesIO()
    with av.open(file, "w", container_format, {"fflags": "bitexact"}) as container:  # the same bytes in every run
        stream = container.add_stream(codec, RATE, layout=layout)
        assert isinstance(stream, av.AudioStream)
        if bit_rate:
            stream.cctx.bit_rate = bit_rate
        container.start_encoding()
        if len(samples):
            frame = av.AudioFrame.from_ndarray(to_pcm(samples).reshape(1, -1), "s16", layout)
            frame.rate, frame.pts = RATE, 0
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def to_opus(samples: Block, bit_rate: int = 24_000) -> bytes:
    """Samples at 16 kHz as the content of an Ogg Opus file."""
    return _encode(samples, "ogg", "libopus", bit_rate)


def write_audio(path: Path, samples: Block) -> None:
    """Samples at 16 kHz, (n,) or (n, channels), as 16-bit WAV; or as FLAC or Opus if the name ends so."""
    codings = {".flac": ("flac", "flac"), ".opus": ("ogg", "libopus")}
    path.write_bytes(_encode(samples, *codings.get(path.suffix, ("wav", "pcm_s16le"))))
