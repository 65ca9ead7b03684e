"""The encoder in torch. Training runs this forward pass on whole windows, and the exported graph on blocks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cabinsense.bundle.manifest import SPEECH_TRACKS, FeatureSettings
from cabinsense_tools.training.labels import MEASUREMENT_DELAY, SHARE_BANDS, STRIDE, audible_power_weights
from cabinsense_tools.training.recipe import MAP_BANDS, EncoderRecipe

_INPUT_LIMIT = 4.0
_TAPS = 3
_NORM_MOMENTUM = 0.02


class History:
    """What each layer remembers of the previous block. Without `states`, the window starts here."""

    def __init__(self, states: Sequence[Tensor] = ()) -> None:
        self._states = list(states)
        self.new_states: list[Tensor] = []

    def prepend(self, values: Tensor, count: int) -> Tensor:
        """Put the `count` rows that came before these in front of them. Time is the last axis but one."""
        if self._states:
            joined = torch.cat([self._states.pop(0), values], dim=-2)
        else:
            joined = functional.pad(values, (0, 0, count, 0))
        self.new_states.append(joined[..., -count:, :])
        return joined


class Layer(nn.Module):
    """Weights with batch norm and ReLU. The weights are a matrix, because Muon updates matrices."""

    def __init__(self, inputs: int, outputs: int, norm: type[nn.BatchNorm1d | nn.BatchNorm2d]) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(outputs, inputs)))
        self.norm = norm(outputs, momentum=_NORM_MOMENTUM)


class Convolution(Layer):
    """Causal, over (batch, channels, time, bands)."""

    def __init__(self, inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int]) -> None:
        super().__init__(kernel[0] * kernel[1] * inputs, outputs, nn.BatchNorm2d)
        self.kernel, self.stride = kernel, stride

    def forward(self, maps: Tensor, history: History) -> Tensor:
        filters = self.weight.view(len(self.weight), *self.kernel, -1).permute(0, 3, 1, 2)  # channels-last in memory
        maps = history.prepend(maps, self.kernel[0] - self.stride[0])
        return torch.relu_(self.norm(functional.conv2d(maps, filters, None, self.stride, (0, self.kernel[1] // 2))))


class Dense(Layer):
    """A layer over (..., steps, values). With a dilation it also sees two earlier steps, and is residual."""

    def __init__(self, inputs: int, outputs: int, dilation: int = 0) -> None:
        super().__init__(inputs * (_TAPS if dilation else 1), outputs, nn.BatchNorm1d)
        self.dilation = dilation
        nn.init.constant_(self.norm.weight, 0.5 if dilation else 1.0)

    def forward(self, steps: Tensor, history: History, dropout: float) -> Tensor:
        taps = steps
        if reach := (_TAPS - 1) * self.dilation:
            joined = history.prepend(steps, reach)
            earlier = [joined[..., first : first - reach, :] for first in range(0, reach, self.dilation)]
            taps = torch.cat([*earlier, steps], dim=-1)
        out: Tensor = self.norm(functional.linear(taps.flatten(0, -2), self.weight)).relu_()
        if steps.dim() > 2:
            out = out.unflatten(0, steps.shape[:-1])
        if dropout:
            out = functional.dropout(out, dropout)
        return steps + out if self.dilation else out


class Pooling(nn.Module):
    """The runtime's statistics and supervector (no KL scaling, with occupancy), made differentiable."""

    def __init__(self, gaussians: int, width: int, relevance: float) -> None:
        super().__init__()
        self.relevance, self.outputs = relevance, gaussians * (width + 1)
        self.logits = nn.Parameter(torch.zeros(gaussians))
        self.means = nn.Parameter(0.4 * torch.randn(gaussians, width))
        self.log_deviations = nn.Parameter(torch.zeros(gaussians, width))

    def forward(self, steps: Tensor) -> Tensor:
        precisions = torch.exp(-2 * self.log_deviations)
        constants = self.logits - (self.log_deviations + 0.5 * self.means**2 * precisions).sum(dim=1)
        densities = constants + steps @ (self.means * precisions).T - 0.5 * steps**2 @ precisions.T
        posteriors = densities.softmax(dim=2)
        counts = posteriors.sum(dim=1).unsqueeze(2)
        deviations = posteriors.transpose(1, 2) @ steps - counts * self.means
        means = deviations / (counts + self.relevance) * precisions.sqrt()
        return torch.cat([means.flatten(1), (counts / (counts + self.relevance)).flatten(1)], dim=1)


class Encoded(NamedTuple):
    """Each is (..., steps, ...). The last four describe the step that came MEASUREMENT_DELAY earlier."""

    hidden: Tensor
    embedding: Tensor  # for the Gaussians
    activity: Tensor  # a logit for each event
    speech: Tensor  # a logit for each of SPEECH_TRACKS
    share_logits: Tensor  # (sources, SHARE_BANDS)
    band_powers: Tensor  # (SHARE_BANDS,)
    powers: Tensor  # of each source


class Network(nn.Module):
    def __init__(self, recipe: EncoderRecipe, features: FeatureSettings, events: int, sources: int) -> None:
        super().__init__()
        (first, channels), band_stride = recipe.channels, features.bands // MAP_BANDS
        # For FFBE and contrast. FFBE's two ends hold the absolute level, which must not matter.
        self.scale = torch.tensor([[0.7], [0.4]]).repeat(1, features.bands)
        self.scale[0, [0, -1]] = 0
        self.power_weights = torch.from_numpy(audible_power_weights(features).astype(np.float32))
        self.convolutions = nn.ModuleList(
            [
                Convolution(2, first, (4, 2 * band_stride + 1), (2, band_stride)),
                Convolution(first, channels, (3, 3), (2, 2)),
                Convolution(channels, channels, (3, 3), (1, 2)),
            ]
        )
        projection = Dense(channels * MAP_BANDS // 4, recipe.width)
        self.dense = nn.ModuleList([projection, *(Dense(recipe.width, recipe.width, d) for d in recipe.dilations)])
        self.embedding = nn.Linear(recipe.width, recipe.outputs)
        self.activity = nn.Linear(recipe.width, events)
        self.speech = nn.Linear(recipe.width, len(SPEECH_TRACKS))
        self.shares = nn.Linear(recipe.width, SHARE_BANDS * sources)

    def layers(self) -> Iterator[Layer]:
        return (layer for layer in self.modules() if isinstance(layer, Layer))

    def forward(self, frames: Tensor, history: History | None = None, dropout: float = 0) -> Encoded:
        """`frames` is (frames, values) or a batch of those. The values are log energies, FFBE and contrast."""
        history, bands, batch = history or History(), self.scale.shape[1], frames.shape[:-2]
        maps = frames[..., bands:].reshape(-1, frames.shape[-2], 2, bands) * self.scale
        maps = maps.clamp_(-_INPUT_LIMIT, _INPUT_LIMIT).transpose(1, 2).contiguous(memory_format=torch.channels_last)
        for layer in self.convolutions:
            maps = layer(maps, history)
        hidden = maps.permute(0, 2, 3, 1).reshape(*batch, -1, maps.shape[1] * maps.shape[3])
        for layer in self.dense:
            hidden = layer(hidden, history, dropout)
        with torch.autocast("cpu", enabled=False):  # half precision is too coarse for the Gaussians and the levels
            hidden = hidden.float()
            band_powers = frames[..., :bands].exp().unflatten(-2, (-1, STRIDE)).sum(dim=-2) @ self.power_weights
            band_powers = history.prepend(band_powers, MEASUREMENT_DELAY)[..., :-MEASUREMENT_DELAY, :]
            share_logits = self.shares(hidden).unflatten(-1, (-1, SHARE_BANDS))
            powers = (share_logits.softmax(dim=-2) * band_powers.unsqueeze(-2)).sum(dim=-1)
            heads = self.embedding(hidden), self.activity(hidden), self.speech(hidden)
        return Encoded(hidden, *heads, share_logits, band_powers, powers)
