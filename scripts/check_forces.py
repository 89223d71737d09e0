"""Hold forces and moments against exact solutions in 3-D, which is too dear for the tests."""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "physics"))

import exact_forces as exact
from test_forces import INTERVAL, agrees, heard, in_a_whole_space, rock


def stokes() -> bool:
    traces, offsets = in_a_whole_space(3, source_type="force-y")
    return bool(agrees(traces, exact.of_a_force(offsets, 1, len(traces), INTERVAL)))


def moment() -> bool:
    tensor = np.array([[1, 0.8, -0.6], [0.8, -0.5, 0.4], [-0.6, 0.4, 0.3]])
    traces, offsets = in_a_whole_space(3, moment=(1, -0.5, 0.3, 0.8, -0.6, 0.4))
    return bool(agrees(traces, exact.of_a_moment(offsets, tensor, len(traces), INTERVAL)))


def lamb() -> bool:
    distances, depths = np.array([101.0, 152, 120]), np.array([0, 0, 60.0])
    source, bearing = np.array([441.0, 452]), np.array([0.8, 0.6])
    receivers = np.c_[source + np.outer(distances, bearing), depths]
    keys = {"source_type": "force-z", "nbl": 0, "free_surface": True, "tn": 270}
    traces = heard(rock(250, 245, 112), 4, (*source, 0), receivers, **keys)
    radial_and_down = exact.of_lambs_problem(distances, depths, 3, len(traces), INTERVAL)
    return bool(agrees(traces, radial_and_down[..., [0, 0, 1]] * [*bearing, 1]))


if __name__ == "__main__":
    passed = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for check in (stokes, moment, lamb):
            print(check.__name__, end=": ")
            passed.append(check())
    sys.exit(not all(passed))
