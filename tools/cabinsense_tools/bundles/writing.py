"""Writing a bundle."""

import io
from pathlib import Path

import numpy as np

from cabinsense.bundle.manifest import FORMAT_VERSION, Manifest
from cabinsense.bundle.reading import CARD, MANIFEST, Bundle, checksum
from cabinsense.detector import Detector
from cabinsense.pipeline.gaussians import Mixture
from cabinsense_tools.files.outputs import refuse_occupied, replacing


def gaussians_file(mixtures: list[Mixture]) -> bytes:
    file = io.BytesIO()
    names = ("weights", "means", "variances")
    arrays = {name: np.array([getattr(mixture, name) for mixture in mixtures], np.float32) for name in names}
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def revised(bundle: Bundle, files: dict[str, bytes] | None = None, **changes: object) -> Bundle:
    """The bundle with some files and fields of its manifest replaced."""
    files = bundle.files | (files or {})
    checksums = {name: checksum(content) for name, content in files.items()}
    fields = {**dict(bundle.manifest), **changes, "format": FORMAT_VERSION, "checksums": checksums}
    return Bundle(Manifest.model_validate(fields), files)


def write_bundle(bundle: Bundle, card: str, folder: Path) -> None:
    """All at once, and only a bundle that runs."""
    refuse_occupied(folder)
    bundle = revised(bundle)
    Detector(bundle)
    with replacing(folder) as draft:
        draft.mkdir()
        for name, content in bundle.files.items():
            (draft / name).write_bytes(content)
        (draft / MANIFEST).write_text(bundle.manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
        (draft / CARD).write_text(card, encoding="utf-8")
