"""Mixed precision on the native GPU back end. tests/device/ has its races and its traffic."""

import numpy as np
import pytest
from helpers import call_in, require_pocl

from seisbench import Case
from seisbench.backends.c_text import typedefs
from seisbench.backends.gpu.code import write
from seisbench.backends.gpu.drivers.protocol import Pointer
from seisbench.backends.lowered import graph_for
from seisbench.earth.model import ArrayModel
from seisbench.errors import UnsupportedError
from seisbench.machine.toolchain import c_source
from seisbench.machine.world import World, current_world
from seisbench.planning.plan import plan_case
from seisbench.workloads.build import open_workload, solve

SMALL = {"problem": "acoustic", "shape": (21, 23), "nbl": 4, "space_order": 4, "steps": 71}
SMALL |= {"model": "random", "source": (190, 130), "threads": 1, "autotune": "off"}
ON_POCL = {"dtype": "mixed", "device": "emulated", "backend": "opencl"}

# Each thread rounds eight floats, in a whole cell or lane by lane, and then reads them back.
ROUND_TRIP = """
KERNEL trip(GLOBAL cell *values, GLOBAL wave *stored, GLOBAL cell *integers, int in_lanes)
{
  const int n = BLOCK(x, 0);
  const place here = {0, 0};
  const part first = {1, 0, in_lanes ? 3 : VALUES}, rest = {1, first.end, VALUES};
  store_wave(stored + n * VALUES, values[n], here, first);
  store_wave(stored + n * VALUES, values[n], here, rest);
  values[n] = unpack_wave(*CELL_AT(packed, stored, n * VALUES));
  integers[n] = unpack_medium(*CELL_AT(packed, stored, n * VALUES));
}
"""


def test_mixed_is_never_left_to_the_offload_back_end():
    case = Case(problem="acoustic", dtype="mixed", device="gpu")
    assert [offer.names for offer in plan_case(case).offers] == [("cuda", "hip", "opencl")]
    for keys in ({"backend": "openmp"}, {"compiler": "nvc"}, {"device": "emulated"}):
        with pytest.raises(UnsupportedError, match="no 16-bit storage"):
            plan_case(case.replace(**keys))


@pytest.mark.slow
def test_no_kernel_has_more_arguments_than_opencl_promises():
    keys = {"problem": "viscoelastic", "operator": "jacobian", "boundary": "cpml", "space_order": 2}
    plan = plan_case(Case(shape=(20, 20, 20), dtype="mixed", backend="opencl", **keys))
    source, sizes = write(plan, graph_for(plan)).source, []
    for kernel in source.split("\nKERNEL ")[1:]:
        lines = kernel[: kernel.index("  GEOMETRY)")]
        counts = [lines.count(word) for word in ("GLOBAL", "SLAB(", "FACE(", "real factor")]
        sizes.append(np.dot(counts, (8, 20, 8, 4)) + 60)
    assert 512 < max(sizes) <= 1024


@pytest.mark.slow
def test_stores_round_as_numpy_does():
    """Every finite float16, the midpoints between them, and the floats on each side of those."""
    require_pocl()
    from seisbench.backends.gpu.drivers.opencl import OpenClDriver

    exact = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (exact + np.append(exact[1:], np.float32(2**16))) / 2
    values = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.concatenate([values, -values, 1e9 * values])
    with np.errstate(over="ignore"):
        wanted = values.astype(np.float16)

    macros = "#define VALUES 8\n#define THREADS 1\n#define TILE_Y 1\n#define TILE_Z 8\n"
    headers = c_source("backends.gpu", "spellings.h", "tile.h", "packed.h")
    text = f"{macros}{typedefs('mixed')}typedef long position;\n{headers}{ROUND_TRIP}"
    driver = OpenClDriver(0, True, ())
    trip = driver.load(driver.compiler.compile(text), "trip")
    for in_lanes in (0, 1):
        arrays = values.copy(), np.zeros_like(wanted), np.zeros_like(values)
        places = [driver.allocate(array.nbytes) for array in arrays]
        driver.upload(places[0], values)
        arguments = [*map(Pointer, places), np.int32(in_lanes)]
        driver.queue().launcher(trip, (len(values) // 8, 1, 1), 1, arguments)()
        for array, place in zip(arrays, places, strict=True):
            driver.download(array, place)
        for found, expected in zip(arrays, (wanted, wanted, wanted.view(np.int16)), strict=True):
            np.testing.assert_array_equal(found, expected)


def on_two_ranks():
    keys, world = SMALL | {"operator": "jacobian_adjoint"}, current_world()
    found = solve(plan_case(Case(topology=(1, 2), **keys, **ON_POCL), 2), world)
    if world.is_root:
        wanted = solve(plan_case(Case(dtype="float64", **keys)), World())
        ours = found.traces | found.fields
        for name, values in (wanted.traces | wanted.fields).items():
            assert np.linalg.norm(ours[name] - values) < 0.01 * np.linalg.norm(values), name


@pytest.mark.slow
def test_a_gradient_on_two_ranks_is_near_that_of_float64():
    require_pocl()
    call_in(__file__, "on_two_ranks()", ranks=2)


@pytest.mark.slow
def test_planned_launches_follow_a_change_of_scales():
    """A slower model leaves the ports' tables where they are, and changes the factors."""
    require_pocl()
    plan = plan_case(Case(**SMALL, **ON_POCL))
    slower = ArrayModel(SMALL["shape"], {"vp": np.full(SMALL["shape"], 1.5)})

    def traces(runs_before):
        with open_workload(plan, World()) as workload:
            for _ in range(runs_before):
                workload.execute()
            workload.propagator.set_model(slower)
            workload.execute()
            return workload.traces()["rec"].copy()

    np.testing.assert_array_equal(traces(1), traces(0))
