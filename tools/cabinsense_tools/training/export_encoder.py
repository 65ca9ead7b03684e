"""The trained network as a streaming ONNX graph, and its Gaussians as the runtime's."""

import logging
import warnings

import torch
from onnxscript.optimizer import optimize
from torch import Tensor, nn

from cabinsense.kernels.arrays import Doubles
from cabinsense.pipeline.gaussians import Mixture
from cabinsense_tools.training.labels import STRIDE
from cabinsense_tools.training.network import History, Network, Pooling

_OPSET = 18
_FOLDED_VALUES = 1 << 24


class _Block(nn.Module):
    """The network with the inputs and outputs that `cabinsense.pipeline.encoder` describes."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor, states: list[Tensor]) -> tuple[Tensor, ...]:
        history = History(states)
        encoded = self.network(frames, history)
        measurements = torch.cat([encoded.speech.sigmoid(), encoded.powers], dim=-1)
        return encoded.embedding, encoded.activity, measurements, *history.new_states


def export_encoder(network: Network) -> bytes:
    block, frames = _Block(network).eval(), torch.zeros(8 * STRIDE, 3 * network.scale.shape[1])
    with torch.no_grad():
        states = [torch.zeros(state.shape) for state in block(frames, [])[3:]]
    shapes = ({0: STRIDE * torch.export.Dim("steps")}, [None] * len(states))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # they concern torch's own internals
        program = torch.onnx.export(block, (frames, states), dynamic_shapes=shapes, opset_version=_OPSET, verbose=False)
    assert program
    # With these limits, the batch norms are folded into the largest layers too.
    optimize(program.model, input_size_limit=_FOLDED_VALUES, output_size_limit=_FOLDED_VALUES)
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # stack traces, with the paths of the machine that trained it
    return bytes(model.SerializeToString())


def export_gaussians(pooling: Pooling) -> Mixture:
    parts = pooling.logits.softmax(dim=0), pooling.means, torch.exp(2 * pooling.log_deviations)
    return Mixture(*(part.detach().double().numpy() for part in parts))


def export_classifier(present: nn.Linear) -> tuple[Doubles, Doubles]:
    """The weights and biases for the events, no event, and a sound with no name."""
    return present.weight.detach().double().numpy(), present.bias.detach().double().numpy()
