"""Time `seisbench show` over many stored runs: 1,000 must take under 3 s, and time grow linearly.

Usage: python scripts/time_show.py RESULTS [COUNT ...]

The runs in RESULTS, a result file or folder, are copied under new ids until there are enough.
"""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from seisbench.record import Record, new_id
from seisbench.results.store import Run, load, open_output

REPEATS = 3


def fill(folder: Path, originals: list[Record], count: int, a_file: int) -> None:
    copies = (run.model_copy(update={"id": new_id()}) for run in itertools.cycle(originals))
    for _ in range(count // a_file):
        open_output(folder).add_all(map(Run, itertools.islice(copies, a_file)))


def show_seconds(folder: Path, count: int) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "seisbench", "show", folder]
    table = subprocess.run(command, check=True, capture_output=True).stdout
    seconds = time.perf_counter() - start
    if table.count(b"\n") < count:
        sys.exit("show left runs out")
    return seconds


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    originals = load(sys.argv[1])
    for count in map(int, sys.argv[2:] or (1000, 10_000)):
        for layout, a_file in (("in one file", count), ("in a file each", 1)):
            with tempfile.TemporaryDirectory() as scratch:
                fill(Path(scratch), originals, count, a_file)
                times = [show_seconds(Path(scratch), count) for _ in range(REPEATS)]
            print(f"{count:>7,} runs {layout:<15} {statistics.median(times):6.2f} s", flush=True)


if __name__ == "__main__":
    main()
