"""Shot gathers with their geometry, in SEG-Y, Seismic Unix or result files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from seisbench.errors import InputError
from seisbench.gathers.gathers import Gathers, JoinedComponents, JoinedGathers, Request, ShotFile
from seisbench.gathers.headers import COMPONENT_CODES, Words, is_word, read_words
from seisbench.gathers.segy_reader import OTHERWISE, SegyGathers
from seisbench.gathers.segy_writer import is_export, scheme_in
from seisbench.gathers.stored import StoredGathers, stored_gathers
from seisbench.io.formats.trace_file import find_traces, open_traces
from seisbench.io.input_file import absolute, reading, split_words
from seisbench.results.keys import group_by
from seisbench.results.store import SUFFIXES, load_contents

_NAME_OF_TRACES = re.compile(r".*\.(sgy|segy|seg|su)(\.gz)?", re.IGNORECASE)
_NUMBER = re.compile(r"([0-9]+)")


def open_gathers(places: str | Sequence[str], ndim: int | None = None, **wishes: Any) -> Gathers:
    """The gathers of each PATH[:WORDS]: SEG-Y, Seismic Unix, results, or a folder of either.

    The other arguments are those of `Request`.
    """
    request = Request(ndim, **wishes)
    opened = [_open(place, request) for place in ([places] if isinstance(places, str) else places)]
    parts, exact = [part for own, _ in opened for part in own], [place for _, place in opened]
    if len(parts) == 1 and not parts[0].kind:
        return parts[0].gathers
    sets = list(group_by(parts, lambda part: frozenset(part.kinds)).values())
    kinds = [kind for first, *_ in sets for kind in first.kinds]
    if len(sets) > 1 and len(kinds) == len(COMPONENT_CODES.keys() & kinds):
        joined = [JoinedGathers(own, [part.gathers.path for part in own]) for own in sets]
        return JoinedComponents(joined, exact)
    return JoinedGathers(parts, exact)


def are_stored_by_node(places: str | Sequence[str]) -> bool:
    """Whether the first of these is a result that was modelled by reciprocity."""
    name, typed = split_words(places if isinstance(places, str) else places[0])
    return not trace_files(absolute(name), typed) and _stored(name, typed)[0].is_reciprocal


def holds_gathers(path: Path) -> bool:
    """As against a table."""
    if path.is_dir() or path.suffix.lower() in SUFFIXES or _NAME_OF_TRACES.fullmatch(path.name):
        return True
    return bool(find_traces(path))


def schemes_of(places: str | Sequence[str]) -> dict[str, str]:
    """Each scheme in which seisbench modelled any of these gathers, with a file of that scheme."""
    found: dict[str | None, str] = {}
    for place in [places] if isinstance(places, str) else places:
        name, typed = split_words(place)
        for file in (files := trace_files(absolute(name), typed)):
            text = open_traces(file, otherwise=OTHERWISE).file_words["text"]
            found.setdefault(scheme_in(text), str(file))
        if not files:
            gathers, _ = _stored(name, typed)
            found.setdefault(gathers.scheme, gathers.path)
    return {scheme: file for scheme, file in found.items() if scheme}


def _open(place: str, request: Request) -> tuple[list[ShotFile], str]:
    """Also gives the place in full, with the id of a run that was chosen."""
    name, typed = split_words(place)
    if files := trace_files(path := absolute(name), typed):
        words = read_words(path, typed)
        parts = [ShotFile(SegyGathers(file, words, request, path), words.kind) for file in files]
        return parts, words.after(path)
    gathers, words = _stored(name, typed)
    _check_fit(gathers, name, request)
    return [ShotFile(gathers, words.kind)], ",".join([gathers.path, *words.typed])


def trace_files(path: Path, typed: Sequence[str]) -> list[Path]:
    """In natural order, so that shot_9 comes before shot_10. None if the path names results."""
    if not path.is_dir():
        return [] if path.suffix.lower() in SUFFIXES else [path]
    with reading(path):
        entries = [each for each in path.iterdir() if not each.name.startswith(".")]
        results = [each for each in entries if each.suffix.lower() in SUFFIXES]
        if results and not all(map(is_word, typed)):  # a run is named
            return []
        files = _holding_traces([each for each in entries if each not in results])
        if not (files or results):
            raise InputError(
                f"{path} holds no SEG-Y, Seismic Unix or result file",
                "name the folder that holds the files themselves",
            )
        if files and results and _has_modelled_data(path):
            if foreign := [file for file in files if not is_export(file)]:
                raise InputError(
                    f"{path} holds both modelled gathers and {min(foreign).name}",
                    f"name a run, as in {path}:ID, or keep the results in another folder",
                )
            return []
    return sorted(files, key=_natural_order)


def _holding_traces(entries: list[Path]) -> list[Path]:
    """A file that is named as the others are counts too, so that a damaged shot is not lost."""
    files = [each for each in entries if not each.is_dir()]
    patterns = {
        _NUMBER.sub("0", file.name)
        for file in files
        if _NAME_OF_TRACES.fullmatch(file.name) or (file.is_file() and find_traces(file))
    }
    return [file for file in files if _NUMBER.sub("0", file.name) in patterns]


def _natural_order(file: Path) -> tuple[list[int | str], str]:
    pieces = _NUMBER.split(file.name)
    return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)], file.name


def _has_modelled_data(folder: Path) -> bool:
    cases = [run.case for run, _ in load_contents(folder, for_arrays=True).runs]
    return any(case.get("task") == "model" or case.get("save_traces") for case in cases)


def _stored(place: str, typed: Sequence[str]) -> tuple[StoredGathers, Words]:
    words = read_words(absolute(place), list(filter(is_word, typed)))
    run_id = ",".join(word for word in typed if not is_word(word))
    if words.are_on_depths:
        raise InputError(
            f"{place} holds results, whose depths count from the model's top",
            "leave out the words about depths",
        )
    if words.reversed:
        raise InputError(f"{place} holds results, whose signs are known", "leave out reverse=")
    runs = load_contents(absolute(place), for_arrays=True).runs
    # Tables show only the end of a run's id, so that is what a user types.
    runs = [(run, file) for run, file in runs if run.id.endswith(run_id) and run.status == "ok"]
    if run_id and not runs:
        raise InputError(f"{place} has no valid run {run_id}", "seisbench show lists its runs")
    return stored_gathers(runs, place, choose=f"name one, as in {place}:ID"), words


def _check_fit(gathers: StoredGathers, place: str, request: Request) -> None:
    """Stored positions are in the model's own metres, and stored gathers keep their order."""
    if request.ndim and request.ndim != (ndim := gathers.sources.shape[1]):
        raise InputError(
            f"the gathers in {place} are {ndim}-D but the grid is {request.ndim}-D",
            "give the grid in which they were recorded",
        )
    through_segy = "or export them as SEG-Y, and read that"
    if request.frame and gathers.frame and request.frame != gathers.frame:
        raise InputError(
            f"the gathers in {place} are of a model that lies elsewhere on the map",
            f"give their --map-origin and --map-azimuth, {through_segy}",
        )
    if request.by_node != gathers.is_reciprocal:
        by, remedy = ("node", "give") if gathers.is_reciprocal else ("shot", "drop")
        raise InputError(
            f"the gathers in {place} are stored by {by}", f"{remedy} --spread nodes, {through_segy}"
        )
