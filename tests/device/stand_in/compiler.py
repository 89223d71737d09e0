"""`compiler.py VENDOR FOLDER FLAGS` is the stand-in's NVRTC and hipRTC.

It turns FOLDER/kernel.c into FOLDER/image, a library for the host. The vendor's own compiler sees
the text first. So the log has its errors, registers and spills, and a card's tiles are chosen.
"""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

PRELUDE = Path(__file__).with_name("prelude.h")
# A misaligned access traps, as on a card. Cells are read through pointers of several types.
HOST_FLAGS = [
    *("-std=c++17", "-O1", "-w", "-shared", "-fPIC", "-nostdlib", "-fvisibility=hidden"),
    *("-fno-exceptions", "-fno-strict-aliasing"),
    *("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"),
    *(("-mfma", "-mf16c") if platform.machine() == "x86_64" else ()),
]

STRING = r'"(?:[^"\\]|\\.)*"'
ASM = re.compile(r"\b(?:asm|__asm__)\s*(?:volatile|__volatile__)?\s*(?=\()")
KERNEL = re.compile(r'extern "C"([^;{]*?\bglobal\b[^;{]*?)\bvoid\s+(\w+)\s*\(')
BOUNDS = re.compile(r"launch_bounds|amdgpu_flat_work_group_size")
SHARED = r"__attribute__\(\(shared\)\)"
POOL = re.compile(rf"extern\s+{SHARED}\s+(\w+)\s+(\w+)\[\];")
EXPORTED = 'extern "C" __attribute__((visibility("default"))) const stand_in::Kernel'


def bracketed(text, start):
    """What lies between the first parenthesis from `start` and its partner, and where that ends."""
    depth, start = 0, text.index("(", start)
    for token in re.compile(rf"{STRING}|[()]").finditer(text, start):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if not depth:
            return text[start + 1 : token.start()], token.end()
    raise ValueError("a parenthesis is not closed")


def as_calls(statement):
    """The inside of an `asm`, as calls of the prelude's functions, which lacks an unknown one."""
    template = re.match(rf"(?:\s*{STRING})+", statement)
    operands, end = [], template.end()
    while constraint := re.compile(rf"{STRING}\s*(?=\()").search(statement, end):
        operand, end = bracketed(statement, constraint.end())
        operands.append(f"({operand})")
    ptx = re.sub(r"\\[nt]", " ", "".join(part[1:-1] for part in re.findall(STRING, template[0])))
    calls = []
    for name, rest in re.findall(r"([^\s;]+)([^;]*)", ptx):
        listed = re.sub(r"%(\d+)", lambda n: operands[int(n[1])], re.sub(r"[][{}]", "", rest))
        calls.append(f"ptx::{re.sub(r'[.:]+', '_', name)}({listed})")
    return ", ".join(calls) or "(void)0"


def without_asm(text):
    while found := ASM.search(text):
        statement, end = bracketed(text, found.end())
        calls = as_calls(statement)
        lines_lost = "\n" * (statement.count("\n") - calls.count("\n"))
        text = f"{text[: found.start()]}({calls}){lines_lost}{text[end:]}"
    return text


def with_shared_memory(text):
    """One block runs at a time, so a static variable serves them all."""
    for kind, name in set(POOL.findall(text)):
        text = re.sub(rf"\b{name}\b", f"(({kind} *)stand_in::block->pool)", POOL.sub("", text))
    return re.sub(SHARED, 'static __attribute__((section("shared_memory")))', text)


def with_entries(text):
    entries = []
    for attributes, name in KERNEL.findall(text):
        most_threads = "1024"
        if bounds := BOUNDS.search(attributes):
            numbers = bracketed(attributes, bounds.end())[0].split(",")
            most_threads = numbers[0 if bounds[0] == "launch_bounds" else -1]
        entry = f"stand_in::Entry<{name}>::of({most_threads})"
        entries.append(f"{EXPORTED} stand_in_kernel_{name} = {entry};")
    return "\n".join([KERNEL.sub(r"static void \2(", text), *entries])


def run(*words, text=None):
    """Its messages go to the log. If it fails, so does this program."""
    done = subprocess.run(words, input=text, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(1)
    return done.stdout


def compile_for_nvidia(source, flags):
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.read_bytes(), source.name.encode(), 0, [], [])
    (failure,) = nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    print(log.rstrip(b"\0").decode(errors="replace"), flush=True)
    if failure:
        sys.exit(1)


def compile_for_amd(clang, source, flags):
    """hipRTC is clang too."""
    no_rocm = ("--offload-device-only", "-nogpulib", "-nogpuinc")
    run(clang, "-x", "hip", *no_rocm, *flags, "-S", source, "-o", "-")


def main(vendor, folder, *flags):
    source = Path(folder, "kernel.c")
    if vendor == "cuda":
        compile_for_nvidia(source, flags)
        capability = re.search(r"--gpu-architecture=sm_(\d+)", " ".join(flags))[1]
        host, language = "g++", f"-D__CUDA_ARCH__={capability}0"
    else:
        # Only clang has the vectors of the HIP text.
        host, language = shutil.which("clang-19") or "clang", "-D__HIP__"
        compile_for_amd(host, source, flags)
    macros = [flag for flag in flags if flag.startswith(("-D", "-U"))]
    # Macros are expanded first, so that only the branches which are taken need be understood.
    text = run(host, "-x", "c++", "-E", "-w", language, *macros, "-include", PRELUDE, source)
    text = with_entries(with_shared_memory(without_asm(text)))
    run(host, "-x", "c++", *HOST_FLAGS, "-", "-o", Path(folder, "image"), text=text)


if __name__ == "__main__":
    main(*sys.argv[1:])
