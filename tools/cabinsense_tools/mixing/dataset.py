"""Mixed windows as a folder: audio files, a key, and the events' spans."""

import csv
from pathlib import Path

from cabinsense.result import NO_EVENT
from cabinsense_tools.files.audio import write_audio
from cabinsense_tools.files.outputs import refuse_occupied, replacing
from cabinsense_tools.files.tables import as_text
from cabinsense_tools.mixing.mixer import Mixer
from cabinsense_tools.mixing.rendering import Mixture
from cabinsense_tools.progress import progress

_HIGHWAY_BELOW_DB = 14


def key_cells(mixture: Mixture) -> dict[str, str]:
    return {
        "events": "+".join(sorted(mixture.spans)) or NO_EVENT,
        "speaker": mixture.scene.speaker,
        "car": str(mixture.car),
        "condition": "highway" if mixture.scene.snr_db < _HIGHWAY_BELOW_DB else "city",
        "snr": f"{mixture.scene.snr_db:.1f}",
    }


def write_windows(mixer: Mixer, count: int, folder: Path) -> None:
    refuse_occupied(folder)
    with replacing(folder) as draft:
        draft.mkdir()
        with (
            (draft / "key.csv").open("w", encoding="utf-8", newline="") as key_file,
            (draft / "spans.tsv").open("w", encoding="utf-8", newline="") as spans_file,
        ):
            key, spans = csv.writer(key_file), csv.writer(spans_file, delimiter="\t")
            spans.writerow(["filename", "onset", "offset", "event_label"])
            for index in progress(range(count), "mixing"):
                name, mixture = f"{index + 1:06d}.wav", mixer.mix(index)
                write_audio(draft / name, mixture.samples)
                cells = {"path": name} | key_cells(mixture)
                key.writerows([list(cells)] * (index == 0) + [list(map(as_text, cells.values()))])
                for event, (start, end) in mixture.spans.items():
                    spans.writerow([name, f"{start:.2f}", f"{end:.2f}", as_text(event)])
