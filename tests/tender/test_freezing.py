import json
import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import cli

from seisbench.analysis.tender.folder import open_tender, seal
from seisbench.results.store import load

SMALL = "defaults: {problem: acoustic, shape: 120x50, space_order: 4, autotune: off, threads: 1}\n"
UNANSWERED = "tender: {version: 1, answers: off}\n"


def test_the_digest_is_that_of_sha256sum(trial):
    def sha256sum(*words):
        return subprocess.check_output(["sha256sum", *words], cwd=trial.folder, text=True)

    assert sha256sum("--check", "SHA256SUMS").split() == ["RULES.md:", "OK", "tender.json:", "OK"]
    assert sha256sum("SHA256SUMS").split()[0] == open_tender(trial.folder).digest
    sheet = (trial.folder / "RULES.md").read_text()
    assert "| acoustic-rtm | 120×50 |" in sheet and len(sheet.split()) < 450


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "has no tender section"),
        ("tender: {version: 2}", "line 2: this release makes tenders of version 1"),
        ("tender: {version: 1, least_tim: 1m}", "did you mean least_time?"),
        ("tender: {version: 1, may_change: [space_order]}", "may_change cannot be 'space_order'"),
        ("tender: {version: 1, answers: off, divisions: open}", "open division needs the answers"),
        (UNANSWERED + "sweep: {ranks: [1, 2]}", "one simulation in several set-ups"),
        (UNANSWERED + "cases: [{variant: reference}]", "variant, which is a vendor's choice"),
        (UNANSWERED + "cases: [{problem: tti, boundary: cpml}]", "tti-forward: tti has no CPML"),
        (UNANSWERED + "cases: [{weight: 0}]", "weight must be above 0"),
    ],
)
def test_a_mistake_leaves_nothing_behind(text, why):
    Path("t.yaml").write_text(SMALL + text)
    assert why in cli("tender new t.yaml -o t", status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["t.yaml"]


def test_a_folder_is_never_overwritten(trial):
    assert "exists" in cli("tender", "new", trial.campaign, "-o", trial.folder, status=2).stderr


def test_no_tender_asks_for_what_an_honest_run_cannot_give():
    Path("t.yaml").write_text(SMALL + "tender: {version: 1, rounding: 1e-9}")
    assert "set the tender's rounding" in cli("tender new t.yaml -o t", status=2).stderr


def test_a_tender_cannot_make_a_vendor_run_code_or_read_other_files():
    Path("t.yaml").write_text(SMALL + UNANSWERED)
    cli("tender new t.yaml -o t")
    terms = json.loads(Path("t/tender.json").read_text())
    for key, value, why in (
        ("cflags", "-fplugin=x.so", "--allow-plugins"),
        ("wavelet", "../t.yaml", "outside the tender"),
        ("scratch", "~/work", "outside the tender"),
    ):
        terms["workloads"][0]["case"] = {"problem": "acoustic", key: value}
        Path("t/tender.json").write_text(json.dumps(terms))
        seal(Path("t"))
        assert why in cli("tender run t -o a.h5", status=2).stderr


def test_a_short_workload_is_launched_until_the_least_time_and_fixed_settings_stay():
    rules = "tender: {version: 1, answers: off, may_change: compiler, least_time: 0.000001}\n"
    Path("t.yaml").write_text(SMALL + "launches: 1\n" + rules)
    cli("tender new t.yaml -o t")
    refused = cli("tender run t -o a.h5 --set threads=2", status=2)
    assert "the tender does not let a vendor change threads" in refused.stderr
    cli("tender run t -o a.h5", env={"DEVITO_MPI": "diag"})
    (first,) = load("a.h5")

    least_s = 2.5 * sum(first.samples_s)
    Path("t.yaml").write_text(Path("t.yaml").read_text().replace("0.000001", f"{least_s:f}"))
    cli("tender new t.yaml -o longer")
    cli("tender run longer -o b.h5")
    assert sum(sum(run.samples_s) for run in load("b.h5")) >= round(least_s, 6)


@pytest.mark.slow
def test_the_buyers_files_travel_with_it_and_nothing_else_of_theirs():
    own = Path("own")
    own.mkdir()
    with h5py.File(own / "earth.h5", "w") as file:
        file["vp"] = np.where(np.arange(50) < 20, 1500.0, 2500.0) * np.ones((120, 1))
        file["prospects"] = "SECRET"
    (own / "stations.csv").write_text("x,z\n" + "".join(f"{x},40\n" for x in range(400, 2000, 80)))
    model = "-P acoustic -so 4 -s 20 -t 800 -a off --field vp=own/earth.h5:vp -o own/data.h5"
    cli(f"survey {model} --task model --shots 2 --receivers own/stations.csv --arch SECRET")
    cli("run -P acoustic -d 30 30 -a off --arch SECRET -o own/data.h5")
    (own / "t.yaml").write_text(
        "tender: {version: 1, precisions: [float32, mixed]}\nlaunches: 1\n"
        "defaults: {problem: acoustic, space_order: 4, spacing: 20, tn: 800, autotune: off,\n"
        "  threads: 1, field: {vp: 'earth.h5:vp'}}\n"
        "cases: [{task: fwi, observed: data.h5, smooth: 100}, {receivers: stations.csv}]\n"
    )
    cli("tender new own/t.yaml -o t")
    shutil.rmtree(own)
    Path("t").rename("sent")
    files = [path for path in Path("sent").rglob("*") if path.is_file()]
    assert len(files) == 6 and not any(b"SECRET" in path.read_bytes() for path in files)
    assert "follows the rules" in cli("tender run sent -o a.h5 --set dtype=mixed").stdout
    Path("sent").rename("moved")
    assert "2 already in a.h5, 0 to run" in cli("tender run moved -o a.h5 --set dtype=mixed").stderr
