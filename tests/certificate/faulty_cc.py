"""A compiler that plants faults in what it compiles, each of which a variable turns on at run time.

So one library serves every fault and every place. FAULTY_RANK is the rank that has the fault.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

SWITCHES = """
char *getenv(const char *);
long atol(const char *);
static inline long planted(const char *fault)
{
  const char *value = getenv(fault), *rank = getenv("PMI_RANK"), *faulty = getenv("FAULTY_RANK");
  return value && (!faulty || atol(faulty) == atol(rank)) ? atol(value) : -1;
}
"""

EDITS = {
    # The block of this number, in the first stage, in the others, or at one call in four.
    "    const struct box block = next_block(&outer, run->patches, queues);\n": (
        "    const struct box block = next_block(&outer, run->patches, queues), b = block;\n"
        "    static stage_function *first; first = first ? first : update;\n"
        '    if (n == planted(update == first ? "SKIP_BLOCK" : "SKIP_LATER_BLOCK")) continue;\n'
        "    static int calls; calls += n == 0;\n"
        '    if (n == planted("SKIP_EVERY_OTHER_STEP") && calls % 4 == 1) continue;\n'
        # The first stage leaves a block alone while a wavefield is zero at one of its points.
        '    if (planted("SKIP_QUIET") > 0 && update == first && ORIGIN(wave, QUIET)['
        "b.lo[0] * (long)SX + b.lo[1] * SY + NZ / 2] == 0) continue;\n"
    ),
    # In a time tile, the phase of this number leaves out the last plane of one block.
    "    update_inner_blocks(run, update, box);\n": (
        "    struct box b = box;\n"
        '    b.hi[0] -= run->phase == planted("SKIP_PHASE") && b.lo[0] <= 20 && 20 < b.hi[0];\n'
        "    update_inner_blocks(run, update, b);\n"
    ),
    # What arrives for the low face along x, or for the high one.
    "  const long nx = p->size[0],": (
        '  if (!packing && (p->start >= HALO * SX) == planted("DROP_FACE")) return;\n'
        "  const long nx = p->size[0],"
    ),
}

PORT_EDITS = {
    # In a time tile, receivers are read one point further down.
    "void sample_box(const struct port *m, void *grid, void *trace, struct box b)\n{\n": (
        "void sample_box(const struct port *m, void *grid, void *trace, struct box b)\n{\n"
        '  grid = (wave *)grid + (planted("MOVE_TILED_RECEIVERS") > 0 && m->points > 8);\n'
    ),
    # What the source feeds, or what receivers read, is one point further down.
    "#pragma omp parallel if (m->points": (
        '  grid = (wave *)grid + (planted(m->points > 8 ? "MOVE_RECEIVERS" : "MOVE_SOURCE") > 0);\n'
        "#pragma omp parallel if (m->points"
    ),
}


def replaced(source, edits):
    for old, new in edits.items():
        assert old in source, old
        source = source.replace(old, new)
    return source


def edited(source):
    source = replaced(source, EDITS)
    # Each weight in turn, numbered from the smallest, is 0.1% too large. Forms of a stage that the
    # macros leave out have other weights, which no run would meet.
    macros = [word for word in sys.argv if word.startswith(("-D", "-m"))]
    live = subprocess.check_output(["gcc", "-E", *macros, "kernel.c"], text=True)
    weights = sorted({*re.findall(r"\d\.\d+e-\d\df", live)}, key=lambda text: float(text[:-1]))
    for number, text in enumerate(weights):
        source = source.replace(text, f"(wrong == {number} ? 1.001f * {text} : {text})")
    # The damping of the bottom face is 1% too large.
    at_the_bottom = r"(\g<0> * (damped && z > NZ / 2 ? 1.01f : 1.0f))"
    source = re.sub(r"AT\(p_(damping|loss)_z \+ z\)", at_the_bottom, source)
    source = source.replace("QUIET)[", re.search(r"ARRAY_a?w_\w+", source)[0] + ")[")
    # The kept values of the block that starts here along both x and y are not computed.
    is_kept = "if (b.lo[0] != unkept || b.lo[1] != unkept) "
    source = re.sub(r"EACH_PLANE AT\(kept_(0|flux\d)_planes", is_kept + r"\g<0>", source)
    switches = 'wrong = planted("WEIGHT"), damped = planted("DAMPING") > 0'
    source = re.sub(
        r"\nROWS\(\w+\) \{", rf'\g<0> const long {switches}, unkept = planted("SKIP_KEPT");', source
    )
    return SWITCHES + source


if __name__ == "__main__":
    kernel = Path("kernel.c")
    if kernel.exists() and "for_each_block" in kernel.read_text():
        kernel.write_text(edited(kernel.read_text()))
    elif kernel.exists() and "void sample_box(" in kernel.read_text():
        kernel.write_text(SWITCHES + replaced(kernel.read_text(), PORT_EDITS))
    os.execvp("gcc", ["gcc", *sys.argv[1:]])
