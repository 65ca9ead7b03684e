import ast
import os
import subprocess
import sys

import pytest
from support import ROOT, SHARED, run_json

from cabinsense_tools.demo import CLIPS


def imports(folder):
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((file.name, prefix + alias.name) for alias in node.names)


def test_imports_point_one_way():
    desk = ("cabinsense_tools", "scipy", "sklearn", "torch", "soundfile")
    outside = ("cabinsense.service", "cabinsense.bundle.reading", "cabinsense.detector", "socket", "asyncio", "pathlib")
    assert [pair for pair in imports("daemon") if pair[1].startswith(desk)] == []
    assert [pair for pair in imports("daemon/cabinsense/pipeline") if pair[1].startswith(outside)] == []
    assert {file for file, name in imports("daemon") if name == "sounddevice"} == {"capture.py"}


def test_help_and_the_clients_load_nothing_heavy():
    program = "import sys, cabinsense_tools.cli, cabinsense; cabinsense.Client, cabinsense.AsyncClient; print(*sys.modules)"
    assert not {"numpy", "numba"} & set(subprocess.check_output([sys.executable, "-c", program], text=True).split())


def test_a_wheel_installed_without_extras_runs_the_demo_and_names_a_missing_extra(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", site := tmp_path / "site", ROOT], check=True)
    extras = ("scipy", "sklearn", "torch", "onnx", "matplotlib", "jinja2")
    (site / "sitecustomize.py").write_text(
        f"import sys\nsys.modules.update(dict.fromkeys({extras}))\n"
        f"sys.path[:] = [path for path in sys.path if not path.startswith({str(ROOT)!r}) or 'site' in path]\n"
    )

    def installed(*arguments):
        command, env = [site / "bin" / "cabinsense", *arguments], os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert "not recognized because a phone was ringing" in installed("demo").stdout
    assert "a siren was sounding" in installed("replay", CLIPS / "siren.opus").stdout
    missing = installed("mix", "sources.csv", "--out", "windows")
    assert (missing.returncode, 'pip install ".[tools]"' in missing.stderr) == (1, True)


@pytest.mark.real_audio
def test_the_benchmark_runs_and_its_classic_peers_compute_our_scores(phone):
    from cabinsense import Detector
    from cabinsense_tools.bench.classic import KaldiAndNumpy, LibrosaAndScikitLearn

    paper, samples = Detector.load("paper"), (phone / 32768).astype("f")
    ours = [event.score for event in paper.detect(samples).events.values()]
    for peer in (KaldiAndNumpy, LibrosaAndScikitLearn):
        assert peer(paper)([samples]) == pytest.approx(ours, abs=0.1)
    parts = [f"--only={part}" for part in ("scoring", "kernels", "latency", "replay", "soak")]
    rows = run_json("bench", CLIPS, "--yamnet", SHARED / "peers" / "yamnet.tflite", "--scale", 0.004, *parts)
    assert sum(row["ratio"] is not None for row in rows) == 11
