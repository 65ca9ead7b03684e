"""Audio files, read in blocks, with errors that name the file and the cause."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from cabinsense.bundle.manifest import RATE
from cabinsense.errors import AudioError
from cabinsense.kernels.arrays import Floats, Samples
from cabinsense.pipeline.channels import check_channels
from cabinsense.pipeline.intake import Intake
from cabinsense.pipeline.resampling import check_rate

BLOCK_FRAMES = 1 << 17
AUDIO_SUFFIXES = {".aif", ".opus", ".oga", *(f".{name.lower()}" for name in soundfile.available_formats())} - {".raw"}

Block = Floats | NDArray[np.int16]


@contextmanager
def open_audio(path: Path, channel: int | None = None) -> Iterator[soundfile.SoundFile]:
    """Any audio error inside the block comes out with the file's name."""
    try:
        with path.open("rb") as file:
            if not os.pread(file.fileno(), 1, 0):
                raise AudioError("the file is empty")
            with soundfile.SoundFile(os.dup(file.fileno())) as audio:
                if audio.format in ("WAV", "WAVEX", "RF64"):
                    _check_length(path, audio)
                check_rate(audio.samplerate)
                check_channels(audio.channels, channel)
                yield audio
    except soundfile.LibsndfileError as error:
        raise AudioError(f"{path}: cannot be read as audio: {error.error_string}") from error
    except AudioError as error:
        raise AudioError(f"{path}: {error}") from error
    except OSError as error:
        if error.filename != str(path):
            raise
        raise AudioError(f"{path}: {error.strerror}") from error


def _check_length(path: Path, audio: soundfile.SoundFile) -> None:
    """libsndfile believes a length that a recorder never brought up to date, and drops the rest in silence."""
    with path.open("rb") as file:
        if file.read(12)[:4] == b"RIFX":
            return
        long_size = 0
        while len(header := file.read(8)) == 8:
            name, size = struct.unpack("<4sI", header)
            start = file.tell()
            if name == b"ds64":
                long_size = int.from_bytes(file.read(16)[8:], "little")
            if name == b"data":
                size = long_size if audio.format == "RF64" else size
                file.seek(start + size + size % 2)
                after = file.read(8)
                another_chunk = after[:3] in (b"ID3", b"TAG") or all(32 <= byte < 127 for byte in after[:4])
                recovered = size == 0 and audio.frames > 0
                if len(after) == 8 and not another_chunk and not recovered:
                    raise AudioError(
                        "the recorder stopped before it wrote the length, so the header covers only "
                        f"{audio.frames / audio.samplerate:.1f} s; repair it with `sox --ignore-length IN OUT`"
                    )
                return
            file.seek(start + size + size % 2)


def blocks(audio: soundfile.SoundFile, count: int | None = None) -> Iterator[Block]:
    """The next `count` frames, or all that are left, as (frames, channels)."""
    left = audio.frames if count is None else count
    dtype = "int16" if audio.subtype == "PCM_16" else "float32"  # libsndfile's conversion is slower than ours
    while left > 0 and len(block := audio.read(min(left, BLOCK_FRAMES), dtype=dtype, always_2d=True)):
        left -= len(block)
        yield block


class Recording:
    """Keeps audio as the pipeline hears it: one channel at 16 kHz."""

    def __init__(self, rate: int, channel: int | None) -> None:
        self._parts = parts = [np.empty(0, np.float32)]
        self._intake = Intake(rate, channel, lambda samples, _: parts.append(samples))
        self.push = self._intake.push

    def finish(self) -> Samples:
        self._intake.flush(last=True)
        return np.concatenate(self._parts)


def read_mono(path: Path) -> Samples:
    with open_audio(path) as audio:
        recording = Recording(audio.samplerate, None)
        for block in blocks(audio):
            recording.push(block)
        return recording.finish()


def to_pcm(samples: Block) -> NDArray[np.int16]:
    """Exact for samples that were 16-bit to begin with."""
    if samples.dtype == np.int16:
        return np.asarray(samples, np.int16)
    if not np.isfinite(samples).all():
        raise AudioError("the audio holds samples that are not finite numbers")
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int16)


def write_audio(path: Path, samples: Samples) -> None:
    soundfile.write(path, to_pcm(samples), RATE)
