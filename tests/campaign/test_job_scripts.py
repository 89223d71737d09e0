"""The scripts in jobs/, with stand-ins for Slurm's programs."""

import pytest
from helpers import ROOT, launch

SCRIPTS = pytest.mark.parametrize(
    "script", sorted((ROOT / "jobs").glob("*.sbatch")), ids=lambda path: path.stem
)
JOB = {"SLURM_CPUS_PER_TASK": "2", "SLURM_ARRAY_TASK_ID": "1", "SLURM_NTASKS_PER_NODE": "1"}


@SCRIPTS
@pytest.mark.parametrize(
    ("of_site", "of_user", "used"),
    [
        ("pmix", None, "the site's"),
        ("none", None, "pmi2"),
        ("(null)", None, "pmi2"),
        ("none", "pmix", "pmix"),
    ],
)
def test_pmi2_is_only_the_last_resort(stand_in, monkeypatch, script, of_site, of_user, used):
    stand_in("scontrol", f"echo 'MpiDefault              = {of_site}'; echo 'MpiParams = (null)'")
    stand_in("srun", 'printenv SLURM_MPI_TYPE || echo "the site\'s"')
    monkeypatch.delenv("SLURM_MPI_TYPE", raising=False)
    chosen = {"SLURM_MPI_TYPE": of_user} if of_user else {}
    assert launch(["bash", script], env=JOB | chosen).stdout.strip() == used


@SCRIPTS
def test_a_cpu_is_a_whole_core(script):
    assert "#SBATCH --threads-per-core=1" in script.read_text().splitlines()
