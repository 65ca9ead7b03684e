import numpy as np
import pytest
import soundfile
from llreval.quick_eval import tarnon_2_eer_cllr_mincllr
from support import clip, run, run_json

from cabinsense_tools.evaluation import metrics

KEY = {
    "m1": "music",
    "m2": "music",
    "p 1": "phone",
    "p2": "phone",
    "n1": "no_event",
    "s1": "siren",
    "two": "music+phone",
}
YES = {"music": {"m1", "p 1", "s1"}, "phone": {"p 1", "p2", "n1", "two"}, "no_event": {"n1"}, "siren": {"s1", "m1"}}


@pytest.fixture
def files(tmp_path):
    def write(key=KEY, edit=lambda lines: lines):
        (tmp_path / "key.csv").write_text(
            "path,events\n" + "".join(f"{path},{events}\n" for path, events in key.items())
        )
        lines = [
            f"Test {target.upper()} Closed-Set {path} {'t 1' if path in yes else 'f -1'}"
            for target, yes in YES.items()
            for path in key
        ]
        (tmp_path / "trials").write_text("\n".join(edit(lines)))
        return tmp_path / "trials", tmp_path / "key.csv"

    return write


def test_a_case_worked_out_on_paper(files):
    # music: ½·½ missed + ½·mean(½, 0) = 0.375; phone: ½·mean(0, 1) = 0.25; no_event: 0; siren: ½·mean(½, 0, 0)
    (summary,) = run_json("score", *files())
    costs = {name: target["cost"] for name, target in summary["targets"].items()}
    assert costs == pytest.approx({"music": 0.375, "phone": 0.25, "no_event": 0, "siren": 1 / 12})
    assert (summary["cavg"], summary["windows"]) == (pytest.approx(0.625 / 3), 6)
    assert summary["targets"]["music"]["pairwise"] == {"phone": 0.5, "no_event": 0.25}
    # music: 2·0.1·½ + 3·0.9·¼; phone: 3·0.9·½
    (summary,) = run_json("score", *files(), "--prior", 0.1, "--miss-cost", 2, "--false-alarm-cost", 3)
    assert summary["cavg"] == pytest.approx((0.775 + 1.35) / 3)


def test_the_papers_table_4_averages_to_its_figure():
    table = [
        [np.nan, 0.1180, 0.0456, 0.0131, 0.0227, 0.0078],
        [0.1035, np.nan, 0.0535, 0.0210, 0.0091, 0.0139],
        [0.0408, 0.0663, np.nan, 0.0107, 0.0304, 0.0078],
        [0.0328, 0.0509, 0.0499, np.nan, 0.0309, 0.0112],
        [0.0198, 0.0443, 0.0442, 0.0117, np.nan, 0.0092],
        [0.0212, 0.0466, 0.0431, 0.0204, 0.0340, np.nan],
    ]
    task = metrics.Task.of(["coughing", "laughing", "talking", "music", "no_event", "phone"])
    assert task.costs(np.array(table)) == pytest.approx([0.0436, 0.0652, 0.0472, 0.0154, 0.0254, 0.0100], abs=1e-4)
    assert round(float(task.cavg(np.array(table))), 4) == 0.0345


@pytest.mark.parametrize(("distance", "decimals"), [(0, 6), (2, 6), (2, 0), (30, 6)])
def test_eer_and_cllr_agree_with_llreval(distance, decimals):
    is_target = np.arange(900) < 200
    scores = (np.random.default_rng(0).normal(size=900) + distance * (is_target - 0.4)).round(decimals)
    eer, min_cllr = metrics.best_calibrated(scores, is_target)
    expected = tarnon_2_eer_cllr_mincllr(scores[is_target], scores[~is_target])
    assert (eer, metrics.cllr(scores, is_target), min_cllr) == pytest.approx(expected, abs=1e-5)


def test_the_interval_widens_when_errors_cluster_in_speakers():
    classes, wrong = np.arange(400) % 2, np.arange(400) < 80
    decisions, task = np.eye(2, dtype=bool)[classes ^ wrong], metrics.Task.of(["a", "b"])
    alone, clustered = (
        metrics.cavg_interval(task, metrics.count_answers(classes, decisions, groups), metrics.OperatingPoint())
        for groups in (np.arange(400), np.arange(400) // 40)
    )
    assert alone == pytest.approx((0.16, 0.24), abs=0.006)  # 0.2 ± 1.96·√(0.2·0.8 / 400)
    assert clustered[0] < 0.05 < 0.35 < clustered[1]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda lines: lines[1:], "missing trials: music for m1"),
        (lambda lines: lines[7:], "missing trials: all for music"),
        (lambda lines: [*lines, lines[2]], "doubled trials: music for p 1 (line 29)"),
        (lambda lines: [*lines, "t music open-set ghost T 1"], "the key lacks: ghost (line 29)"),
        (lambda lines: ["t music closed-set m1 T nan"], 'line 1: the score "nan"'),
        (lambda lines: ["music m1 1"], "line 1: a trial must read"),
        (lambda lines: [lines[0].replace("Closed", "open"), *lines[1:]], "mixes closed-set (line 2) and open-set"),
    ],
)
def test_faulty_trials_are_named_and_not_scored(files, edit, cause):
    outcome = run("score", *files(edit=edit), status=1)
    assert (cause in outcome.stderr, outcome.stdout) == (True, "")


def test_a_target_without_windows_is_named(files):
    outcome = run("score", *files({path: events for path, events in KEY.items() if events != "siren"}))
    assert "no windows of them alone: siren" in outcome.stderr
    assert "Cavg 0.2083" in outcome.stdout


def test_evaluate_blind_and_score_agree_and_a_known_speaker_is_named(tmp_path, cabin):
    (audio := tmp_path / "audio").mkdir()
    rows = ["path,events,speaker,road"]
    for number, event in enumerate(["phone", "talking", "no_event"] * 2):
        soundfile.write(audio / f"{number}.wav", clip(event), 16000)
        rows.append(f"{number}.wav,{event},{cabin.bundle.manifest.speakers[0] if number else 'new'},<b>{number // 3}")
    (key := audio / "key.csv").write_text("\n".join(rows))
    ours, paper = run_json(
        "evaluate", key, "--model", "cabin", "--model", "paper", "--by", "Road", "--out", tmp_path / "a"
    )
    assert (
        f"trained on these speakers, which flatters its figures: {cabin.bundle.manifest.speakers[0]}"
        in ours["warnings"][0]
    )
    assert [part["cavg"] for part in ours["splits"]["road"].values()] == [ours["cavg"]] * 2
    page = (tmp_path / "a" / "report.html").read_text()
    assert ("data:image/svg+xml" in page, "<h2>paper" in page, "<b>" in page) == (True, True, False)
    run("evaluate", audio, "--model", "paper", "--out", tmp_path / "blind")
    assert run_json("score", tmp_path / "blind" / "paper.trials", key)[0]["targets"] == paper["targets"]


@pytest.mark.parametrize("outsider", ["dog", "talking"])
def test_open_set_trials_are_scored_by_lre07s_formula(tmp_path, outsider):
    labels = {"m": "music", "p": "phone", "n": "no_event", "x": outsider, "y": "horn"}
    (key := tmp_path / "key.csv").write_text("path,events\n" + "".join(f"{p},{e}\n" for p, e in labels.items()))

    def score(*accepted):
        lines = [
            f"test {target} open_set {path} {'T 1' if label == target or path in accepted else 'F -1'}\n"
            for target in ("music", "phone", "no_event")
            for path, label in labels.items()
        ]
        (tmp_path / "trials").write_text("".join(lines))
        return run_json("score", tmp_path / "trials", key)[0]

    # Out-of-set windows have the prior 0.2, and each other target (1 − 0.5 − 0.2) / 2.
    assert score("x", "y")["cavg"] == score("x", "y")["min_cavg"] == pytest.approx(0.2)
    summary = score("x", "m")
    costs = {name: target["cost"] for name, target in summary["targets"].items()}
    assert costs == pytest.approx({"music": 0.1, "phone": 0.25, "no_event": 0.25})
    assert (summary["windows"], summary["warnings"]) == (5, [])


def test_the_configuration_changes_what_drivers_hear_but_not_cavg(tmp_path):
    rows = ["path,events,cause"]
    for event, cause in (("phone", "phone"), ("no_event", "none"), ("fone", "phone")):
        soundfile.write(tmp_path / f"{event}.wav", clip("no_event" if cause == "none" else "phone"), 16000)
        rows.append(f"{event}.wav,{event},{cause}")
    (key := tmp_path / "key.csv").write_text("\n".join(rows))
    (config := tmp_path / "car.toml").write_text("[events.phone]\nenabled = false\n")
    (plain,) = run_json("evaluate", key)
    (without_phone,) = run_json("evaluate", key, "--config", config)
    assert plain["field"]["named"] == {"value": 1, "windows": 1}
    assert without_phone["field"]["named"] == {"value": 0, "windows": 1}
    assert plain["targets"] == without_phone["targets"]
    assert "true \\ first cause" in run("evaluate", key, "--by", "cause").stdout
