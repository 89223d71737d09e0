#!/usr/bin/env python3
"""Whether a shot's time and a rank's memory stay the same in a model of ten times the area.

The same shots are migrated in the same windows of two 3-D models, turn about, each launch in a
new process. The exit status is 1 if either figure grows by 10% or more. It takes about a minute.

Usage: python scripts/check_windows.py [--rounds N]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

SIDES, DEPTH, SPACING = (160, 506), 60, 20.0
MOST_GROWTH = 0.1
SURVEY = (
    "survey -P acoustic -so 4 --task rtm --steps 100 --snapshot-every 4 --boundary sponge -n 10 "
    "--max-offset 300 --aperture 200 --shots shots.npy -a off --threads 1 --no-certify --json"
)


def write_model(path: Path, side: int) -> None:
    """Dipping layers, of which the small model is a corner.

    It goes a plane at a time, since a child's peak memory starts at its parent's.
    """
    y, z = np.ogrid[:side, :DEPTH]
    header = {"descr": "<f4", "fortran_order": False, "shape": (side, side, DEPTH)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for x in range(side):
            file.write((2.5 + 0.5 * np.sin((z + 0.2 * x + 0.1 * y) / 3)).astype("<f4").data)


def launch(folder: Path, side: int) -> tuple[float, int, list[int]]:
    """The median shot's seconds, the peak bytes of the whole process, and the window."""
    words = [sys.executable, "-m", "seisbench", *SURVEY.split(), "--field", f"vp={side}.npy"]
    with tempfile.TemporaryFile("w+") as said:
        child = subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, stderr=said)
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            said.seek(0)
            sys.exit(said.read())
    (record,) = json.loads(output)
    # The system's figure covers storing the image, and the record's all that came before the shots.
    peak = max(1024 * usage.ru_maxrss, record["metrics"]["peak_memory_bytes"])
    return statistics.median(record["survey"]["shots_s"]), peak, record["survey"]["window"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=4)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as name:
        folder, places = Path(name), SPACING * np.array([50, 80, 110])
        np.save(folder / "shots.npy", [(x, y, SPACING) for x in places for y in places[::2]])
        for side in SIDES:
            write_model(folder / f"{side}.npy", side)
        launch(folder, SIDES[0])  # it compiles
        launches = {side: [] for side in SIDES}
        for number in range(rounds):
            for side in SIDES[:: -1 if number % 2 else 1]:
                launches[side].append(launch(folder, side))
    medians = []
    for side, found in launches.items():
        seconds, peaks, windows = zip(*found, strict=True)
        medians.append((statistics.median(seconds), statistics.median(peaks)))
        print(
            f"{side} x {side} x {DEPTH}, windows of {windows[0]}: {medians[-1][0]:.3f} s a shot "
            f"({min(seconds):.3f} to {max(seconds):.3f}), {medians[-1][1] / 1e6:.1f} MB"
        )
    time, memory = np.divide(medians[1], medians[0]) - 1
    print(f"a shot's time grew by {time:.1%}, and the rank's memory by {memory:.1%}")
    return int(max(time, memory) >= MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
