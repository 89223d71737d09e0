"""What a launcher's environment says about this process, without touching MPI."""

from collections.abc import Mapping

# mpirun inside a Slurm step sees both kinds, and its own are the true ones; hence the order.
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "SLURM_PROCID")
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def launcher_rank(environ: Mapping[str, str]) -> int:
    return _first_number(environ, _RANK_VARIABLES) or 0


def launcher_size(environ: Mapping[str, str]) -> int | None:
    """How many processes the launcher started, if it says so."""
    return _first_number(environ, _SIZE_VARIABLES)


def may_have_peers(environ: Mapping[str, str]) -> bool:
    """Whether MPI must be started to find out. A lone process needs no MPI library."""
    size = launcher_size(environ)
    if size is not None:
        return size > 1
    return any(name in environ for name in _RANK_VARIABLES if name != "SLURM_PROCID")


def _first_number(environ: Mapping[str, str], names: tuple[str, ...]) -> int | None:
    return next((int(environ[name]) for name in names if environ.get(name, "").isdigit()), None)
