"""Campaigns and job scripts on a real Slurm of two nodes."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from helpers import BIN, ROOT, launch, require, run_json

from seisbench.results.store import load

DEFAULTS = "defaults: {problem: acoustic, shape: 40x40, steps: 60, autotune: off}\n"
FLAGS = "-P acoustic -d 40 40 --steps 60 -a off"
# Over UCX, MPICH 5 sends stray bytes after its address, and at times too many for Slurm's PMI.
OVER_TCP = ("MPIR_CVAR_CH4_NETMOD=ofi", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo")


@pytest.fixture(scope="module")
def cluster():
    """The words that go before a command to run it on the cluster's login node."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    programs = ("slurmctld", "slurmd", "munged", "sbatch", "ip", "nsenter")
    require(all(shutil.which(name, path=path) for name in programs), "slurm-wlm, munge, iproute2")
    hold = 'echo "$$ $SLURM_CONF"; exec cat'
    with subprocess.Popen(
        [ROOT / "scripts/private-slurm.sh", "sh", "-c", hold],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        ready = process.stdout.readline().split()
        require(ready, "a private Slurm that starts")
        pid, conf = ready
        spaces = [
            f"--{space}"
            for space in ("user", "net", "uts")
            if Path(f"/proc/{pid}/ns/{space}").readlink()
            != Path(f"/proc/self/ns/{space}").readlink()
        ]
        enter = ["nsenter", f"--target={pid}", "--preserve-credentials", *spaces] if spaces else []
        yield [*enter, "env", f"SLURM_CONF={conf}", *OVER_TCP]


@pytest.fixture
def submit(cluster):
    def run(*flags, mpi="pmi2", status=0):
        site = f"cores_per_node: 4\npartition: test\nmpi: {mpi}\nconstraint:\n"
        Path("site.yaml").write_text(site)
        command = [BIN / "seisbench", "submit", "study.yaml", "--site", "site.yaml", *flags]
        return launch([*cluster, *command], status=status)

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


def test_the_hybrid_script_runs_across_both_nodes(sbatch, serial_norms):
    log = sbatch("hybrid.sbatch", ["--ntasks-per-node=1", "--cpus-per-task=2"], FLAGS)
    [record] = load("results")
    assert record.norms == serial_norms, log
    machine = record.machine
    assert (machine.ranks, machine.threads, machine.node_list) == (2, 2, "n[1-2]")
