"""The peer YAMNet, int8 on LiteRT. As a program, it decodes and resamples a drive and scores all of it."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

PATCH, HOP = 15_600, 7_680

Samples = NDArray[np.float32]


def patches(chunks: Iterable[Samples]) -> Iterator[Samples]:
    """Each as soon as it is whole. The last is padded, so that all audio is heard."""
    gathered, size, first = list[Samples](), 0, True
    for chunk in chunks:
        gathered.append(chunk)
        size += len(chunk)
        if size >= PATCH:
            rest = np.concatenate(gathered)
            while len(rest) >= PATCH:
                yield rest[:PATCH]
                rest, first = rest[HOP:], False
            gathered, size = [rest], len(rest)
    if first or size > PATCH - HOP:
        yield np.concatenate([*gathered, np.zeros(PATCH - size, np.float32)])


class Yamnet:
    def __init__(self, model: Path) -> None:
        self._interpreter = Interpreter(str(model), num_threads=1)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._output = self._interpreter.get_output_details()[0]["index"]

    def __call__(self, chunks: Iterable[Samples]) -> Samples:
        best = np.zeros(521, np.float32)
        for patch in patches(chunks):
            self._interpreter.set_tensor(self._input, patch)
            self._interpreter.invoke()
            np.maximum(best, self._interpreter.get_tensor(self._output)[0], out=best)
        return best


def _decoded(drive: str) -> Iterator[Samples]:
    with soundfile.SoundFile(drive) as audio:
        resampler = soxr.ResampleStream(audio.samplerate, 16_000, 1)
        while len(block := audio.read(1 << 17, dtype="int16")):
            yield resampler.resample_chunk(np.add(block[:, 0], block[:, 1], dtype=np.float32) * np.float32(0.5 / 32768))


if __name__ == "__main__":
    print(Yamnet(Path(sys.argv[1]))(_decoded(sys.argv[2])).argmax())
