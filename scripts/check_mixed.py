#!/usr/bin/env python3
"""How far a survey's gathers, RTM image and FWI gradient under --dtype mixed are from float64's.

Each problem runs at each frequency, at the default step and at a fraction of it. Both precisions
migrate float64's gather through the same smoothed model. The exit status is 1 if a gather is off by
more than 1% in L2, or an image or a gradient by more than 2%.

Usage: python scripts/check_mixed.py 'KEYS OF A CASE, AS YAML' [options]
The survey has one shot, unless the keys give more.
"""

import argparse
import itertools
import sys

import numpy as np
import yaml

import seisbench
from seisbench.measure.precision import IMAGE_LIMIT, TRACE_LIMIT
from seisbench.physics.registry import BUILT_IN, find_equation
from seisbench.planning.plan import plan_case

LIMITS = {"model": TRACE_LIMIT, "rtm": IMAGE_LIMIT, "fwi": IMAGE_LIMIT}
UNCHECKED = {"shots": 1, "autotune": "off", "certify": False, "scheme": "physical"}


def error(found: dict[str, np.ndarray], expected: dict[str, np.ndarray]) -> float:
    """That of the worst kind of trace, or the worst parameter."""
    return max(
        float(np.linalg.norm(found[name] - values) / np.linalg.norm(values))
        for name, values in expected.items()
        if not name.endswith("positions") and name not in ("vp", "wavefield") and values.any()
    )


def errors(case: seisbench.Case, tasks: list[str], imaging: dict, strength: float) -> list[float]:
    """`imaging` has the keys that modelling lacks. `strength` multiplies the Ricker wavelet."""
    times = case.dt * np.arange(round(4e3 / case.f0 / case.dt))
    phase = (np.pi * (case.f0 / 1e3 * times - 1.5)) ** 2
    wavelet = np.c_[times, strength * (1 - 2 * phase) * np.exp(-phase)]

    def solved(dtype: str, task: str, observed: dict | None) -> dict[str, np.ndarray]:
        own = case.replace(dtype=dtype, task=task, **(imaging if observed else {}))
        result = seisbench.run_survey(own, wavelet=wavelet, observed=observed)
        return result.fields if observed else result.traces

    gather = solved("float64", "model", None)
    return [
        error(solved("mixed", task, None), gather)
        if task == "model"
        else error(solved("mixed", task, gather), solved("float64", task, gather))
        for task in tasks
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", type=yaml.safe_load)
    parser.add_argument("-P", nargs="+", default=list(BUILT_IN), dest="problems")
    parser.add_argument("--f0", nargs="+", type=float, default=[4, 10])
    parser.add_argument("--divide-step", nargs="+", type=int, default=[1, 3])
    parser.add_argument("--strength", nargs="+", type=float, default=[1])
    parser.add_argument("--tasks", nargs="+", choices=LIMITS, default=list(LIMITS))
    parser.add_argument(
        "--imaging",
        type=yaml.safe_load,
        default={},
        help="keys for rtm and fwi, such as '{snapshot_every: 4}'; smooth is 100 by default",
    )
    asked, holds = parser.parse_args(), True
    print("| Problem | Hz | Step, ms | Wavelet |", " | ".join(asked.tasks), "|")
    for problem in asked.problems:
        case = seisbench.Case.from_mapping({**UNCHECKED, **asked.case, "problem": problem})
        if case.field:
            needs = find_equation(problem).needs
            case = case.replace(field={n: path for n, path in case.field.items() if n in needs})
        usual = plan_case(case.replace(task="model")).dt
        for f0, divisor, strength in itertools.product(asked.f0, asked.divide_step, asked.strength):
            own = case.replace(f0=f0, dt=usual / divisor)
            found = errors(own, asked.tasks, {"smooth": 100, **asked.imaging}, strength)
            cells = " | ".join(f"{each:.2%}" for each in found)
            print(f"| {problem} | {f0:g} | {own.dt:.3g} | {strength:g} | {cells} |", flush=True)
            holds &= all(each <= LIMITS[t] for each, t in zip(found, asked.tasks, strict=True))
    return int(not holds)


if __name__ == "__main__":
    sys.exit(main())
