from pathlib import Path

import pytest

from cabinsense.errors import CabinsenseError
from cabinsense.result import Command, EventResult, Result
from cabinsense_tools.evaluation.field import field_figures
from cabinsense_tools.files.keys import Entry


def window(true, detected=(), causes=(), level=None, command=None, **cells):
    events = {name: EventResult(detected=True, score=3, level_db=level) for name in detected}
    result = Result(status="ok", model="m", duration=3, events=events, causes=list(causes), command=command)
    return Entry(Path(), "a.wav", events=frozenset(true.split("+")), cells=cells, origin="key line 2"), result


def figures(*windows):
    found = field_figures(*zip(*windows, strict=True)).model_dump(exclude_none=True)
    confusion = found.pop("confusion")
    return {name: (round(figure["value"], 3), figure["windows"]) for name, figure in found.items()}, confusion


def test_events_are_judged_in_their_own_part():
    found, _ = figures(
        window("phone", ["phone"], part="events"),
        window("phone", ["phone", "music"], part="events"),
        window("siren", ["music"], part="events"),
        window("siren", part="events"),
        window("music", ["music"], part="events"),
        window("no_event", ["talking"], part="events"),
        window("no_event", part="events"),
        window("phone", part="causes"),
    )
    assert found == {"named": (0.6, 5), "misnamed": (0.4, 5), "blamed": (0.5, 2)}


def test_only_the_first_cause_counts_and_silence_is_neither_right_nor_wrong():
    found, confusion = figures(
        window("phone+music", causes=["noise", "phone"], cause="noise"),
        window("phone+music", causes=["phone", "noise"], cause="noise"),
        window("phone+music", cause="Cut start"),
        window("phone+music", causes=["phone"], cause="phone"),
        window("phone+music", causes=["phone"], cause="none"),
        window("phone+music", cause="none"),
        window("phone+music", causes=["phone"], cause=""),
    )
    assert found == {"right": (0.5, 4), "wrong": (0.25, 4), "needless": (0.5, 2)}
    assert confusion == {
        "cut_start": {"none": 1},
        "noise": {"noise": 1, "phone": 1},
        "none": {"none": 1, "phone": 1},
        "phone": {"phone": 1},
    }


def test_a_sneeze_may_be_called_coughing_but_a_horn_may_not():
    cells = {"cause": "other", "levels": "other:3"}
    found, _ = figures(
        window("no_event", ["coughing"], ["coughing"], sources="road sneezes", **cells),
        window("no_event", [], ["other"], sources="road sneezes", **cells),
        window("no_event", ["laughing"], ["laughing"], sources="road sneezes", **cells),
        window("no_event", ["coughing"], ["coughing"], sources="road horns", **cells),
    )
    assert (found["other_misnamed"], found["right"], found["wrong"]) == ((0.5, 4),) * 3


def test_errors_are_medians_over_what_both_sides_measured():
    command = Command(start=0.5, end=2, level_db=-30, snr_db=10)
    found, confusion = figures(
        window("phone", ["phone"], ["phone"], -2, command, snr="11", levels="phone:-5 other:0", command_start="0,4"),
        window("phone", ["phone"], [], -55, command, snr="7", levels="phone:-40.0", command_end="2.25"),
        window("phone", ["music"], ["music"], 9, command, snr="30", levels="phone:1"),
        window("phone", ["phone"], snr="5", levels="phone:1"),
    )
    assert (found["snr_error_db"], found["level_error_db"]) == ((3, 3), (1.5, 2))
    assert (found["start_error_seconds"], found["end_error_seconds"]) == ((0.1, 1), (0.25, 1))
    assert confusion == {"phone": {"music": 1, "none": 2, "phone": 1}}
    with pytest.raises(CabinsenseError, match='key line 2: "loud" in the column snr'):
        figures(window("phone", command=command, snr="loud"))
