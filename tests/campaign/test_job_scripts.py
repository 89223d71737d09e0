"""The scripts in jobs/, with stand-ins for Slurm's programs."""

import click
import pytest
from helpers import ROOT, launch

from seisbench.cli.group import seisbench

EVERY = sorted((ROOT / "jobs").glob("*.sbatch"))
SCRIPTS = pytest.mark.parametrize("script", EVERY, ids=lambda path: path.stem)
WITH_FLAGS = [path for path in EVERY if path.stem != "tender"]  # which is given a whole command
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
    for program in ("srun", "seisbench"):
        stand_in(program, 'printenv SLURM_MPI_TYPE || echo "the site\'s"')
    monkeypatch.delenv("SLURM_MPI_TYPE", raising=False)
    chosen = {"SLURM_MPI_TYPE": of_user} if of_user else {}
    assert launch(["bash", script], env=JOB | chosen).stdout.strip() == used


@pytest.mark.parametrize("script", WITH_FLAGS, ids=lambda path: path.stem)
@pytest.mark.parametrize("flags", ["-o mine", "--output=mine --device emulated", "-op adjoint"])
def test_a_script_leaves_out_the_flags_that_the_user_gives(stand_in, script, flags):
    stand_in("scontrol", "true")
    stand_in("srun", 'echo "$@"')
    name, *words = (
        launch(["bash", script, *flags.split()], env=JOB).stdout.split("seisbench")[1].split()
    )
    context = click.Context(seisbench)
    given = seisbench.resolve_command(context, [name, *words])[1].make_context(name, words).params
    usual = "results/scaling" if script.stem == "scaling-array" else "results"
    assert given["output"] == ("mine" if "mine" in flags else usual)
    assert given["device"] == (
        "emulated" if "emulated" in flags else {"gpu": "gpu"}.get(script.stem)
    )


@SCRIPTS
def test_a_cpu_is_a_whole_core(script):
    assert "#SBATCH --threads-per-core=1" in script.read_text().splitlines()
