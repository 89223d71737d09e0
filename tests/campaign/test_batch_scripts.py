"""Site files, placing ranks on nodes, and the text of batch scripts. No Slurm is needed."""

import re
import shlex
from pathlib import Path

import pytest
from helpers import BIN, ROOT, cli, launch

from seisbench.case import Case
from seisbench.errors import InputError
from seisbench.record import Campaign
from seisbench.studies.campaign.config import read_config
from seisbench.studies.campaign.expansion import Launch, expand
from seisbench.studies.campaign.shipped import find_config
from seisbench.studies.campaign.slurm.job import launch_line, read_launch_line
from seisbench.studies.campaign.slurm.scripts import (
    Site,
    batch_script,
    group_jobs,
    place,
    read_site,
)

EXAMPLE_SITE = ROOT / "configs/sites/example.yaml"


def one_launch(ranks=1, ranks_per_node=None, name="study", **keys):
    return Launch(Case(problem="tti", **keys), ranks, Campaign(name=name, key="k"), ranks_per_node)


@pytest.mark.parametrize(
    ("given", "nodes", "per_node", "threads"),
    [
        ({"ranks": 1}, 1, 1, 64),
        ({"ranks": 8}, 1, 8, 8),
        ({"ranks": 128}, 2, 64, 1),
        ({"ranks": 6, "threads": 16}, 2, 3, 16),
        ({"ranks": 32, "ranks_per_node": 4}, 8, 4, 16),
        ({"ranks": 1, "ranks_per_node": 4}, 1, 1, 16),
        ({"ranks": 8, "device": "gpu"}, 2, 4, 16),
    ],
)
def test_ranks_go_evenly_on_the_fewest_nodes(given, nodes, per_node, threads):
    placed = place(one_launch(**given), Site(cores_per_node=64, gpus_per_node=4))
    assert (placed.nodes, placed.ranks_per_node, placed.case.threads) == (nodes, per_node, threads)


@pytest.mark.parametrize(
    ("given", "message"),
    [({"threads": 9}, "do not fit a node of 8 cores"), ({"device": "gpu"}, "add gpus_per_node")],
)
def test_what_a_node_cannot_hold_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        place(one_launch(**given), Site(cores_per_node=8))


def test_a_time_with_colons_is_not_read_as_a_number_in_base_60():
    Path("site.yaml").write_text("Cores-Per-Node: '8'\ntime: 1:30:00\nmodules: gcc/12 mpich")
    assert read_site(Path("site.yaml")) == Site(8, time="1:30:00", modules=("gcc/12", "mpich"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("partiton: a", "did you mean partition"),
        ("time: 2h", "HH:MM:SS"),
        ('account: "a\\ntouch made"', "one line"),
        ("modules: ['$(touch made)']", "plain names"),
        ("modules: ./mine.lua", "plain names"),
    ],
)
def test_a_bad_site_file_names_its_line(line, message):
    Path("site.yaml").write_text(f"cores_per_node: 8\n{line}")
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read_site(Path("site.yaml"))


def test_a_launch_survives_the_script():
    [*_, item] = expand(read_config(find_config("standard-large"), ["arch=é\nLAUNCHES"]))
    line = launch_line(item, 3)
    assert "\n" not in line
    assert read_launch_line(line) == (item, 3)


def test_every_value_is_quoted():
    odd = "a b'; touch made; $(touch made) #"
    site = Site(cores_per_node=4, account=odd, mpi=odd)
    [job] = group_jobs([place(one_launch(name=odd, arch=odd), site)])
    script = batch_script(job, site, Path(odd), None)
    [account] = [line for line in script.splitlines() if "--account" in line]
    assert shlex.split(account) == ["#SBATCH", f"--account={odd}"]
    Path("job.sh").write_text(script.replace("\nexec ", "\nprintf '%s\\n' "))
    words = launch(["bash", "job.sh"]).stdout.splitlines()
    assert words[words.index("--output") + 1] == str(Path(odd).absolute())
    assert f"--mpi={odd}" in shlex.split(words[-1])
    assert not Path("made").exists()


def test_no_script_hides_the_other_gpus_of_a_node_from_a_rank():
    """Cray MPICH opens the memory of them all, so they are asked for by the node, and not bound."""
    site = Site(cores_per_node=64, gpus_per_node=4)
    [job] = group_jobs([place(one_launch(ranks=8, device="gpu"), site)])
    for script in (batch_script(job, site, Path(), None), (ROOT / "jobs/gpu.sbatch").read_text()):
        assert re.findall(r"--(?:gres|gpu|tres)\S*", script) == ["--gres=gpu:4"]


def test_a_dry_run_prints_one_clean_script_for_each_allocation():
    scripts = cli("submit", "bisbas-2025", "--site", EXAMPLE_SITE, "--dry-run").stdout.split("#!")
    assert not list(Path().iterdir())
    for nodes, script in zip([2**n for n in range(8)], scripts[1:], strict=True):
        assert f"#SBATCH --nodes={nodes}\n" in script
        assert f"--ntasks={8 * nodes} --ntasks-per-node=8 --cpus-per-task=16" in script
        assert "OMP_NUM_THREADS=16 srun" in script
        assert "--cpu-bind=cores --mpi=pmix" in script
    Path("job.sh").write_text("#!" + scripts[-1])
    launch([BIN / "shellcheck", "job.sh"])


def test_submitting_needs_a_folder_and_sbatch():
    assert "takes a folder" in cli("submit smoke -o all.h5", status=2).stderr
    assert "sbatch was not found" in cli("submit smoke", env={"PATH": str(BIN)}, status=3).stderr
