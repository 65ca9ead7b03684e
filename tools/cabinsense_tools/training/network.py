"""The encoder in torch, with the Gaussians and the heads that only training uses."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from cabinsense_tools.training.recipe import MAP_BANDS, EncoderRecipe

STRIDE = 4
INPUT_LIMIT = 4.0
TAPS = 3
_NORM_MOMENTUM = 0.02
_OTHER_RANK = 24  # few enough directions that recordings of one kind of sound must share them


def input_scale(bands: int) -> Tensor:
    """(2, bands), for FFBE and contrast. FFBE's two ends hold the absolute level, which must not matter."""
    scale = torch.tensor([[0.7], [0.4]]).repeat(1, bands)
    scale[0, [0, -1]] = 0
    return scale


class Convolution(nn.Module):
    """Causal over (time, bands), with batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: tuple[int, int], stride: tuple[int, int]) -> None:
        super().__init__()
        self.kernel, self.stride, self.history = kernel, stride, kernel[0] - stride[0]
        # Flat, because Muon updates matrices; laid out so that its 4-D view is channels-last.
        self.weight = nn.Parameter(torch.empty(outputs, kernel[0] * kernel[1] * inputs))
        nn.init.kaiming_uniform_(self.weight)
        self.norm = nn.BatchNorm2d(outputs, momentum=_NORM_MOMENTUM)

    def filters(self) -> Tensor:
        return self.weight.view(len(self.weight), *self.kernel, -1).permute(0, 3, 1, 2)

    def forward(self, maps: Tensor) -> Tensor:
        # A convolution's own padding needs no copy, and is causal as long as the stride steps over its far side.
        own = self.history if self.history < self.stride[0] else 0
        padded = maps if own else functional.pad(maps, (0, 0, self.history, 0))
        out = functional.conv2d(padded, self.filters(), None, self.stride, (own, self.kernel[1] // 2))
        return torch.relu_(self.norm(out))


class Dense(nn.Module):
    """A layer over (batch, steps, values). With a dilation it also sees two earlier steps, and is residual."""

    def __init__(self, inputs: int, outputs: int, dilation: int = 0) -> None:
        super().__init__()
        self.dilation = dilation
        self.weight = nn.Parameter(torch.empty(outputs, inputs * (TAPS if dilation else 1)))
        nn.init.kaiming_uniform_(self.weight)
        self.norm = nn.BatchNorm1d(outputs, momentum=_NORM_MOMENTUM)
        nn.init.constant_(self.norm.weight, 0.5 if dilation else 1.0)

    def forward(self, steps: Tensor) -> Tensor:
        taps, length = steps, steps.shape[1]
        if self.dilation:
            padded = functional.pad(steps, (0, 0, (TAPS - 1) * self.dilation, 0))
            taps = torch.cat([padded.narrow(1, tap * self.dilation, length) for tap in range(TAPS)], dim=2)
        out: Tensor = self.norm(functional.linear(taps.flatten(0, 1), self.weight)).relu_()
        out = out.unflatten(0, (-1, length))
        return steps + out if self.dilation else out


class Pooling(nn.Module):
    """The runtime's statistics and supervector (no KL scaling, with occupancy), made differentiable."""

    def __init__(self, gaussians: int, width: int, relevance: float) -> None:
        super().__init__()
        self.relevance = relevance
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


class Network(nn.Module):
    def __init__(
        self, recipe: EncoderRecipe, bands: int, pooling: Pooling, events: int, shares: int, others: int
    ) -> None:
        super().__init__()
        (first, channels), band_stride = recipe.channels, bands // MAP_BANDS
        self.scale = input_scale(bands)
        self.convolutions = nn.Sequential(
            Convolution(2, first, (4, 2 * band_stride + 1), (2, band_stride)),
            Convolution(first, channels, (3, 3), (2, 2)),
            Convolution(channels, channels, (3, 3), (1, 2)),
        )
        self.layers = nn.Sequential(
            Dense(channels * MAP_BANDS // 4, recipe.width),
            *(Dense(recipe.width, recipe.width, dilation) for dilation in recipe.dilations),
        )
        self.embedding = nn.Linear(recipe.width, pooling.means.shape[1])
        self.activity = nn.Linear(recipe.width, events)
        self.pooling = pooling
        supervector = pooling.means.numel() + len(pooling.means)
        self.window_head = nn.Linear(supervector, events + 1)
        self.other_head = nn.Sequential(
            nn.Linear(supervector, _OTHER_RANK, bias=False), nn.Linear(_OTHER_RANK, others + 1)
        )
        self.share_head = nn.Linear(recipe.width, shares)

    def matrices(self) -> Iterator[Tensor]:
        """The hidden layers' weights."""
        return (layer.weight for layer in self.modules() if isinstance(layer, Convolution | Dense))

    def encode(self, frames: Tensor) -> Tensor:
        """(batch, frames, 2·bands) to the last hidden layer, (batch, steps, width)."""
        maps = (frames.unflatten(2, self.scale.shape) * self.scale).clamp_(-INPUT_LIMIT, INPUT_LIMIT)
        maps = self.convolutions(maps.transpose(1, 2).contiguous(memory_format=torch.channels_last))
        hidden: Tensor = self.layers(maps.permute(0, 2, 3, 1).flatten(2))
        return hidden
