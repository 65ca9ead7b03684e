"""Starting an encoder from a finished bundle's, which saves the hours in which that one learnt to hear."""

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from cabinsense.bundle.reading import read_bundle
from cabinsense.errors import SettingsError
from cabinsense.pipeline.branch import Frontend
from cabinsense_tools.training.network import Layer, Network, Pooling

_WEIGHT_RMS = 0.1  # about where training leaves it; this sets how far a step moves a layer
_NEW_LAYER_GAIN = 0.1


def start_from(model: str, network: Network, pooling: Pooling, frames: Tensor) -> None:
    """The network may have further layers at its end. `frames` is a typical batch, for the batch norms."""
    bundle = read_bundle(model)
    branch = bundle.manifest.branches[0]
    if not branch.encoder:
        raise SettingsError(f'the bundle "{model}" has no encoder to start from')
    graph = onnx.load_from_string(bundle.files[branch.encoder.graph]).graph
    matrices, taken = _matrices(graph), sum(node.op_type == "Relu" for node in graph.node)
    layers, mixture = list(network.layers()), Frontend(branch, bundle.files).mixtures[0]
    embedding = [matrix for matrix in matrices[taken:] if matrix[0].shape == network.embedding.weight.shape]
    shapes = [weight.shape for weight, _ in matrices[:taken]]
    if not embedding or shapes != [layer.weight.shape for layer in layers[:taken]]:
        raise SettingsError(f'the encoder of "{model}" has other sizes than the recipe\'s')
    with torch.no_grad():
        hooks = [_adopt(layer, *matrix) for layer, matrix in zip(layers[:taken], matrices, strict=False)]
        for layer in layers[taken:]:
            layer.norm.weight.fill_(_NEW_LAYER_GAIN)
        network.train()(frames)
        for hook in hooks:
            hook.remove()
        network.embedding.weight.copy_(embedding[0][0])
        network.embedding.bias.copy_(embedding[0][1])
        if mixture.means.shape == pooling.means.shape:
            pooling.logits.copy_(torch.from_numpy(mixture.weights).log())
            pooling.means.copy_(torch.from_numpy(mixture.means))
            pooling.log_deviations.copy_(torch.from_numpy(mixture.variances).log() / 2)


def _matrices(graph: onnx.GraphProto) -> list[tuple[Tensor, Tensor]]:
    """Each layer's weights, laid out as the network's, and its bias, in the graph's order."""
    constants = {constant.name: torch.tensor(numpy_helper.to_array(constant)) for constant in graph.initializer}
    nodes = [node for node in graph.node if node.op_type in ("Conv", "Gemm") and len(node.input) == 3]
    return [(constants[node.input[1]].movedim(1, -1).flatten(1), constants[node.input[2]]) for node in nodes]


def _adopt(layer: Layer, weight: Tensor, bias: Tensor) -> torch.utils.hooks.RemovableHandle:
    """Take the weights. At the next forward pass, the batch norm is set so that it restores their scale and bias."""
    scale = weight.square().mean(dim=1).sqrt().clamp_min(1e-12) / _WEIGHT_RMS
    layer.weight.copy_(weight / scale.unsqueeze(1))

    def set_norm(_: torch.nn.Module, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0].transpose(0, 1).flatten(1), dim=1, correction=0)
        layer.norm.weight.copy_((variance + layer.norm.eps).sqrt() * scale)
        layer.norm.bias.copy_(mean * scale + bias)

    return layer.norm.register_forward_pre_hook(set_norm)
