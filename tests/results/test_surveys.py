"""Surveys, boundaries and snapshots in tables, comparisons and exports."""

import csv
import io
import json

import pytest
from made_up import record, survey

from seisbench.analysis import labels
from seisbench.analysis.compare import compare, compare_by
from seisbench.analysis.scaling import scalings
from seisbench.analysis.summaries import scores
from seisbench.case import SURVEY_KEYS
from seisbench.record import Record
from seisbench.report import export
from seisbench.report.compare_table import comparison_blocks, comparison_json
from seisbench.report.console import make_console, print_blocks
from seisbench.report.details import print_details
from seisbench.report.html import style
from seisbench.report.tables import print_runs
from seisbench.results.keys import Selection, read_conditions

PROJECTED = {"total_shots": 90_000, "total_node_hours": 250, "total_kwh": 100, "total_cost": 1250}
ONE_SHOT = {
    "strategy": "history",
    "forward_s": 6,
    "recompute_s": 0,
    "backward_s": 12,
    "recompute_factor": 1,
    "bytes_held": 10**9,
}
NEW_SETTINGS = [
    {"boundary": "cpml"},
    {"free_surface": True},
    {"snapshots": "disk"},
    {"snapshot_every": 4},
    {"compress": 12},
    {"scratch": "/nvme"},
    {"task": "fwi"},
    {"shots": 24},
    {"smooth": 100},
    {"observed": "field.sgy"},
    {"ranks_per_shot": 2},
]


@pytest.fixture
def printed(capsys):
    def lines(printer, *arguments):
        printer(*arguments, make_console())
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return lines


def released(run):
    """As a release without boundaries, snapshots and surveys stored it."""
    later = {"scheme", *SURVEY_KEYS, *(key for setting in NEW_SETTINGS for key in setting)}
    case = {key: value for key, value in run.case.items() if key not in later}
    return Record.model_validate(run.model_dump() | {"case": case})


def test_the_table_leads_with_shots_an_hour_and_names_the_fastest_set_up(printed):
    slow = survey(360, case={"ranks_per_shot": 2, "boundary": "cpml"}, figures=PROJECTED)
    fast = [survey(rate, case={"boundary": "cpml"}, gradient=ONE_SHOT) for rate in (400, 450, 9000)]
    wrong = survey(99_999, case={"ranks_per_shot": 2, "boundary": "cpml"}, status="invalid")
    shared, heading, first, *rest = printed(print_runs, [slow, *fast, wrong])
    assert shared == "rtm, tuned, 12 shots, 200×200×250, order 8, cpml, float32, 2 ranks, 2 threads"
    assert heading.startswith("run problem ranks/shot shots/h node-h/shot node-h kWh cost")
    assert first.split()[1:8] == ["acoustic", "2", "360", "0.00278", "250", "100", "1,250"]
    assert rest[3].split()[1:] == ["acoustic", "2", "invalid"]
    assert rest[4:] == [
        "fastest: 1 rank a shot, at 450 shots an hour, 1.25× the next",
        "node-h, and any kWh and cost, are projected for 90,000 shots",
    ]


def test_different_surveys_and_machines_do_not_compete(printed):
    runs = [survey(360), survey(900, case={"space_order": 4}), survey(800, machine={"nodes": 2})]
    assert not [line for line in printed(print_runs, runs) if "fastest" in line]
    runs.append(survey(1800, case={"space_order": 4, "snapshots": "disk"}))
    assert printed(print_runs, runs)[-1] == (
        "fastest for order 4, 1 node: snapshots on disk, at 1,800 shots an hour, 2.00× the next"
    )


def test_what_only_some_runs_have_is_not_said_of_all(printed):
    shared, heading, *_ = printed(print_runs, [survey(), record(ranks=2)])
    assert "rtm" not in shared
    assert "shots" not in shared
    assert "task" in heading


def test_the_details_give_the_figure_the_time_and_the_cost(printed):
    figures = PROJECTED | {"kwh_per_shot": 0.4 / 360, "resumed_shots": 5, "misfit": 0.5}
    run = survey(
        ranks=4,
        case={"ranks_per_shot": 2, "price": 5, "watts": 400},
        figures=figures,
        gradient=ONE_SHOT,
    )
    lines = printed(print_details, run)
    assert lines[1:7] == [
        "scheme devito, sponge of 10 points, f0 10 Hz",
        "survey 360 shots an hour, 0.00278 node-hours a shot",
        "rtm, 12 shots on 2 groups of 2 ranks, 5 from an earlier launch, misfit 0.5000000",
        "wall clock 120 s in all, forward 36.0 s (30%), backward 72.0 s (60%), idle 12.0 s (10%)",
        "energy 0.00111 kWh a shot, at 400 W a node",
        "projection 90,000 shots would take 250 node-hours and 100 kWh, "
        "and cost 1,250 at 5 a node-hour",
    ]
    assert "one shot forward 6.00 s, backward 12.0 s" in lines
    assert not [line for line in lines if "way back" in line]


@pytest.mark.parametrize("setting", NEW_SETTINGS, ids=str)
def test_runs_that_differ_in_one_key_are_never_pooled(setting, printed):
    (key,) = setting
    runs = [survey(360), survey(720, case=setting)]
    assert len(style.cases(runs)) == len(set(labels.names(runs))) == 2
    assert [pair.ratio.value for pair in compare(runs, runs).pairs] == [1, 1]
    (pair,) = compare_by(runs, key).pairs
    assert sorted([pair.ratio.base, pair.ratio.new]) == pytest.approx([360, 720])
    assert not scalings([survey(360), survey(720, ranks=4, case=setting)], undeclared=True)
    (wanted,) = setting.values()
    assert Selection(read_conditions([f"{key}={wanted}"])).of(runs) == runs[1:]


@pytest.mark.parametrize("setting", NEW_SETTINGS[:5], ids=str)
def test_a_boundary_or_snapshots_do_not_pass_for_the_effect_of_another_key(setting, printed):
    runs = [record(case={"space_order": 4}), record(case=setting)]
    assert not compare_by(runs, "space_order").pairs
    assert next(iter(setting)) in printed(print_runs, runs)[1]


def test_records_from_before_these_keys_are_the_default_case():
    old, new = released(record(1)), record(2)
    (pair,) = compare([old], [new]).pairs
    assert (pair.ratio.value, pair.differences) == (pytest.approx(2), [])
    assert len(style.cases([old, new])) == 1
    assert Selection(read_conditions(["boundary=sponge", "free_surface=off"])).of([old]) == [old]
    for setting in ({"boundary": "cpml"}, {"free_surface": True}):
        assert not compare([old], [record(case=setting)]).pairs


@pytest.mark.parametrize("key", ["shots", "observed"])
def test_a_surveys_files_match_by_their_content(key):
    def reading(path, digit):
        return survey(case={key: path}, inputs={key: {"path": path, "sha256": digit * 64}})

    (pair,) = compare([reading("/a/file", "0")], [reading("/b/copy", "0")]).pairs
    assert pair.differences == []
    assert not compare([reading("/a/file", "0")], [reading("/a/file", "1")]).pairs


def test_surveys_are_compared_by_the_wall_clock_and_not_by_their_points(printed):
    thin = survey(400, case={"nbl": 10})
    wide = survey(200, case={"nbl": 80})
    wide = wide.model_copy(update={"metrics": wide.metrics.model_copy(update={"gpts_per_s": 9})})
    comparison = compare_by([thin, wide], "nbl")
    lines = printed(print_blocks, comparison_blocks(comparison))
    assert "400 200 0.50×" in lines[2]
    assert lines[2].endswith("slower")
    assert lines[3].startswith("base and new are in shots an hour;")
    assert "the interval is not measured" in lines[4]
    (pair,) = json.loads(comparison_json(comparison))["pairs"]
    assert (pair["new"]["shots_per_hour"], pair["new"]["total_gpts_per_s"]) == pytest.approx(
        (200, 9)
    )


def test_a_comparison_says_which_side_was_resumed():
    whole, resumed = survey(), survey()
    figures = resumed.survey.model_copy(update={"resumed_shots": 9})
    (pair,) = compare([whole], [resumed.model_copy(update={"survey": figures})]).pairs
    assert "shots from killed launches: none -> 9" in pair.differences


def test_unmatched_surveys_show_the_key_that_parts_them(printed):
    base, new = survey(case={"snapshots": "disk", "smooth": 50}), survey(case={"smooth": 100})
    lines = printed(print_blocks, comparison_blocks(compare([base], [new])))
    assert "smooth 50" in lines[0] and "smooth 100" in lines[1]


def test_modelling_is_not_said_to_keep_snapshots():
    names = ["task", "snapshot_every"]
    assert labels.label(survey(case={"task": "model"}), names) == "model"
    assert labels.label(survey(), names) == "rtm, a snapshot every step"


def test_a_suite_has_no_score_from_a_mix_of_places_for_snapshots():
    stamp = {"name": "s", "key": "k", "suite_version": 1, "suite_cases": 1}
    runs = [record(campaign=stamp, case={"snapshots": place}) for place in ("memory", "disk")]
    (score,) = scores(runs)
    assert (score.value, "snapshots" in score.why_not) == (None, True)
    assert scores(runs[1:])[0].value == pytest.approx(1)


def test_an_export_has_the_figures_of_valid_surveys_alone():
    rows = csv.DictReader(io.StringIO(export.as_csv([survey(), survey(status="invalid")])))
    assert [row["survey.shots_per_hour"] for row in rows] == ["360.0", ""]


def test_a_scratch_folder_that_is_named_after_its_job_does_not_part_launches():
    runs = [
        survey(case={"scratch": f"/local/{job}"}, machine={"job_id": str(job)})
        for job in range(811, 815)
    ]
    assert len(compare(runs[:2], runs[2:]).pairs) == 1
