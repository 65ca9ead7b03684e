"""Compiling every kernel ahead of time: `python -m cabinsense.kernels.building FOLDER [PROCESSOR...]`

It is a process of its own, so that the compiler's memory is given back. numba only translates the kernels to LLVM's
IR, which at that stage suits every 64-bit processor; llvmlite then optimises it for each.
"""

import os

os.environ["NUMBA_OPT"] = "0"  # read at import; optimised IR would suit this processor only

import gc
import pkgutil
import re
import sys
from importlib import import_module
from pathlib import Path

import llvmlite.binding as llvm

from cabinsense.kernels.compiling import KERNELS, Kernel
from cabinsense.kernels.entry_points import entry_point
from cabinsense.kernels.linking import link
from cabinsense.kernels.machine_code import PROCESSORS, save


def translate(kernels: list[Kernel]) -> str:
    """One module of IR, which exports each kernel under its name and nothing else."""
    module = llvm.parse_assembly("")
    for kernel in kernels:
        entry = entry_point(kernel)
        part = llvm.parse_assembly(entry.inspect_llvm())
        for value in [*part.functions, *part.global_variables]:
            if value.name == entry.native_name:
                value.name = kernel.name
            elif not value.is_declaration:
                value.linkage = "internal"
        module.link_in(part)
    # The arrays are not numba's own, so its reference counting falls away once it is inlined.
    source = re.sub(r"\bnoinline\b", "alwaysinline", str(module))
    # A square root is one instruction, but numba asks the C library for it.
    source = source.replace("@sqrtf(", "@llvm.sqrt.f32(").replace("@sqrt(", "@llvm.sqrt.f64(")
    # LLVM would otherwise turn some loops into calls of memset and memcpy.
    return re.sub(r"(?m)^(define .*) \{$", r'\1 "no-builtins" nounwind {', source)


def generate(source: str, processor: str) -> bytes:
    """An object file for one of `PROCESSORS`."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    kind = PROCESSORS[processor]
    triple = f"{kind.machine}-unknown-linux-gnu"
    target = llvm.Target.from_triple(triple)
    machine = target.create_target_machine(kind.llvm_name, kind.llvm_features, opt=3, reloc="pic", codemodel="small")
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = triple, str(machine.target_data)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def build(folder: Path, processors: list[str]) -> None:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
    source = translate(KERNELS)
    for processor in processors:
        save(folder, processor, *link(generate(source, processor)))


if __name__ == "__main__":
    gc.set_threshold(100_000)  # numba makes so many objects that frequent collections slow it down
    build(Path(sys.argv[1]), sys.argv[2:] or list(PROCESSORS))
