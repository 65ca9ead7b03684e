"""Windows from whatever a user has: keys, drives with their logs, or plain audio files."""

from collections.abc import Collection, Iterator
from pathlib import Path

from cabinsense.errors import CabinsenseError
from cabinsense_tools.files.drives import TABLE_SUFFIXES, find_drives, find_log
from cabinsense_tools.files.keys import Entry, read_key
from cabinsense_tools.files.logs import read_log
from cabinsense_tools.files.options import InputOptions


def read_windows(
    paths: Collection[Path], targets: Collection[str], options: InputOptions | None = None, channel: int | None = None
) -> Iterator[Entry | CabinsenseError]:
    """Audio with no log beside it is one unlabelled window, named from the folder that was given."""
    options = options or InputOptions()
    for path in paths:
        if path.suffix.lower() in TABLE_SUFFIXES:
            yield from read_key(path, blind=True, options=options)
            continue
        for drive in find_drives([path]):
            if log := find_log(drive, options):
                yield from read_log(drive, log, options, targets, channel)
            else:
                folder = path if path.is_dir() else Path()
                yield Entry(
                    folder, str(drive.relative_to(folder) if path.is_dir() else drive), raw=options.raw_format_of(drive)
                )
