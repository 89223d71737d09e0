"""What the vendors' compilers make of the kernels, read from the binaries."""

import json
import re
from pathlib import Path

import pytest
from helpers import cli
from offloading import clang

from seisbench import Case
from seisbench.backends.gpu import code
from seisbench.backends.gpu.footprints import Footprint
from seisbench.backends.gpu.inspection import inspect
from seisbench.backends.gpu.processors import processor_of
from seisbench.physics.registry import BUILT_IN

slow = pytest.mark.slow

KB = 1024
LEAST_LEAD = 0.5  # of a plane's instructions; a wait that comes sooner is early


def kernels(problem, target, **keys):
    return inspect(Case(problem=problem, shape=(40,) * 3, space_order=8, **keys), target).kernels


def figures(problem, target, **keys):
    return [each.figures for each in kernels(problem, target, **keys)]


def replacing(monkeypatch, old, new):
    """Edit the headers of the kernels that are written from now on."""
    source = code.c_source
    assert old in source("backends.gpu", "spellings.h", "lookahead.h")
    monkeypatch.setattr(code, "c_source", lambda *names: source(*names).replace(old, new))


@slow
@pytest.mark.parametrize("dtype", ["float32", "mixed"])
@pytest.mark.parametrize("operator", ["forward", "adjoint"])
@pytest.mark.parametrize("problem", BUILT_IN)
def test_no_march_spills_or_waits_early(problem, operator, dtype):
    for target in ("sm_80", "sm_90", "sm_100"):
        for kernel in figures(problem, target, operator=operator, dtype=dtype):
            assert not kernel.spills and kernel.lead_planes >= LEAST_LEAD, (target, kernel)
            if (operator, target) == ("forward", "sm_90"):
                assert kernel.bytes_in_flight >= 48 * KB, kernel


@slow
def test_a_load_that_is_awaited_at_once_is_seen(monkeypatch):
    """With the hint that no cache need keep it, NVRTC moves a loaded value straight away."""
    in_registers = {"schedule": {"in_flight": 0}}
    assert figures("acoustic", "sm_90", **in_registers)[0].lead_planes >= LEAST_LEAD
    plain = "LOAD_ONCE(address) (*(address))  /*"
    replacing(monkeypatch, plain, "LOAD_ONCE(address) cell{__ldcs((address)->whole)} /*")
    assert figures("acoustic", "sm_90", **in_registers)[0].lead_planes < LEAST_LEAD


@slow
def test_a_ring_that_is_awaited_at_once_is_seen(monkeypatch):
    replacing(
        monkeypatch, "SEND_LOADS CLOSE_GROUP();", "SEND_LOADS CLOSE_GROUP(); AWAIT_GROUPS(0);"
    )
    assert figures("acoustic", "sm_90")[0].lead_planes < LEAST_LEAD


@slow
@pytest.mark.parametrize("problem", BUILT_IN)
def test_no_default_forward_kernel_uses_the_matrix_registers_of_gfx942(problem):
    clang()
    for kernel in kernels(problem, "gfx942"):
        assert not kernel.figures.spills and b"v_accvgpr" not in kernel.files["s"]


@slow
def test_matrix_registers_count_as_a_spill():
    clang()
    (kernel,) = kernels("tti", "gfx942", block_shape=[(64, 8, 64, 1, 1, 4)])
    assert b"v_accvgpr" in kernel.files["s"] and b"scratch_store" not in kernel.files["s"]
    assert kernel.figures.spills


@pytest.mark.parametrize(
    ("target", "threads", "shared_bytes", "registers", "blocks"),
    [
        ("sm_90", 256, 0, 32, 8),  # 2,048 threads
        ("sm_86", 256, 0, 32, 6),  # 1,536 threads
        ("sm_90", 256, 0, 128, 2),  # 65,536 registers
        ("sm_90", 256, 0, 129, 1),
        ("sm_90", 128, 75 * KB, 32, 3),  # 228 KB, of which each block takes one more
        ("sm_90", 128, 76 * KB, 32, 2),
        ("gfx942", 256, 0, 128, 4),  # 512 registers for each of 256 lanes
        ("gfx942", 256, 32 * KB, 128, 2),
    ],
)
def test_resident_blocks_follow_the_makers_limits(target, threads, shared_bytes, registers, blocks):
    assert (
        processor_of(target).resident_blocks(Footprint(threads, shared_bytes), registers) == blocks
    )


def test_the_command_writes_each_kernel_and_prints_its_figures():
    flags = "kernels -P acoustic -so 8 -bs 64 16 64 --schedule in_flight=64 --target sm_80"
    (kernel,) = json.loads(cli(f"{flags} -o out --json").stdout)
    source, binary = sorted(Path("out").iterdir())
    assert (source.suffix, binary.suffix) == (".cu", ".cubin")
    assert f"#define RING {kernel['ring_planes']}\n" in source.read_text()
    assert binary.read_bytes().startswith(b"\x7fELF")
    # A plane of the tile loads u, its earlier level and the velocity.
    a_plane = kernel["resident_blocks"] * 16 * 64 * 3 * 4
    assert kernel["bytes_in_flight"] == kernel["ring_planes"] * a_plane
    assert 0 <= kernel["bytes_in_flight"] - 64 * KB < a_plane
    assert kernel["ring_planes"] - 1 < kernel["lead_planes"] < kernel["ring_planes"]
    assert kernel["estimated_gpts_per_s"] == pytest.approx(2039 / 16)
    table = cli(flags).stdout
    assert re.search(rf"forward0 +16×64×4 +256 .* {kernel['registers']} ", table)
    assert "estimated GPts/s" in table and "were not measured" in table


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--target sm90", "did you mean sm_90"),
        ("--schedule forward7=8x32", "no stage 'forward7'"),
        ("--schedule barriers=3", "use 1 or 2"),
        ("-o taken/out", "cannot write taken/out"),
    ],
)
def test_the_command_refuses_bad_flags(flags, words):
    Path("taken").touch()
    assert words in cli(f"kernels -P acoustic -d 30 30 {flags}", status=2).stderr
