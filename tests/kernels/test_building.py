import subprocess
import sys

NEW_KERNEL = """
import math, pathlib, sys
from cabinsense.kernels import building, compiling, machine_code
from cabinsense.kernels.arrays import Annotated, NDArray, np

def norm(spectra: Annotated[NDArray[np.complex64], 2], row: int) -> float:
    energy = 0.0
    for value in spectra[row]:
        energy += math.sqrt(value.real**2 + value.imag**2) ** 2
    return math.sqrt(energy)

compiling.KERNELS.append(kernel := compiling.Kernel(norm))
source = building.translate([kernel])
for processor in machine_code.PROCESSORS:
    machine_code.save(pathlib.Path(sys.argv[1]), processor, *building.link(building.generate(source, processor)))
machine_code.SHIPPED = pathlib.Path(sys.argv[1])
print(kernel(np.array([[1, 1], [3 + 4j, 12j]], np.complex64), 1), machine_code.load().path.parent)
"""


def test_a_new_kernel_needs_only_its_annotations_and_builds_for_every_processor(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", NEW_KERNEL, tmp_path], text=True)
    assert output.split() == ["13.0", str(tmp_path)]
