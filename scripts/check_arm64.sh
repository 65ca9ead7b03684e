#!/usr/bin/env bash
# Installs the aarch64 wheel folder with no index under qemu, and compares its scores with this machine's.
# usage: scripts/check_arm64.sh WORK_FOLDER      (with qemu-user-static and micromamba, after `make test`)
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(realpath -m "$1")
root=$work/root
sysroot=$root/aarch64-conda-linux-gnu/sysroot
python=${PYTHON:-.venv/bin/python}

if [ ! -d "$root" ]; then
  micromamba create -q -y -p "$root" --platform linux-aarch64 -c conda-forge \
    "python=$(cat .python-version)" libstdcxx sysroot_linux-aarch64=2.28
  # onnxruntime reads this at import, and would otherwise get the host's.
  mkdir -p "$sysroot/proc"
  printf 'processor\t: 0\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd08\n\n' \
    >"$sysroot/proc/cpuinfo"
fi

rm -rf "$work/wheels" "$work/site"
"$python" scripts/build_wheelhouse.py aarch64 "$work/wheels"
arm=(env PYTHONPATH="$work/site" qemu-aarch64-static -cpu cortex-a72 -L "$sysroot" "$root/bin/python")
"${arm[@]}" "$(echo "$root"/lib/python3.*/ensurepip/_bundled/pip-*.whl)/pip" install --quiet --no-compile --target "$work/site" \
  --no-index --find-links "$work/wheels" --require-hashes -r "$work/wheels/requirements.txt"

for model in cabin paper; do
  "${arm[@]}" -m cabinsense serve --no-microphone --model "$model" --socket "$work/socket" &
  trap 'kill $!' EXIT
  "$python" - "$model" "$work/socket" tools/cabinsense_tools/demo_clips/*.opus <<'PYTHON'
import itertools, sys
import numpy as np, soundfile
from cabinsense import Client, Detector

model, socket, *paths = sys.argv[1:]
detector, gaps = Detector.load(model), []
with Client(socket, timeout=300) as client:
    for path, (rate, reference) in itertools.product(paths, ((16_000, None), (22_050, None), (16_000, 1))):
        own = soundfile.read(path, dtype="int16")[0]
        played = own[::-1]
        samples = np.stack([own // 2 + np.roll(played, 800) // 2 if reference else own, played], axis=1)
        client.start_audio(rate, 2, reference_channel=reference)
        for chunk in np.array_split(samples, 200):
            client.send(chunk)
        expected = detector.detect(samples, rate, reference_channel=reference)
        pairs = zip(client.stop().events.values(), expected.events.values(), strict=True)
        gaps += [abs(arm.score - here.score) for arm, here in pairs]
print(f"{model}: {len(gaps)} scores, the largest difference is {np.max(gaps):.1e}")
sys.exit(0 if np.max(gaps) < 1e-2 else 1)
PYTHON
  kill $! && wait $!
  trap - EXIT
done
du -sh "$work/site"
