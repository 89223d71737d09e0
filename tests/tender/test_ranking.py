"""What the mix takes, worked out here from the raw times."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from forging import RATES, forged, multiply, scale_times
from helpers import cli, python
from scipy import stats

from seisbench.results.store import load

TIMES_S = {"acoustic-rtm": (10, 12), "acoustic-forward": (90, 90)}
"""Of each launch. The mix has 900 shots of which 5 ran, and 40 of the lone shot."""
NODE_HOURS = (11 * 900 / 5 + 90 * 40) / 3600


def vendor(trial, name, slower=1, nodes=1, **stated):
    with forged(trial.honest, f"{name}.h5") as (submission, runs):
        submission |= {"arch": name, **stated}
        submission["roofs"][0]["nodes"] = nodes
        for workload, launches in runs.items():
            for (record, _), time_s in zip(launches, TIMES_S[workload], strict=True):
                scale_times(record, slower * time_s / record["metrics"]["total_s"])
                multiply(record, ["node_hours_per_shot"], nodes)
                record["machine"]["nodes"] = nodes
    return f"{name}.h5"


def ranked(trial, *words, **options):
    return json.loads(cli("tender", "rank", trial.folder, *words, "--json", **options).stdout)


def test_the_figures_and_their_intervals(trial):
    (entry,) = ranked(trial, vendor(trial, "a", nodes=3), "--kwh-price", 0.2)
    hours = 3 * NODE_HOURS
    margin = stats.t.ppf(0.975, 1) * stats.sem([10, 12]) * 3 * 900 / 5 / 3600
    assert entry["node_hours"] == pytest.approx(hours)
    assert entry["node_hours_interval"] == pytest.approx([hours - margin, hours + margin])
    assert entry["kwh"] == pytest.approx(hours * 0.5)
    assert entry["cost"] == pytest.approx(hours * 2 + hours * 0.5 * 0.2)
    assert entry["workloads"]["acoustic-forward"]["node_hours"] == pytest.approx(3)


def test_the_buyers_prices_change_the_order(trial):
    files = vendor(trial, "cheap", 2, price=1, watts=100), vendor(trial, "quick", price=3)

    def order(flags):
        return [entry["name"] for entry in ranked(trial, *files, *flags.split())]

    assert order("") == order("--by kwh") == order("--price 1 --kwh-price 10") == ["cheap", "quick"]
    for flags in ("--by node-hours", "--price quick=1.9", "--price 5", "--by kwh --watts 300"):
        assert order(flags) == ["quick", "cheap"]
    wrong = cli("tender", "rank", trial.folder, *files, "--price", "quik=2", status=2)
    assert "did you mean quick?" in wrong.stderr


def test_without_every_price_it_ranks_by_node_hours(trial):
    files = vendor(trial, "slow", 2, price=0.1), vendor(trial, "unpriced", price=None)
    assert [entry["cost"] is None for entry in ranked(trial, *files)] == [True, False]
    refused = cli("tender", "rank", trial.folder, *files, "--by", "cost", status=2)
    assert "unpriced has no price" in refused.stderr


def test_meters_give_the_power_where_none_is_stated(trial):
    with forged(vendor(trial, "a", watts=None), "metered.h5") as (_, runs):
        for workload, watts in (("acoustic-rtm", 200), ("acoustic-forward", 100)):
            for record, _ in runs[workload]:
                record["metrics"]["energy_nj_per_point"] = watts / record["metrics"]["gpts_per_s"]
    assert ranked(trial, "metered.h5")[0]["kwh"] == pytest.approx(0.55 * 0.2 + 1 * 0.1)


def test_a_winner_is_clear_only_beyond_the_intervals(trial):
    files = vendor(trial, "a"), vendor(trial, "near", 1.1), vendor(trial, "far", 9)
    assert "No clear winner: first is a" in cli("tender", "rank", trial.folder, *files).stdout
    assert "The best is a" in cli("tender", "rank", trial.folder, *files[::2]).stdout


def test_it_says_who_was_left_out_and_why(trial):
    with forged(vendor(trial, "a"), "cheat.h5") as (submission, runs):
        submission["arch"] = "<b>cheat"
        multiply(runs["acoustic-rtm"][0][0], RATES, 10)
    Path("torn.h5").write_bytes(Path("a.h5").read_bytes()[:5000])
    files = "cheat.h5", "torn.h5", "a.h5"
    entries = ranked(trial, *files, "-o", "ranking.html")
    assert [(each["file"], each["passed"]) for each in entries] == [
        *(("a.h5", True), ("cheat.h5", False), ("torn.h5", False))
    ]
    assert entries[1]["node_hours"] is None and "its times give" in entries[1]["reasons"][0]
    page = Path("ranking.html").read_text()
    assert "On a, the mix costs 3.10." in page and "is truncated" in page
    assert "&lt;b&gt;cheat" in page and "<b>" not in page
    assert page.count("<table") == 3 and "<td>a</td>" in page
    assert not np.any([each["passed"] for each in ranked(trial, *files[:2], status=1)])


def test_show_report_and_merge_know_a_submission_without_its_tender(trial):
    cli("merge", trial.honest, "-o", "all.h5")
    assert "follows the rules of trial" in cli("show all.h5").stdout
    cli("report all.h5")
    assert "On honest, the mix costs" in Path("report.html").read_text()
    with forged("all.h5") as (_, runs):
        del runs["acoustic-rtm"][0][1]["fields/image"]
    cli("report forged.h5")
    page = Path("report.html").read_text()
    assert "fields/image is missing" in page and "shots an hour" not in page


def test_a_report_keeps_two_vendors_who_share_a_label(trial):
    for name in ("first", "second"):
        with forged(vendor(trial, "alike"), f"{name}.h5") as (submission, runs):
            submission["id"] = name
            for record, group in (each for launches in runs.values() for each in launches):
                submission["runs"][submission["runs"].index(record["id"])] += name
                group.parent.move(record["id"], record["id"] + name)
                record["id"] += name
    cli("report first.h5 second.h5")
    assert "first is first, on which" in Path("report.html").read_text()


def test_a_survey_that_began_on_more_nodes_is_charged_for_them(trial):
    with forged(vendor(trial, "a"), "resumed.h5") as (_, runs):
        for record, _ in runs["acoustic-rtm"]:
            record["survey"]["resumed_shots"] = 4
            multiply(record, ["node_hours_per_shot"], 3)
    assert ranked(trial, "resumed.h5")[0]["node_hours"] == pytest.approx(3 * 0.55 + 1)


def test_checking_and_ranking_need_neither_mpi_nor_devito(trial):
    program = (
        "import sys; sys.modules['mpi4py'] = sys.modules['devito'] = None\n"
        "from seisbench.cli import main; main()"
    )
    python("-c", program, "tender", "check", trial.folder, trial.honest, fresh=True)


def test_running_again_measures_nothing_and_takes_the_new_price(trial):
    shutil.copyfile(trial.honest, "again.h5")
    elsewhere = {"SLURM_JOB_NUM_NODES": "5"}
    cli(
        "tender",
        "run",
        trial.folder,
        *["-o", "again.h5", "--arch", "honest", "--price", "7"],
        env=elsewhere,
    )
    assert load("again.h5") == load(trial.honest)
    assert [(each["price"], each["watts"]) for each in ranked(trial, "again.h5")] == [(7, 500)]
