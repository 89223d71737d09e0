"""The kernels that compress snapshots, against the same quantiser written in NumPy."""

from contextlib import contextmanager

import numpy as np
import pytest
from helpers import require_pocl
from numpy_quantiser import quantised

from seisbench import Case
from seisbench.backends.opening import open_backend
from seisbench.machine.world import World
from seisbench.planning.plan import plan_case
from seisbench.runtime.domain import Domain
from seisbench.workloads.solver.compression import WORD, Quantiser

SLOW = pytest.mark.slow


@contextmanager
def round_trips(shape, dtype, bits, backend="vector", source=None):
    """Gives a function from a rank's own values to those that come back, and the stated norms."""
    case = Case(
        problem="acoustic",
        operator="jacobian_adjoint",
        shape=shape,
        nbl=0,
        space_order=2,
        dtype=dtype,
        compress=bits,
        backend=backend,
        device="cpu" if backend in ("vector", "devito") else "emulated",
        threads=2,
    )
    plan = plan_case(case)
    opened, domain = open_backend(plan, World()), Domain(plan, World(), 2)
    memory, own = opened.memory(), domain.layout.owned
    with opened.device.team.threads():
        quantiser = Quantiser(plan, opened, domain, memory)
        grid, packed = (
            memory.allocate(domain.layout, "float16" if dtype == "mixed" else dtype),
            memory.allocate(quantiser.layout, WORD),
        )

    if source:
        quantiser.spare(np.multiply(source, plan.setting.spacing))

    def round_trip(*snapshots):
        with opened.device.team.threads():
            quantiser.forget()
            for values in snapshots:
                grid.fill(np.nan)
                grid[own] = values
                memory.upload({"grid": grid})
                quantiser.compress(grid, packed)
            grid.fill(7)
            memory.upload({"grid": grid})
            quantiser.decompress(grid, packed)
            memory.download({"grid": grid})
        back, grid[own] = grid[own].copy(), 7
        assert (grid == 7).all()
        return back, quantiser.norms()

    yield round_trip
    memory.close()


def wave(shape, dtype):
    """Its noise grows along x from nothing, so that its blocks take every tilt."""
    x, *others = np.indices(shape)
    noise = np.random.default_rng(0).normal(size=shape) * 1e-5 ** (1 - x / shape[0])
    return (np.cos(0.11 * x + 0.23 * sum(others)) + noise).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "bits", "backend"),
    [
        ((37, 141), 12, "vector"),
        ((21, 5), 12, "vector"),
        ((37, 43), 56, "vector"),
        pytest.param((37, 43), 1, "vector", marks=SLOW),
        pytest.param((19, 6, 21), 17, "devito", marks=SLOW),
        pytest.param((37, 43), 56, "openacc", marks=SLOW),
        pytest.param((19, 11, 21), 12, "opencl", marks=SLOW),
    ],
)
def test_the_kernels_quantise_as_numpy_does(shape, bits, backend):
    if backend == "opencl":
        require_pocl()
    values = wave(shape, "float64")
    source, exact = (12.5, 2, 9)[: len(shape)], np.zeros(shape)
    round_it = (slice(8, 24), slice(0, 8), slice(6, 14))[: len(shape)]
    exact[round_it] = values[round_it]
    (expected, norms), (_, norms_before) = (quantised(n * (values - exact), bits) for n in (1, 3))
    expected[round_it] = values[round_it]
    with round_trips(shape, "float64", bits, backend, source) as round_trip:
        back, stated = round_trip(3 * values, values)
    np.testing.assert_allclose(back, expected, 0, 1e-13)
    np.testing.assert_allclose(stated, np.hypot(norms, norms_before), 1e-9, 1e-12)


@pytest.fixture(scope="module")
def in_float32():
    with round_trips((27, 21, 37), "float32", 12) as round_trip:
        yield round_trip, wave((27, 21, 37), "float32")


@pytest.mark.parametrize("amplitude", [1e-30, 1, 1e30])
def test_the_error_is_unbiased_and_stated_at_any_amplitude(amplitude, in_float32):
    round_trip, values = in_float32
    back, stated = round_trip(values * np.float32(amplitude))
    expected, norms = quantised(values, 12)
    errors = back / amplitude - values
    assert np.linalg.norm(errors) == pytest.approx(np.linalg.norm(expected - values), rel=0.05)
    assert np.divide(stated, amplitude) == pytest.approx(norms, rel=0.05)
    for along in (np.ones(values.shape), np.sign(values)):
        assert abs(np.vdot(errors, along)) < 4 * np.linalg.norm(errors)


@pytest.mark.parametrize("tiny", [0, 1e-42])
def test_silence_stays_silent(tiny, in_float32):
    round_trip, values = in_float32
    back, stated = round_trip(values * np.float32(tiny))
    assert not back.any() and stated == (0, 0)


@pytest.mark.parametrize("wrong", [np.nan, np.inf, -np.inf])
def test_a_block_that_is_not_finite_comes_back_as_nan(wrong, in_float32):
    round_trip, values = in_float32
    blown_up, block = values.copy(), np.zeros(values.shape, bool)
    blown_up[10, 3, 35], block[8:16, :8, 35] = wrong, True
    back, _ = round_trip(blown_up)
    assert (np.isnan(back) == block).all()
    assert np.isnan(round_trip(blown_up, values)[1].errors)


@SLOW
@pytest.mark.parametrize(("shape", "backend"), [((19, 11, 21), "vector"), ((37, 43), "opencl")])
def test_16_bit_values_come_back_in_range_and_within_the_stated_error(shape, backend):
    if backend == "opencl":
        require_pocl()
    values, largest = wave(shape, "float16"), np.finfo(np.float16).max
    with round_trips(shape, "mixed", 12, backend) as round_trip:
        back, stated = round_trip(values)
        error = np.linalg.norm(back.astype(float) - values)
        unrounded, (_, before_rounding) = quantised(values.astype(np.float32), 12)
        expected = unrounded.astype(np.float16).astype(float)
        assert error == pytest.approx(np.linalg.norm(expected - values), rel=0.05)
        assert error < stated.errors < 2.1 * before_rounding
        values = largest * np.sign(values)
        np.testing.assert_allclose(round_trip(values)[0].astype(float), values, 0.04)
        values[(2,) * len(shape)] = np.inf
        assert np.isnan(round_trip(values)[0]).sum() == 64
