"""Source arrays, the names and signs of traces, and what is refused."""

from pathlib import Path

import numpy as np
import pytest
from exact_waves import shot, worst
from helpers import cli

import seisbench
from seisbench import Case
from seisbench.checks.verify.derivatives import dot_tested
from seisbench.checks.verify.solver import open_solver
from seisbench.earth.acquisition import ricker
from seisbench.errors import SeisbenchError
from seisbench.machine.world import World
from seisbench.planning.plan import plan_case
from seisbench.planning.survey import define_survey

GUNS = "gun,dx,dz,weight,delay (ms)\nA,-13,0,1,0\nB,21.5,4,0.5,3.3\nC,0,-6,-0.7,8\n"
RECEIVERS = [[52, 31], [283, 170]]
PLAN = Case(problem="elastic", shape=(30, 30), scheme="physical")


@pytest.fixture(autouse=True)
def guns():
    Path("guns.csv").write_text(GUNS)


def test_an_array_is_the_sum_of_its_delayed_elements():
    model, times = {"vp": np.random.default_rng(0).uniform(2, 2.5, (36, 30))}, np.arange(-50.0, 400)

    def heard(source, delay=0, **keys):
        wavelet = np.c_[times + delay, ricker(times, 10)]
        keys |= {"space_order": 2, "boundary": "sponge", "nbl": 8, "f0": 10, "record": "p"}
        return shot("acoustic", model, 10, source, RECEIVERS, wavelet, **keys)["p"]

    parts = heard((137, 90)) + 0.5 * heard((171.5, 94), 3.3) - 0.7 * heard((150, 84), 8)
    assert worst(heard((150, 90), source_array="guns.csv", certify=True), parts) < 1e-3


@pytest.mark.slow
def test_p_is_the_usual_trace_of_a_fluid_and_pushes_it_outwards():
    model = {
        name: np.full((60, 60), value) for name, value in {"vp": 1.5, "rho": 1, "qp": 1e3}.items()
    }
    keys = {"space_order": 2, "boundary": "sponge", "nbl": 0, "f0": 20, "tn": 230}
    usual, named = (
        shot("viscoacoustic", model, 10, (300, 300), [[300, 500]], record=record, **keys)
        for record in (None, ["vz", "p"])
    )
    assert worst(named["p"], usual["rec"]) < 1e-5
    # Far from its source, a wave's pressure is its velocity times the impedance.
    assert worst(1.5 * named["vz"], named["p"]) < 0.2


@pytest.mark.slow
def test_dot_tests_hold_with_an_array_of_forces_and_every_component():
    case = PLAN.replace(source_type="force-x", record="p,vx,vz", source_array="guns.csv", nbl=6)
    case = case.replace(free_surface=True, boundary="sponge", dtype="float64", autotune="off")
    with open_solver(World()) as solver:
        for operator in ("adjoint", "jacobian_adjoint"):
            plan = solver.plan(case.replace(operator=operator, source=(207, 9), steps=60))
            assert dot_tested(plan, solver).error < 1e-10


def test_a_moment_in_3d_lists_its_shear_components_last():
    case = PLAN.replace(shape=(9, 9, 9), moment=(1, 2, 3, 4, 5, 6), dt=1)
    fed = {tap.field: -tap.scale for tap in plan_case(case).equation.source()}
    assert fed == {"tau_xx": 1, "tau_yy": 2, "tau_zz": 3, "tau_xy": 4, "tau_xz": 5, "tau_yz": 6}


def test_the_flags_are_stored_as_they_are_spelt():
    case = Case(problem="elastic", source_type="Force_Z", record=["vz", "p", "vz"])
    assert (case.source_type, case.record) == ("force-z", ("p", "vz"))
    lines = cli("run -P elastic -d 30 30 --moment -1 1 0.5 --record vz --record p --dry-run --json")
    assert '"moment": [-1.0, 1.0, 0.5]'.replace(" ", "") in "".join(lines.stdout.split())


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"problem": "acoustic", "source_type": "force-z"}, "cannot be a force"),
        ({"problem": "viscoacoustic", "moment": (1, 1, 0)}, "cannot be a moment"),
        ({"problem": "tti", "record": ("p", "vz")}, "records p, and not vz"),
        ({"source_type": "force-y"}, "give force-z"),
        ({"record": "vy"}, "give vz"),
        ({"moment": (1, 1, 1, 0, 0, 0)}, "give xx zz xz"),
        ({"moment": (1, 1, 0), "source_type": "force-x"}, "drop one"),
        ({"record": "p", "variant": "reference", "scheme": None}, "drop --record"),
        ({"source_array": "guns.csv", "source": (5, 100)}, "outside the model"),
        ({"source_array": "guns.csv", "source": (99, 6), "free_surface": True}, "on the free surf"),
        (
            {"problem": "viscoacoustic", "source_type": "force-x"}
            | {"source": (99, 0), "free_surface": True},
            "such a force vanishes",
        ),
    ],
)
def test_what_a_problem_lacks_is_refused(keys, words):
    with pytest.raises(SeisbenchError, match=words):
        plan_case(PLAN.replace(**keys))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"scheme": "devito"}, "only in the physical scheme"),
        ({"source_array": "guns.csv"}, "takes no --source-array"),
        ({"model": "marine", "moment": (0, 0, 1), "space_order": 4}, "shear moment"),
        ({"free_surface": True, "receiver_depth": 0, "model": "marine"}, "rec1 vanishes"),
        ({"problem": "own.py"}, "need not be reciprocal"),
    ],
)
def test_nodes_are_refused_where_reciprocity_may_not_hold(keys, words):
    Path("own.py").write_text("from seisbench.physics import tti\nclass Own(tti.TTI): pass\n")
    with pytest.raises(SeisbenchError, match=words):
        define_survey(PLAN.replace(task="model", spread="nodes", **keys))


def test_a_plug_in_with_its_own_source_takes_no_force():
    Path("own.py").write_text(
        "from seisbench.physics import Tap, elastic\n"
        "class Own(elastic.Elastic):\n    def source(self): return [Tap('tau_xx')]\n"
    )
    with pytest.raises(SeisbenchError, match="cannot be a force"):
        plan_case(PLAN.replace(problem="own.py", source_type="force-z"))


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("x,z,wieght\n0,0,1\n5,0,2\n", "wieght"),
        ("0 0 1\n5 0 2\n", "no header"),
        ("x,z,delay (s)\n0,0,0\n5,0,0.004\n", "ms"),
        ("x,z,delay\n0,0,-1\n5,0,2\n", "negative delay"),
        ("x,y,z\n0,3,0\n5,0,2\n", "the grid is 2-D"),
        ("x,z,weight\n0,0,0\n5,0,0\n", "every weight"),
    ],
)
def test_a_doubtful_array_is_refused(table, words):
    Path("guns.csv").write_text(table)
    with pytest.raises(SeisbenchError, match=words):
        seisbench.simulate(PLAN.replace(source_array="guns.csv"))
