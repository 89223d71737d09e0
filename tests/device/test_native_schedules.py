"""Which back end a GPU gets, which tiles it takes, and what real GPU compilers make of them."""

import sys

import pytest
from helpers import cli, require_pocl, run_json
from offloading import clang, native

from seisbench import Case, run
from seisbench.backends.gpu import building
from seisbench.backends.gpu.building import compile_all
from seisbench.backends.gpu.code import hand_written
from seisbench.backends.gpu.compression import quantiser_text
from seisbench.backends.gpu.device import driver_class
from seisbench.backends.gpu.inspection import compiler_for, fitter_for
from seisbench.backends.gpu.tiles import Tile, tile_of
from seisbench.case import real_of
from seisbench.errors import CannotRunError
from seisbench.planning.layout import Layout, bytes_a_value
from seisbench.planning.offers import offers_for
from seisbench.planning.plan import plan_case

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("keys", "language", "expected"),
    [
        ({"device": "gpu"}, "", ["cuda", "openmp"]),
        ({"device": "gpu", "mpi_mode": "full"}, "", ["cuda"]),
        ({"device": "gpu", "compiler": "nvc"}, "", ["openmp"]),
        ({"device": "gpu", "opt": "noop"}, "", ["openmp"]),
        ({"device": "gpu"}, "openacc", ["openmp"]),
        ({"backend": "hip"}, "openacc", ["cuda"]),
        ({"backend": "cuda", "variant": "reference"}, "", ["openmp"]),
        ({"device": "emulated"}, "", ["openmp"]),
        ({"device": "emulated", "backend": "opencl"}, "", ["cuda"]),
    ],
)
def test_the_back_ends_that_are_tried(keys, language, expected, monkeypatch):
    """Each offer goes by its first name here."""
    monkeypatch.setenv("DEVITO_LANGUAGE", language)
    plan = plan_case(Case(problem="acoustic", **keys))
    assert [offer.names[0] for offer in plan.offers] == expected
    assert offers_for(plan.case) == plan.offers  # a run asks again, with the defaults filled in


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--backend cuda", "needs a real GPU; --device emulated --backend opencl"),
        ("--backend opencl -bs 8 8 32 2 2 4", "1, 2, 4 or 8 values along a row"),
        ("--backend opencl -bs 8 64 128", "over 1024 threads"),
        ("--backend opencl -bs 8 8 1 2", "need every axis"),
        ("--backend opencl -bs 8 8 32 1 1 4 --dtype float64", "end --block-shape with 2"),
        (
            "--backend opencl -bs 8 32 32 1 1 1 -P tti",
            "threads a block, where 1024 are allowed; try",
        ),
        ("--backend opencl --schedule split=2", "use 0 or 1"),
    ],
)
def test_what_no_card_could_run_is_refused(flags, words):
    require_pocl()
    problem = "" if "-P" in flags else "-P acoustic"
    said = cli(f"run {problem} -d 9 9 9 -so 4 --steps 2 --device emulated {flags}", status=2).stderr
    assert words in said and "Traceback" not in said


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    monkeypatch.delitem(sys.modules, "seisbench.backends.gpu.drivers.opencl", raising=False)
    monkeypatch.delattr("seisbench.backends.gpu.drivers.opencl", raising=False)
    with pytest.raises(CannotRunError, match=r"pip install 'seisbench\[opencl\]'"):
        driver_class("opencl")


@pytest.mark.parametrize(
    ("block", "ndim", "itemsize", "tile"),
    [
        ((64, 16, 64), 3, 4, Tile(64, 16, 64, 4)),
        ((64, 16, 64), 3, 8, Tile(64, 16, 64, 2)),
        ((64, 32, 64), 3, 2, Tile(64, 32, 64, 8)),
        ((2, 4, 32), 3, 4, Tile(2, 4, 32, 1)),
        ((7, 5), 3, 4, Tile(7, 5, 64, 2)),
        ((7, 19), 2, 4, Tile(7, 1, 19, 1)),
    ],
)
def test_a_block_shape_is_a_tile(block, ndim, itemsize, tile):
    assert tile_of(block, ndim, itemsize) == tile
    assert tile_of(tile.as_block(ndim), ndim, itemsize) == tile


def test_a_stage_is_split_where_it_would_spill():
    """Its queues alone take 35 registers, and 1,024 threads have 64 each."""
    plan = plan_case(Case(problem="elastic", shape=(40, 40, 40), space_order=8, backend="cuda"))
    fits = fitter_for(plan, "sm_90").fit(("forward0", Tile(1, 16, n, 1)) for n in (32, 64))
    assert [(len(fit.kernels), fit.objection) for fit in fits.values()] == [(1, None), (3, None)]


def test_the_tuner_drops_what_spills_without_timing_it(monkeypatch):
    """PoCL reports no spills, so the best-ranked tile is said to spill here."""
    first = run(native(repeats=1)).tuning.block_shapes["forward0"]
    build = building.Builder.build

    def spilling(builder, texts, world, description):
        built = build(builder, texts, world, description)
        for text, each in zip(texts, built, strict=True):
            each.spills = f"TILE_Z {first[1]}\n#define VALUES {first[3]}\n" in text
        return built

    monkeypatch.setattr(building.Builder, "build", spilling)
    monkeypatch.setattr("seisbench.measure.prepare.recall", lambda *_: None)
    tuning = run(native(repeats=1, autotune="basic", steps=33)).tuning
    (dropped,) = (trial for trial in tuning.trials if trial.rejected)
    assert (dropped.choice, dropped.samples_s) == ("x".join(map(str, first)), [])
    assert len([trial for trial in tuning.trials if trial.samples_s]) >= 2
    assert tuning.block_shapes["forward0"][1:] != first[1:]


def test_the_reference_runs_beside_native_kernels():
    require_pocl()
    flags = "-P acoustic -d 21 23 -so 4 --steps 20 -a off --repeats 1 --device emulated"
    records = run_json(f"{flags} --backend opencl --variant tuned --variant reference")
    (tuned,) = (record for record in records if record["case"]["variant"] == "tuned")
    assert tuned["machine"]["backend"] == "opencl" and tuned["metrics"]["speedup"]


@pytest.mark.parametrize("dtype", ["float32", "float64", "mixed"])
def test_the_hand_written_kernels_compile_for_both_vendors(dtype):
    clang()
    texts = [hand_written("primitives.h", dtype), hand_written("roofs.h", real_of(dtype), 2)]
    texts.append(quantiser_text(dtype, 12, Layout((9, 9, 9), 1, bytes_a_value(dtype))))
    for compiler in map(compiler_for, ("sm_90", "gfx942")):
        primitives, roofs, quantiser = compile_all(compiler, texts, "")
        assert "decompress_grid" in quantiser.messages
        assert "move_box" in primitives.messages and "sweep_gather" in roofs.messages
