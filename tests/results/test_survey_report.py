"""What the report draws of surveys and of stored fields."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from made_up import record, survey

from seisbench.report.html import bars
from seisbench.report.html.arrays import fields, gathers
from seisbench.report.html.findings import findings, read
from seisbench.report.html.page import draw_sections
from seisbench.results.store import open_output, open_run

OPEN = partial(open_run, Path("a.h5"))


def saved(run, traces=None, **grids):
    open_output("a.h5").add(run, traces, grids)
    return run


def picture(axes):
    (image,) = axes.images
    return image.get_array(), tuple(image.get_extent())


def test_the_model_the_wave_and_the_image_are_drawn_in_metres_with_depth_down():
    vp = 1.5 + np.arange(21 * 5).reshape(21, 5) / 100
    case = {"shape": (21, 5), "spacing": (10, 4)}
    runs = [
        saved(survey(case=case | {"ranks_per_shot": n}), image=-vp, vp=vp, wavefield=2 * vp)
        for n in (1, 2)
    ]
    sections = {section.title: section.charts for section in draw_sections(read(runs), OPEN)}
    assert list(sections) == ["Surveys", "Model and fields"]
    (chart,) = sections["Model and fields"]
    for axes, expected in zip(chart.figure.axes, (vp, 2 * vp, -vp), strict=True):
        values, extent = picture(axes)
        assert np.array_equal(values, expected.T)
        assert extent == (-5, 205, 18, -2)
        assert (axes.get_xlabel(), axes.get_ylabel()) == ("x (m)", "depth (m)")


def test_a_cube_is_cut_in_the_middle_and_a_long_line_is_thinned():
    cube = np.random.default_rng(0).random((3001, 5, 4))
    run = saved(
        record(case={"shape": cube.shape, "spacing": (1, 30, 2), "save_fields": True}), u=cube
    )
    (chart,) = fields([run], OPEN)
    (axes,) = chart.figure.axes
    values, extent = picture(axes)
    assert np.array_equal(values, cube[::3, 2].T)
    assert (extent, axes.get_title()) == ((-1.5, 3001.5, 7, -1), "u, at y = 60 m")
    assert "not to the scale" in chart.caption


def test_of_a_surveys_gathers_the_middle_shot_is_drawn_and_not_the_geometry():
    rec = np.random.default_rng(0).random((3, 8, 4))
    geometry = {"source_positions": np.ones((3, 2)), "receiver_positions": np.ones((4, 2))}
    (chart,) = gathers([saved(survey(case={"task": "model"}), {"rec": rec, **geometry})], OPEN)
    (axes,) = chart.figure.axes
    assert np.array_equal(picture(axes)[0], rec[1])
    assert axes.get_title() == "acoustic, model: rec, shot 2 of 3"


def test_a_gather_with_fewer_receivers_than_the_most_is_drawn_without_its_padding():
    rec, receivers = np.random.default_rng(0).random((3, 8, 4)), np.ones((3, 4, 2))
    receivers[1, 2:] = np.nan
    traces = {"rec": rec, "source_positions": np.ones((3, 2)), "receiver_positions": receivers}
    (chart,) = gathers([saved(survey(case={"task": "model", "spread": "nodes"}), traces)], OPEN)
    (axes,) = chart.figure.axes
    assert np.array_equal(picture(axes)[0], rec[1, :, :2]) and "node 2 of 3" in axes.get_title()


def test_a_survey_of_two_launches_is_priced_at_their_median_speed():
    def launch(rate, idle):
        cost = {"total_shots": 9000, "total_node_hours": 9000 / rate, "total_cost": 18000 / rate}
        return survey(rate, figures=cost | {"time_s": {"forward": 1 - idle, "idle": idle}})

    runs = [launch(800, idle=0.1), launch(400, idle=0.5)]
    (axes,) = bars.survey_speeds(runs)[0].figure.axes
    (cost,) = axes.child_axes[0].get_yticklabels()
    assert (axes.patches[0].get_width(), cost.get_text()) == (
        600,
        "9,000 shots:\n15.0 node-h, cost 30.0",
    )
    assert "would take 15.0 node-hours, and cost 30.0" in findings(runs, [])[1]
    (axes,) = bars.survey_times(runs)[0].figure.axes
    assert [bar.get_width() for bar in axes.patches] == [0.5, 0.5]


def test_the_bars_and_the_findings_give_shots_an_hour_the_cost_and_the_time():
    cost = {"total_shots": 9000, "total_node_hours": 20, "total_cost": 50}
    runs = [survey(rate, case={"price": 2.5}, figures=cost) for rate in (400, 450, 800)]
    runs += [survey(300, case={"ranks_per_shot": 2}), survey(9999, status="invalid")]
    (axes,) = bars.survey_speeds(runs)[0].figure.axes
    assert [bar.get_width() for bar in axes.patches] == [450, 300]
    (right,) = axes.child_axes
    assert [text.get_text() for text in (*axes.texts, *right.get_yticklabels())] == [
        *("450", "300"),
        *("9,000 shots:\n20.0 node-h, cost 50.0", "0.00333 node-hours a shot"),
    ]
    (axes,) = bars.survey_times(runs)[0].figure.axes
    assert [bar.get_width() for bar in axes.patches[::2]] == pytest.approx([0.3, 0.6, 0.1])
    assert findings(runs, [])[1:] == [
        "A survey runs at 450 shots an hour (acoustic, rtm, 1 rank a shot), the fastest of 2 "
        "set-ups and 1.50× the next. 9,000 shots would take 20.0 node-hours, and cost 50.0 at 2.5 "
        "a node-hour."
    ]
