"""The time to a 2% answer: with fitted weights and time correction, without, and by Devito.

`seisbench accuracy` finds each way's cheapest set-up, and those are then timed turn about.
The Marmousi cases need vp_marmousi_bi, from the repository devitocodes/data.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

WAYS = {
    "searched": "",
    "plain": "--weights taylor --no-time-correction",
    "plain4": "--weights taylor -to 4",
    "Devito": "--variant reference",
    "Devito4": "--variant reference -to 4",
}
SHOT = "-t 2700 --f0 10 --receivers 241 --source 1200 15"
SPACING, SHAPE = 7.5, (801, 401)
CASES = ("smoothed", "elastic", "tti", "marmousi")


def model_of(case: str, marmousi: Path | None) -> tuple[str, dict[str, np.ndarray]]:
    """The problem and its fields, 6 km long and 3 km deep."""
    if case in ("smoothed", "marmousi"):
        if not marmousi:
            sys.exit(f"the case {case} needs --marmousi FILE")
        vp = np.fromfile(marmousi, "<f4").reshape(1601, 401).astype(float)
        if case == "smoothed":
            vp = gaussian_filter(vp, 100 / SPACING, mode="nearest")
        return "acoustic", {"vp": vp[400:1201]}
    x, z = SPACING / 1e3 * np.indices(SHAPE)
    vp = 1.8 + 0.7 * z + 0.4 * np.exp(-((x - 3.5) ** 2 + (z - 1) ** 2) / 0.3)
    if case == "elastic":
        return case, {"vp": vp, "vs": vp / 1.8, "rho": 1.74 * vp**0.25}
    deep = 1 - np.exp(-((z / 1.5) ** 4))  # The source must lie in elliptic rock.
    tilt = 0.5 * np.sin(x / 2) * deep
    return case, {"vp": vp, "epsilon": 0.05 + 0.15 * deep, "delta": 0.05 + 0 * z, "theta": tilt}


def seisbench(line: str, folder: str) -> list[dict]:
    command = [sys.executable, "-m", "seisbench", *shlex.split(line), "--json"]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def seconds(flags: str, folder: str) -> float:
    """The steps and the making of the traces, without compiling."""
    (record,) = seisbench(f"run {flags} --repeats 15", folder)
    return record["metrics"]["total_s"] + record["phases_s"].get("traces", 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, metavar="|".join(CASES))
    parser.add_argument("--marmousi", type=Path, metavar="FILE")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=["searched", "plain"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--flags", default="-so 8 -so 12 -so 16", help="More for accuracy.")
    asked = parser.parse_args()
    for case in asked.cases:
        problem, fields = model_of(case, asked.marmousi)
        with tempfile.TemporaryDirectory() as folder:
            study = f"accuracy -P {problem} -s {SPACING} {SHOT} --error 0.02 {asked.flags}"
            for name, values in fields.items():
                np.save(Path(folder, name), values)
                study += f" --field {name}={name}.npy"
            rows = {way: seisbench(f"{study} {WAYS[way]}", folder) for way in asked.ways}
            best = {way: next(row for row in each if row["cheapest"]) for way, each in rows.items()}
            rounds = [
                {way: seconds(row["flags"], folder) for way, row in best.items()}
                for _ in range(asked.rounds)
            ]
        for way, row in best.items():
            ratios = sorted(each[way] / each[asked.ways[0]] for each in rounds)
            print(
                f"{case}, {way}: order {row['space_order']}, {row['weights']}, {row['dtype']}, "
                f"{row['spacing']:g} m, {row['dt']:g} ms, error {row['error']:.2%}, "
                f"{1e3 * statistics.median(each[way] for each in rounds):.0f} ms, "
                f"{statistics.median(ratios):.2f} times ({ratios[0]:.2f} to {ratios[-1]:.2f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
