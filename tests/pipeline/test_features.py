import librosa
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture

from cabinsense.bundle.manifest import FeatureSettings, StatisticsSettings
from cabinsense.kernels.features import floor_contrast
from cabinsense.pipeline.features import FeatureStream, whole_frames
from cabinsense.pipeline.gaussians import Mixture, Statistics
from cabinsense.pipeline.supervector import LikelihoodRatios, Supervector


@pytest.fixture(scope="module")
def samples(phone):
    return phone[:20_000].astype(np.float32) / 32768


def librosa_energies(samples, settings):
    size = 1 << (settings.frame_samples - 1).bit_length()
    margin = (size - settings.frame_samples) // 2  # librosa centres a short frame in its transform
    power = librosa.feature.melspectrogram(
        y=np.pad(samples.astype(float), margin),
        sr=16000,
        n_fft=size,
        win_length=settings.frame_samples,
        hop_length=settings.hop_samples,
        window=settings.taper,
        center=False,
        n_mels=settings.bands,
        fmin=settings.low_hz,
        fmax=settings.high_hz,
        htk=True,
        norm=None,
    )
    return np.log(power + 1e-10)


@pytest.mark.parametrize(
    "settings",
    [
        FeatureSettings(),
        FeatureSettings(hop_samples=320),
        FeatureSettings(bands=64, frame_samples=512, taper="hann", low_hz=60, high_hz=7700),
        FeatureSettings(bands=128, frame_samples=800, hop_samples=111, taper="hann"),
    ],
)
def test_ffbe_agrees_with_librosa(samples, settings):
    energies = np.pad(librosa_energies(samples, settings), ((1, 1), (0, 0)))
    np.testing.assert_allclose(whole_frames(settings, samples), (energies[2:] - energies[:-2]).T, atol=2e-3)


def test_mfcc_and_derivatives_agree_with_librosa(samples):
    settings = FeatureSettings(kind="mfcc", bands=26, derivatives=2)
    cepstra = librosa.feature.mfcc(S=librosa_energies(samples, settings), n_mfcc=20)
    first = librosa.feature.delta(cepstra, width=5, mode="nearest")
    second = librosa.feature.delta(first, width=5, mode="nearest")
    np.testing.assert_allclose(whole_frames(settings, samples), np.vstack([cepstra, first, second]).T, atol=2e-3)


@given(cuts=st.lists(st.integers(0, 20_000), max_size=30), derivatives=st.integers(0, 2), contrast=st.booleans())
def test_chunking_never_changes_a_frame(samples, cuts, derivatives, contrast):
    settings = FeatureSettings(derivatives=derivatives, contrast=contrast)
    stream = FeatureStream(settings)
    parts = [stream.push(chunk) for chunk in np.split(samples, sorted(cuts))] + [stream.push(samples[:0], last=True)]
    np.testing.assert_allclose(np.concatenate(parts), whole_frames(settings, samples), atol=1e-5)


def test_the_floor_settles_at_once_then_creeps_up_and_drops_quickly():
    energies = np.repeat(np.array([[0], [2], [1], [1], [201], [-98]], np.float32) / 10, 4, axis=1)
    floor, out = np.zeros(4, np.float32), np.full((6, 7), 9, np.float32)
    assert floor_contrast(energies, floor, 0, out) == 6
    # The floor is the mean of the first four frames, 0.1; then it moves 0.5% of 20 up, and 8% of 10 down.
    np.testing.assert_allclose(out[:, 3:].T, [[0, 0.1, 0, 0, 19.9, -9.2]] * 4, atol=1e-5)
    np.testing.assert_allclose(floor, -0.6, atol=1e-5)
    assert (out[:, :3] == 9).all()


def test_digital_silence_leaves_the_floor_alone():
    floor, out = np.full(4, -3, np.float32), np.ones((2, 4), np.float32)
    assert floor_contrast(np.full((2, 4), np.log(1e-10), np.float32), floor, 50, out) == 50
    assert (floor == -3).all() and not out.any()


def fitted(frames, gaussians, seed=0):
    model = GaussianMixture(gaussians, covariance_type="diag", reg_covar=0.05, random_state=seed)
    model.fit(frames.astype(float))
    return model, Mixture(model.weights_, model.means_, model.covariances_)


@pytest.mark.parametrize("gaussians", [1, 5, 16, 37])
def test_statistics_agree_with_scikit_learn(samples, gaussians):
    frames = whole_frames(FeatureSettings(), samples)
    model, mixture = fitted(frames, gaussians)
    statistics = Statistics(mixture)
    for part in np.split(frames, [1, 4, 71]):
        statistics.add(part)
    posteriors = model.predict_proba(frames.astype(float))
    counts = posteriors.sum(axis=0)
    occupancy = statistics.supervector(1e4, np.ones_like(model.means_), True)[-gaussians:].astype(float)
    np.testing.assert_allclose(1e4 * occupancy / (1 - occupancy), counts, atol=1e-3)
    adapted = (posteriors.T @ frames + 3 * model.means_) / (counts[:, None] + 3)
    expected = np.append(adapted - model.means_, counts / (counts + 3))
    np.testing.assert_allclose(statistics.supervector(3, np.ones_like(adapted), True), expected, atol=1e-3)


def test_likelihood_ratios_agree_with_scikit_learn(samples):
    frames = whole_frames(FeatureSettings(), samples)
    (ubm, first), (target, second) = fitted(frames, 3), fitted(frames, 20)
    ratios = LikelihoodRatios([first, second])
    ratios.add(frames)
    assert ratios.vector() == pytest.approx([target.score(frames) - ubm.score(frames)], abs=1e-3)


def test_a_supervector_worked_out_on_paper():
    mixture = Mixture(np.array([0.25, 0.75]), np.array([[0.0], [100.0]]), np.array([[4.0], [1.0]]))
    supervector = Supervector(mixture, StatisticsSettings(relevance=2, occupancy=True))
    supervector.add(np.array([[1], [3]], np.float32))
    # √0.25 · (4 − 2·0) / ((2 + 2) · 2); nothing for the distant Gaussian; then 2 / (2 + 2) and 0
    assert supervector.vector() == pytest.approx([0.25, 0, 0.5, 0], abs=1e-6)
