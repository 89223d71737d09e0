"""Forces, moments and geophones against exact solutions, with nothing fitted or scaled.

scripts/check_forces.py does the same in 3-D.
"""

import exact_forces as exact
import numpy as np
import pytest
from exact_waves import shot, worst

INTERVAL, ALLOWED = 4, 0.02
OFFSETS = np.array([[141, 33, 62], [-74, 55, 128], [97, -81, -113]], float)
WATER = {"vp": 1.5, "vs": 0.0, "rho": 1.0}


def heard(model, spacing, source, receivers, pressure=False, **keys):
    """The traces as (sample, receiver, component)."""
    record = ["p"] * pressure + ["vx", *["vy"] * (len(source) - 2), "vz"]
    keys = {"space_order": 4, "boundary": "sponge", "tn": 320, "record": record, **keys}
    traces = shot("elastic", model, spacing, source, receivers, sample_interval=INTERVAL, **keys)
    assert list(traces) == record
    return np.stack(list(traces.values()), axis=-1)


def rock(*shape):
    return {name: np.full(shape, value) for name, value in exact.ROCK.items()}


def in_a_whole_space(ndim, **keys):
    """No echo is back before the traces end."""
    offsets = OFFSETS if ndim == 3 else OFFSETS[:, ::2]
    source = np.array([569.0, 558.0, 561.0][:ndim])
    traces = heard(
        rock(*[95] * ndim), 12, source.tolist(), source + offsets, nbl=0, dt=1.25, **keys
    )
    return traces, offsets


def agrees(traces, expected):
    error = worst(traces.reshape(len(traces), -1), expected.reshape(len(traces), -1))
    print(f"the worst trace is {error:.2%} off")
    return error < ALLOWED


def test_a_force_gives_stokes_solution():
    traces, offsets = in_a_whole_space(2, source_type="force-z")
    assert agrees(traces, exact.of_a_force(offsets, 1, len(traces), INTERVAL))


@pytest.mark.slow
def test_a_moment_gives_the_derivative_of_stokes_solution():
    traces, offsets = in_a_whole_space(2, moment=(1, -0.5, 0.8))
    tensor = np.array([[1, 0.8], [0.8, -0.5]])
    assert agrees(traces, exact.of_a_moment(offsets, tensor, len(traces), INTERVAL))


@pytest.mark.slow
def test_a_force_on_the_surface_solves_lambs_problem():
    """The grid has 50 points to a Rayleigh wave's length at the peak frequency."""
    distances, depths = np.array([151.0, 302, 200, 200]), np.array([0, 0, 2, 100.0])
    receivers, keys = np.c_[451 + distances, depths], {"nbl": 0, "free_surface": True, "tn": 380}
    traces = heard(rock(380, 200), 3, (451, 0), receivers, source_type="force-z", **keys)
    assert agrees(traces, exact.of_lambs_problem(distances, depths, 2, len(traces), INTERVAL))


@pytest.mark.slow
def test_a_node_on_the_sea_floor_has_the_waters_pressure_and_the_rocks_motion():
    model, floor, distances = rock(440, 330), 120.5 * 2.5, np.array([61.0, 152.0])
    for name, value in WATER.items():
        model[name][:, :121] = value
    receivers = np.c_[501 + distances, [floor] * 2]
    traces = heard(model, 2.5, (501, floor - 52), receivers, pressure=True, nbl=0)
    assert agrees(traces, exact.on_a_sea_floor(WATER, 52, distances, len(traces), INTERVAL))
