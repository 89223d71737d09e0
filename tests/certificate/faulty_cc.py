"""A compiler that plants faults in what it compiles, each of which a variable turns on at run time.

So one library serves every fault and every place. FAULTY_RANK is the rank that has the fault.
"""

import os
import re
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
    "    struct box b;\n": (
        "    static stage_function *first; first = first ? first : update;\n"
        '    if (n == planted(update == first ? "SKIP_BLOCK" : "SKIP_LATER_BLOCK")) continue;\n'
        "    static int calls; calls += n == 0;\n"
        '    if (n == planted("SKIP_EVERY_OTHER_STEP") && calls % 4 == 1) continue;\n'
        "    struct box b;\n"
    ),
    # What arrives for the low face along x, or for the high one.
    "  const long nx = p->size[0],": (
        '  if (!packing && (p->start >= HALO * SX) == planted("DROP_FACE")) return;\n'
        "  const long nx = p->size[0],"
    ),
    # What the source feeds, or what receivers read, is one point further down.
    "  EACH_ROW_AT_ONCE\n": (
        '  to += planted("MOVE_SOURCE") > 0 && rows <= 8;\n'
        '  from += planted("MOVE_RECEIVERS") > 0 && rows > 8;\n'
        "  EACH_ROW_AT_ONCE\n"
    ),
    # The first stage leaves a block alone while a wavefield is zero at one of its points.
    "    for (int x = b.lo[0]; x < b.hi[0]; x += inner[0])\n": (
        '    if (planted("SKIP_QUIET") > 0 && update == first && ORIGIN(QUIET)[b.lo[0] * (long)SX'
        " + b.lo[1] * SY + NZ / 2] == 0) continue;\n"
        "    for (int x = b.lo[0]; x < b.hi[0]; x += inner[0])\n"
    ),
}


def edited(source):
    for old, new in EDITS.items():
        assert old in source, old
        source = source.replace(old, new)
    # Each weight in turn, numbered from the smallest, is 0.1% too large.
    weights = sorted({*re.findall(r"\d\.\d+e-\d\df", source)}, key=lambda text: float(text[:-1]))
    for number, text in enumerate(weights):
        source = source.replace(text, f"(wrong == {number} ? 1.001f * {text} : {text})")
    # The damping of the bottom face is 1% too large.
    at_the_bottom = r"(\g<0> * (damped && z > NZ / 2 ? 1.01f : 1.0f))"
    source = re.sub(r"AT\(p_(damping|loss)_z, z\)", at_the_bottom, source)
    source = source.replace("QUIET)[", re.search(r"ARRAY_a?w_\w+", source)[0] + ")[")
    # The kept values of the block that starts here along both x and y are not computed.
    not_kept = "if (b.lo[0] == unkept && b.lo[1] == unkept) continue; "
    source = re.sub(r"AT\(kept_0_p0, z\) = ", not_kept + r"\g<0>", source)
    source = source.replace(
        "_block(const struct run *run, const struct box b) {",
        "_block(const struct run *run, const struct box b) {"
        ' const long wrong = planted("WEIGHT"), damped = planted("DAMPING") > 0,'
        ' unkept = planted("SKIP_KEPT");',
    )
    return SWITCHES + source


if __name__ == "__main__":
    kernel = Path("kernel.c")
    if kernel.exists() and "for_each_block" in kernel.read_text():
        kernel.write_text(edited(kernel.read_text()))
    os.execvp("gcc", ["gcc", *sys.argv[1:]])
