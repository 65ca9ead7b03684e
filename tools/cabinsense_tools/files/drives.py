"""Finding drives in folders, and the log that belongs to each."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from cabinsense.errors import CabinsenseError
from cabinsense_tools.files.options import CONTAINER_SUFFIXES, RAW_SUFFIXES, InputOptions
from cabinsense_tools.files.sheets import WORKBOOK_SUFFIXES, TableError

TABLE_SUFFIXES = (".txt", ".csv", ".tsv", *WORKBOOK_SUFFIXES)
CAN_SUFFIXES = (".asc", ".blf", ".log", ".trc", ".mf4", ".asc.gz", ".log.gz")

_SYSTEM_FOLDERS = {"$recycle.bin", "system volume information", "lost+found", "__macosx"}


def find_drives(paths: Collection[Path]) -> list[Path]:
    drives = []
    for path in paths:
        found = sorted(_audio_files(path)) if path.is_dir() else [path]
        if not found:
            raise CabinsenseError(f"{path} holds no audio files")
        drives += found
    return list(dict.fromkeys(drives))


def _audio_files(folder: Path) -> Iterator[Path]:
    """Hidden files and folders are left out: they hold deleted recordings and other systems' bookkeeping."""

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".") and name.lower() not in _SYSTEM_FOLDERS]
        for file in (Path(parent, name) for name in names if not name.startswith(".")):
            if file.suffix.lower() in CONTAINER_SUFFIXES | RAW_SUFFIXES and file.is_file():
                yield file


def logs_beside(drive: Path, suffixes: Collection[str] = (*TABLE_SUFFIXES, *CAN_SUFFIXES)) -> list[Path]:
    spellings = [*suffixes, *map(str.upper, suffixes)]
    found = [log for suffix in spellings if (log := drive.with_name(drive.stem + suffix)).is_file()]
    return list({log.stat().st_ino: log for log in found}.values())  # on FAT, both spellings find one file


def find_log(drive: Path, options: InputOptions) -> Path | None:
    """A CAN log beside the drive counts only if a database or a button is given, and wins only with a database."""
    if options.windows:
        return options.windows
    tables = logs_beside(drive, TABLE_SUFFIXES)
    can_logs = logs_beside(drive, CAN_SUFFIXES) if options.dbc or options.button else []
    logs = (can_logs or tables) if options.dbc else (tables or can_logs)
    if len(logs) > 1:
        raise TableError(f"{drive} has several logs, {' and '.join(map(str, logs))}; choose one with --windows")
    return logs[0] if logs else None
