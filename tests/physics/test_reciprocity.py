"""Sources and receivers may change places, in rough rock under water and a free surface."""

import numpy as np
import pytest
from helpers import call_in

import seisbench
from seisbench import Case
from seisbench.machine.world import current_world
from seisbench.physics.registry import find_equation

pytestmark = pytest.mark.slow

SHAPE, ALL = (36, 30), ("p", "vx", "vz")
RANGES = {"vp": (2.4, 3), "vs": (1.1, 1.4), "rho": (1.9, 2.3), "qp": (30, 60), "qs": (20, 40)}
RANGES |= {"epsilon": (0.1, 0.2), "delta": (0, 0.1), "gamma": (0, 0.1), "theta": (0, 0.7)}
WATER = {"vp": 1.5, "vs": 0, "rho": 1, "epsilon": 0, "delta": 0, "gamma": 0, "theta": 0}
# On the sea floor, and in the rock. The first source is so near a node that they share points.
NODES = np.array([[133.3, 75.0], [251.0, 182.2]])
SOURCES = np.array([[113.0, 53.0], [247.0, 4.0], [62.5, 141.0]])
CASE = Case(problem="elastic", spacing=10, space_order=4, dtype="float64", autotune="off")
CASE = CASE.replace(tn=240, f0=15, nbl=8, boundary="sponge", free_surface=True, repeats=1)


def earth(problem, water_points=8):
    random, fields = np.random.default_rng(0), {}
    for name in find_equation(problem).needs:
        fields[name] = random.uniform(*RANGES.get(name, (0, 0)), SHAPE)
        if name in WATER:
            fields[name][:, :water_points] = WATER[name]
    return fields


def saved(name, positions):
    path = f"{name}{current_world().rank}.npy"
    np.save(path, positions)
    current_world().barrier()
    return f"{name}0.npy"


def traces_of(case, model, source, receivers):
    case = case.replace(source=[*source], receivers=saved("receivers", receivers), certify=False)
    result = seisbench.simulate(case, model)
    assert result.record.status == "ok", result.record.reason
    return result.traces


def survey_of(case, model, shots, receivers, **given):
    case = case.replace(shots=saved("shots", shots), receivers=saved("receivers", receivers))
    result = seisbench.run_survey(case, model, **given)
    assert result.record.status == "ok", result.record.reason
    return result


def agree(found, expected):
    error = np.max(np.linalg.norm(found - expected, axis=0) / np.linalg.norm(expected, axis=0))
    print(f"they differ by {error:.1e}")
    return error < 1e-6


def test_forces_and_velocities_change_places():
    """The last two places are on and under the ground, beside the sea."""
    model, land = earth("elastic"), earth("elastic", water_points=0)
    for name, values in model.items():
        values[18:] = land[name][18:]
    places = np.array([*NODES, [97.0, 13.0], [244.0, 0.0], [303.0, 7.0]])
    cases = [CASE.replace(source_type=f"force-{axis}", record=ALL) for axis in "xz"]
    shots = [[traces_of(case, model, at, places) for at in places] for case in cases]
    # Its axes are the force's direction and place, the velocity's direction, time, and its place.
    green = np.array([[(each["vx"], each["vz"]) for each in row] for row in shots])
    assert agree(green.transpose(3, 0, 1, 2, 4), green.transpose(3, 2, 4, 0, 1))


def test_pressures_change_places():
    """Between unlike media, each is divided by the bulk modulus where it is heard."""
    model, places = earth("elastic"), np.array([NODES[0], SOURCES[1], [253.0, 196.0]])
    for name, value in {"vp": 2.8, "vs": 1.3, "rho": 2.1}.items():
        model[name][21:31, 15:25] = value
    bulk = np.array([1.5**2, 1.5**2, 2.1 * (2.8**2 - 1.3**2)])
    case = CASE.replace(record=ALL)
    heard = np.stack([traces_of(case, model, at, places)["p"] / bulk for at in places], axis=1)
    assert agree(heard, heard.transpose(0, 2, 1))


def nodes_give_the_direct_gathers(problem, water_points=8, **keys):
    case, model = CASE.replace(problem=problem, **keys), earth(problem, water_points)
    nodes = case.replace(task="model", spread="nodes", ranks_per_shot=current_world().size)
    gathers = survey_of(nodes, model, NODES, SOURCES).traces
    direct = [traces_of(case, model, source, NODES) for source in SOURCES]
    for kind in direct[0] if current_world().is_root else ():
        expected = np.stack([each[kind] for each in direct], axis=-1)
        assert agree(gathers[kind].transpose(1, 0, 2), expected), kind


@pytest.mark.parametrize(
    ("problem", "keys"),
    [
        # Where a tilt enters an absorbing layer, the layer's faint echoes are not reciprocal.
        ("elastic_tti", {"source_type": "force-z", "space_order": 2, "nbl": 0}),
        (
            "viscoacoustic",
            {"record": ALL, "boundary": "cpml", "sample_interval": 4, "space_order": 2},
        ),
        ("viscoacoustic", {"record": ALL, "weights": "fitted", "time_correction": True}),
        ("acoustic", {"boundary": "cpml", "free_surface": False, "space_order": 2}),
    ],
)
def test_a_survey_of_nodes_gives_the_gathers_of_its_true_sources(problem, keys):
    nodes_give_the_direct_gathers(problem, **keys)


def test_nodes_give_the_gathers_of_a_moment_on_two_ranks():
    keys = "water_points=0, record=ALL, moment=(1, -0.4, 0.7)"
    call_in(
        __file__, f"nodes_give_the_direct_gathers('viscoelastic', {keys})", ranks=2, timeout=240
    )


@pytest.mark.parametrize(
    ("problem", "record", "gradients"),
    [("elastic", ALL, ("grad_lam", "grad_mu", "grad_rho")), ("tti", ("p",), ("dm",))],
)
def test_a_survey_of_nodes_gives_the_gradient_of_its_true_sources(problem, record, gradients):
    case = CASE.replace(
        problem=problem, record=record, task="fwi", sample_interval=4, space_order=2
    )
    model, random = earth(problem), np.random.default_rng(1)
    data = {kind: 1e-5 * random.normal(size=(len(NODES), 61, len(SOURCES))) for kind in record}
    by_nodes = survey_of(case.replace(spread="nodes"), model, NODES, SOURCES, observed=data)
    data = {kind: values.T for kind, values in data.items()}
    direct = survey_of(case, model, SOURCES, NODES, observed=data)
    for name in gradients:
        assert agree(by_nodes.fields[name].ravel(), direct.fields[name].ravel()), name
