"""Finding the gathers that a path names."""

from seisbench.earth.input_file import absolute
from seisbench.errors import InputError
from seisbench.gathers.gathers import Gathers
from seisbench.gathers.segy_reader import SegyGathers
from seisbench.gathers.stored import stored_gathers
from seisbench.results.store import SUFFIXES, load_all


def open_gathers(path: str, ndim: int | None = None) -> Gathers:
    """The gathers in a SEG-Y file, a result file or a folder of results; PATH:ID chooses a run.

    Positions have `ndim` axes. Without it, a SEG-Y file whose every y is 0 is taken for 2-D.
    """
    place, run_id = path, ""
    if not absolute(path).exists() and _is_results(path.rpartition(":")[0]):
        place, _, run_id = path.rpartition(":")
    if not _is_results(place):
        return SegyGathers(path, ndim)
    runs, _ = load_all(absolute(place))
    # Tables show only the end of a run's id, so that is what a user types.
    runs = [(run, file) for run, file in runs if run.id.endswith(run_id) and run.status == "ok"]
    if run_id and not runs:
        raise InputError(f"{place} has no valid run {run_id}", "seisbench show lists its runs")
    gathers = stored_gathers(runs, place, choose=f"name one, as in {place}:ID")
    if ndim and ndim != gathers.sources.shape[1]:
        raise InputError(
            f"the gathers in {path} are {gathers.sources.shape[1]}-D but the grid is {ndim}-D",
            "give the grid in which they were recorded",
        )
    return gathers


def _is_results(path: str) -> bool:
    return path.lower().endswith(SUFFIXES) or bool(path and absolute(path).is_dir())
