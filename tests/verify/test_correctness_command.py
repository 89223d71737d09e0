"""`seisbench test` on the real kernels."""

import json
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import cli, load_checks

from seisbench.physics.registry import BUILT_IN

ONE_CASE = "test --scheme devito -P acoustic -d 35 49 -so 4 --check invariance --opt advanced"


def rows_of(flags, **options):
    return json.loads(cli(f"{flags} --json", **options).stdout)


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize(("scheme", "ranks", "count"), [("devito", 1, 5), ("physical", 2, 7)])
def test_every_problem_passes_the_dot_and_taylor_tests(scheme, ranks, count):
    flags = f"test --scheme {scheme} --check adjoint,gradient --ranks {ranks}"
    rows = rows_of(flags, ranks=ranks, timeout=580)
    assert Counter((row["case"]["problem"], row["verdict"]) for row in rows) == {
        (problem, "passed"): count for problem in BUILT_IN
    }
    assert {(r["case"]["dtype"], r["case"]["model"], r["machine"]["ranks"]) for r in rows} == {
        ("float64", "random", ranks)
    }
    assert max(row["error"] for row in rows if row["check"] == "adjoint") < 1e-10


def test_the_analytic_checks_pass_for_every_problem():
    rows = rows_of("test --check analytic --ranks 1")
    assert {(row["case"]["problem"], row["case"]["scheme"]) for row in rows} == {
        (problem, scheme) for problem in BUILT_IN for scheme in ("devito", "physical")
    }
    assert {row["verdict"] for row in rows} == {"passed"}


def test_launched_ranks_reach_the_log_the_result_file_and_junit():
    result = cli(f"{ONE_CASE} --ranks 1,2 --junit out.xml -o out.h5")
    stored = load_checks("out.h5")
    assert [(row.verdict, row.machine.ranks) for row in stored] == [("passed", 1), ("passed", 2)]
    assert all(0 < row.error < row.tolerance for row in stored)
    assert f"{stored[1].error:.1e}" in result.stdout.splitlines()[2]
    assert "2 passed, 0 failed, 0 skipped" in result.stdout
    assert "\x1b" not in result.stdout
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "0")
    assert len({case.get("name") for case in suite}) == 2
    assert sorted(path.name for path in Path().glob("*seisbench-test*")) == []


def test_the_baseline_itself_is_checked_against_the_other_loops():
    flags = "test -P acoustic -d 35 49 -so 4 --check invariance --opt noop --dtype float64"
    (row,) = rows_of(f"{flags} --scheme devito --ranks 1")
    assert row["subject"].startswith("serial advanced run")
    assert 0 < row["error"] < 1e-12


def test_what_cannot_run_is_an_error_with_its_reason_and_exit_3():
    (row,) = rows_of(f"{ONE_CASE} --ranks 1 --compiler no-such-cc --junit out.xml", status=3)
    assert (row["verdict"], row["crashed"]) == ("skipped", True)
    assert "no-such-cc was not found" in row["detail"]
    assert "no-such-cc" in ElementTree.parse("out.xml").find(".//error").get("message")


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_crash_is_told_apart_from_a_check_that_does_not_apply(ranks):
    flags = "test -P viscoacoustic -d 35 49 -so 4 --check reference --opt advanced"
    for command, status, ending, tag in (
        (f"{ONE_CASE} --compiler no-such-cc", 3, "0 skipped, 1 crashed in", "error"),
        (flags, 0, "0 failed, 1 skipped in", "skipped"),
    ):
        printed = cli(f"{command} --ranks {ranks} --junit out.xml", status=status).stdout
        assert printed.splitlines()[1].startswith("crashed" if status else "skipped")
        assert ending in printed
        suite = ElementTree.parse("out.xml").find("testsuite")
        assert [each.tag for each in suite.find("testcase")] == [tag]
        counts = [int(suite.get(name)) for name in ("errors", "skipped", "failures")]
        assert counts == [tag == "error", tag == "skipped", 0]


def test_a_launcher_that_fails_is_not_a_pass():
    (row,) = rows_of(f"{ONE_CASE} --ranks 2", env={"SEISBENCH_LAUNCHER": "false"}, status=3)
    assert (row["verdict"], row["machine"]["ranks"]) == ("skipped", 2)
    assert "the launch ended early" in row["detail"]
    assert row["crashed"]


def test_a_missing_launcher_matters_only_if_ranks_were_asked_for():
    missing = {"SEISBENCH_LAUNCHER": "no-such-mpirun"}
    assert [row["verdict"] for row in rows_of(ONE_CASE, env=missing)] == ["passed", "skipped"]
    cli(f"{ONE_CASE} --ranks 2", env=missing, status=3)


def test_a_run_too_long_for_its_precision_is_not_judged():
    (row,) = rows_of(f"{ONE_CASE} --ranks 1 --steps 2500")
    assert row["verdict"] == "skipped"
    assert "fewer steps" in row["detail"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--check adjont", "did you mean adjoint?"),
        ("--ranks 0", "--ranks must be a whole number"),
        ("-P acustic", "did you mean acoustic?"),
        ("-P tti -to 4", "tti has no time order 4"),
        ("-so 3", "must be even"),
        ("--check analytic -op jacobian", "drop --check or -op"),
        ("-P acoustic --junit nowhere/out.xml", "--junit cannot write"),
    ],
)
def test_bad_input_gets_one_line_before_anything_runs(flags, message):
    result = cli(f"test {flags}", status=2)
    assert message in result.stderr
    assert (len(result.stderr.splitlines()), result.stdout) == (1, "")


def test_ranks_are_not_launched_from_inside_a_launch():
    assert "drop it, or drop mpirun" in cli("test --ranks 1,4", ranks=2, status=2).stderr
