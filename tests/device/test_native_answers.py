"""The native GPU kernels and their time loop, on PoCL, against the CPU's own loops."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import BIN, ROOT, cli, launch, require_pocl, run_json, source_of
from offloading import answer, assert_same, native, small

from seisbench import Case, run
from seisbench.backends.gpu import code, kernels
from seisbench.backends.gpu.drivers.opencl import OpenClQueue
from seisbench.backends.gpu.footprints import Footprint
from seisbench.backends.gpu.loops import QueuedLoops
from seisbench.backends.lowered import graph_for
from seisbench.backends.opening import open_device
from seisbench.machine.world import World
from seisbench.measure.roof_kernels import STREAMS, load_kernels
from seisbench.planning.plan import plan_case

pytestmark = pytest.mark.slow

plugin = runpy.run_path(str(ROOT / "tests/compiler/plugins.py"))["plugin"]

CUBE = {"shape": (9, 10, 11), "source": (70, 90, 50), "nbl": 2, "steps": 20}
ON_POCL = "--device emulated --backend opencl"


def assert_matches_the_cpu(problem, **changes):
    on_cpu = small(problem, **{**changes, "block_shape": None, "schedule": None})
    assert_same(answer(native(problem, **changes)), answer(on_cpu))


@pytest.mark.parametrize(
    ("problem", "changes"),
    [
        ("acoustic", {"steps": 150}),  # three batches, of which the second is the first again
        ("acoustic", {"operator": "jacobian_adjoint", "steps": 71}),
        ("acoustic", {**CUBE, "block_shape": [(3, 5, 7)], "schedule": {"in_flight": 32}}),
        ("acoustic_sa", {"operator": "jacobian", "space_order": 8}),
        ("tti", {**CUBE, "shape": (9, 15, 31), "block_shape": [(8, 16, 32, 1, 1, 2)]}),
        ("viscoacoustic", {"operator": "adjoint", "steps": 70}),
        (
            "elastic",
            {"block_shape": [(3, 5, 1, 1), (8, 12, 1, 2)], "schedule": {"split": 1, "barriers": 2}},
        ),
    ],
)
def test_matches_the_cpu(problem, changes):
    assert_matches_the_cpu(problem, **changes)


@pytest.mark.parametrize("name", ["far_coefficient", "two_updates", "functions"])
def test_a_plug_in_and_its_derived_adjoint_match_the_cpu(name):
    assert_matches_the_cpu(plugin(name), operator="adjoint", steps=10)


def test_a_stage_that_no_tile_can_hold_keeps_its_values_in_memory(monkeypatch):
    plan = plan_case(native("tti"))
    tiled = code.write(plan, graph_for(plan))
    monkeypatch.setattr(kernels, "USUAL_ROOM", Footprint(1024, shared_bytes=0))
    plain = code.write(plan, graph_for(plan))
    assert len(plain.arrays) > len(tiled.arrays)
    assert plain.streams["forward0"] >= tiled.streams["forward0"] + 2 * len(graph_for(plan).kept)
    assert_matches_the_cpu("tti")


def test_positions_are_long_where_short_ones_would_wrap(monkeypatch):
    for edge, kind in ((1500, "unsigned"), (1650, "long")):
        plan = plan_case(Case(problem="acoustic", shape=(edge,) * 3, backend="cuda", receivers=4))
        assert (plan.layout().size < 2**32) == (kind == "unsigned")
        assert f"typedef {kind} position;" in source_of(plan)
    monkeypatch.setattr(code, "_MOST_FOR_32_BITS", 0)
    assert_matches_the_cpu("acoustic")


def test_checkpoints_give_the_same_gradient(monkeypatch):
    case = native(operator="jacobian_adjoint", repeats=1)
    monkeypatch.setenv("SEISBENCH_DEVICE_MEMORY", str(run(case).machine.gpu.memory_used_bytes // 2))
    assert run(case).gradient.strategy == "checkpoints"
    assert_matches_the_cpu("acoustic", operator="jacobian_adjoint")


def test_the_host_never_waits_for_the_newest_work(monkeypatch):
    """Until the last step is queued, a whole batch always follows what it waits for."""
    mark, wait, marks, leads = OpenClQueue.mark, OpenClQueue.wait, [], []

    def marking(queue):
        marks.append(mark(queue))
        return marks[-1]

    def waiting(queue, event):
        leads.append((len(marks), len(marks) - 1 - [*map(id, marks)].index(id(event))))
        wait(queue, event)

    def watched(*arguments):
        with monkeypatch.context() as patches:
            patches.setattr(OpenClQueue, "mark", marking)
            patches.setattr(OpenClQueue, "wait", waiting)
            return take_steps(*arguments)

    take_steps = QueuedLoops.take_steps
    monkeypatch.setattr(QueuedLoops, "take_steps", watched)
    answer(native(steps=640))
    # Two ports get their sizes first. A batch is 63 steps, and then receivers, stencil and sources.
    assert len(marks) == 2 * 2 + 1 + 10 * 4
    early = [behind for made, behind in leads[2:] if made < len(marks)]
    assert early and min(early) >= 4


@pytest.mark.parametrize(
    ("flags", "ranks"),
    [
        ("-P tti -d 21 23 --topology 2 2", 4),
        ("-P tti -d 21 23 --topology 2 2 --mpi-mode diag", 4),
        ("-P acoustic -op jacobian_adjoint -d 21 23", 3),
    ],
)
def test_ranks_match_the_cpu(flags, ranks):
    require_pocl()
    common = "-n 4 -so 4 --dtype float64 --model random --steps 70 --repeats 1 -a off"
    (wanted,) = run_json(f"{flags.partition(' --topology')[0]} {common}")
    (got,) = run_json(f"{flags} {common} {ON_POCL} --trace-transfers", ranks=ranks)
    assert got["norms"] == pytest.approx(wanted["norms"], rel=1e-11)
    staged = [copy for copy in got["transfers"]["each"] if copy["in_time_loop"]]
    assert {copy["rank"] for copy in staged} == set(range(ranks))
    to_host, to_device = (
        sum(copy["bytes"] for copy in staged if copy["direction"] == way)
        for way in ("to_host", "to_device")
    )
    assert to_host == to_device > 0


def test_a_quick_part_of_the_sweep():
    require_pocl()
    done = cli(f"test -P acoustic --check invariance --ranks 1,2 -so 4 -d 35 49 {ON_POCL}")
    assert "passed" in done.stdout


def test_a_run_needs_no_c_compiler():
    """PoCL links its kernels itself, so only the compilers are hidden."""
    require_pocl()
    Path("bin").mkdir()
    Path("bin/ld").symlink_to("/usr/bin/ld")
    bare = {"PATH": str(Path("bin").absolute())}
    flags = "-P acoustic -d 21 23 -so 4 --steps 20 -a off --repeats 1"
    assert "no C compiler" in cli(f"run {flags}", env=bare, status=3).stderr
    (record,) = run_json(f"{flags} {ON_POCL} --profile", env=bare, ranks=2)
    assert (record["status"], record["machine"]["backend"]) == ("ok", "opencl")
    rows = [line.split()[:2] for line in cli(f"doctor {ON_POCL}", env=bare).stdout.splitlines()]
    assert ["compiler", "absent"] in rows and ["device", "ok"] in rows


def test_an_edit_of_the_kernels_is_run_and_judged():
    require_pocl()
    words = [BIN / "seisbench", "run-jit-backdoor", "--file", "edit.c", *ON_POCL.split()]
    words += ["-P", "acoustic", "-d", "21", "23", "--steps", "20", "-a", "off", "--repeats", "1"]
    launch(words)
    text = Path("edit.c").read_text()
    launch(words)
    Path("edit.c").write_text(text.replace("new_w_u_before[lane] =", "new_w_u_before[lane] = 2 *"))
    assert "changes the answer" in launch(words, status=1).stdout
    Path("edit.c").write_text(text.replace("FIND_TILE;", "FIND_TILE; oops;"))
    line = text[: text.index("FIND_TILE;")].count("\n") + 1
    assert f"edit.c:{line}" in launch(words, status=2).stderr


def test_the_roof_kernels_do_what_is_counted():
    device = open_device(native(), World())
    roofs, values = load_kernels(device, "float64"), np.random.default_rng(0).uniform(1, 2, 2400)
    buffer = device.heap.allocate(values.nbytes)
    for name, stream in STREAMS.items():
        expected, found = values.copy().reshape(stream.arrays, -1), np.empty_like(values)
        arrays = dict(zip("abcd", expected, strict=False))
        expected[0] = eval(stream.formula.removeprefix("a = "), {"s": 0.5, **arrays})
        device.heap.upload(buffer, values)
        roofs.stream(name, buffer, values.nbytes)()
        device.heap.download(found, buffer)
        np.testing.assert_allclose(found, expected.ravel(), rtol=1e-14)

    # Chain k of thread t starts at k + 1 + t, and doubles in each round.
    sums, chains = np.empty(256), roofs.flops_a_round // 2
    roofs.multiply_add(len(sums), 19, 1.0)()
    device.heap.download(sums, roofs.sums)
    assert sums.tolist() == [sum(k + 1 + t for k in range(chains)) * 2**19 for t in range(256)]
