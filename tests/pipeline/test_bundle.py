import io
import json
import os
import shutil

import numpy as np
import pytest

from cabinsense import Detector
from cabinsense.bundle.reading import SHIPPED, checksum
from cabinsense.errors import BundleError


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(SHIPPED / "cabin", tmp_path / "bundle")


@pytest.mark.parametrize("name", ["manifest.json", "encoder.onnx", "gaussians.npz", "head.onnx"])
def test_a_damaged_or_missing_file_is_named(bundle, name):
    (bundle / name).write_bytes((bundle / name).read_bytes()[:-9])
    with pytest.raises(BundleError, match=f"damaged.*{name}|{name} is damaged"):
        Detector.load(bundle)
    (bundle / name).unlink()
    with pytest.raises(BundleError, match=name):
        Detector.load(bundle)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest.update(format=3, more=1), "format 3 is newer"),
        (lambda manifest: manifest["targets"].pop(), "one for each target"),
        (lambda manifest: manifest["branches"][0].update(head="../head.onnx"), "head"),
        (lambda manifest: manifest["branches"][0]["features"].update(bands=20), "do not fit together"),
        (lambda manifest: manifest["branches"][0].update(encoder=None), "do not fit together"),
        (lambda manifest: manifest["branches"][0]["encoder"]["activity"].pop(), "do not fit together"),
    ],
)
def test_a_manifest_that_cannot_work_is_refused_on_load(bundle, change, cause):
    manifest = json.loads((bundle / "manifest.json").read_text())
    change(manifest)
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BundleError, match=cause):
        Detector.load(bundle)


@pytest.mark.parametrize("name", ["manifest.json", "encoder.onnx"])
def test_a_huge_or_endless_file_is_refused_unread(bundle, name):
    os.truncate(bundle / name, 10**11)  # sparse, so it takes no room
    with pytest.raises(BundleError, match=f"{name} is too large"):
        Detector.load(bundle)
    (bundle / name).unlink()
    os.mkfifo(bundle / name)
    with pytest.raises(BundleError, match=name):
        Detector.load(bundle)


def test_arrays_that_unpack_to_a_huge_size_are_refused(bundle):
    packed = io.BytesIO()
    np.savez_compressed(packed, weights=np.zeros(65_000_000, np.uint8))
    (bundle / "gaussians.npz").write_bytes(packed.getvalue())
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["checksums"]["gaussians.npz"] = checksum(packed.getvalue())
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BundleError, match="unpacks to more than 64 MB"):
        Detector.load(bundle)


def test_an_unknown_model_lists_the_shipped_ones():
    with pytest.raises(BundleError, match=r"cabin, cabin-0\.2, paper"):
        Detector.load("cabim")


def test_the_default_bundle_is_under_4_mb():
    assert sum(file.stat().st_size for file in (SHIPPED / "cabin").iterdir()) < 4_000_000
