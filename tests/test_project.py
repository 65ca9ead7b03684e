import ast
import os
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter

import pytest
from support import ROOT, SHARED, run_json

from cabinsense_tools.demo import CLIPS

# A folder may import from those on earlier lines only. The package's own files count one by one.
DAEMON_LAYERS = [
    {"errors", "result", "settings"},
    {"bundle", "protocol"},
    {"kernels"},
    {"pipeline"},
    {"window"},
    {"detector"},
    {"__init__"},
    {"service"},
    {"cli"},
    {"__main__"},
]
DESK_LAYERS = [
    {"__init__", "progress"},
    {"files", "local_daemon"},
    {"bundles", "mixing", "pages"},
    {"evaluation"},
    {"calibration"},
    {"training", "replay", "demo"},
    {"bench", "sample"},
    {"commands"},
    {"cli"},
]
RANKS = {f"cabinsense.{name}": rank for rank, layer in enumerate(DAEMON_LAYERS) for name in layer}
RANKS |= {f"cabinsense_tools.{name}": 100 + rank for rank, layer in enumerate(DESK_LAYERS) for name in layer}
MODULES = {
    ".".join(file.relative_to(ROOT / top).with_suffix("").parts): file
    for top in ("daemon", "tools")
    for file in (ROOT / top).rglob("*.py")
}


@cache
def imports(module):
    """The modules that it imports anywhere, in functions and for type checking too."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in MODULES else node.module for name in names}
    return {f"{name}.__init__" if f"{name}.__init__" in MODULES else name for name in found}


def importers(*prefixes, within="cabinsense."):
    """The modules under `within` that import anything with one of these prefixes."""
    modules = (module for module in MODULES if module.startswith(within))
    return {module for module in modules if any(name.startswith(prefixes) for name in imports(module))}


def folder(module):
    return ".".join(module.split(".")[:2])


def test_no_modules_import_each_other_in_a_circle():
    assert set(MODULES) <= set(TopologicalSorter({module: imports(module) for module in MODULES}).static_order())


def test_imports_between_folders_point_downwards():
    assert {folder(module) for module in MODULES} <= set(RANKS), "give each new folder its layer"
    pairs = [(module, name) for module in MODULES for name in imports(module) if name in MODULES]
    assert [(a, b) for a, b in pairs if folder(a) != folder(b) and RANKS[folder(a)] <= RANKS[folder(b)]] == []


def test_libraries_stay_where_they_belong():
    outside = ("cabinsense.bundle.reading", "cabinsense.protocol", "socket", "asyncio", "pathlib")
    assert importers("scipy", "sklearn", "torch", "soundfile", "tqdm") == set()
    assert importers(*outside, within="cabinsense.pipeline.") == set()
    assert importers("sounddevice") == {"cabinsense.service.microphone.capture"}
    assert {folder(module) for module in importers("numba", "llvmlite")} == {"cabinsense.kernels"}


def test_kernels_take_in_nothing_that_could_change_without_their_being_rebuilt():
    used = {name for module in MODULES if folder(module) == "cabinsense.kernels" for name in imports(module)}
    outside = {name for name in used if name in MODULES and folder(name) != "cabinsense.kernels"}
    assert outside == {"cabinsense.errors", "cabinsense.bundle.manifest"}  # for the Python around the kernels


def test_help_and_the_clients_load_nothing_heavy():
    program = "import sys, cabinsense_tools.cli; from cabinsense import AsyncClient, Client; print(*sys.modules)"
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
