"""What `calibrate` achieves: in a car that training never simulates, and with an event of the user's own.

usage: python experiments/own_car.py SOURCES.csv DEV_KEY.csv WORK_FOLDER [MODEL]
"""

import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve
from splits import write_rows

from cabinsense.bundle.manifest import RATE
from cabinsense.kernels.arrays import Samples
from cabinsense_tools.bench.commands import CABINSENSE
from cabinsense_tools.files.audio import write_audio
from cabinsense_tools.files.keys import read_key
from cabinsense_tools.files.segments import recordings
from cabinsense_tools.files.tables import Row
from cabinsense_tools.mixing.signals import normalised, shaped, time_axis, tone
from cabinsense_tools.mixing.sources import read_sources

NEW_EVENTS = ("door_creak", "sneeze", "clock_tick")


def cabinsense(*arguments: object) -> str:
    return subprocess.run([*CABINSENSE, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def write_key(path: Path, rows: list[dict[str, str]]) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["path", "events", "speaker"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return path


def in_a_van(rng: np.random.Generator, samples: Samples) -> Samples:
    """A bare electric van: a long echo, a sharp resonance, and a motor whose whine rises and falls."""
    tail = time_axis(0.45)
    echo = np.random.default_rng(0).standard_normal(len(tail)) * np.exp(-6.9 * tail / 0.45)
    echo *= 0.7 / np.linalg.norm(echo)
    echo[0] = 1
    heard = shaped(fftconvolve(samples, echo)[: len(samples)].astype(np.float32), [900, 1100, 1300], [0, 10, 0])
    moments = np.arange(len(samples)) / RATE
    whine = tone(rng.uniform(600, 900) * (1 + 0.1 * np.sin(0.8 * moments + rng.uniform(0, 6))), [1, 0.5, 0.3])
    return normalised(heard + whine * 0.1 * shaped(heard, [200, 300], [-60, 0]).std()) / 2


def different_car(dev_key: Path, work: Path, model: str) -> None:
    rng, rows = np.random.default_rng(1), []
    for entry, samples in recordings(read_key(dev_key), None):
        write_audio(work / (name := f"{entry.file.stem}.wav"), in_a_van(rng, samples))
        rows.append(entry.cells | {"path": name, "original": str(entry.file.resolve())})
    order = {speaker: place for place, speaker in enumerate(rng.permutation(sorted({row["speaker"] for row in rows})))}
    rows.sort(key=lambda row: order[row["speaker"]])
    own = rows[:300]
    others = [row for row in rows[300:] if row["speaker"] != own[-1]["speaker"]]
    at_home = write_key(work / "home.csv", [row | {"path": row["original"]} for row in others])
    in_van, began = write_key(work / "others.csv", others), time.monotonic()
    print(cabinsense("calibrate", write_key(work / "own.csv", own), "--model", model, "--out", work / "van"))
    seconds = time.monotonic() - began
    home, before, after = (
        json.loads(cabinsense("evaluate", key, "--model", bundle, "--json"))["cavg"]
        for key, bundle in ((at_home, model), (in_van, model), (in_van, work / "van"))
    )
    print(f"Cavg on {len(others)} other windows: {home:.4f} as they were, {before:.4f} in the van, {after:.4f} after")
    print(f"won back {(before - after) / (before - home):.0%} in {seconds:.1f} s\n", flush=True)


def new_event(sources: Path, work: Path, model: str, event: str) -> None:
    """40 windows with the event among 300, from half of all groups; tested on the other half."""
    table, keys = read_sources(sources), []
    rows = [Row(r.line, r.cells | {"kind": event}) if r["note"].startswith(event) else r for r in table.rows]
    groups = sorted({(row["kind"], row["group"]) for row in rows})
    for half, count in enumerate((600, 1600)):
        own, folder = set(groups[half::2]), work / f"{event}-{half}"
        listing = write_rows(folder.with_suffix(".csv"), table, (r for r in rows if (r["kind"], r["group"]) in own))
        cabinsense("mix", listing, "--out", folder, "--count", count, "--seed", 100 + half)
        keys.append(folder / "key.csv")
    windows = [entry.cells for entry in read_key(keys[0])]
    chosen = [w for w in windows if event in w["events"]][:40] + [w for w in windows if event not in w["events"]][:260]
    key, bundle = write_key(keys[0].with_name("chosen.csv"), chosen), work / f"with-{event}"
    cabinsense("calibrate", key, "--model", model, "--add", event, "--out", bundle)
    figures = json.loads(cabinsense("evaluate", keys[1], "--model", bundle, "--json"))["targets"][event]
    print(f"{event}: cost {figures['cost']:.4f} on {figures['windows']} windows of other recordings", flush=True)


if __name__ == "__main__":
    sources, dev_key, work = map(Path, sys.argv[1:4])
    model = sys.argv[4] if len(sys.argv) > 4 else "cabin"
    work.mkdir(parents=True)
    different_car(dev_key, work, model)
    for event in NEW_EVENTS:
        new_event(sources, work, model, event)
