"""The linker on small programs. The expected words are the instructions' encodings in ARM's manual."""

import llvmlite.binding as llvm
import numpy as np
import pytest

from cabinsense.kernels.linking import link


def arm64_object(source):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(reloc="pic", codemodel="small")
    return machine.emit_object(llvm.parse_assembly(source))


def reader(filler_bytes, words_before=0):
    """A function that loads 16 bytes from behind a filler, and starts after some unused words."""
    return arm64_object(f"""
        @filler = internal constant [{filler_bytes} x i8] zeroinitializer, section ".rodata"
        @value = internal constant <4 x i32> <i32 11, i32 22, i32 33, i32 44>, section ".rodata", align 16
        define <4 x i32> @read() nounwind prefix [{words_before} x i32] zeroinitializer {{
            %value = load volatile <4 x i32>, ptr @value
            ret <4 x i32> %value
        }}""")


@pytest.mark.parametrize(("filler_bytes", "words_before"), [(16, 0), (5000, 0), (30_000, 2000), (16, 1022), (16, 1023)])
def test_an_arm64_load_finds_its_constant(filler_bytes, words_before):
    code, offsets = link(reader(filler_bytes, words_before))
    start = offsets["read"]
    adrp, ldr = np.frombuffer(code, "<u4", 2, start).tolist()
    assert (adrp & 0x9F000000, ldr & 0xFFC00000) == (0x90000000, 0x3DC00000)
    pages = (adrp >> 5 & 0x7FFFF) * 4 + (adrp >> 29 & 3)
    address = (start // 4096 + pages) * 4096 + (ldr >> 10 & 0xFFF) * 16
    assert np.frombuffer(code, "<i4", 4, address).tolist() == [11, 22, 33, 44]
    assert start % 4096 < 4088  # where a Cortex-A53 may get ADRP wrong


def test_an_arm64_call_finds_a_function_in_another_section():
    code, offsets = link(
        arm64_object("""
            define internal i32 @seven() nounwind noinline { ret i32 7 }
            define i32 @f() nounwind section ".text.other" {
                %y = tail call i32 @seven()
                ret i32 %y
            }""")
    )
    words = np.frombuffer(code, "<u4").tolist()
    assert (offsets, words[0], words[2]) == ({"f": 8}, 0x528000E0, 0x17FFFFFE)  # mov w0, #7; and b -8


def test_a_call_into_a_library_is_named():
    source = """
        declare double @sin(double)
        define double @f(double %x) nounwind {
            %y = call double @sin(double %x)
            ret double %y
        }"""
    with pytest.raises(ValueError, match="a kernel uses sin"):
        link(arm64_object(source))
