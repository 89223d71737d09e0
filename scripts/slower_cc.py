#!/usr/bin/env python3
"""gcc, but the time loop that it builds wastes a share of its time: a slowdown of a known size.

Give this file to `--compiler`, and the share as `--cflags=-DWASTED=0.1`.
"""

import os
import sys
from pathlib import Path

# After each entry of the time loop, and after each time tile, it spins before it reads the clock.
SPIN = """
static double dawdled(double since)
{
  const double end = since + (now() - since) / (1 - WASTED);
  while (now() < end) {}
  return now();
}
"""
EDITS = {
    "enum kind {": SPIN + "enum kind {",
    "const double t = now(); s->timer": "const double t = dawdled(lap); s->timer",
    "const double wall = now() - start;": "const double wall = dawdled(start) - start;",
}

if __name__ == "__main__":
    file = Path("kernel.c")
    if file.exists() and "void take_tiles(" in (source := file.read_text()):
        for old, new in EDITS.items():
            assert source.count(old) == 1, old
            source = source.replace(old, new)
        file.write_text(source)
    os.execvp("gcc", ["gcc", *sys.argv[1:]])
