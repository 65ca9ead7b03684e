"""A window's spectrogram and sound, small enough that thousands fit into one page."""

import io

import numpy as np
from matplotlib import colormaps
from PIL import Image

from cabinsense.bundle.manifest import FeatureSettings
from cabinsense.kernels.arrays import Samples
from cabinsense.kernels.spectrum import band_energies
from cabinsense_tools.files.audio import to_opus
from cabinsense_tools.pages import data_url

_SPECTRUM = FeatureSettings(bands=72, frame_samples=512, taper="hann", low_hz=100)
_MOST_COLUMNS = 320
_RANGE_NATS = 10.0  # about 43 dB
_PALETTE = colormaps["magma"](np.arange(256), bytes=True)[:, :3]
_PEAK = 0.7


def spectrogram_url(samples: Samples) -> str:
    energies = band_energies(_SPECTRUM, np.pad(samples, (0, max(0, _SPECTRUM.frame_samples - len(samples)))))
    loudest = np.percentile(energies, 99.5)
    shades = np.clip((energies.T[::-1] - loudest) / _RANGE_NATS + 1, 0, 1)
    image = Image.fromarray(_PALETTE[(shades * 255).astype(np.uint8)])
    file = io.BytesIO()
    image.resize((min(image.width, _MOST_COLUMNS), image.height)).save(file, "jpeg", quality=60, optimize=True)
    return data_url("image/jpeg", file.getvalue())


def sound_url(samples: Samples) -> str:
    """Every window gets the same peak, so that a quiet one can be heard and the next one does not hurt."""
    peak = float(np.abs(samples).max(initial=0))
    if not peak:
        return ""
    return data_url("audio/ogg", to_opus(samples * np.float32(_PEAK / peak)))
