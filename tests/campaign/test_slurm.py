"""Campaigns and job scripts on a real Slurm of two nodes."""

import json
import os
import re
import time
from pathlib import Path

import pytest
from helpers import BIN, ROOT, cli, launch, run_json

from seisbench.results.store import load

pytestmark = pytest.mark.slow

DEFAULTS = "defaults: {problem: acoustic, shape: 40x40, steps: 60, autotune: off}\n"
FLAGS = "-P acoustic -d 40 40 --steps 60 -a off"


@pytest.fixture
def submit(cluster):
    def run(*flags, mpi="pmi2", status=0, env=None):
        site = f"cores_per_node: 4\npartition: test\nmpi: {mpi}\nconstraint:\n"
        Path("site.yaml").write_text(site)
        command = [BIN / "seisbench", "submit", "study.yaml", "--site", "site.yaml", *flags]
        return launch([*cluster, *command], status=status, env=env)

    return run


@pytest.fixture
def sbatch(cluster):
    def run(script, options, flags):
        path = f"PATH={BIN}:{os.environ['PATH']}"
        command = ["sbatch", "--output=job.log", *options, ROOT / "jobs" / script, *flags.split()]
        launch([*cluster, path, *command])
        wait_until(lambda: not launch([*cluster, "squeue", "--noheader"]).stdout)
        return Path("job.log").read_text()

    return run


@pytest.fixture
def serial_norms():
    [record] = run_json(FLAGS, "-o", "serial")
    return pytest.approx(record["norms"], rel=1e-5)


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_a_submitted_campaign_runs_across_both_nodes(submit, serial_norms):
    cases = "[{ranks: 1, threads: 1}, {ranks: 2, ranks_per_node: 1, threads: 2}, {topology: 3x1}]"
    Path("study.yaml").write_text(f"{DEFAULTS}cases: {cases}")
    folder = "my résults 100%j"
    assert submit("--wait", "-o", folder).stdout.count("submitted job") == 2
    skipped, *ran = load(folder)
    assert skipped.status == "skipped"
    one, two = sorted(ran, key=lambda record: record.machine.ranks)
    assert one.norms == serial_norms
    assert two.norms == serial_norms
    assert (two.machine.ranks, two.machine.threads, two.machine.node_list) == (2, 2, "n[1-2]")
    assert one.machine.job_id != two.machine.job_id
    assert len(list(Path(folder).glob("*.h5"))) == 3
    assert "GPts/s" in Path(folder, "slurm", f"{two.machine.job_id}.log").read_text()
    assert submit("--status", "-o", folder).stdout.count("COMPLETED") == 2
    assert "nothing to submit" in submit("-o", folder).stderr


def test_the_wrong_mpi_plug_in_fails_clearly(submit):
    Path("study.yaml").write_text(DEFAULTS + "sweep: {ranks: 2, ranks_per_node: 1, threads: 1}")
    assert "--mpi" in submit("--wait", mpi="none", status=3).stdout
    [record] = load("results")
    assert (record.status, record.machine.node_list) == ("failed", "n[1-2]")


def test_a_cancelled_job_keeps_its_cases_and_a_resubmission_goes_on(submit, cluster):
    Path("study.yaml").write_text(DEFAULTS + "sweep: {threads: 1, launches: 3}")
    job = submit("--sbatch-option=--hold").stdout.split()[2].rstrip(":")
    assert "nothing to submit" in submit().stderr
    launch([*cluster, "scontrol", "release", job])
    wait_until(lambda: list(Path("results").glob("[!.]*.h5")))
    launch([*cluster, "scancel", job])
    wait_until(lambda: "CANCELLED" in submit("--status").stdout)
    kept = load("results")
    assert 0 < len(kept) < 3
    assert "stopped by SIGTERM" in Path(f"results/slurm/{job}.log").read_text()

    submit("--wait")
    records = load("results")
    assert [(r.status, r.campaign.launch) for r in records] == [("ok", n) for n in range(3)]
    assert records[: len(kept)] == kept


def test_slurms_refusal_is_passed_on(submit):
    Path("study.yaml").write_text(DEFAULTS)
    assert "partition" in submit("--sbatch-option=--partition=none", status=3).stderr


def test_the_variables_of_sbatch_and_squeue_do_not_derail_a_submission(submit, cluster):
    Path("study.yaml").write_text(DEFAULTS + "sweep: {threads: 1}")
    env = {"SBATCH_PARTITION": "none", "SBATCH_EXPORT": "NONE", "SEISBENCH_CACHE": "own-cache"}
    env |= {"SQUEUE_NAMES": "another", "SRUN_EXPORT_ENV": "NONE"}
    first = submit("--sbatch-option=--hold", env=env)
    assert "SBATCH_PARTITION" in first.stderr
    assert "nothing to submit" in submit(env=env).stderr
    launch([*cluster, "scontrol", "release", first.stdout.split()[2].rstrip(":")])
    submit("--wait", env=env)
    assert [record.status for record in load("results")] == ["ok"]
    assert list(Path("own-cache").iterdir())


def test_srun_gives_a_rank_the_cpus_that_salloc_gave(cluster):
    rank = ["printenv", "SLURM_CPUS_ON_NODE"]
    code = (
        "import subprocess; from seisbench.studies.campaign.launchers import find_launcher; "
        f"subprocess.run(find_launcher('srun').command({rank}, 2))"
    )
    result = launch([*cluster, "salloc", "-n2", "-c4", BIN / "python", "-c", code], timeout=60)
    assert result.stdout.split() == ["4", "4"]


def test_a_sweep_in_the_shell_of_salloc_runs_one_rank_on_the_jobs_node(cluster):
    Path("study.yaml").write_text(DEFAULTS + "sweep: {threads: 1}")
    launch([*cluster, "salloc", "--nodelist=n2", BIN / "seisbench", "sweep", "study.yaml"])
    [record] = load("results")
    assert (record.status, record.machine.hosts) == ("ok", ["n2"])
    assert not any("login node" in warning for warning in record.warnings)


def test_a_run_in_the_shell_of_salloc_says_where_it_ran(cluster):
    launch([*cluster, "salloc", "--nodelist=n2", BIN / "seisbench", "run", *FLAGS.split()])
    [record] = load("results")
    assert any("may be a login node and not n2" in warning for warning in record.warnings)


def test_the_hybrid_script_runs_across_both_nodes(sbatch, serial_norms):
    log = sbatch("hybrid.sbatch", ["--ntasks-per-node=1", "--cpus-per-task=2"], FLAGS)
    [record] = load("results")
    assert record.norms == serial_norms, log
    machine = record.machine
    assert (machine.ranks, machine.threads, machine.node_list) == (2, 2, "n[1-2]")


def test_a_survey_deals_its_shots_to_both_nodes_when_submitted_or_from_its_script(submit, sbatch):
    keys = "task: rtm, shots: 3, ranks: 2, ranks_per_node: 1, threads: 1, snapshots: disk"
    keys += ", boundary: sponge, nbl: 10"
    Path("study.yaml").write_text(f"{DEFAULTS}sweep: {{{keys}}}")
    assert "shots/h" in submit("--wait").stdout
    options = ["--ntasks-per-node=1", "--cpus-per-task=1"]
    log = sbatch(
        "rtm.sbatch", options, f"{FLAGS} --shots 3 --ranks-per-shot 2 --boundary sponge -n 10"
    )
    dealt, shared = load("results")
    assert (dealt.survey.groups, shared.survey.groups) == (2, 1), log
    assert dealt.machine.node_list == shared.machine.node_list == "n[1-2]"
    assert dealt.norms == pytest.approx(shared.norms, rel=1e-5)
    assert dealt.norms["image"] > 0


def test_a_tender_runs_on_all_the_jobs_nodes_and_is_rerun_there(sbatch):
    keys = "{task: model, shots: 6, boundary: sponge, nbl: 10}"
    Path("study.yaml").write_text(f"{DEFAULTS}cases: [{keys}]\nlaunches: 1\ntender: {{version: 1}}")
    cli("tender new study.yaml -o tender")
    log = sbatch("tender.sbatch", ["--nodes=2"], "tender run tender -o ours.h5")
    assert "follows the rules" in log, log
    [record] = load("ours.h5")
    assert (record.machine.node_list, record.machine.nodes, record.survey.groups) == (
        "n[1-2]",
        2,
        2,
    )
    [entry] = json.loads(cli("tender rank tender ours.h5 --json").stdout)
    assert entry["node_hours"] == pytest.approx(2 * record.survey.wall_s / 3600)
    log = sbatch("tender.sbatch", ["--nodes=2"], "tender check tender ours.h5 --rerun --shots 3")
    assert re.search(r"acoustic-model, shots \d, \d, \d, \d: .* the claimed time", log), log
