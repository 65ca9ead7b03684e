"""Writing results so that an interrupted run leaves nothing half-written, and no input is overwritten."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cabinsense.errors import CabinsenseError


def refuse_inputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    existing = [path for path in outputs if path and path.exists()]
    for source in inputs if existing else ():
        for output in existing:
            if source and source.exists() and output.samefile(source):
                raise CabinsenseError(f"{output} is an input of this run; choose another output")


def refuse_occupied(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CabinsenseError(f"{folder} already exists; choose a new folder, or remove it first")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft's path. The file or folder made there takes the place of `path` if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
