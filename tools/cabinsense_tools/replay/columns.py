"""The columns of a replayed window: those that people and their logs give, and those that the detector gives."""

from cabinsense.result import NO_EVENT, Result
from cabinsense_tools.files.keys import Entry

Cells = dict[str, str]

KEY_COLUMNS = ("path", "start", "end", "events", "speaker", "id")
# None of these is a name that a key uses for the truth, so `evaluate` never judges the detector by its own answers.
_MEASURED = ("measured_start", "measured_end", "measured_level_db", "measured_snr_db")
_ANSWER_COLUMNS = ("detected", "explanation", "flags", "causes", *_MEASURED, "measured_levels")
_SCORE_PREFIX = "score_"


def decision(result: Result) -> str:
    if result.status != "ok":
        return result.status
    return "+".join(result.detected) or NO_EVENT


def answer_columns(targets: list[str]) -> list[str]:
    return [*_ANSWER_COLUMNS, *(_SCORE_PREFIX + target for target in targets)]


def answer_cells(result: Result) -> Cells:
    levels = {name: event.level_db for name, event in result.events.items() if event.level_db is not None}
    cells = {
        "detected": decision(result),
        "explanation": result.explanation or "",
        "flags": "+".join(result.flags),
        "causes": "+".join(result.causes),
        "measured_levels": " ".join(f"{name}:{level:.1f}" for name, level in levels.items()),
    }
    if command := result.command:
        values = (command.start, command.end, command.level_db, command.snr_db)
        cells |= {column: f"{value:.2f}" for column, value in zip(_MEASURED, values, strict=True)}
    return cells | {_SCORE_PREFIX + name: f"{event.score:.4f}" for name, event in result.events.items()}


def own_names(columns: list[str], targets: list[str]) -> dict[str, str]:
    """New names for the columns that a person added to replay's CSV, and that would pass for the detector's."""
    written = set(answer_columns(targets))
    if _MEASURED[0] not in columns:  # version 0.2 wrote fewer
        written -= {"causes", *_MEASURED, "measured_levels"}
    return {name: f"log_{name}" for name in columns if _is_answer(name) and name not in written}


def _is_answer(column: str) -> bool:
    return column in _ANSWER_COLUMNS or column.startswith(_SCORE_PREFIX)


def given_cells(cells: Cells) -> Cells:
    """A row's filled cells, without the window's place and without the answers of an earlier replay."""
    from_replay = "detected" in cells
    given = {}
    for name, text in cells.items():
        is_answer = _is_answer(name)
        is_repeat = name == "label" and text in (cells.get("events"), cells.get("id"))
        if not text or name in ("path", "start", "end") or is_repeat or (is_answer and from_replay):
            continue
        # A spreadsheet would take a heading that starts with one of these signs for a formula.
        given[f"log_{name}" if is_answer else name.lstrip("=+@'")] = text
    return given


def key_cells(entry: Entry, path: str) -> Cells:
    """The window as a row of a key."""
    assert entry.span
    start, end = entry.span
    place = {"path": path, "start": f"{start:.6f}", "end": f"{end:.6f}"}
    return place | given_cells(entry.cells) | {"events": "+".join(sorted(entry.events))}
