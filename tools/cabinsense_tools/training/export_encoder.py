"""The trained network as a streaming ONNX graph, and its Gaussians as the runtime's."""

import numpy as np
import torch
from torch import Tensor

from cabinsense.kernels.arrays import Floats
from cabinsense.pipeline.gaussians import Mixture
from cabinsense_tools.training.graph_builder import GraphBuilder
from cabinsense_tools.training.network import INPUT_LIMIT, TAPS, Convolution, Dense, Network, Pooling

_END = np.iinfo(np.int64).max


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().numpy()


def _folded(layer: Convolution | Dense, filters: Tensor) -> tuple[Floats, Floats]:
    """The layer's 4-D filters and bias with its batch norm taken in."""
    norm = layer.norm
    assert norm.running_mean is not None and norm.running_var is not None
    scale = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    return _array(filters * scale.view(-1, 1, 1, 1)), _array(norm.bias - norm.running_mean * scale)


def export_encoder(network: Network) -> bytes:
    builder, bands = GraphBuilder(), network.scale.shape[1]
    states: list[tuple[str, list[int]]] = []

    def with_history(source: str, shape: list[int], axis: int) -> str:
        """In place of training's padding: the end of the last block."""
        joined = builder.node("Concat", builder.input(f"state{len(states)}", shape), source, axis=axis)
        states.append((builder.node("Slice", joined, [-shape[axis]], [_END], [axis]), shape))
        return joined

    scaled = builder.node("Mul", builder.input("frames", ["frames", 2 * bands]), _array(network.scale).ravel())
    maps = builder.node("Reshape", builder.node("Clip", scaled, -INPUT_LIMIT, INPUT_LIMIT), [1, -1, 2, bands])
    maps = builder.node("Transpose", maps, perm=[0, 2, 1, 3])
    for layer in network.convolutions:
        assert isinstance(layer, Convolution)
        joined = with_history(maps, [1, layer.filters().shape[1], layer.history, bands], axis=2)
        geometry = {"strides": layer.stride, "pads": [0, layer.kernel[1] // 2] * 2}
        maps = builder.node("Relu", builder.node("Conv", joined, *_folded(layer, layer.filters()), **geometry))
        bands //= layer.stride[1]

    steps = builder.node("Flatten", builder.node("Transpose", maps, perm=[0, 2, 3, 1]), axis=2)
    for layer in network.layers:
        assert isinstance(layer, Dense)
        taps = steps
        if reach := (TAPS - 1) * layer.dilation:
            joined = with_history(steps, [reach, len(layer.weight)], axis=0)
            earlier = [builder.node("Slice", joined, [at], [at - reach], [0]) for at in range(0, reach, layer.dilation)]
            taps = builder.node("Concat", *earlier, steps, axis=1)
        weights, bias = _folded(layer, layer.weight[:, :, None, None])
        out = builder.node("Relu", builder.linear(taps, weights[:, :, 0, 0], bias))
        steps = builder.node("Add", steps, out) if layer.dilation else out

    for head in (network.embedding, network.activity):
        builder.output(builder.linear(steps, _array(head.weight), _array(head.bias)), ["steps", head.out_features])
    for name, shape in states:
        builder.output(name, shape)
    return builder.finish()


def export_gaussians(pooling: Pooling) -> Mixture:
    parts = pooling.logits.softmax(dim=0), pooling.means, torch.exp(2 * pooling.log_deviations)
    return Mixture(*(_array(part).astype(np.float64) for part in parts))
