"""Rebuild the paper's Tables 2 and 3 from a list of sources, and print them as Markdown.

usage: python experiments/paper_tables.py SOURCES.csv DEV_KEY.csv YAMNET.tflite WORK_FOLDER

A fifth of the groups are the new speakers. The others give the training windows, and from their held-out clips
both the development test set and the known speakers' evaluation set. Run it again to resume.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from splits import is_held_out, write_rows

from cabinsense.bundle.manifest import CalibrationSettings
from cabinsense.bundle.reading import read_bundle
from cabinsense.detector import Detector
from cabinsense.pipeline.scoring import Calibrator
from cabinsense_tools.bench.yamnet import patches
from cabinsense_tools.calibration.dataset import ScoredDataset, scored_dataset
from cabinsense_tools.calibration.fusion import joined
from cabinsense_tools.calibration.logistic import cross_validated, fit_calibration
from cabinsense_tools.cli import main
from cabinsense_tools.files.keys import Entry, read_key
from cabinsense_tools.files.outputs import write_text
from cabinsense_tools.files.segments import answered, recordings
from cabinsense_tools.mixing.sources import read_sources
from cabinsense_tools.progress import progress

RECIPES = [
    *("ubm-mfcc", "ubm-mfcc-derivatives", "ubm-ffbe", "ubm-ffbe-derivatives"),
    *("svm-mfcc", "paper", "svm-ffbe-derivatives", "svm-means", "svm-rank", "svm-polynomial-rank", "svm-nap"),
]
FUSED = ["ubm-ffbe-derivatives", "svm-ffbe-derivatives", "svm-rank"]
# For each set: its sources, and the options of `mix`.
SETS = {
    "train": ("train", "--count=10000", "--seed=1", "--cars=200"),
    "devtest": ("known", "--count=1500", "--seed=2"),
    "known": ("known", "--count=2000", "--seed=3"),
    "new": ("new", "--count=2000", "--seed=4"),
}
COLUMNS = ["devtest", "entire", "known", "new", "dev"]
EMBEDDING_TENSOR = 115

Keys = dict[str, list[Entry]]


def cabinsense(*arguments: object) -> None:
    main(list(map(str, arguments)), standalone_mode=False)


def mix_sets(sources: Path, work: Path) -> None:
    table, groups = read_sources(sources), defaultdict(list)
    parts = defaultdict(list)
    for row in table.rows:
        if row["kind"] in ("crying", "barking"):  # neither the paper nor dev has them
            continue
        (parts["new"] if is_held_out(row, 5) else groups[row["kind"], row["group"]]).append(row)
    for number, ((kind, _), rows) in enumerate(groups.items()):
        # A cough or a ringtone is mostly its group's only clip, so a fifth of those are held out instead.
        held = max(1, len(rows) // 4) if len(rows) > 1 else int(kind != "speech" and number % 5 == 0)
        parts["known"] += rows[:held]
        parts["train"] += rows[held:]
    for name, (part, *options) in SETS.items():
        if not (work / name).exists():
            cabinsense("mix", write_rows(work / f"{part}.csv", table, parts[part]), "--out", work / name, *options)


def costs(targets: list[str], base_scores: list[np.ndarray], see: Callable[[str], ScoredDataset]) -> dict[str, float]:
    """Calibrated on the development test set, as in the paper; on dev, by cross-validation on dev itself."""
    devtest, dev, known, new = map(see, ("devtest", "dev", "known", "new"))
    entire = ScoredDataset(known.entries + new.entries, [], np.vstack([known.outputs, new.outputs]))
    settings = CalibrationSettings()
    calibration = fit_calibration(devtest.outputs, devtest.truth(targets), targets, base_scores, settings)
    figures = {}
    for name, windows in (("devtest", devtest), ("dev", dev)):
        figures[name] = windows.summary("", targets, cross_validated(windows, targets, base_scores, settings)).cavg
    for name, windows in (("known", known), ("new", new), ("entire", entire)):
        figures[name] = windows.summary("", targets, Calibrator(calibration)(windows.outputs)).cavg
    return figures


def bundle_costs(models: list[str | Path], keys: Keys) -> dict[str, float]:
    """Of one bundle, or of several fused as `cabinsense fuse` would."""
    bundle, base_scores = joined("", [read_bundle(model) for model in models])
    detector = Detector(bundle)
    targets = [target.name for target in detector.targets]
    return costs(targets, base_scores, lambda name: scored_dataset(detector, answered(detector, keys[name], None)))


def yamnet_costs(model: Path, keys: Keys) -> dict[str, float]:
    """Logistic regression on the mean and the maximum of YAMNet's embeddings."""
    plain = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    network = Interpreter(str(model), experimental_preserve_all_tensors=True, experimental_op_resolver_type=plain)
    network.allocate_tensors()

    def embed(patch: np.ndarray) -> np.ndarray:
        network.set_tensor(network.get_input_details()[0]["index"], patch)
        network.invoke()
        return network.get_tensor(EMBEDDING_TENSOR).ravel().astype(np.float32)

    def pooled(name: str) -> ScoredDataset:
        rows = []
        for _, samples in progress(recordings(keys[name], None), f"YAMNet on {name}", len(keys[name])):
            embeddings = np.array([embed(patch) for patch in patches([samples / np.abs(samples).max() / 2])])
            rows.append(np.concatenate([embeddings.mean(axis=0), embeddings.max(axis=0)]))
        return ScoredDataset(keys[name], [], np.array(rows))

    train, targets = pooled("train"), sorted({event for entry in keys["train"] for event in entry.events})
    scaler = StandardScaler().fit(train.outputs)
    vectors = scaler.transform(train.outputs)
    models = [LogisticRegression(C=0.002, max_iter=500).fit(vectors, column) for column in train.truth(targets).T]

    def see(name: str) -> ScoredDataset:
        windows = pooled(name)
        scores = [model.decision_function(scaler.transform(windows.outputs)) for model in models]
        return replace(windows, outputs=np.array(scores).T)

    return costs(targets, [np.eye(len(targets))], see)


def run(sources: Path, dev_key: Path, yamnet: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    mix_sets(sources, work)
    keys = {name: read_key(work / name / "key.csv") for name in SETS} | {"dev": read_key(dev_key)}

    def recipe_costs(recipe: str) -> dict[str, float]:
        if not (work / recipe).exists():
            cabinsense(
                "train",
                recipe,
                work / "train/key.csv",
                "--calibration",
                work / "devtest/key.csv",
                "--out",
                work / recipe,
            )
        return bundle_costs([work / recipe], keys)

    systems = dict.fromkeys(RECIPES, recipe_costs)
    systems["fusion"] = lambda _: bundle_costs([work / recipe for recipe in FUSED], keys)
    systems["yamnet"] = lambda _: yamnet_costs(yamnet, keys)
    systems["cabin-0.2"] = lambda _: bundle_costs(["cabin-0.2"], keys)
    lines = [f"| system | {' | '.join(COLUMNS)} |", "|---" * (len(COLUMNS) + 1) + "|"]
    for name, measure in systems.items():
        if not (stored := work / f"{name}.json").exists():
            write_text(stored, json.dumps(measure(name)))
        figures = json.loads(stored.read_text())
        lines.append(f"| `{name}` | {' | '.join(f'{figures[column]:.3f}' for column in COLUMNS)} |")
    print("\n".join(lines))


if __name__ == "__main__":
    run(*map(Path, sys.argv[1:]))
