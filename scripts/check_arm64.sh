#!/usr/bin/env bash
# Installs the aarch64 wheel folder with no index under qemu, and compares its scores with this machine's.
# usage: scripts/check_arm64.sh WORK_FOLDER      (on Debian 12 with qemu-user-static, after `make test`)
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(realpath -m "$1")
root=$work/root

if [ ! -d "$root" ]; then
  mkdir -p "$work"/{lists/partial,debs/partial}
  touch "$work/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::Lists="$work/lists"
    -o Dir::State::status="$work/status" -o Dir::Cache="$work" -o Dir::Cache::archives="$work/debs" -o Debug::NoLocking=1)
  "${apt[@]}" update
  "${apt[@]}" install -y --download-only --no-install-recommends python3.11 python3-pip-whl libstdc++6
  for package in "$work"/debs/*.deb; do dpkg -x "$package" "$root"; done
  # onnxruntime reads this at import, and would otherwise get the host's.
  mkdir -p "$root/proc"
  printf 'processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd08\n\n' \
    >"$root/proc/cpuinfo"
fi

rm -rf "$work/wheels" "$work/site"
.venv/bin/python scripts/build_wheelhouse.py aarch64 "$work/wheels"
arm=(env PYTHONPATH="$work/site" CABINSENSE_CACHE="$work/cache"
  qemu-aarch64-static -cpu cortex-a72 -L "$root" "$root/usr/bin/python3.11")
cabinsense=("${arm[@]}" -c 'from cabinsense_tools.cli import main; main()')
"${arm[@]}" "$(echo "$root"/usr/share/python-wheels/pip-*.whl)/pip" install --quiet --no-compile --target "$work/site" \
  --no-index --find-links "$work/wheels" --require-hashes -r "$work/wheels/requirements.txt"

for model in cabin paper; do
  detect=(detect --json --model "$model" tools/cabinsense_tools/demo_clips/*.opus)
  "${cabinsense[@]}" "${detect[@]}" >"$work/arm.jsonl"
  .venv/bin/cabinsense "${detect[@]}" >"$work/here.jsonl"
  .venv/bin/python - "$model" "$work"/{arm,here}.jsonl <<'PYTHON'
import json, sys
arm, here = ([e["score"] for line in open(path) for e in json.loads(line)["events"].values()] for path in sys.argv[2:])
gap = max(abs(a - b) for a, b in zip(arm, here, strict=True))
print(f"{sys.argv[1]}: {len(arm)} scores, the largest difference is {gap:.1e}")
sys.exit(gap > 1e-2)
PYTHON
done

# The daemon's wait for audio calls the C library, whose structures differ between the two.
"${cabinsense[@]}" serve --no-microphone --socket "$work/socket" &
trap 'kill $!' EXIT
.venv/bin/python - "$work/socket" tools/cabinsense_tools/demo_clips/*.opus <<'PYTHON'
import sys, time
import numpy as np, soundfile
from cabinsense import Client, Detector
detector, gap = Detector.load(), 0.0
with Client(sys.argv[1], timeout=300) as client:
    for path in sys.argv[2:]:
        samples, rate = soundfile.read(path, dtype="int16")
        client.start_audio(rate)
        for chunk in np.split(samples, range(rate // 50, len(samples), rate // 50)):
            client.send(chunk)
            time.sleep(0.005)
        pairs = zip(client.stop().events.values(), detector.detect(samples, rate).events.values(), strict=True)
        gap = max(gap, *(abs(arm.score - here.score) for arm, here in pairs))
print(f"over the socket, the largest difference is {gap:.1e}")
sys.exit(gap > 1e-2)
PYTHON
du -sh "$work/site"
