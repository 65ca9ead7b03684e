"""The command and its energies, from a table with a row for each step. Its first column is the chance of speech."""

from cabinsense.kernels.arrays import Doubles, Frames, Indices
from cabinsense.kernels.compiling import kernel
from cabinsense.kernels.helpers import helper

_SPEECH_RANGE = 10 ** (-25 / 10)  # below the driver's loudest step
# A step joins the command if speech is likelier than this share of the surest step's chance. So a word outweighs a
# pause of several times its length.
_PAUSE_COST = 0.12
_EDGE_SHARE = 0.45  # of the surest step's chance, at which the command starts and ends


@helper
def _speech(rows: Frames, row: int, driver: int, floor: float) -> float:
    """The encoder cannot know that a faint voice will be followed by a far louder one, which is the driver's."""
    return float(rows[row, 0]) if rows[row, 0] * rows[row, driver] >= floor else 0.0


@kernel
def find_command(rows: Frames, driver: int, out: Indices) -> None:
    """Put the first and the end row of the stretch with the most speech, less its pauses, into `out`."""
    floor = surest = 0.0
    for row in range(len(rows)):
        floor = max(floor, _SPEECH_RANGE * rows[row, 0] * rows[row, driver])
    for row in range(len(rows)):
        surest = max(surest, _speech(rows, row, driver, floor))
    best = total = 0.0
    start = first = end = 0
    for row in range(len(rows)):
        total += _speech(rows, row, driver, floor) - _PAUSE_COST * surest
        if total < 0:
            total, start = 0.0, row + 1
        elif total > best:
            best, first, end = total, start, row + 1
    edge = 0.0
    for row in range(first, end):
        edge = max(edge, _EDGE_SHARE * _speech(rows, row, driver, floor))
    while first < end and _speech(rows, first, driver, floor) < edge:
        first += 1
    while first < end and _speech(rows, end - 1, driver, floor) < edge:
        end -= 1
    out[0], out[1] = first, end


@kernel
def source_powers(rows: Frames, first: int, end: int, margin: int, noise: int, out: Doubles) -> None:
    """The means of the last `len(out)` columns from row `first` to `end`. Source `noise` is the background."""
    offset = rows.shape[1] - len(out)
    for source in range(len(out)):
        total = 0.0
        for row in range(first, end):
            total += rows[row, offset + source]
        out[source] = total / max(1, end - first)
    # The background is hard to measure under other sounds, so the steps that it has to itself count most.
    weighted, weights = 0.0, 1e-30
    for row in range(max(0, first - margin), min(len(rows), end + margin)):
        total = 1e-30
        for source in range(len(out)):
            total += rows[row, offset + source]
        share = rows[row, offset + noise] / total
        weight = share * share * share + 1e-9
        weighted += weight * rows[row, offset + noise]
        weights += weight
    out[noise] = weighted / weights
