"""Prints this process's peak bytes in stored surveys of 10 and of 100 shots, by task."""

import json
import re
from pathlib import Path

import seisbench
from seisbench.results import layout

CASE = seisbench.Case(problem="acoustic", shape=(300, 200), space_order=4, dtype="float64")
CASE = CASE.replace(dt=2, steps=78, receivers=1000, autotune="off", certify=False)


def peak_bytes(task, shots):
    """A survey clears the kernel's mark before its shots, so compiling does not count."""
    seisbench.run(CASE.replace(task=task, shots=shots), "results")
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


if __name__ == "__main__":
    layout._POINTS_A_SLAB = 2**19  # so that ten shots already fill what is stored at once
    tasks = ("rtm", "model")
    print(json.dumps({task: [peak_bytes(task, shots) for shots in (10, 100)] for task in tasks}))
