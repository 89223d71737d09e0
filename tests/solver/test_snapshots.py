"""Snapshots in memory, from checkpoints and on disk; every K steps; compressed."""

import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest
from helpers import call_in, require_pocl
from numpy_quantiser import quantised

from seisbench import Case
from seisbench.backends.opening import open_backend
from seisbench.compiler.arrays import ArrayRole
from seisbench.machine.toolchain import c_source
from seisbench.machine.world import World, current_world
from seisbench.measure.prepare import prepare
from seisbench.measure.run import Wanted, measure
from seisbench.planning.plan import plan_case
from seisbench.planning.snapshots import compressed_layout
from seisbench.runtime.phases import Phases
from seisbench.runtime.scratch_file import ScratchFile
from seisbench.workloads.build import build_workload, solve

# No count of steps, snapshots or points is a multiple of another, or of the quantiser's blocks.
CASE = Case(
    problem="acoustic",
    operator="jacobian_adjoint",
    shape=(29, 35),
    nbl=4,
    space_order=4,
    dtype="float64",
    model="random",
    dt=1.5,
    steps=203,
    source=(190, 130),
    receivers=5,
    threads=1,
    autotune="off",
    repeats=2,
)
SPARSE = CASE.replace(snapshot_every=4)
ON_DISK = {"snapshots": "disk", "scratch": "scratch"}
PLACES = [{"snapshots": "memory"}, {"snapshots": "checkpoints"}, ON_DISK]


@contextmanager
def workload_of(case):
    plan = plan_case(case)
    with closing(build_workload(plan, open_backend(plan, World()), World(), Phases())) as each:
        yield each


def gradients(case, world=None):
    world = world or World()
    return solve(plan_case(case, world.size), world).fields


def distance(found, expected):
    errors = (np.linalg.norm(found[name] - v) / np.linalg.norm(v) for name, v in expected.items())
    return max(errors)


@pytest.fixture(scope="module")
def every_step():
    """Each step's snapshot, and what it adds to the gradient, from one step at a time."""
    with workload_of(CASE) as workload:
        workload.execute()
        whole = workload.fields()["grad"]
        propagator, own = workload.propagator, workload.propagator.domain.layout.owned
        (memo,), (image,) = map(propagator.graph.arrays_of, (ArrayRole.MEMO, ArrayRole.IMAGE))
        steps, terms = range(CASE.steps), []
        snapshots = [propagator.loops.memo_in_history(memo, n)[own].copy() for n in steps]
        for array in propagator.graph.arrays_of(ArrayRole.ADJOINT):
            propagator.loops.buffer(array).fill(0)
        for step in reversed(steps):
            propagator.loops.memo_in_history(memo, 0)[own] = snapshots[step]
            propagator.loops.buffer(image).fill(0)
            propagator.take_steps("reverse", range(step, step + 1))
            terms.insert(0, -propagator.loops.buffer(image)[own] / CASE.dt**2)
    assert distance({"grad": sum(terms)}, {"grad": whole}) < 1e-12
    return np.array(snapshots), np.array(terms)


@pytest.mark.parametrize(
    ("every", "tile"), [(1, 1), (1, 3), (4, 1), (4, 2), (4, 3), (4, 6), (4, 8)]
)
@pytest.mark.parametrize("place", PLACES, ids=lambda place: place["snapshots"])
def test_the_gradient_is_k_times_every_kth_term(place, every, tile, every_step):
    case = CASE.replace(**place, snapshot_every=every, schedule={"time_tile": tile})
    with workload_of(case) as workload:
        for _ in range(2):
            gradient = workload.execute().gradient
            expected = {"grad": every * every_step[1][::every].sum(axis=0)}
            assert distance(workload.fields(), expected) < 1e-12
    snapshots = gradient.snapshots
    assert (snapshots.place, snapshots.every) == (place["snapshots"], every)
    assert snapshots.raw_bytes == every_step[0][::every].nbytes
    assert (1 < gradient.recompute_factor < 2) == (snapshots.place == "checkpoints")
    assert (gradient.bytes_held > snapshots.raw_bytes) == (snapshots.place == "memory")


def test_every_fourth_step_approximates_them_all(every_step):
    assert distance(gradients(SPARSE), {"grad": every_step[1].sum(axis=0)}) < 0.01


@pytest.mark.parametrize("place", [{}, ON_DISK], ids=["memory", "disk"])
def test_a_compressed_gradient_is_that_of_the_snapshots_that_numpy_quantises(place, every_step):
    snapshots, terms = (each[::4] for each in every_step)
    # The source's cell is (13, 10), and these blocks hold the nodes from 3 before it to 4 after.
    exact = np.zeros(snapshots.shape)
    exact[:, 8:24, :16] = snapshots[:, 8:24, :16]
    rest = snapshots - exact
    back, norms = map(np.array, zip(*(quantised(each, 12) for each in rest), strict=True))
    values, errors = np.linalg.norm(norms, axis=0)
    assert errors / values == pytest.approx(distance({0: back}, {0: rest}), rel=0.25)
    with workload_of(SPARSE.replace(compress=12, **place)) as workload:
        for _ in range(2):
            summary = workload.execute().gradient.snapshots
            assert summary.compression_error == pytest.approx(errors / values, rel=1e-3)
        found = workload.fields()
    # A term is its snapshot times the adjoint wavefield, which is seen only where a wave has been.
    adjoint = np.divide(terms, snapshots, np.zeros_like(terms), where=snapshots != 0)
    moved = distance(found, {"grad": 4 * terms.sum(axis=0)})
    assert (
        0
        < 10 * distance(found, {"grad": 4 * ((exact + back) * adjoint).sum(axis=0)})
        < moved
        < 1e-3
    )
    assert 12 / 64 < summary.stored_bytes / summary.raw_bytes < (1 if place else 1 / 2)


@pytest.mark.parametrize(
    ("sound", "broken", "reason"),
    [
        ("n % 8 >= y.first_own", "n % 8 > y.first_own", "came back from compression out by"),
        ("squares[1] += x * x", "squares[1] += 0 * x", "a larger error than it stated"),
    ],
)
@pytest.mark.slow
def test_the_certificate_catches_a_broken_quantiser(sound, broken, reason, monkeypatch):
    source = c_source("backends", "quantiser.h")
    assert sound in source
    edited = source.replace(sound, broken)
    monkeypatch.setattr("seisbench.backends.quantiser.c_source", lambda *_: edited)
    record = measure(prepare(SPARSE.replace(compress=17), World()), World()).record
    assert record.status == "invalid" and reason in record.reason


def test_a_3d_grid_comes_back():
    case = CASE.replace(shape=(7, 9, 11), nbl=2, source=None, steps=17, dtype="float32", threads=2)
    expected = gradients(case)
    assert distance(gradients(case.replace(**ON_DISK)), expected) == 0
    assert 0 < distance(gradients(case.replace(**ON_DISK, compress=28)), expected) < 1e-4


def test_snapshots_of_several_memos():
    case = CASE.replace(time_order=4, steps=90)
    expected = gradients(case)
    assert distance(gradients(case.replace(**ON_DISK)), expected) == 0
    assert 0 < distance(gradients(case.replace(compress=56)), expected) < 1e-9


@pytest.mark.slow
def test_checkpoints_hold_the_slabs_of_a_cpml():
    case = CASE.replace(boundary="cpml", free_surface=True)
    assert distance(gradients(case.replace(snapshots="checkpoints")), gradients(case)) < 1e-12


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["devito", "opencl", "openacc"])
def test_other_back_ends(backend, every_step):
    if backend == "opencl":
        require_pocl()
    case = SPARSE.replace(backend=backend, device="cpu" if backend == "devito" else "emulated")
    expected = {"grad": 4 * every_step[1][::4].sum(axis=0)}
    for place in ({}, ON_DISK):
        assert distance(gradients(case.replace(**place)), expected) < 1e-10


def test_only_compressed_snapshots_leave_a_device_and_only_where_they_must(monkeypatch):
    case = SPARSE.replace(backend="openacc", device="emulated", compress=56)
    plan, expected = plan_case(case), gradients(SPARSE)
    nbytes = compressed_layout(plan.layout(), 56).nbytes
    tight = plan.on_device(plan.budget.device_bytes(plan.checkpointing) - 20 * nbytes)
    assert 0 < tight.checkpointing.spilled < 25

    def copies(case):
        assert distance(gradients(case), expected) < 1e-10
        record = measure(prepare(case, World()), World(), wanted=Wanted(each_transfer=True)).record
        assert record.status == "ok"
        each = (copy.bytes for copy in record.transfers.each if copy.field == "snapshots")
        return [total / case.repeats / nbytes for total in each]

    assert copies(case) == []
    assert copies(case.replace(**ON_DISK)) == [51, 51]
    monkeypatch.setattr(type(plan), "on_device", lambda *_: tight)
    assert copies(case) == [tight.checkpointing.spilled] * 2


def on_ranks():
    world, expected = current_world(), gradients(SPARSE)
    for changes in (ON_DISK, {**ON_DISK, "compress": 56}, {"snapshots": "checkpoints"}):
        for topology in ((2, 1), (1, 2)):
            case = SPARSE.replace(**changes, topology=topology, schedule={"time_tile": 3})
            found = gradients(case, world)
            assert not world.is_root or distance(found, expected) < 1e-10
    prepared = prepare(SPARSE.replace(**ON_DISK), world)
    record = measure(prepared, world).record
    assert record.status == "ok"
    snapshots = record.gradient.snapshots
    assert snapshots.raw_bytes < snapshots.stored_bytes <= prepared.plan.disk_bytes


@pytest.mark.slow
def test_two_ranks_share_a_folder():
    call_in(__file__, "on_ranks()", ranks=2, timeout=120)


def test_the_tuner_and_the_certificate_take_every_loop():
    case = SPARSE.replace(**ON_DISK, compress=56, autotune="basic", schedule={"time_tile": 3})
    record = measure(prepare(case, World()), World()).record
    assert (record.status, record.tuning.origin) in (("ok", "searched"), ("ok", "remembered"))
    assert record.certificate.loops == ["forward", "record", "reverse", "backward"]
    assert record.certificate.steps == 4
    snapshots = record.gradient.snapshots
    assert snapshots.write_gbytes_per_s == snapshots.stored_bytes / snapshots.write_s / 1e9
    assert 0 < snapshots.wait_s < record.gradient.total_s
    assert record.sections_s["snapshots"] > 0


@pytest.mark.parametrize(
    ("owner", "method", "loop", "changes"),
    [
        (ScratchFile, "write", "record", ON_DISK),
        (ScratchFile, "read", "reverse", ON_DISK),
        (ScratchFile, "write", "record", {**ON_DISK, "compress": 12}),
        (ScratchFile, "read", "reverse", {**ON_DISK, "compress": 12}),
    ],
)
def test_the_steps_go_on_while_a_snapshot_travels(owner, method, loop, changes, monkeypatch):
    """The second chunk is held up until a step shows that it did not wait for it."""
    stepped, real, overlapped, calls = threading.Event(), getattr(owner, method), [], []

    def held_up(*arguments):
        if len(overlapped) == 1:
            overlapped.append(stepped.wait(10))
        overlapped.append(True)
        return real(*arguments)

    def noting(totals, name, *arguments, **keywords):
        calls.append(name)
        # By then the second has been sent off, or asked for.
        if calls.count(loop) == (3 if loop == "record" else 1):
            stepped.set()
        return queue_steps(totals, name, *arguments, **keywords)

    with workload_of(SPARSE.replace(**changes)) as workload:
        chunks = workload.plan.checkpointing.chunks
        queue_steps = workload.propagator.queue_steps
        monkeypatch.setattr(owner, method, held_up)
        monkeypatch.setattr(workload.propagator, "queue_steps", noting)
        workload.execute()
    assert len(overlapped) == chunks + 1
    assert all(overlapped)
