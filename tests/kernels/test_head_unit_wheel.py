import json
import runpy
import subprocess
import sys
from importlib.metadata import Distribution, packages_distributions

from support import ROOT, same_scores, scores

SCRIPT = runpy.run_path(str(ROOT / "scripts" / "build_wheelhouse.py"))


def test_the_head_units_wheel_runs_with_only_the_libraries_that_it_asks_for(tmp_path, cabin, phone):
    project, site = tmp_path / "project", tmp_path / "site"
    SCRIPT["write_daemon_project"](project, compiler=tmp_path / "already installed")
    SCRIPT["pip"]("install", "--no-deps", "--no-build-isolation", "--target", site, project)
    asked = Distribution.at(next(site.glob("*.dist-info"))).requires
    assert len(asked) == len(SCRIPT["DAEMON_NEEDS"])
    others = set(SCRIPT["PROJECT"]["project"]["dependencies"]) - set(asked)
    unwanted = {line.split(">")[0] for line in others} | {"llvmlite"}
    absent = [module for module, names in packages_distributions().items() if unwanted & set(names)]
    assert {"numba", "llvmlite", "av", "tqdm"} <= set(absent)
    (site / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({absent}))")

    def installed(*command, **options):
        return subprocess.check_output(command, env={"PYTHONPATH": str(site)}, cwd=tmp_path, **options)

    assert str(site) in installed(site / "bin" / "cabinsense", "warmup", text=True)
    program = (
        "import sys, numpy, cabinsense, cabinsense.service.server;"
        "print(cabinsense.Detector.load().detect(numpy.frombuffer(sys.stdin.buffer.read(), 'h')).model_dump_json())"
    )
    result = json.loads(installed(sys.executable, "-c", program, input=phone.tobytes()))
    assert scores(result) == same_scores(cabin.detect(phone))
