"""Reading a bundle: a folder with a manifest, arrays and ONNX graphs, and never any code."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

import cabinsense_models
from cabinsense.bundle.manifest import FORMAT_VERSION, Manifest
from cabinsense.errors import BundleError, describe

DEFAULT_MODEL = "cabin"
MANIFEST = "manifest.json"
CARD = "README.md"
SHIPPED = Path(cabinsense_models.__file__).parent
MAX_MANIFEST_BYTES = 4_000_000
MAX_FILES_BYTES = 256_000_000  # all arrays and graphs together


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    files: dict[str, bytes]


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def find_bundle(model: str | Path | None) -> Path:
    """A shipped bundle's name wins over a folder of that name; write `./cabin` for the folder."""
    shipped = sorted(path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}"))
    model = DEFAULT_MODEL if model is None else model
    if model in shipped:
        return SHIPPED / model
    if not (Path(model) / MANIFEST).is_file():
        raise BundleError(
            f'"{model}" is neither a shipped bundle ({", ".join(shipped)}) nor a folder with a {MANIFEST}'
        )
    return Path(model)


def read_bundle(model: str | Path | None = None) -> Bundle:
    folder = find_bundle(model)
    try:
        manifest = _parse_manifest(_read(folder / MANIFEST, MAX_MANIFEST_BYTES))
        files: dict[str, bytes] = {}
        room = MAX_FILES_BYTES
        for name in dict.fromkeys(manifest.file_names):
            files[name] = _read(folder / name, room)
            room -= len(files[name])
    except (OSError, ValueError) as error:
        raise BundleError(f"cannot read the bundle {folder}: {error}") from error
    for name, content in files.items():
        if checksum(content) != manifest.checksums.get(name):
            raise BundleError(f"the bundle {folder} is damaged: {name} does not match its checksum")
    return Bundle(manifest, files)


def _read(path: Path, limit: int) -> bytes:
    if not path.is_file():  # a pipe or a device has no size, and may never end
        raise ValueError(f"{path.name} is missing or not a regular file")
    if path.stat().st_size > limit:
        raise ValueError(
            f"{path.name} is too large: a manifest may take {MAX_MANIFEST_BYTES // 10**6} MB, "
            f"and the other files {MAX_FILES_BYTES // 10**6} MB together"
        )
    return path.read_bytes()


def _parse_manifest(content: bytes) -> Manifest:
    try:
        fields = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{MANIFEST} is damaged: {error}") from error
    version = fields.get("format") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise ValueError(
            f"its format {version} is newer than this release reads ({FORMAT_VERSION}); upgrade cabinsense"
        )
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        raise ValueError(f"{MANIFEST}: {describe(error)}") from error
