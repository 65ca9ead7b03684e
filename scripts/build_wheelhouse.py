"""Build a folder from which a head unit installs cabinsense with no network, every file pinned by its hash.

usage: python scripts/build_wheelhouse.py x86_64|aarch64 FOLDER [--python 3.11]
"""

import argparse
import hashlib
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GLIBC_MINOR = 28


def pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def build(machine: str, folder: Path, python: str) -> None:
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    # pip matches these tags exactly, so every glibc up to the floor is named.
    tags = ["manylinux2014", "manylinux1", *(f"manylinux_2_{minor}" for minor in range(5, GLIBC_MINOR + 1))]
    target = [f"--platform={tag}_{machine}" for tag in tags] + [f"--python-version={python}", "--only-binary=:all:"]
    pip("download", *target, "--constraint", ROOT / "constraints.txt", "--dest", folder, *folder.glob("*.whl"))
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
    parser.add_argument("--python", default="3.11")
    options = parser.parse_args()
    if options.folder.exists() and any(options.folder.iterdir()):
        parser.error(f"{options.folder} is not empty")
    build(options.machine, options.folder, options.python)
