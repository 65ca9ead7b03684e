"""Build a folder from which a head unit installs cabinsense with no network, every file pinned by its hash.

It holds the daemon, the models and the compiled kernels, but neither the compiler nor the desk tools.

usage: python scripts/build_wheelhouse.py x86_64|aarch64 FOLDER [--python VERSION]
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONSTRAINTS = ROOT / "constraints.txt"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
GLIBC_MINOR = 28
DAEMON_NEEDS = {"click", "numpy", "onnxruntime", "pydantic", "sounddevice", "soxr"}
COMPILER_NEEDS = {"numba", "pydantic", "pyelftools"}


def pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def requirements(names: set[str]) -> list[str]:
    return [line for line in PROJECT["project"]["dependencies"] if re.split(r"[^\w-]", line)[0] in names]


def write_daemon_project(folder: Path, compiler: Path) -> None:
    """The source of the head unit's wheel. It has the kernels of every processor, which take little room."""
    for package in ("daemon/cabinsense", "models/cabinsense_models"):
        shutil.copytree(ROOT / package, folder / Path(package).name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "LICENSE", folder)
    command = [sys.executable, "-B", "-m", "cabinsense.kernels.building", "cabinsense/kernels"]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(compiler)}, check=True)
    shared = ("name", "version", "description", "license", "requires-python")
    settings = {
        "build-system.requires": PROJECT["build-system"]["requires"],
        "build-system.build-backend": PROJECT["build-system"]["build-backend"],
        **{f"project.{key}": PROJECT["project"][key] for key in shared},
        "project.dependencies": requirements(DAEMON_NEEDS),
        "project.scripts.cabinsense": "cabinsense.cli.commands:main",
        "tool.hatch.build.targets.wheel.packages": ["cabinsense", "cabinsense_models"],
    }
    (folder / "pyproject.toml").write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))


def build(machine: str, folder: Path, python: str) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        compiler, project = Path(temporary, "compiler"), Path(temporary, "project")
        pip("install", "--no-compile", "--constraint", CONSTRAINTS, "--target", compiler, *requirements(COMPILER_NEEDS))
        write_daemon_project(project, compiler)
        pip("wheel", "--no-deps", "--wheel-dir", folder, project)
    # pip matches these tags exactly, so every glibc up to the floor is named.
    tags = ["manylinux2014", "manylinux1", *(f"manylinux_2_{minor}" for minor in range(5, GLIBC_MINOR + 1))]
    target = [f"--platform={tag}_{machine}" for tag in tags] + [f"--python-version={python}", "--only-binary=:all:"]
    pip("download", *target, "--constraint", CONSTRAINTS, "--dest", folder, *folder.glob("*.whl"))
    pins = [
        "{}=={} --hash=sha256:{}\n".format(*wheel.name.split("-")[:2], hashlib.sha256(wheel.read_bytes()).hexdigest())
        for wheel in sorted(folder.glob("*.whl"))
    ]
    (folder / "requirements.txt").write_text("".join(pins))
    print(f"pip install --no-index --find-links {folder} --require-hashes -r {folder / 'requirements.txt'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("machine", choices=["x86_64", "aarch64"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", default=(ROOT / ".python-version").read_text().strip())
    options = parser.parse_args()
    if options.folder.exists() and any(options.folder.iterdir()):
        parser.error(f"{options.folder} is not empty")
    build(options.machine, options.folder, options.python)
