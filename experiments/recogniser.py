"""Of the commands that a real recogniser gets wrong for one clear reason, how many get the true reason.

usage: python experiments/recogniser.py DEV_FOLDER FIELD_DEV_FOLDER TRANSCRIPTS.json [MODEL]

The recogniser is Whisper base. The field set has no transcripts, so this takes its windows whose command is one of a
few known words. Whisper failed if its transcript differs from each of them in more than a fifth of the characters.
Transcripts are kept in TRANSCRIPTS.json for the next run.
"""

import json
import re
import sys
from difflib import SequenceMatcher
from pathlib import Path

from transformers import pipeline
from twins import twins

from cabinsense import Detector
from cabinsense.cli.display import aligned
from cabinsense.kernels.arrays import Samples
from cabinsense_tools.evaluation.field import NO_CAUSE, field_figures
from cabinsense_tools.files.keys import Entry

# The words of Picovoice's wake word benchmark, and of Speech Commands.
VOCABULARIES = {
    "picovoice_wake": "alexa computer jarvis smartmirror snowboy viewglass",
    "speech_commands": "yes no up down left right on off stop go zero one two three four five six seven eight nine "
    "0 1 2 3 4 5 6 7 8 9 bed bird cat dog happy house marvin sheila tree wow backward forward follow learn visual",
}


def vocabulary(entry: Entry) -> list[str]:
    return VOCABULARIES.get(entry.cells.get("sources", "").partition(" ")[0], "").split()


def has_failed(entry: Entry, transcript: str) -> bool:
    letters = re.sub(r"\W", "", transcript.lower())
    return all(SequenceMatcher(None, letters, word).ratio() < 0.8 for word in vocabulary(entry))


def transcribe(windows: dict[str, Samples], cache: Path) -> dict[str, str]:
    if not cache.exists():
        whisper = pipeline("automatic-speech-recognition", "openai/whisper-base")
        options = {"language": "en", "num_beams": 1, "max_new_tokens": 12}
        texts = {path: whisper(samples, generate_kwargs=options)["text"] for path, samples in windows.items()}
        cache.write_text(json.dumps(texts, indent=0))
    return json.loads(cache.read_text())


def main(dev: Path, field_dev: Path, cache: Path, model: str | None = None) -> None:
    windows = [w for w in twins(model, [dev, field_dev]) if vocabulary(w[0]) and w[0].cells["cause"]]
    transcripts = transcribe({entry.path: samples for entry, samples, _ in windows}, cache)
    failed = [window for window in windows if has_failed(window[0], transcripts[window[0].path])]
    for name, part in (("commands", windows), ("failures", failed)):
        undisturbed = sum(entry.cells["cause"] == NO_CAUSE for entry, *_ in part)
        print(f"{name}: {len(part) - undisturbed} with a cause, {undisturbed} with none")
    entries, previous = [entry for entry, *_ in failed], Detector.load("cabin-0.2")
    systems = {
        model or "cabin": [twin.detect(samples) for _, samples, twin in failed],
        "cabin-0.2": [previous.detect(samples) for _, samples, _ in failed],
    }
    figures = {name: field_figures(entries, results) for name, results in systems.items()}
    rows = [(name, f"{own.right.value:.1%}", f"{own.wrong.value:.1%}") for name, own in figures.items()]
    print(aligned([("of the failures with a cause", "true reason", "wrong reason"), *rows]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]), *sys.argv[4:])
