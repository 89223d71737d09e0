"""The HTML report and its figures."""

import base64
import re
from contextlib import nullcontext
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import cli
from made_up import check, full_record, record, stored

from seisbench.report.html import bars
from seisbench.report.html.arrays import gathers
from seisbench.report.html.findings import findings, read
from seisbench.report.html.page import draw_sections, page
from seisbench.report.html.scaling import scaling
from seisbench.results.store import StoredRun


def html(records, checks=()):
    return page(read(records), checks, draw_sections(read(records), holding()))


def holding(traces=(), fields=()):
    return lambda run: nullcontext(StoredRun(run, dict(traces), dict(fields)))


def headings(text):
    return re.findall("<h2>(.*?)</h2>", text)


def test_a_full_report_is_self_contained_and_its_plots_are_written():
    weak = {"name": "w", "key": "k", "scaling": "weak"}
    runs = [record(n, ranks=n, case={"shape": (99 * n, 99)}, campaign=weak) for n in (1, 2)]
    stored("r", full_record(), checks=[check()], traces={"rec": np.eye(9)})
    stored("r", *runs, record(), record(1.5, ranks=2))
    cli("report r -o out.html --plots p --plot-format png --plot-format pdf --plot-format svg")
    text = Path("out.html").read_text()
    assert headings(text) == [
        *("Scaling", "Findings", "Throughput", "Roofline", "Time by section"),
        *("Tuning landscape", "Shot gather", "Correctness", "Input files", "Machines", "Runs"),
    ]
    assert not re.search(r"<script|<link|href=|url\(|http[s]?:", text)
    sources = re.findall('src="(.*?)"', text)
    assert len(sources) == len(list(Path("p").iterdir())) / 3 == 9
    for source in sources:
        svg = base64.b64decode(unescape(source).removeprefix("data:image/svg+xml;base64,"))
        assert ElementTree.fromstring(svg).tag.endswith("svg")
    assert Path("p/weak-scaling.png").read_bytes().startswith(b"\x89PNG")
    assert Path("p/roofline.pdf").read_bytes().startswith(b"%PDF")


def test_only_sections_with_data_appear():
    assert headings(html([record()])) == ["Findings", "Throughput", "Machines", "Runs"]
    assert headings(html([record(status="invalid")])) == ["Findings", "Machines", "Runs"]
    assert headings(html([], [check()])) == ["Findings", "Correctness"]


def test_user_text_stays_text():
    label = r"<script>alert(1)</script> $\frac$ {{ 7*7 }} 地震" + "\udce9"
    named = record(case={"arch": label}, campaign={"name": "<b>", "key": ""}, warnings=["<b>"])
    text = html([named, record()], [check("failed", subject="<b>", command="<b>")])
    assert not re.search("<script|<b>", text)
    assert '<table class="runs">' in text and "&lt;t" not in text  # and the page's own stays markup
    assert r"&lt;script&gt;alert(1)&lt;/script&gt; $\frac$ {{ 7*7 }} 地震".encode() in text.encode()


def test_the_findings_give_the_figures():
    runs = [
        record(1),
        record(1.5, ranks=2),
        record(0.5, case={"variant": "reference"}),
        record(99, status="invalid"),
    ]
    assert findings(runs, [check(), check("failed")]) == [
        "3 of 4 runs gave a valid answer; 1 gave a wrong answer. Only valid runs count below.",
        "Throughput ranges from 0.500 GPts/s (acoustic, reference, 1 rank) "
        "to 1.50 GPts/s (acoustic, tuned, 2 ranks).",
        "The tuned operators run at 2.00× the speed of Devito's examples (verdict: faster).",
        "Strong scaling efficiency is 75% on 2 ranks (acoustic).",
        "Correctness checks: 1 passed, 1 failed.",
    ]


def test_one_failure_marks_its_cell_of_the_matrix():
    text = html([], [check(), check("failed"), check(problem="tti"), check("skipped", "elastic")])
    cells = re.findall('<td class="(.*?)">(.*?)</td>', text)
    assert cells == [("failed", "✗ 1 of 2 failed"), ("passed", "✓ 1"), ("skipped", "skipped")]


def test_a_bar_is_the_median_of_valid_launches_with_their_range():
    (chart,) = bars.throughput([record(1), record(4), record(2), record(99, status="invalid")])
    (axes,) = chart.figure.axes
    assert [bar.get_width() for bar in axes.patches] == [2]
    assert axes.collections[0].get_segments()[0][:, 0].tolist() == [1, 4]


def test_speeds_far_apart_are_dots_on_a_logarithmic_axis():
    (chart,) = bars.throughput([record(0.1), record(100, ranks=1024)])
    (axes,) = chart.figure.axes
    assert (axes.get_xscale(), len(axes.patches)) == ("log", 0)


def test_a_figure_that_leaves_cases_out_says_so():
    (chart,) = bars.throughput([record(case={"nbl": nbl}) for nbl in range(50)])
    assert "Shown: 40 of 50 cases" in chart.caption


def test_scaling_is_drawn_against_the_ideal():
    (chart,) = scaling([record(1, ranks=2), record(3, ranks=8)])
    measured, ideal = chart.figure.axes[0].lines
    assert (list(measured.get_ydata()), list(ideal.get_ydata())) == ([1, 3], [1, 4])


def test_of_a_surface_of_receivers_the_line_through_the_shot_is_drawn():
    surface = np.random.default_rng(0).random((20, 5, 4))
    surface[3, 2, 1] = 9
    run = record(case={"shape": (5, 4, 6), "save_traces": True})
    (chart,) = gathers([run], holding({"rec": surface.reshape(20, 20)}))
    assert np.array_equal(chart.figure.axes[0].images[0].get_array(), surface[:, :, 1])


@pytest.mark.parametrize(
    ("flags", "cause"), [("-P tti", "no runs to report"), ("-o a.h5", "holds HDF5 data")]
)
def test_a_report_that_would_be_empty_or_harmful_is_refused(flags, cause):
    stored("a.h5", record())
    assert cause in cli(f"report a.h5 {flags}", status=2).stderr
