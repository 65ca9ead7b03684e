"""The peers of `paper`: its features and Gaussians from common libraries, in single precision."""

from collections.abc import Iterable

import kaldi_native_fbank as kaldi
import librosa
import numpy as np
from sklearn import config_context
from sklearn.mixture import GaussianMixture

from cabinsense.bundle.manifest import RATE
from cabinsense.detector import Detector
from cabinsense.kernels.arrays import Floats, Frames, Samples

_GATHERED_SAMPLES = 2560  # 160 ms


class _Peer:
    """From the statistics on, both use the bundle's own head."""

    def __init__(self, detector: Detector) -> None:
        self._model, branch = detector.model, detector.bundle.manifest.branches[0]
        assert branch.accumulator.kind == "statistics"
        self._features, self._relevance = branch.features, branch.accumulator.relevance
        mixture = self._model.frontends[0].mixtures[0]
        parts = mixture.weights, mixture.means, mixture.variances
        self._weights, self._means, self._variances = (part.astype(np.float32) for part in parts)
        self._scale = np.sqrt(self._weights[:, None] / self._variances)
        bands = self._features.bands
        self._filter = np.eye(bands, k=-1, dtype=np.float32) - np.eye(bands, k=1, dtype=np.float32)

    def _scores(self, counts: Floats, sums: Floats) -> list[float]:
        supervector = self._scale * (sums - counts[:, None] * self._means) / (counts[:, None] + self._relevance)
        return self._model.scores([supervector.ravel().astype(np.float32, copy=False)])


class LibrosaAndScikitLearn(_Peer):
    def __init__(self, detector: Detector) -> None:
        super().__init__(detector)
        bands, low, high = self._features.bands, self._features.low_hz, self._features.high_hz
        self._mel = librosa.filters.mel(sr=RATE, n_fft=512, n_mels=bands, fmin=low, fmax=high, htk=True, norm=None)
        self._taper = np.hamming(self._features.frame_samples + 1)[:-1].astype(np.float32)
        self._gmm = GaussianMixture(len(self._weights), covariance_type="diag")
        self._gmm.weights_, self._gmm.means_ = self._weights, self._means
        self._gmm.precisions_cholesky_ = 1 / np.sqrt(self._variances)

    def __call__(self, chunks: Iterable[Samples]) -> list[float]:
        (samples,), hop = chunks, self._features.hop_samples
        spectrum = librosa.stft(
            samples, n_fft=512, hop_length=hop, win_length=len(self._taper), window=self._taper, center=False
        )
        frames = np.log(self._mel @ (spectrum.real**2 + spectrum.imag**2) + 1e-10).T @ self._filter
        with config_context(assume_finite=True):
            posteriors = self._gmm.predict_proba(frames)
        return self._scores(posteriors.sum(axis=0), posteriors.T @ frames)


class KaldiAndNumpy(_Peer):
    def __init__(self, detector: Detector) -> None:
        super().__init__(detector)
        self._options = options = kaldi.FbankOptions()
        frame, mel = options.frame_opts, options.mel_opts
        frame.dither, frame.preemph_coeff, frame.remove_dc_offset, frame.window_type = 0, 0, False, "hamming"
        frame.frame_length_ms = 1000 * self._features.frame_samples / RATE
        mel.num_bins, mel.low_freq, mel.high_freq = self._features.bands, self._features.low_hz, self._features.high_hz
        self._terms = np.hstack([self._means / self._variances, -0.5 / self._variances]).T.copy()
        self._constants = np.log(self._weights) - 0.5 * (
            np.log(self._variances) + self._means**2 / self._variances
        ).sum(1)

    def __call__(self, chunks: Iterable[Samples]) -> list[float]:
        bank, done = kaldi.OnlineFbank(self._options), 0
        counts, sums = np.zeros_like(self._weights), np.zeros_like(self._means)
        for block in _gathered(chunks):
            bank.accept_waveform(RATE, block.tolist())  # faster than letting the binding walk an array
            if (ready := bank.num_frames_ready) > done:
                frames = np.array([bank.get_frame(frame) for frame in range(done, ready)]) @ self._filter
                bank.pop(ready - done)
                posteriors, done = self._posteriors(frames), ready
                counts += posteriors.sum(axis=0)
                sums += posteriors.T @ frames
        return self._scores(counts, sums)

    def _posteriors(self, frames: Frames) -> Floats:
        densities = np.hstack([frames, frames * frames]) @ self._terms + self._constants
        shares = np.exp(np.maximum(densities - densities.max(axis=1, keepdims=True), -40))
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _gathered(chunks: Iterable[Samples]) -> Iterable[Samples]:
    waiting, size = list[Samples](), 0
    for chunk in chunks:
        waiting.append(chunk)
        size += len(chunk)
        if size >= _GATHERED_SAMPLES:
            yield np.concatenate(waiting)
            waiting, size = [], 0
    if waiting:
        yield np.concatenate(waiting)
