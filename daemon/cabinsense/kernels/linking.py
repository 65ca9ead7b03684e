"""From an ELF object file to one block of code and constants that runs at any page's address.

The kernels call no library and have no variables, so this is all the linking that they need. A system linker cannot be
assumed, least of all one for another processor. The formulas are those of the x86-64 and AArch64 ELF ABIs.
"""

import io
from typing import Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

# The types of relocation, by their numbers in the ABIs.
_X86_RELATIVE = (2, 4)  # R_X86_64_PC32 and PLT32
_ARM_BRANCH = (282, 283)  # R_AARCH64_JUMP26 and CALL26
_ARM_PAGE = 275  # R_AARCH64_ADR_PREL_PG_HI21, for the instruction ADRP
# R_AARCH64_ADD_ABS_LO12_NC and LDST8 to LDST128, each with the number of bits by which its instruction scales.
_ARM_WITHIN_PAGE = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}


def _field(relocation: int, target: int, place: int) -> int:
    """The bits that make the 32-bit word at `place` refer to `target`."""
    if relocation in _X86_RELATIVE:
        return (target - place) % 2**32
    if relocation in _ARM_BRANCH:
        return (target - place) // 4 % 2**26
    if relocation == _ARM_PAGE:
        high, low = divmod((target // 4096 - place // 4096) % 2**21, 4)
        return low << 29 | high << 5
    if relocation in _ARM_WITHIN_PAGE:
        return target % 4096 >> _ARM_WITHIN_PAGE[relocation] << 10
    raise ValueError(f"the kernels need a relocation that is not supported: {relocation}")


def link(object_file: bytes, padding: int = 0) -> tuple[bytes, dict[str, int]]:
    """The block, and where each exported function starts in it."""
    elf: Any = ELFFile(io.BytesIO(object_file))
    code, starts = bytearray(padding), {}
    for index, section in enumerate(elf.iter_sections()):
        if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and not section["sh_flags"] & SH_FLAGS.SHF_WRITE:
            code += bytes(-len(code) % max(1, section["sh_addralign"]))
            starts[index] = len(code)
            code += section.data()
    symbols = list(elf.get_section_by_name(".symtab").iter_symbols())

    def address(symbol: Any) -> int:
        if symbol["st_shndx"] not in starts:
            raise ValueError(f"a kernel uses {symbol.name}, but kernels can neither allocate nor call a library")
        return int(starts[symbol["st_shndx"]] + symbol["st_value"])

    exported = {symbol.name: address(symbol) for symbol in symbols if symbol["st_info"]["bind"] != "STB_LOCAL"}
    for table in elf.iter_sections("SHT_RELA"):
        for entry in table.iter_relocations():
            target = address(symbols[entry["r_info_sym"]]) + entry["r_addend"]
            place = starts[table["sh_info"]] + entry["r_offset"]
            relocation = entry["r_info_type"]
            # Cortex-A53's erratum 843419: ADRP can go wrong in the last two words of a page.
            if relocation == _ARM_PAGE and place % 4096 >= 4088:
                return link(object_file, padding + 64)
            word = int.from_bytes(code[place : place + 4], "little")
            word |= _field(relocation, target, place)
            code[place : place + 4] = word.to_bytes(4, "little")
    return bytes(code), exported
