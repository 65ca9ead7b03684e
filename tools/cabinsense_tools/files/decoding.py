"""Decoding with PyAV: a recording as a stream of blocks, each at its true position, and the gaps between them.

A header's length is never trusted, since pipes, dead recorders and many MP3 files have none or a wrong one.
"""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from cabinsense.errors import AudioError
from cabinsense.kernels.arrays import Floats
from cabinsense.pipeline.channels import check_channels
from cabinsense.pipeline.resampling import check_rate
from cabinsense_tools.files.options import CONTAINER_SUFFIXES, RAW_ENCODINGS, RawFormat

STDIN = Path("-")
BLOCK_FRAMES = 1 << 17

# FFmpeg's other formats guess a rate from the file's name, or are playlists that open further files and addresses.
_FORMATS = "aac,ac3,aiff,amr,asf,au,avi,avr,caf,eac3,epaf,flac,flv,iff,ircam,matroska,mov,mp3,mpeg,mpegts,nistsphere"
_FORMATS += ",ogg,pvf,voc,w64,wav,wv," + ",".join(RAW_ENCODINGS)
_WITHOUT_TIMESTAMPS = {"aac", "ac3", "amr", "eac3", "mp3"}  # nothing tells how much audio a damaged stretch held
_EXACT_TIMESTAMPS = {"flac", "ogg"}
_EXACT_JITTER_SECONDS, _JITTER_SECONDS = 0.008, 0.05  # phones and cameras stamp packets by an unsteady clock
_SECTOR_BYTES, _LARGEST_PADDING_BYTES = 512, 4096
_LARGEST_TAG_BYTES = 1 << 14  # in a pipe, where what follows the samples cannot be looked at again

Block = Floats | NDArray[np.int16]  # (frames, channels)


@dataclass(frozen=True)
class Piece:
    start: int  # in frames from the recording's start
    samples: Block

    @property
    def end(self) -> int:
        return self.start + len(self.samples)

    def between(self, start: int, end: int) -> Block:
        return self.samples[max(0, start - self.start) : max(0, end - self.start)]


@dataclass(frozen=True)
class Gap:
    """Audio that damage has destroyed."""

    start: int
    end: int
    text: str


class _Pipe(io.RawIOBase):
    """A stream that cannot seek, but tells how much of it has been read."""

    def __init__(self, source: io.BufferedReader) -> None:
        self._source, self._count = source, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._source.readinto1(buffer)
        self._count += count
        return count

    def tell(self) -> int:
        return self._count


class Decoder:
    """The first audio track of an open file. It is read once, from start to end."""

    def __init__(self, file: BinaryIO, container: InputContainer) -> None:
        if not container.streams.audio:
            raise AudioError("the file has no audio track")
        self._file, self._container, self._stream = file, container, container.streams.audio[0]
        codec = self._stream.cctx
        if codec is None or not codec.sample_rate:
            raise AudioError("cannot be read as audio: its coding is unknown")
        self._codec = _reference_opus_decoder(codec) if codec.name == "opus" else codec
        self._codec.options |= {"err_detect": "crccheck+explode"}
        self.rate, self.channels = codec.sample_rate, codec.channels
        self._format = container.format.name
        self._is_plain_wav = self._format == "wav" and codec.name.startswith("pcm_")
        self._position = 0

    def skip_to(self, frame: int) -> None:
        """Say that nothing before `frame` is needed. Only in WAV is seeking exact, so other formats ignore it."""
        if self._is_plain_wav and self._file.seekable() and self._container.duration_estimation_method == "stream":
            frame = min(frame, (self._stream.duration or 0) - 1)
            if frame > self._position:
                self._container.seek(frame, stream=self._stream)
                self._position = frame

    def __iter__(self) -> Iterator[Piece | Gap]:
        gathered = av.AudioFifo()  # a codec's frames are too short to handle one by one
        try:
            for item in self._wav_frames() if self._is_plain_wav else self._frames_and_losses():
                if not isinstance(item, av.AudioFrame):
                    yield from self._drain(gathered)
                    yield self._gap(item)
                elif item.samples >= BLOCK_FRAMES and not gathered.samples:
                    yield self._piece(item)
                else:
                    item.pts = None
                    gathered.write(item)
                    if gathered.samples >= BLOCK_FRAMES:
                        yield from self._drain(gathered)
        except (ValueError, av.FFmpegError) as error:
            yield from self._drain(gathered)
            reason = error if isinstance(error, AudioError) else "it is damaged there, or its format changes"
            raise AudioError(f"cannot be read past {self._position / self.rate:.1f} s: {reason}") from error
        yield from self._drain(gathered)

    def _wav_frames(self) -> Iterator[av.AudioFrame]:
        data_end = None  # in bytes
        for packet in self._container.demux(self._stream):
            if packet.size >= self._stream.cctx.block_align:  # a cut file may end within a frame
                data_end = (packet.pos or 0) + packet.size
                yield from packet.decode()
        if data_end and _holds_more_audio(self._file, data_end):
            raise AudioError(
                "the recorder stopped before it wrote the length, so its header ends there; "
                "repair it with `sox --ignore-length IN OUT`"
            )

    def _frames_and_losses(self) -> Iterator[av.AudioFrame | float]:
        """The decoded frames, and between them the seconds that were lost."""
        has_timestamps = self._format not in _WITHOUT_TIMESTAMPS
        jitter = _EXACT_JITTER_SECONDS if self._format in _EXACT_TIMESTAMPS else _JITTER_SECONDS
        expected: float | None = None  # the next frame's timestamp
        tick, bad_packets = float(self._stream.time_base), 0
        for packet in self._container.demux(self._stream):
            try:
                frames = self._codec.decode(packet)
            except av.FFmpegError:
                if expected is None and has_timestamps and packet.pts is not None:
                    expected = max(0.0, packet.pts * tick)
                # An MP3 file may start with junk, and joined ones have tags in the middle.
                bad_packets += expected is not None and not bytes(packet).startswith((b"ID3", b"TAG"))
                continue
            for frame in frames:
                if bad_packets and not has_timestamps:
                    raise AudioError("it is damaged there, and its format does not say how much time was lost")
                time = (expected or 0.0) if frame.pts is None else frame.pts * tick
                if has_timestamps and expected is not None and time - expected > (0 if bad_packets else jitter):
                    yield time - expected
                # A step back is no loss: each link of a chained file starts its own clock.
                expected, bad_packets = time + frame.samples / frame.rate, 0
                yield frame
        if bad_packets > 1:  # one is what a recorder leaves when its power is cut
            raise AudioError("it is damaged from there to its end")

    def _drain(self, gathered: av.AudioFifo) -> Iterator[Piece]:
        if frame := gathered.read():
            yield self._piece(frame)

    def _piece(self, frame: av.AudioFrame) -> Piece:
        if frame.rate != self.rate:
            raise AudioError(f"its rate is {frame.rate} Hz, though its header says {self.rate}")
        piece = Piece(self._position, _to_block(frame))
        self._position = piece.end
        return piece

    def _gap(self, seconds: float) -> Gap:
        start = self._position
        self._position += round(seconds * self.rate)
        text = f"the audio is damaged from {start / self.rate:.2f} s to {self._position / self.rate:.2f} s"
        return Gap(start, self._position, text)


def _reference_opus_decoder(native: av.AudioCodecContext) -> av.AudioCodecContext:
    """FFmpeg's own Opus decoder can become unstable on pure tones: a siren came out far beyond full scale."""
    codec = av.CodecContext.create("libopus", "r")
    assert isinstance(codec, av.AudioCodecContext)
    codec.extradata, codec.layout, codec.rate = native.extradata, native.layout, native.rate
    codec.options = {"request_sample_fmt": "flt"}
    return codec


def _to_block(frame: av.AudioFrame) -> Block:
    array = frame.to_ndarray()
    samples = array.T if frame.format.is_planar else array.reshape(frame.samples, -1)
    if samples.dtype == np.int16:
        return np.asarray(samples, np.int16)
    floats = samples.astype(np.float32, copy=False)
    if samples.dtype == np.uint8:
        return floats / np.float32(128) - np.float32(1)
    return floats / np.float32(2**31) if samples.dtype == np.int32 else floats


def _holds_more_audio(file: BinaryIO, data_end: int) -> bool:
    """True if samples follow a WAV's stated data. FFmpeg drops them in silence; tags and padding are harmless."""
    if not file.seekable():
        file.read(_LARGEST_TAG_BYTES)
        return file.tell() - data_end >= _LARGEST_TAG_BYTES
    size = file.seek(0, os.SEEK_END)
    file.seek(data_end)
    following = file.read(1 << 20)
    is_chunk = re.match(rb"\0?(ID3|TAG|[ -~]{4})", following)
    is_padding = size % _SECTOR_BYTES == 0 and len(following) < _LARGEST_PADDING_BYTES
    return not (is_chunk or is_padding) and len(following.strip(b"\0")) >= 8


@contextmanager
def _open_file(path: Path) -> Iterator[io.BufferedReader]:
    with io.BufferedReader(cast("Any", sys.stdin.buffer)) if path == STDIN else path.open("rb") as file:
        yield file if file.seekable() else io.BufferedReader(cast("Any", _Pipe(file)))


def _open_container(file: io.BufferedReader, size: int, raw: RawFormat | None) -> InputContainer:
    if raw:
        check_rate(raw.rate)
        check_channels(raw.channels, None)
        return av.open(file, "r", raw.encoding, {"sample_rate": str(raw.rate), "ch_layout": f"{raw.channels}C"})
    options = {"format_whitelist": _FORMATS}
    if file.peek(12)[8:12] == b"WAVE":
        # Large packets are cheap to read, but FFmpeg slowly searches the first ones for compressed audio.
        packet_bytes = min(max(size // 64, 4096), 4 * BLOCK_FRAMES)
        options |= {"max_size": str(packet_bytes), "max_probe_packets": "1"}
    return av.open(file, "r", container_options=options)


@contextmanager
def open_audio(path: Path, channel: int | None = None, raw: RawFormat | None = None) -> Iterator[Decoder]:
    """`-` is the standard input. Any audio error inside the block comes out with the file's name."""
    try:
        size = 0 if path == STDIN else path.stat().st_size
        with _open_file(path) as file:
            if not file.peek(1):
                raise AudioError("the file is empty")
            with _open_container(file, size, raw) as container:
                decoder = Decoder(file, container)
                check_rate(decoder.rate)
                check_channels(decoder.channels, channel)
                yield decoder
    except av.FFmpegError as error:
        advice = "" if raw else "; if it is bare PCM, state its format with --raw"
        if path.suffix.lower() in CONTAINER_SUFFIXES:
            advice = "; it may be damaged, or its recorder may not have finished it"
        raise AudioError(f"{path}: cannot be read as audio: {error.strerror}{advice}") from error
    except AudioError as error:
        raise AudioError(f"{path}: {error}") from error
    except OSError as error:
        if error.filename != str(path):
            raise
        raise AudioError(f"{path}: {error.strerror}") from error
