"""CPU time and peak memory of whole commands, on small and large inputs.

usage: python experiments/command_times.py SOURCES.csv DEV_KEY.csv WORK_FOLDER
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile

from cabinsense.bundle.manifest import RATE
from cabinsense_tools.bench.commands import CABINSENSE
from cabinsense_tools.demo import CLIPS
from cabinsense_tools.evaluation.trials import PAPER_TARGETS
from cabinsense_tools.files.keys import read_key
from cabinsense_tools.files.segments import recordings

# A child's peak memory starts from its parent's, so a small program in between does the measuring.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "usage = resource.getrusage(resource.RUSAGE_CHILDREN); print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)"
)


def time_command(what: str, *arguments: object) -> None:
    command = [sys.executable, "-c", MEASURE, *CABINSENSE, *map(str, arguments)]
    seconds, kibibytes = map(float, subprocess.check_output(command).split())
    print(f"| {what} | {seconds:.2f} | {kibibytes * 1024 / 1e6:.0f} |", flush=True)


def write_drive(path: Path, dev_key: Path, hours: int) -> Path:
    """Dev's windows end to end, again and again, with a labelled press every 15 s."""
    windows = [(entry, samples[: 5 * RATE]) for entry, samples in recordings(read_key(dev_key)[:240], None)]
    rows = ["start,end,events,speaker"]
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as drive:
        for number, (entry, samples) in enumerate(windows * hours):
            rows.append(f"{number * 15},{number * 15 + len(samples) / RATE},{entry.cells['events']},{entry.speaker}")
            drive.write(np.resize(samples, 15 * RATE))
    path.with_name(f"{path.stem}-log.csv").write_text("\n".join(rows))
    return path


def write_trials(work: Path, count: int) -> tuple[Path, Path]:
    rng, windows = np.random.default_rng(0), -(-count // len(PAPER_TARGETS))
    classes = rng.integers(len(PAPER_TARGETS), size=windows)
    scores = rng.normal(-1, 1, (windows, len(PAPER_TARGETS))) + 2 * np.eye(len(PAPER_TARGETS))[classes]
    trials, key = work / f"{count}.trials", work / f"{count}.csv"
    key.write_text("path,events\n" + "".join(f"{row}.wav,{PAPER_TARGETS[own]}\n" for row, own in enumerate(classes)))
    with trials.open("w") as file:
        for (row, column), score in np.ndenumerate(scores):
            print(
                "t", PAPER_TARGETS[column], "closed-set", f"{row}.wav", "FT"[int(score > 0)], f"{score:.5f}", file=file
            )
    return trials, key


def run(sources: Path, dev_key: Path, work: Path) -> None:
    work.mkdir(parents=True)
    os.environ |= {"CABINSENSE_CACHE": str(work / "cache"), "OPENBLAS_NUM_THREADS": "1"}
    print("| Command | CPU, s | Peak, MB |\n|---|---|---|")
    time_command("`--help`", "--help")
    for state in ("cold", "warm"):
        time_command(f"`detect`, one file, {state} kernel cache", "detect", CLIPS / "phone.opus")
    for hours in (1, 10):
        drive = write_drive(work / f"{hours}h.wav", dev_key, hours)
        time_command(f"`replay`, {hours} h at 16 kHz, no log", "replay", drive)
        report = ["--windows", work / f"{hours}h-log.csv", "--report", work / f"{hours}h.html"]
        time_command(f"`replay --report`, {hours} h, {hours * 240} windows", "replay", drive, *report)
        drive.unlink()
    for count in (1000, 1_000_000):
        time_command(f"`score --out`, {count:,} trials", "score", *write_trials(work, count), "--out", work / "scored")
    time_command("`evaluate --out`, 1,600 Opus windows", "evaluate", dev_key, "--out", work / "evaluated")
    for count in (300, 3000):
        key = work / str(count) / "key.csv"
        time_command(f"`mix`, {count:,} windows", "mix", sources, "--out", key.parent, "--count", count)
        time_command(f"`calibrate`, {count:,} windows", "calibrate", key, "--out", work / f"car-{count}")
        time_command(f"`train paper`, {count:,} windows", "train", "paper", key, "--out", work / f"paper-{count}")


if __name__ == "__main__":
    run(*map(Path, sys.argv[1:]))
