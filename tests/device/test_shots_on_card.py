"""What a survey's shots ask of a card, and the order of its streams, on the stand-in for CUDA."""

from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import pytest
from counting import counting
from on_stand_in import check_on

from seisbench import Case, run_survey
from seisbench.backends.gpu.memory import _QueuedFerry
from seisbench.backends.gpu.stopwatch import Stopwatch
from seisbench.backends.lowered import graph_for
from seisbench.backends.opening import open_backend
from seisbench.compiler.arrays import ArrayRole
from seisbench.compiler.graph import Port
from seisbench.machine.world import World
from seisbench.planning.checkpoints import Checkpointing
from seisbench.planning.plan import make_plan
from seisbench.planning.survey import define_survey
from seisbench.runtime.domain import slabs
from seisbench.runtime.phases import Phases
from seisbench.studies.survey.loading import Loader
from seisbench.workloads.build import build_workload
from seisbench.workloads.solver.propagator import Propagator

EVERY, BATCH = 4, 64
# The last shot has fewer receivers than the one before, so it changes every table.
SURVEY = Case(
    problem="acoustic",
    task="rtm",
    shape=(30, 10),
    nbl=4,
    boundary="sponge",
    space_order=4,
    dt=1.5,
    steps=174,  # with those before time 0, they are whole batches
    snapshot_every=EVERY,
    shots=3,
    max_offset=160,
    aperture=40,
    mute="0:0",
    autotune="off",
    certify=False,
    warmup=False,
    device="gpu",
    backend="cuda",
)
# Of 9 snapshots. The first checkpoints serve one sweep, and the others several.
AWAY = {
    "packed on the host": Checkpointing(9, 1, 0, bits=16, spilled=6),
    "packed on disk": Checkpointing(9, 1, 0, buffers=2, on_disk=True, bits=16),
    "disk": Checkpointing(9, 2, 0, buffers=3, on_disk=True),
    "checkpoints": Checkpointing(9, 2, 4, on_host=3),
    "few checkpoints": Checkpointing(9, 1, 3, on_host=2),
    "checkpoints with no place to pass through": Checkpointing(9, 3, 2, on_host=2),
}


def plan_of(**keys):
    return make_plan(define_survey(SURVEY.replace(**keys))).one_window()


@cache
def surveyed():
    """The last shot's counts, and the image."""
    with counting() as counts:
        result = run_survey(SURVEY)
    assert result.record.status == "ok"
    return counts.shots[-1], result.fields["image"]


@cache
def backend():
    return open_backend(plan_of(), World())


def workload_for(division):
    plan = plan_of(steps=17, compress=division.bits)
    assert plan.checkpointing.steps == division.steps
    plan = replace(plan, checkpointing=division)
    return closing(build_workload(plan, backend(), World(), Phases()))


def gradient(division):
    with workload_for(division) as workload:
        workload.execute()
        return workload.fields()["grad"]


def distance(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def launches_of(plan, loop):
    """With a sponge, each stage is one kernel."""
    body = graph_for(plan).loops[loop].body
    ports = ["inject" if item.into_grid else "sample" for item in body if isinstance(item, Port)]
    return [*ports, *(stage.name for stage in graph_for(plan).loops[loop].stages)]


def a_shot_in_memory_is_replayed_in_whole_batches():
    plan, (shot, _) = plan_of(), surveyed()
    snapshots, batches = plan.steps // EVERY, plan.steps // BATCH
    assert plan.steps == batches * BATCH
    steps = dict.fromkeys(("record", "reverse"), snapshots)
    steps |= dict.fromkeys(("forward", "backward"), plan.steps - snapshots)
    # One more clock is set for the loop that fetches the images' halos.
    expected = Counter(set_clock=2 * batches + 1, add_squares=1)
    for loop, count in steps.items():
        expected.update(launches_of(plan, loop) * count)
    assert {key[1]: n for key, n in shot.items() if key[0] == "kernel"} == expected

    # A batch times one step of each loop. The rest is two graphs forwards, and one backwards.
    timed = sum(len(launches_of(plan, loop)) for loop in steps)
    assert shot["calls"] == expected["set_clock"] + 1 + batches * (timed + 3)
    assert (shot["captures"], shot["planned"]) == (0, expected["set_clock"] + 1)


def only_the_window_and_the_images_cross_the_bus():
    plan, (shot, image) = plan_of(), surveyed()
    graph, grid = graph_for(plan), plan.layout().nbytes
    assert shot["to_device", grid] == len(graph.arrays_of(ArrayRole.COEFFICIENT))
    assert shot["to_host", grid] == len(graph.arrays_of(ArrayRole.IMAGE))
    assert shot["waits"] <= 2 * plan.steps // BATCH + shot["copies"]
    on_cpu = run_survey(SURVEY.replace(device="cpu", backend=None)).fields["image"]
    assert distance(image, on_cpu) < 1e-3


def snapshots_add_no_wait_but_to_tell_the_disk():
    def second_gradient(division):
        with counting() as counts, workload_for(division) as workload:
            workload.execute()
            counts.now.clear()
            timing = workload.execute()
            assert min(timing.sections_s.values()) >= 0 and timing.sections_s["stencil"] > 0
            return counts.now.copy()

    plain = second_gradient(Checkpointing(9, 9, 0))
    for name, division in {"packed": Checkpointing(9, 1, 0, bits=16), **AWAY}.items():
        counts = second_gradient(division)
        # Each ferry is waited for at the end, and the error of compression is fetched.
        ferries = min(division.spilled, 2) + bool(division.on_host) + bool(division.bits)
        for_disk = 2 * division.chunks * division.on_disk
        assert counts["waits"] == plain["waits"] + ferries + for_disk, name
        assert counts["captures"] == 0, name


def copies_may_be_early_or_late_but_need_every_wait():
    """The stand-in copies as late as it may. A wait right after a copy makes it as early."""
    carry = _QueuedFerry._carry

    def at_once(ferry, *arguments):
        carry(ferry, *arguments)
        ferry.wait()

    def unordered(ferry, way, pairs, _after):
        at_once(ferry, way, pairs, ferry._beside.mark())

    exact, packed = gradient(Checkpointing(9, 9, 0)), gradient(Checkpointing(9, 1, 0, bits=16))
    for name, division in AWAY.items():

        def is_right(division=division):
            # Steps that store no snapshot are another kernel, which may round differently.
            error = distance(gradient(division), packed if division.bits else exact)
            return error < 1e-5 if division.checkpoints else error == 0

        assert is_right(), name
        with patch.object(_QueuedFerry, "_carry", at_once):
            assert is_right(), name
        faults = {"_carry": unordered, "claim": lambda _: None}
        faults |= {"wait": lambda _: None} if division.on_disk else {}
        for method, fault in faults.items():
            with patch.object(_QueuedFerry, method, fault):
                assert not is_right(), (name, method)


def the_card_takes_norms_of_any_size():
    propagator = Propagator(plan_of(), backend(), World())
    grid, own = propagator.buffers(ArrayRole.FORWARD)["u"], propagator.domain.layout.owned
    noise = np.random.default_rng(0).normal(size=grid[own].shape)
    for size, spike in ((0, 0), (1e-30, 0), (1e30, 0), (1, 1e4), (1, -np.inf), (1, np.nan)):
        grid.fill(7)
        grid[own] = size * noise
        grid[own][3, 5] = spike
        propagator.memory.upload({"u": grid})
        wanted = np.square(grid[own], dtype=float).sum()
        np.testing.assert_allclose(propagator.loops.sum_of_squares(grid), wanted, rtol=1e-5)


def in_one_process(_probe):
    """So that it compiles once, and runs the survey once."""
    a_shot_in_memory_is_replayed_in_whole_batches()
    only_the_window_and_the_images_cross_the_bus()
    snapshots_add_no_wait_but_to_tell_the_disk()
    copies_may_be_early_or_late_but_need_every_wait()
    the_card_takes_norms_of_any_size()


@pytest.mark.slow
def test_shots():
    assert " 0 refused" in check_on("cuda", in_one_process).stderr


@pytest.mark.slow
def test_threads_get_a_window_ready_as_one_would(monkeypatch):
    """No kernel is needed, so the CPU's arrays serve, with the threads that a card would allow."""
    case = SURVEY.replace(shape=(90, 20), model="marine", dtype="mixed", device="cpu", backend=None)
    plan = make_plan(define_survey(case))
    for module in (
        "studies.survey.loading",
        "workloads.solver.medium",
        "workloads.solver.propagator",
    ):
        monkeypatch.setattr(f"seisbench.{module}.slabs", partial(slabs, points=1))

    def coefficients(threads):
        monkeypatch.setattr(
            "seisbench.workloads.solver.propagator.loading_threads", lambda _: threads
        )
        opened = open_backend(plan.changed(threads=3), World())
        with closing(Propagator(plan.one_window(), opened, World())) as propagator:
            (_,) = Loader(plan, propagator).each([(1, None)], 30, None, Phases())
            return propagator.buffers(ArrayRole.COEFFICIENT)["c"]

    np.testing.assert_array_equal(coefficients(3), wanted := coefficients(1))
    assert len(np.unique(wanted, axis=0)) > 10


class Timeline:
    """A queue whose events are the seconds of work that came before them."""

    def __init__(self):
        self.now, self.waits = 1.0, []

    def mark(self):
        return self.now

    def wait(self, event):
        self.waits.append((event, self.now))

    def seconds(self, first, last):
        assert last <= self.waits[-1][0]
        return last - first


def test_the_stopwatch_gives_each_pass_and_timer_its_own_seconds():
    """Calls of four steps in two passes, of which only the first in each stretch is timed."""
    queue, passes = Timeline(), [{}, {}]
    watch, calls = Stopwatch(queue, steps_a_stretch=16), 20
    costs = {"plain": {"stencil": 3, "sources": 1}, "recording": {"stencil": 8, "sources": 1}}
    steps = [{"plain": 4}, {"plain": 3, "recording": 1}]
    for number in [0, 1] * calls:
        queue.now += 100  # of planning
        watch.start(again=True)
        untimed = Counter(steps[number])
        for kind in untimed.keys() - watch.timed_kinds:
            end_lap, untimed[kind] = watch.timed_step(passes[number], kind), untimed[kind] - 1
            for timer, seconds in costs[kind].items():
                queue.now += seconds
                end_lap(timer)
        queue.now += sum(count * sum(costs[kind].values()) for kind, count in untimed.items())
        watch.untimed_steps(passes[number], untimed)
        watch.keep_near(4)
        with watch.timing(passes[number], "snapshots"):
            queue.now += number
    # Of its 10 stretches, the host stays two ahead.
    assert len(queue.waits) == 8 and all(now - event > 8 * 100 for event, now in queue.waits)
    watch.settle()
    a_call = [{name: seconds / calls for name, seconds in each.items()} for each in passes]
    assert a_call[0] == pytest.approx({"stencil": 4 * 3, "sources": 4, "snapshots": 0})
    assert a_call[1] == pytest.approx({"stencil": 3 * 3 + 8, "sources": 4, "snapshots": 1})
