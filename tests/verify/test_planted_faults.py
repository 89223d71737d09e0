"""The sweep catches each fault, in the checks that should see it, and says where it is."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, python

from seisbench import Case
from seisbench.checks.verify import boundary

pytestmark = pytest.mark.slow

PLANTED = Path(__file__).with_name("planted.py")
ACOUSTIC = "--scheme devito -P acoustic -d 35 49 -so 4 --opt advanced"


def sweep_with(fault, checks, ranks=1):
    flags = f"test {ACOUSTIC} --check {checks} --ranks {ranks} --json".split()
    return json.loads(python(PLANTED, fault, *flags, ranks=ranks, status=1).stdout)


def sweep_of_plugin(text, checks, status=1, scheme="devito"):
    Path("mine.py").write_text(text)
    flags = f"test -P mine.py -d 35 49 -so 4 --opt advanced --ranks 1 --json --check {checks}"
    return json.loads(cli(f"{flags} --scheme {scheme}", status=status).stdout)


def verdicts(rows):
    return {(row["check"], row["verdict"]) for row in rows}


def test_a_stencil_coefficient_off_by_one_percent():
    rows = sweep_with("coefficient", "invariance,reference,analytic")
    assert [row["verdict"] for row in rows] == ["failed"] * 3


def test_a_dropped_halo_exchange():
    (row,) = sweep_with("halo", "invariance", ranks=2)
    assert row["error"] > 0.01
    assert "--ranks 2" in row["command"]


def test_a_source_one_cell_off():
    assert verdicts(sweep_with("source", "reference,analytic")) == {
        ("reference", "failed"),
        ("analytic", "failed"),
    }


def test_two_receivers_swapped():
    rows = sweep_with("swap", "reference,analytic")
    assert [row["verdict"] for row in rows] == ["failed"] * 2
    assert all(row["detail"].startswith(("rec trace 1 ", "rec trace 3 ")) for row in rows)


def test_two_receivers_swapped_only_under_mpi():
    (row,) = sweep_with("swap_under_mpi", "invariance", ranks=2)
    assert row["detail"].startswith(("rec trace 1 ", "rec trace 3 "))


def test_a_nan_on_one_rank_is_located_and_its_command_repeats_it():
    flags = f"test {ACOUSTIC} --check invariance".split()
    lines = python(PLANTED, "nan", *flags, ranks=2, status=1).stdout.splitlines()
    assert lines[1].split()[:2] == ["failed", "inf"]
    # Rank 1 starts at point 28 of 55, and 10 points absorb: (28 + 3 − 10) × 20 m, (20 − 10) × 16 m.
    assert lines[2].startswith("  where:  u at (420, 160) m on rank 1: nan, not ")
    _, *again = shlex.split(lines[3].removeprefix("  repeat: "))
    assert python(PLANTED, "nan", *again, ranks=2, status=1).stdout.splitlines()[:4] == lines[:4]


def test_an_output_of_zeros_fails_every_check():
    rows = sweep_with("zero", "invariance,reference,adjoint,gradient,analytic,convergence")
    assert {row["verdict"] for row in rows} == {"failed"}
    assert len(verdicts(rows)) == 6


def test_a_wrong_sign_in_a_small_term_of_an_adjoint():
    plugin = """
from seisbench.physics.viscoacoustic import Viscoacoustic

class Mine(Viscoacoustic):
    def _adjoint_respond(self, s):
        p, r, load = super()._adjoint_respond(s)
        return p, r, p - (load - p)
"""
    (row,) = sweep_of_plugin(plugin, "adjoint -op adjoint")
    assert row["verdict"] == "failed"


def test_a_jacobian_off_by_one_percent_fails_the_taylor_test():
    plugin = """
from seisbench.physics.acoustic import Acoustic

class Mine(Acoustic):
    def perturb(self, medium, change):
        return super().perturb(medium, {"m": 1.01 * change["m"]})
"""
    (row,) = sweep_of_plugin(plugin, "gradient -op jacobian")
    assert row["error"] == pytest.approx(1, abs=0.01)  # first order, not second


@pytest.mark.parametrize(
    ("problem", "base", "field", "subject"),
    [
        ("viscoacoustic", "Viscoacoustic", "qp", "Green's function with Q"),
        ("viscoelastic", "Viscoelastic", "qs", "Green's function with Q, of a force"),
        ("tti", "TTI", "epsilon", "Thomsen speed across the axis"),
    ],
)
def test_a_property_of_the_medium_misread_by_a_fifth(problem, base, field, subject):
    plugin = f"""
from seisbench.physics.{problem} import {base}

class Mine({base}):
    same_as = "{problem}"

    def coefficients(self, medium):
        return super().coefficients({{**medium, "{field}": 0.8 * medium["{field}"]}})
"""
    rows = sweep_of_plugin(plugin, "analytic")
    assert f"{subject}, --opt advanced" in [r["subject"] for r in rows if r["verdict"] == "failed"]


def test_velocities_that_are_half_a_step_late_in_the_physical_scheme():
    plugin = """
from seisbench.physics.elastic import Elastic

class Mine(Elastic):
    same_as = "elastic"

    def lag(self, field):
        return 0.0
"""
    explosion, _ = sweep_of_plugin(plugin, "analytic", scheme="physical")
    assert (explosion["verdict"], explosion["detail"][:4]) == ("failed", "rec2")


def test_a_scheme_that_ignores_its_order_does_not_converge():
    plugin = """
from seisbench.physics.acoustic import Acoustic

class Mine(Acoustic):
    same_as = "acoustic"

    def step(self, s):
        u = s.field("u")
        slopes = [s.keep(s.ahead(u, axis, 2))[0] for axis in self.setting.axes]
        self.advance(s, {"u": sum(s.behind(d, axis, 2) for axis, d in enumerate(slopes))})
"""
    assert [row["verdict"] for row in sweep_of_plugin(plugin, "convergence")] == ["failed"] * 2


def test_a_sound_plugin_passes_what_applies_and_skips_the_rest():
    plugin = "from seisbench.physics.acoustic import Acoustic\nclass Mine(Acoustic): pass"
    assert verdicts(sweep_of_plugin(plugin, "invariance,reference,analytic", status=0)) == {
        ("invariance", "passed"),
        ("reference", "skipped"),
        ("analytic", "skipped"),
    }


@pytest.mark.parametrize(
    ("sizes", "is_steady"),
    [([1, 1e-4, 1e-5, 1.2e-5, 5e-6], True), ([1, 1e-4, 1e-5, 1.2e-5, 1.4e-5], False)],
)
def test_a_long_run_may_beat_as_it_fades_but_not_grow(sizes, is_steady, monkeypatch):
    trace = np.repeat(sizes, 4000) * np.sin(np.pi * np.arange(20_000) / 10)
    monkeypatch.setattr(boundary, "_shot", lambda *_, **__: {"rec": trace[:, None]})
    finding = boundary._long_run(Case(problem="acoustic", dtype="float64"), None)
    assert (finding.error <= finding.tolerance) == is_steady
