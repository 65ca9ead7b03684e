"""The Python interface beside its peers, and each kernel beside the processor's limit."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import onnx

from cabinsense.bundle.manifest import RATE
from cabinsense.detector import Detector
from cabinsense.kernels.arrays import Samples
from cabinsense.kernels.compiling import kernel
from cabinsense.kernels.lanes import LANES, splat, total
from cabinsense.kernels.spectrum import band_energies
from cabinsense.pipeline.encoder import EncoderStream
from cabinsense.pipeline.features import whole_frames
from cabinsense.pipeline.gaussians import Statistics
from cabinsense_tools.bench.classic import KaldiAndNumpy, LibrosaAndScikitLearn
from cabinsense_tools.bench.measure import CPU, Row, chunked, cpu_seconds
from cabinsense_tools.bench.yamnet import Yamnet

Scorer = Callable[[Iterable[Samples]], object]

_SUMS = 12


def _ours(detector: Detector, chunks: Iterable[Samples]) -> object:
    window = detector.window()
    for chunk in chunks:
        window.push(chunk)
    return window.finish()


def _score_all(scorer: Scorer, windows: list[list[Samples]]) -> None:
    for chunks in windows:
        scorer(chunks)


def scoring_rows(windows: list[Samples], yamnet: Yamnet) -> Iterator[Row]:
    cabin, paper = Detector.load("cabin"), Detector.load("paper")
    seconds = sum(map(len, windows)) / RATE
    feeds = {"whole windows": [[window] for window in windows], "20 ms chunks": list(map(chunked, windows))}
    contests: list[tuple[Detector, str, str, Scorer]] = [
        (cabin, "whole windows", "YAMNet", yamnet),
        (cabin, "20 ms chunks", "YAMNet", yamnet),
        (paper, "whole windows", "librosa and scikit-learn", LibrosaAndScikitLearn(paper)),
        (paper, "20 ms chunks", "kaldi-native-fbank and numpy", KaldiAndNumpy(paper)),
    ]
    for detector, feed, name, peer in contests:
        times = cpu_seconds(*(partial(_score_all, scorer, feeds[feed]) for scorer in (partial(_ours, detector), peer)))
        ours, theirs = (time / seconds * 1e6 for time in times)
        yield Row(what=f"{detector.name}, {feed}", unit=CPU, ours=ours, peer=name, theirs=theirs)


@kernel
def _multiply_and_add(repeats: int, x: float) -> float:
    """Enough independent sums to keep every vector unit busy."""
    a, b, c, d, e, f = splat(1.0), splat(2.0), splat(3.0), splat(4.0), splat(5.0), splat(6.0)
    g, h, i, j, k, m = splat(7.0), splat(8.0), splat(9.0), splat(10.0), splat(11.0), splat(12.0)
    for _ in range(repeats):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
        g, h, i, j, k, m = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, m * x + x
    return np.float64(total(a + b + c + d + e + f + g + h + i + j + k + m))


def _graph_operations(content: bytes, frames: int) -> int:
    """Two for each multiplication in the graph's convolutions and matrix products."""
    model = onnx.load_from_string(content)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = frames
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    weights = {tensor.name: tensor.dims for tensor in graph.initializer}
    sizes = {
        v.name: math.prod(d.dim_value for d in v.type.tensor_type.shape.dim) for v in [*graph.value_info, *graph.output]
    }
    products = (node for node in graph.node if node.op_type in ("Conv", "Gemm"))
    return sum(2 * sizes[node.output[0]] * math.prod(weights[node.input[1]][1:]) for node in products)


def kernel_rows(samples: Samples) -> Iterator[Row]:
    """Operations are those that the textbook method needs: 2.5·n·log2(n) for a real FFT."""
    repeats = 10_000_000
    limit = 2 * _SUMS * LANES * repeats / cpu_seconds(lambda: _multiply_and_add(repeats, 0.5))[0]
    yield Row(what="this core's multiply-add limit", unit="GFLOP/s", ours=limit / 1e9)
    for name in ("paper", "cabin"):
        detector = Detector.load(name)
        front = detector.model.frontends[0]
        features, mixture = front.settings.features, front.mixtures[0]
        frames = whole_frames(features, samples)
        size = 1 << (features.frame_samples - 1).bit_length()
        works: dict[str, tuple[Callable[[], object], float]] = {
            "spectrum": (partial(band_energies, features, samples), len(frames) * size * (2.5 * math.log2(size) + 4.5))
        }
        if front.encoder and front.settings.encoder:
            frames = frames[: len(frames) // front.encoder.stride * front.encoder.stride]
            encode = partial(EncoderStream(front.encoder).push, frames)
            works["encoder"] = (
                encode,
                _graph_operations(detector.bundle.files[front.settings.encoder.graph], len(frames)),
            )
            frames = (encode() or (frames,))[0]
        works["statistics"] = partial(Statistics(mixture).add, frames), 6 * frames.size * len(mixture.weights)
        for stage, (work, operations) in works.items():
            (seconds,) = cpu_seconds(work, rounds=200)
            share = f"{operations / seconds / limit:.0%} of the limit"
            yield Row(what=f"{name}'s {stage} ({share})", unit=CPU, ours=seconds / len(samples) * RATE * 1e6)
