"""The one rule for every command that writes: nothing that a person made or recorded is replaced.

A file is replaced only if it is empty, or is byte for byte what an earlier run wrote. To tell, each output gets a
hidden file beside it that holds its checksum. A command calls `check_outputs` before its work, and then `writing`.
"""

import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import click

from cabinsense.cli.display import printable
from cabinsense.errors import CabinsenseError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse now what `writing` would refuse after the work, and any output that is an input."""
    paths = [path for path in outputs if path and not _is_stream(path)]
    refuse_inputs(paths, inputs)
    for path in paths:
        _refuse_users_file(path)


def refuse_inputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    existing = [path for path in outputs if path and path.is_file()]
    for source in inputs if existing else ():
        for output in existing:
            if source and source.exists() and output.samefile(source):
                raise CabinsenseError(f"{output} is an input of this run; choose another output")


def refuse_occupied(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CabinsenseError(f"{folder} already exists; choose a new folder, or remove it first")


@contextmanager
def writing(path: Path, *, merged: bool = False, failed: Callable[[], object] = bool) -> Iterator[TextIO]:
    """A text file that becomes `path` when the block succeeds. A pipe or a device is written to directly.

    With `merged`, the caller has carried over all that a person put into the old file, so it may be replaced.
    If `failed()` is true at the end, earlier results stay, and the new ones go to NAME.partial.EXT.
    """
    if _is_stream(path):
        with _open_text(path) as file:
            yield file
        return
    if not merged:
        _refuse_users_file(path)
    with _draft_for(path) as draft:
        with _open_text(draft) as file:
            yield file
        _copy_permissions(path, draft)
        if failed() and path.exists() and path.stat().st_size:
            earlier, path, merged = path, path.with_stem(f"{path.stem}.partial"), False
            click.echo(printable(f"the run had errors, so {earlier} is kept; the new results are in {path}"), err=True)
        if not merged:
            _refuse_users_file(path)  # it may have been edited during the run
        checksum = _checksum(draft)
        draft.replace(path.resolve())
    if not merged:  # a merged file holds a person's work from now on
        with replacing(_checksum_file(path)) as draft:
            draft.write_bytes(checksum)


def write_text(path: Path, text: str, *, merged: bool = False, failed: Callable[[], object] = bool) -> None:
    with writing(path, merged=merged, failed=failed) as file:
        file.write(text)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft's path. The file or folder made there takes the place of `path` if the block succeeds.

    It does not ask whose the old file is, so it is for caches, checkpoints and folders that `refuse_occupied` passed.
    """
    if _is_stream(path):
        raise CabinsenseError(f"{path} is a pipe, a socket or a device; choose another output")
    with _draft_for(path) as draft:
        yield draft
        _copy_permissions(path, draft)
        draft.replace(path.resolve())


@contextmanager
def _draft_for(path: Path) -> Iterator[Path]:
    """A path on the same file system, in a folder that only this user can enter."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".draft", ".cabinsense-", path.parent) as folder:
        yield Path(folder, path.name)


def _is_stream(path: Path) -> bool:
    return path.exists() and not (path.is_file() or path.is_dir())


def _open_text(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _copy_permissions(old: Path, draft: Path) -> None:
    if not old.exists():
        return
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    try:
        os.chown(draft, -1, status.st_gid)
    except PermissionError:
        mode &= ~stat.S_IRWXG  # another group must not gain the old group's access
    with suppress(PermissionError):  # FAT has no modes
        draft.chmod(mode)


def _checksum_file(path: Path) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.sha256")


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()


def _refuse_users_file(path: Path) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise CabinsenseError(f"{path} exists and is not a file; choose another output")
    if not path.stat().st_size:
        return
    record = _checksum_file(path)
    if not record.is_file():
        reason = "exists and is not known as an earlier output"
    elif record.read_bytes() != _checksum(path):
        reason = "has been edited since cabinsense wrote it"
    elif not path.stat().st_mode & stat.S_IWUSR:
        reason = "is write-protected"
    else:
        return
    raise CabinsenseError(f"{path} {reason}; choose another output, or remove it first")
