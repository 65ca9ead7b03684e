import ctypes
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import same_scores, scores

from cabinsense import Detector
from cabinsense.kernels import machine_code
from cabinsense.kernels.levels import scale_and_measure
from cabinsense.kernels.machine_code import PROCESSORS, MachineCodeError, usable_processors

SCORE = """
import ctypes
pythons_own = set(open("/proc/self/maps"))  # libffi takes a page of writable code where that is allowed
import json, sys, numpy, cabinsense
from cabinsense.kernels import machine_code
machine_code.usable_processors = lambda: [sys.argv[1]]
samples = numpy.frombuffer(sys.stdin.buffer.read(), "h")
results = {name: cabinsense.Detector.load(name).detect(samples).model_dump() for name in ("cabin", "paper")}
maps = list(set(open("/proc/self/maps")) - pythons_own)
print(json.dumps({"results": results, "modules": list(sys.modules), "maps": maps}))
"""


def deny_writable_code():
    """PR_SET_MDWE, as systemd sets it. Kernels before 6.3 ignore this."""
    ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0)))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernels")
    subprocess.run([sys.executable, "-m", "cabinsense.kernels.building", folder, *PROCESSORS], check=True)
    return folder


def score_in_another_process(cache, processor, samples, **options):
    env = os.environ | {"CABINSENSE_CACHE": str(cache)}
    command = [sys.executable, "-c", SCORE, processor]
    process = json.loads(subprocess.check_output(command, input=samples.tobytes(), env=env, **options))
    for name, result in process["results"].items():
        assert scores(result) == same_scores(Detector.load(name).detect(samples))
    assert not {"numba", "llvmlite"} & set(process["modules"])
    return process


@pytest.mark.parametrize("processor", usable_processors())
def test_each_processors_code_gives_the_same_scores_without_a_compiler(built, processor, phone):
    before = {file: file.stat().st_mtime_ns for file in built.iterdir()}
    process = score_in_another_process(built, processor, phone, preexec_fn=deny_writable_code)
    assert {file: file.stat().st_mtime_ns for file in built.iterdir()} == before
    # What systemd's MemoryDenyWriteExecute allows: code comes from named files, and is never writable.
    executable = [fields for fields in map(str.split, process["maps"]) if "x" in fields[1]]
    assert [fields for fields in executable if "w" in fields[1] or len(fields) < 6] == []
    assert any(fields[5].startswith(f"{built}/{processor}") for fields in executable)


def test_damaged_code_is_rebuilt_in_a_process_of_its_own(built, tmp_path, phone):
    processor = usable_processors()[0]
    (good,) = built.glob(f"{processor}-*")
    (tmp_path / good.name).write_bytes(good.read_bytes()[:4096])
    score_in_another_process(tmp_path, processor, phone)
    assert [(file.name, file.stat().st_size > 4096) for file in tmp_path.iterdir()] == [(good.name, True)]


def for_another_processor(file):
    shutil.copy(next(other for other in file.parent.glob("*.kernels") if other != file), file)


def change_a_constant(file):
    source = file.with_name("spectrum.py")
    source.write_text(source.read_text().replace("ENERGY_FLOOR = 1e-10", "ENERGY_FLOOR = 1e-9"))
    machine_code._file_name.cache_clear()


@pytest.mark.parametrize(
    "spoil",
    [
        Path.unlink,
        lambda file: file.write_bytes(b""),
        lambda file: os.truncate(file, 4096),
        lambda file: file.write_bytes(bytes(64) + file.read_bytes()[64:]),
        for_another_processor,
        change_a_constant,
    ],
)
def test_a_head_unit_refuses_missing_damaged_foreign_or_stale_code(built, tmp_path, monkeypatch, request, spoil):
    shutil.copytree(machine_code.SHIPPED, tmp_path, dirs_exist_ok=True)
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    monkeypatch.setattr(machine_code, "SHIPPED", tmp_path)
    monkeypatch.setitem(sys.modules, "numba", None)
    request.addfinalizer(machine_code._file_name.cache_clear)
    load_afresh = machine_code.load.__wrapped__
    spoil(load_afresh().path)
    with pytest.raises(MachineCodeError, match="install cabinsense again"):
        load_afresh()


def test_a_desk_with_nowhere_to_write_compiles_in_memory_and_says_so():
    program = (
        "import numpy as np; from cabinsense.kernels.levels import scale_and_measure;"
        "scale_and_measure(np.ones(20, 'f'), 0.5, out := np.zeros(4)); print(out.tolist())"
    )
    env = os.environ | {"CABINSENSE_CACHE": "/dev/null/cache"}
    process = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert (process.stdout, "set CABINSENSE_CACHE" in process.stderr) == ("[0.5, 0.5, 5.0, 0.0]\n", True)


@pytest.mark.parametrize(
    "samples",
    [
        np.ones(32),
        np.ones(32, ">f4"),
        np.ones(32, np.int32),
        np.ones((2, 16), np.float32),
        np.ones(64, np.float32)[::2],
        [1.0] * 32,
        None,
    ],
)
def test_a_kernel_refuses_the_wrong_array(samples):
    with pytest.raises(TypeError, match="scale_and_measure takes"):
        scale_and_measure(samples, 1.0, np.zeros(4))


def test_a_kernel_takes_any_number_but_nothing_else():
    samples, out = np.full(20, 0.125, np.float32), np.zeros(4)
    for scale in (2, np.float32(2), 2.0):
        scale_and_measure(samples, scale, out)
    assert out.tolist() == [1, 1, 20, 20]
    for arguments in ((samples, "2", out), (samples, 2.0), (samples, 2.0, out, out)):
        with pytest.raises(TypeError):
            scale_and_measure(*arguments)
