"""Accumulators: each sums frames in constant memory and gives a branch's head one vector."""

import numpy as np

from cabinsense.bundle.manifest import StatisticsSettings
from cabinsense.kernels.arrays import Floats, Frames
from cabinsense.pipeline.gaussians import Mixture, Statistics


class Supervector:
    """The MAP-adapted means, less the UBM's, in units of its standard deviations."""

    def __init__(self, mixture: Mixture, settings: StatisticsSettings) -> None:
        self._statistics = Statistics(mixture)
        self._settings = settings
        self.add = self._statistics.add

    def vector(self) -> Floats:
        statistics, mixture, settings = self._statistics, self._statistics.mixture, self._settings
        scales = mixture.kl_scales if settings.kl_scaling else mixture.inverse_deviations
        return statistics.supervector(settings.relevance, scales, settings.occupancy)


class LikelihoodRatios:
    """The mean log-likelihood ratio of each later mixture to the first, which is the UBM."""

    def __init__(self, mixtures: list[Mixture]) -> None:
        self._mixtures = mixtures
        self._sums = np.zeros(len(mixtures))
        self._count = 0

    def add(self, frames: Frames) -> None:
        self._sums += [mixture.log_likelihood(frames) for mixture in self._mixtures]
        self._count += len(frames)

    def vector(self) -> Floats:
        return np.asarray((self._sums[1:] - self._sums[0]) / max(self._count, 1), np.float32)
