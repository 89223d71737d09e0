"""Submitting where the private Slurm cannot: to hidden partitions and to other clusters."""

import json
from pathlib import Path

import pytest
from helpers import cli

# It lists job 7 only on the cluster named in the file `where`, and in a hidden partition.
SQUEUE = """
cluster=${SLURM_CLUSTERS:-home}
for word; do [[ $word == --clusters=* ]] && cluster=${word#*=} && echo "CLUSTER: $cluster"; done
if [[ " $* " == *" --all "* ]] && grep -qx "$cluster" where; then echo 7 PENDING; fi
"""


@pytest.fixture
def submit(stand_in):
    stand_in("squeue", SQUEUE)

    def run(*flags, site="", answer="7", env=None):
        stand_in("sbatch", f"cat >/dev/null; env >sbatch.env; echo '{answer}'")
        Path("site.yaml").write_text(f"cores_per_node: 4\n{site}")
        Path("study.yaml").write_text("defaults: {problem: acoustic, shape: 40x40}")
        return cli("submit", "study.yaml", "--site", "site.yaml", *flags, env=env)

    return run


def names_given_to_sbatch():
    return {line.partition("=")[0] for line in Path("sbatch.env").read_text().splitlines()}


@pytest.mark.parametrize(("answer", "cluster"), [("7", "home"), ("7;far", "far")])
def test_a_hidden_job_is_found_on_its_own_cluster(submit, answer, cluster):
    Path("where").write_text(cluster)
    submit(answer=answer)
    assert "nothing to submit" in submit(env={"SLURM_CLUSTERS": "third"}).stderr


def test_two_clusters_may_give_the_same_id(submit):
    Path("where").write_text("far")
    submit(answer="7;far")
    submit("--set", "steps=3", answer="7")
    states = submit("--status").stdout
    assert (states.count("PENDING"), states.count("ENDED")) == (1, 1)


def test_a_note_without_a_cluster_is_looked_for_where_the_environment_points(submit):
    Path("where").write_text("far")
    Path("results/slurm").mkdir(parents=True)
    note = {"id": 7, "name": "old", "campaign": "study", "nodes": 1, "keys": ["k"]}
    Path("results/slurm/7.json").write_text(json.dumps(note))
    assert "PENDING" in submit("--status", env={"SLURM_CLUSTERS": "far"}).stdout


def test_variables_fill_in_only_what_the_site_file_leaves_open(submit):
    kept = {"SBATCH_ACCOUNT": "a", "SBATCH_TIMELIMIT": "5", "SBATCH_EXPORT": "ALL,A=1"}
    beaten = {"SBATCH_QOS": "q", "SBATCH_MEM_PER_CPU": "1G", "SBATCH_EXCLUSIVE": ""}
    beaten |= {"SBATCH_ARRAY_INX": "1-2", "SBATCH_WAIT": "1"}
    said = submit(site="qos: long\nmemory: 0\nexclusive: false", env=kept | beaten).stderr
    assert names_given_to_sbatch() & {*kept, *beaten} == {*kept}
    assert {name for name in kept | beaten if name in said} == {*beaten}


def test_a_job_does_not_inherit_the_step_from_which_it_is_submitted(submit):
    step = {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "1", "PMI_SIZE": "1", "PMI_FD": "10"}
    submit(env=step | {"PMIX_MCA_gds": "hash"})
    assert names_given_to_sbatch() & {*step, "PMIX_MCA_gds"} == {"PMIX_MCA_gds"}
