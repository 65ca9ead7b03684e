"""One branch of a bundle: frame stages, an accumulator and an ONNX head."""

import io
import zipfile
from collections.abc import Mapping

import numpy as np

from cabinsense.bundle.manifest import RATE, BranchSettings
from cabinsense.kernels.arrays import Floats, Samples
from cabinsense.pipeline.encoder import Encoder, EncoderStream
from cabinsense.pipeline.features import FeatureStream
from cabinsense.pipeline.gaussians import Mixture
from cabinsense.pipeline.graphs import open_graph
from cabinsense.pipeline.measurement import CommandMeter
from cabinsense.pipeline.spans import SpanTracker
from cabinsense.pipeline.supervector import LikelihoodRatios, Supervector

MAX_GAUSSIANS_BYTES = 64_000_000  # unpacked


class Frontend:
    """All of a branch but its head: what turns samples into a vector. Shared by every window."""

    def __init__(self, settings: BranchSettings, files: Mapping[str, bytes]) -> None:
        self.settings = settings
        encoder = settings.encoder
        self.encoder = encoder and Encoder(files[encoder.graph], encoder.stride)
        packed = files[settings.gaussians]
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(packed)).infolist()) > MAX_GAUSSIANS_BYTES:
            raise ValueError(f"{settings.gaussians} unpacks to more than {MAX_GAUSSIANS_BYTES // 10**6} MB")
        arrays = np.load(io.BytesIO(packed), allow_pickle=False)
        stacked = zip(arrays["weights"], arrays["means"], arrays["variances"], strict=True)
        self.mixtures = [Mixture(*parameters) for parameters in stacked]


class Head:
    def __init__(self, content: bytes) -> None:
        self._graph = open_graph(content)
        self._input = self._graph.get_inputs()[0].name
        self._outputs = [self._graph.get_outputs()[0].name]

    def __call__(self, vectors: Floats) -> Floats:
        """(windows, values) to (windows, outputs)."""
        outputs: Floats = self._graph.run(self._outputs, {self._input: vectors})[0]
        return outputs


class BranchStream:
    """One window's way through a frontend."""

    def __init__(self, frontend: Frontend) -> None:
        settings = frontend.settings
        self._features = FeatureStream(settings.features)
        self._encoder = frontend.encoder and EncoderStream(frontend.encoder)
        self.tracker: SpanTracker | None = None
        self.meter: CommandMeter | None = None
        if encoder := settings.encoder:
            step = encoder.stride * settings.features.hop_samples / RATE
            self.tracker = SpanTracker(encoder.activity, encoder.spans, step)
            self.meter = CommandMeter(encoder.measurement, step) if encoder.measurement else None
        self.accumulator = (
            Supervector(frontend.mixtures[0], settings.accumulator)
            if settings.accumulator.kind == "statistics"
            else LikelihoodRatios(frontend.mixtures)
        )

    def push(self, samples: Samples, last: bool = False) -> None:
        frames = self._features.push(samples, last)
        if self._encoder and self.tracker:
            if not (encoded := self._encoder.push(frames)):
                return
            frames = encoded[0]
            self.tracker.add(encoded[1])
            if self.meter:
                self.meter.add(encoded[2])
        self.accumulator.add(frames)
