"""What the certificate covers and records, and that it leaves a run as it was."""

import json
import tracemalloc
from pathlib import Path

import pytest
from helpers import ROOT, cli, python, run_json

import seisbench
from seisbench import Case
from seisbench.machine.world import World
from seisbench.measure.prepare import prepare
from seisbench.measure.run import open_bench

SMALL = {"shape": (40, 30), "space_order": 4, "steps": 60, "autotune": "off", "repeats": 1}
FLAGS = "-P acoustic -d 40 30 -so 4 --steps 60 -a off --repeats 1"


@pytest.mark.parametrize(
    ("keys", "loops"),
    [
        ({}, ["forward"]),
        ({"operator": "adjoint"}, ["adjoint"]),
        ({"operator": "jacobian"}, ["jacobian"]),
        ({"operator": "jacobian_adjoint"}, ["record", "reverse"]),
        ({"operator": "jacobian_adjoint", "memory": "600kB"}, ["forward", "record", "reverse"]),
        ({"backend": "devito", "dtype": "float64"}, ["forward"]),
    ],
)
def test_it_checks_each_timed_loop_and_changes_no_result(keys, loops):
    case = Case(problem="acoustic", **SMALL, **keys)
    record, without = seisbench.run(case), seisbench.run(case.replace(certify=False))
    certificate = record.certificate
    assert (record.status, certificate.loops, certificate.steps) == ("ok", loops, 2)
    assert 0 < certificate.error < certificate.tolerance
    assert certificate.points >= 60 * 50 * len(loops)
    assert certificate.samples
    assert "certificate" in record.checked
    assert (without.certificate, without.norms) == (None, record.norms)


def test_it_is_stored_and_shown_and_the_reference_has_none():
    reference, tuned = run_json(FLAGS, "--variant", "tuned", "--variant", "reference")
    assert reference["certificate"] is None
    assert {"error", "tolerance", "seconds"} <= tuned["certificate"].keys()
    assert "against NumPy" in cli("show", "results", "--details").stdout


def test_an_edit_that_spoils_only_points_which_the_wave_never_reaches_is_caught():
    flags = "run-jit-backdoor -P acoustic -d 400 300 --steps 20 -a off -bs 20 400 --file edit.c"
    cli(flags)
    text, walk = Path("edit.c").read_text(), "const struct lattice inner ="
    Path("edit.c").write_text(text.replace(walk, f"if (b.lo[0] == 0) return; {walk}"))
    original, edited = json.loads(cli(f"{flags} --json", status=1).stdout)
    assert (original["status"], edited["status"]) == ("ok", "invalid")
    assert edited["norms"] == original["norms"]
    assert "edit.c changes the answer" in edited["reason"]
    assert "was not updated" in edited["reason"]
    assert original["certificate"]["error"] < 1e-5 < edited["certificate"]["error"]


@pytest.mark.parametrize(
    ("radicand", "is_certified"), [("1 + 2 * u", True), ("1 - 1e14 * u**2", False)]
)
def test_noise_outside_a_plugins_domain_is_no_alarm(radicand, is_certified):
    Path("mine.py").write_text(
        "from seisbench.physics import acoustic\n"
        "class Mine(acoustic.Acoustic):\n"
        "    def step(self, s):\n"
        "        u = s.field('u')\n"
        f"        self.advance(s, {{'u': u.laplace * ({radicand}) ** 0.5}})\n"
    )
    case = Case(problem="mine.py", **SMALL)
    record = seisbench.simulate(case, wavelet=[[0, 1e-12], [1000, 1e-12]]).record
    assert (record.reason, bool(record.certificate)) == ("", is_certified)


@pytest.mark.slow
def test_devitos_loops_update_two_wavefields_from_each_other_at_once():
    Path("mine.py").write_text(
        "from seisbench.physics import Tap, acoustic\n"
        "class Mine(acoustic.Acoustic):\n"
        "    def source(self):\n"
        "        return [Tap('u')]\n"
        "    def fields(self):\n"
        "        return ['u', 'v']\n"
        "    def step(self, s):\n"
        "        u, v = s.field('u'), s.field('v')\n"
        "        s.update({'u': 0.6 * u + 0.7 * v, 'v': 0.6 * v - 0.7 * u})\n"
    )
    record = seisbench.run(Case(problem="mine.py", **SMALL, opt="noop"))
    assert record.certificate.error < record.certificate.tolerance


@pytest.mark.slow
def test_it_holds_no_second_copy_of_a_wavefield():
    case = Case(problem="acoustic", shape=(300, 260, 200), space_order=8, steps=2, autotune="off")
    prepared = prepare(case.replace(warmup=False), World())
    with open_bench(prepared, World(), lambda _: None) as bench:
        tracemalloc.start()
        certified = bench.certify()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert not certified.reason
    assert peak < prepared.plan.layout().nbytes / 3


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "first"), [(1, 0), (3, 12)])
def test_random_stable_cases_raise_no_alarm(ranks, first):
    script = ROOT / "scripts/random_cases.py"
    result = python(script, "--count", 4, "--first", first, ranks=ranks, timeout=280)
    assert "0 alarms in 4 cases" in result.stdout
