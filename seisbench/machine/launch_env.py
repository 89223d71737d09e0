"""What a launcher's environment says about this process, without touching MPI."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

BATON_VARIABLE = "SEISBENCH_BATON"
"""It names the socket on which a sweep tells a launch when to take its turn."""

# A rank that mpirun starts inside a Slurm step has Slurm's variables too, so mpirun's come first.
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID")
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
# Two launches may agree in rank and size, so these variables are compared to tell them apart.
_LAUNCH_VARIABLES = (
    *_RANK_VARIABLES,
    *_SIZE_VARIABLES,
    *("SLURM_STEP_ID", "PMI_JOBID", "PMI_FD", "PMI_PORT", "PMIX_NAMESPACE", "MPI_LOCALNRANKS"),
)
_OF_A_STEP = (
    *("SLURM_STEP", "SLURM_PTY_", "PMIX_SERVER_", "PMIX_DSTORE_"),
    *("SLURM_CPU_BIND", "SLURM_MEM_BIND"),  # srun would bind the new ranks by the step's masks
)
_OF_MPI = (
    *("PMI_", "PMIX_", "HYDI_", "MPI_LOCAL", "OMPI_COMM_WORLD_"),
    *("OMPI_MCA_ess", "OMPI_MCA_orte", "OMPI_MCA_pmix"),
)

_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", "csh", "tcsh", "bsd-csh", "fish"}
_OPTIONS_WITH_A_VALUE = {"-o", "+o", "-O", "+O", "--rcfile", "--init-file", "-C", "--init-command"}
_BATCH_SCRIPT = "slurm_script"  # Slurm runs its own copy, under this name


def launcher_rank(environ: Mapping[str, str]) -> int:
    return _first_number(_own_launch(environ), _RANK_VARIABLES) or 0


def launcher_size(environ: Mapping[str, str]) -> int | None:
    """How many copies of this command a launcher started, if it says so."""
    return _first_number(_own_launch(environ), _SIZE_VARIABLES)


def may_have_peers(environ: Mapping[str, str]) -> bool:
    """Whether MPI must be started to find out. A lone process needs no MPI library."""
    launch = _own_launch(environ)
    size = _first_number(launch, _SIZE_VARIABLES)
    if size is not None:
        return size > 1
    return any(name in launch for name in _RANK_VARIABLES if name != "SLURM_PROCID")


def in_slurm_step(environ: Mapping[str, str]) -> bool:
    return "SLURM_STEP_NUM_TASKS" in environ


def in_salloc_shell(environ: Mapping[str, str]) -> bool:
    """It has a job's nodes, but none of them started it, so it may be on a login node."""
    return "SLURM_JOB_NODELIST" in environ and "SLURMD_NODENAME" not in environ


def outside_step(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment for a new launch or job, which is no task of the Slurm step around us."""
    if not in_slurm_step(environ):
        return dict(environ)
    return {
        name: value
        for name, value in environ.items()
        if name not in _LAUNCH_VARIABLES and not name.startswith(_OF_A_STEP)
    }


def outside_launch(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment for a rank's child, whose own MPI must not take it for that rank."""
    return {
        name: value
        for name, value in outside_step(environ).items()
        if name not in (*_LAUNCH_VARIABLES, BATON_VARIABLE) and not name.startswith(_OF_MPI)
    }


def of_an_outer_plug_in(environ: Mapping[str, str]) -> list[str]:
    """The variables that Slurm's pmi2 or pmix plug-in set for a step around this launch.

    MPI would take them for this launch's own.
    """
    # The parts of a heterogeneous job have ids of their own, which the plug-ins do not use.
    if "SLURM_STEP_ID" not in environ or "SLURM_HET_SIZE" in environ:
        return []
    own = f"{environ.get('SLURM_JOB_ID')}.{environ['SLURM_STEP_ID']}"
    pmi2 = re.fullmatch(r"\d+\.\d+", environ.get("PMI_JOBID", ""))
    pmix = re.fullmatch(r"slurm\.pmix\.(.+)", environ.get("PMIX_NAMESPACE", ""))
    by_mpich = "MPI_LOCALNRANKS" in environ  # its mpirun sets the PMI variables anew
    if pmi2 and pmi2[0] != own and not by_mpich:
        prefix = "PMI_"
    elif pmix and "PMI_SIZE" in environ and (pmix[1] != own or by_mpich):
        prefix = "PMIX_"
    else:
        return []
    return [name for name in _launch(environ) if name.startswith(prefix)]


def _own_launch(environ: Mapping[str, str]) -> dict[str, str]:
    """The launcher's variables, less those that were only handed down from an outer step."""
    launch = _launch(environ)
    if not in_slurm_step(environ):
        return launch
    # What is typed in a shell runs once, however many tasks the shell's step has. The step's task
    # is asked too, as a command in the background may have lost its ancestors.
    task = _first_number(environ, ("SLURM_TASK_PID",))
    if any(_launch(shell) == launch for shell in _shell_environments(also=task)):
        return {}
    stale = of_an_outer_plug_in(environ)
    return {name: value for name, value in launch.items() if name not in stale}


def _launch(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: environ[name] for name in _LAUNCH_VARIABLES if name in environ}


def _first_number(environ: Mapping[str, str], names: tuple[str, ...]) -> int | None:
    return next((int(environ[name]) for name in names if environ.get(name, "").isdigit()), None)


def _shell_environments(also: int | None = None) -> Iterator[dict[str, str]]:
    """The starting environment of each interactive shell or batch script among our ancestors.

    The process `also` and its ancestors are searched too.
    """
    for pid in filter(None, (os.getppid(), also)):
        with suppress(OSError):  # the further ancestors are another user's, or have ended
            while pid:
                folder = Path("/proc", str(pid))
                _, parent, _, _, terminal, *_ = (
                    (folder / "stat").read_bytes().rpartition(b")")[2].split()
                )
                words = _strings(folder / "cmdline")
                is_batch = any(Path(word).name == _BATCH_SCRIPT for word in words[1:3])
                if is_batch or (int(terminal) and _is_shell_without_script(words)):
                    yield dict(each.partition("=")[::2] for each in _strings(folder / "environ"))
                pid = int(parent)


def _is_shell_without_script(words: Sequence[str]) -> bool:
    # A login shell has a hyphen before its name.
    return Path(words[0]).name.lstrip("-") in _SHELLS and all(
        word.startswith(("-", "+")) or before in _OPTIONS_WITH_A_VALUE
        for before, word in pairwise(words)
    )


def _strings(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).rstrip("\0").split("\0")
