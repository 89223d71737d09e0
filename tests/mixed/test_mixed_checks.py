"""The certificate, compressed snapshots and `seisbench test`, where grids are held in 16 bits."""

from contextlib import contextmanager

import numpy as np
import pytest

from seisbench import Case
from seisbench.certificate.certify import certify
from seisbench.checks.verify.check import Check
from seisbench.checks.verify.checking import run_check
from seisbench.checks.verify.selection import Selection, checks_by_ranks
from seisbench.compiler.arrays import ArrayRole
from seisbench.machine.world import World
from seisbench.measure.prepare import prepare
from seisbench.workloads.build import open_workload

SMALL = {"problem": "acoustic", "shape": (40, 30), "space_order": 4, "steps": 60, "dtype": "mixed"}
GRADIENT = {"operator": "jacobian_adjoint"}
MARINE = {"scheme": "physical", "boundary": "cpml", "free_surface": True}


@contextmanager
def opened(**keys):
    prepared = prepare(Case(**SMALL | keys, threads=1, autotune="off"), World())
    with open_workload(prepared.plan, World(), placement=prepared.placement) as workload:
        yield workload


@pytest.mark.parametrize(
    "keys",
    [
        {"schedule": {"time_tile": 4}, "block_shape": [(9, 32)]},
        pytest.param(GRADIENT | {"snapshot_every": 3}, marks=pytest.mark.slow),
        pytest.param(MARINE | {"operator": "adjoint", "receivers": 900}, marks=pytest.mark.slow),
    ],
    ids=["time tile", "gradient without data", "folded faces and a crowd of sources"],
)
def test_an_honest_kernel_is_certified_to_the_tolerance_of_float32(keys):
    with opened(**keys) as workload:
        certified = certify(workload.propagator)
    assert (certified.reason, certified.certificate.tolerance) == ("", 1e-5)
    assert certified.certificate.error < 1e-6
    assert certified.certificate.points >= 60 * 40 * len(certified.certificate.loops)


def test_any_factor_or_gain_that_is_a_hundredth_out_is_caught():
    with opened() as workload:
        propagator = workload.propagator
        propagator.choose_scales()
        factors = np.array([*map(propagator.scales.factor, propagator.graph.factors)])
        for wrong in np.eye(len(factors)):
            propagator.loops.set_factors(factors * (1 + wrong / 100))
            assert "certificate failed" in certify(propagator).reason
        propagator.loops.set_factors(factors)
        for port in propagator.graph.ports:
            propagator.traces.ports.amplify(port, 1.01 * propagator.scales.gain(port))
            assert "certificate failed" in certify(propagator).reason, port
            propagator.traces.ports.amplify(port, propagator.scales.gain(port))
        assert certify(propagator).reason == ""


def test_a_coefficient_that_is_a_hundredth_out_is_caught():
    with opened() as workload:
        for values in workload.propagator.buffers(ArrayRole.COEFFICIENT).values():
            values -= values // 100
        assert "and should be" in certify(workload.propagator).reason


@pytest.mark.slow
def test_snapshots_give_one_gradient_wherever_they_are_kept():
    def gradient(**keys):
        with opened(**GRADIENT, **keys, schedule={"time_tile": 1}) as workload:
            assert certify(workload.propagator).reason == ""
            snapshots = workload.execute().gradient.snapshots
            return workload.fields()["grad"], snapshots

    exact, in_memory = gradient()
    assert in_memory.raw_bytes == 2 * 60 * 50 * in_memory.count
    for keys in ({"snapshots": "disk"}, {"snapshots": "checkpoints", "memory": "300kB"}):
        found, snapshots = gradient(**keys)
        assert snapshots.place == keys["snapshots"]
        assert (found == exact).all()
    lossy, snapshots = gradient(compress=12)
    assert 0 < snapshots.compression_error < 0.01
    assert 0 < np.linalg.norm(lossy - exact) < 0.01 * np.linalg.norm(exact)
    assert (gradient(compress=12, snapshots="disk")[0] == lossy).all()


def test_each_operator_is_compared_with_float64_and_no_dot_test_has_16_bits():
    checks = checks_by_ranks(Selection({"problem": ["tti"], "dtype": ["mixed"]}), [1])[1]
    mixed = [check for check in checks if check.case.dtype == "mixed"]
    assert {check.kind for check in mixed} == {"invariance", "reference", "analytic"}
    assert len({check.case.operator for check in mixed if check.kind == "invariance"}) == 4


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "keys"), [("reference", {}), ("invariance", GRADIENT)])
def test_its_answers_are_within_16_bit_rounding_of_float64(kind, keys):
    flags = {"problem": "acoustic", "shape": [35, 49], "space_order": 4, "dtype": "mixed", **keys}
    (row,) = run_check(Check(kind, {**flags, "scheme": "devito"}, 1), World())
    assert row.verdict == "passed"
    assert 1e-4 < row.error < row.tolerance < 0.05
