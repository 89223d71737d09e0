import math

import numpy as np
import pytest
import sympy
from checkpoint_schedules import Forward, MultistageCheckpointSchedule
from hypothesis import given, settings
from hypothesis import strategies as st

from seisbench import Case
from seisbench.earth.noise import noise
from seisbench.errors import InputError
from seisbench.machine.launch_env import launcher_rank, launcher_size
from seisbench.physics.weights import centred_weights, staggered_weights
from seisbench.planning.checkpoints import Checkpointing, divide
from seisbench.planning.decomposition import owned_box, topologies
from seisbench.planning.environment import with_environment
from seisbench.planning.layout import Layout
from seisbench.planning.plan import plan_case

seeded = settings(derandomize=True, deadline=None, max_examples=60)


@pytest.mark.parametrize("order", range(2, 17, 2))
def test_weights_are_fornbergs(order):
    half = order // 2
    points = range(-half, half + 1)
    centred = sympy.finite_diff_weights(1, points, 0)[1][-1]
    staggered = sympy.finite_diff_weights(1, points[1:], sympy.Rational(1, 2))[1][-1]
    assert centred_weights(order) == pytest.approx([float(w) for w in centred[half + 1 :]])
    assert staggered_weights(order) == pytest.approx([float(w) for w in staggered[half:]])


@seeded
@given(st.integers(1, 500), st.integers(1, 12))
def test_the_axis_is_split_as_numpy_and_devito_split_it(size, parts):
    spans = [list(owned_box((size,), (parts,), (place,))[0]) for place in range(parts)]
    assert spans == [list(piece) for piece in np.array_split(np.arange(size), parts)]


@pytest.mark.parametrize(
    ("ranks", "ndim", "expected"),
    [(2, 3, (2, 1, 1)), (4, 3, (2, 2, 1)), (6, 2, (3, 2)), (1024, 3, (16, 8, 8))],
)
def test_the_default_topology_is_even_and_spares_the_depth_axis(ranks, ndim, expected):
    assert topologies(ranks, ndim)[0] == expected


@pytest.mark.parametrize(
    ("ranks", "keys", "expected"),
    [
        (8, {}, (4, 2, 1)),
        (512, {}, (8, 8, 8)),
        (8, {"shape": (50, 50, 50)}, (2, 2, 2)),
        (8, {"topology": (0, 0, 0)}, (2, 2, 2)),
        (8, {"variant": "reference"}, (2, 2, 2)),
        (8, {"device": "emulated"}, (2, 2, 2)),
    ],
)
def test_the_tuned_variant_keeps_rows_whole_while_halos_stay_small(ranks, keys, expected):
    case = Case(**{"problem": "tti", "shape": (256, 256, 256), "space_order": 8, **keys})
    assert plan_case(case, ranks).topology == expected


def test_a_thin_axis_is_left_unsplit():
    case = Case(problem="acoustic", shape=(6, 200), nbl=0, space_order=8)
    assert plan_case(case, ranks=4).topology == (1, 4)


@seeded
@given(st.lists(st.integers(3, 600), min_size=2, max_size=3), st.integers(1, 15))
def test_rows_are_whole_cache_lines_and_hold_their_halos(shape, halo):
    layout = Layout(tuple(shape), halo, 4)
    assert layout.allocated[-1] % 16 == 0
    assert all(a >= n + 2 * halo for a, n in zip(layout.allocated, shape, strict=True))


@pytest.mark.parametrize(("chunks", "checkpoints"), [(2, 1), (10, 3), (57, 4), (200, 9)])
def test_the_predicted_recomputation_is_the_schedules(chunks, checkpoints):
    schedule = MultistageCheckpointSchedule(chunks, checkpoints, 0)
    steps = sum(action.n1 - action.n0 for action in schedule if isinstance(action, Forward))
    assert Checkpointing(chunks, 1, checkpoints).recompute_factor == pytest.approx(steps / chunks)


@seeded
@given(st.integers(1, 3000), st.integers(0, 400), st.integers(1, 15), st.integers(1, 9))
def test_a_gradient_keeps_to_its_budget(steps, extra, state, memos):
    spare = state + memos + extra
    division = divide(steps, spare, state, memos)
    assert division.arrays(state, memos) <= spare
    assert (division.checkpoints == 0) == (spare >= steps * memos)


def test_too_little_memory_is_refused_with_an_amount_that_is_enough():
    case = Case(problem="elastic", operator="jacobian_adjoint", memory="1MB")
    with pytest.raises(InputError, match="at least") as refusal:
        plan_case(case)
    enough = str(refusal.value).split()[-1]
    assert plan_case(case.replace(memory=enough)).checkpointing.checkpoints == 1


def test_the_step_respects_a_fast_light_rock():
    vp, rho = np.full((2, 9, 9), [[[3.0]], [[2.6]]])
    vp[:, 5:], rho[:, 5:] = 4.5, 2.1
    np.save("vp.npy", vp)
    np.save("rho.npy", rho)
    plan = plan_case(Case(problem="elastic", field={"vp": "vp.npy", "rho": "rho.npy"}))
    assert plan.dt <= 20 / (4.5 * math.sqrt(2))  # the Courant limit at order 2


def test_noise_depends_only_on_position():
    whole = noise("seed", (range(-3, 40), range(50)))
    assert np.array_equal(noise("seed", (range(7, 9), range(20, 30))), whole[10:12, 20:30])
    assert abs(whole.mean() - 0.5) < 0.03
    assert abs(np.corrcoef(whole[1:].ravel(), whole[:-1].ravel())[0, 1]) < 0.1


@pytest.mark.parametrize(
    ("environment", "key", "value"),
    [
        ({"DEVITO_MPI": "diag2"}, "mpi_mode", "diag2"),
        ({"DEVITO_MPI": "1"}, "mpi_mode", None),
        ({"DEVITO_LANGUAGE": "C", "OMP_NUM_THREADS": "8"}, "threads", 1),
        ({"DEVITO_LANGUAGE": "openmp", "OMP_NUM_THREADS": "4,1"}, "threads", 4),
        ({"DEVITO_PLATFORM": "nvidiaX"}, "device", "gpu"),
        ({"DEVITO_ARCH": "clang"}, "compiler", "clang"),
    ],
)
def test_devitos_variables_fill_what_is_open(environment, key, value):
    assert getattr(with_environment(Case(problem="tti"), environment), key) == value


@pytest.mark.parametrize(
    ("axes", "topology"),
    [("x", (12, 1, 1)), ("y", (1, 12, 1)), ("Z", (1, 1, 12)), ("xy", (4, 3, 1))],
)
def test_devitos_topology_names_the_axes_to_split(axes, topology):
    case = with_environment(Case(problem="acoustic"), {"DEVITO_TOPOLOGY": axes})
    assert plan_case(case, ranks=12).topology == topology
    flat = plan_case(case.replace(shape=(90, 90)), ranks=2)
    assert flat.topology == (2, 1) and f"DEVITO_TOPOLOGY={axes.lower()}" in flat.warnings[0]


def test_a_topology_that_cannot_be_had_is_refused():
    with pytest.raises(InputError, match="DEVITO_TOPOLOGY is 'xz'; give one of x, y, z, xy"):
        with_environment(Case(problem="acoustic"), {"DEVITO_TOPOLOGY": "xz"})
    with pytest.raises(InputError, match="0 3 1 is for a multiple of 3 ranks, not 8"):
        plan_case(Case(problem="acoustic", topology=(0, 3, 1)), ranks=8)


def test_a_flag_beats_the_environment():
    assert with_environment(Case(problem="tti", threads=3), {"OMP_NUM_THREADS": "x"}).threads == 3


def test_open_mpi_inside_a_slurm_step_is_believed():
    inside = {
        "PMI_SIZE": "1",
        "PMI_RANK": "0",
        "OMPI_COMM_WORLD_SIZE": "4",
        "OMPI_COMM_WORLD_RANK": "3",
    }
    assert (launcher_size(inside), launcher_rank(inside)) == (4, 3)
