"""Results as a terminal shows them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cabinsense.result import Result


def printable(text: object) -> str:
    """So that a file's name cannot steer the terminal or break a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def aligned(rows: Sequence[Sequence[object]]) -> str:
    """A table with its first column to the left and the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)] for row in cells)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def verdict(result: Result) -> str:
    if result.status != "ok":
        text = f"no answer: {result.status}"
    else:
        text = f"{'+'.join(result.causes)}: {result.explanation}" if result.causes else "no cause"
    return text + "".join(f" [{flag}]" for flag in result.flags)


class ResultTable:
    """A line for each result as it comes, so the columns' widths are settled beforehand."""

    def __init__(self, targets: Sequence[str], name_width: int) -> None:
        self._widths = {target: max(len(target), 6) + 1 for target in targets}
        self._name_width = max(name_width, len("window"))

    def header(self) -> str:
        return self._line("window", [f"{target} " for target in self._widths], "SNR dB", "causes (* detected)")

    def row(self, name: object, result: Result) -> str:
        events = (result.events.get(target) for target in self._widths)
        cells = [f"{event.score:.1f}{'*' if event.detected else ' '}" if event else "" for event in events]
        snr = f"{result.command.snr_db:.1f}" if result.command else ""
        return self._line(name, cells, snr, verdict(result))

    def _line(self, name: object, cells: list[str], snr: str, last: str) -> str:
        scores = map(str.rjust, cells, self._widths.values(), strict=True)
        return printable(" ".join([printable(name).ljust(self._name_width), *scores, snr.rjust(7), "", last]))
