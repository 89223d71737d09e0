"""Putting a workload's input files in a tender, and nothing else of the buyer's with them."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.analysis.tender.folder import INPUTS
from seisbench.case import real_of
from seisbench.earth.file_model import FileModel
from seisbench.gathers import holds_gathers, trace_files
from seisbench.gathers.shot_arrays import gather_arrays
from seisbench.gathers.sps import files_of_sps, is_sps
from seisbench.gathers.stored import StoredGathers
from seisbench.identity import digest
from seisbench.io.input_file import absolute, reading, split_words
from seisbench.io.quantities import QUANTITIES
from seisbench.planning.simulation import Simulation
from seisbench.record import Metrics, Record
from seisbench.results.atomic import write_document
from seisbench.results.fields import as_npy
from seisbench.results.store import load, open_output
from seisbench.studies.campaign.case_file import INPUT_KEYS, paths_in
from seisbench.workloads.solver.fields import LazyField

_NAME_LENGTH = 8
_OF_GATHERS = ("scheme", "spread", "sample_interval", "map_origin", "map_azimuth")


def copy_inputs(simulation: Simulation, folder: Path) -> dict[str, Any]:
    """The keys that name files, with paths that start in `folder`."""
    case, named = simulation.case, dict[str, Any]()
    if model := simulation.files:
        named["field"] = {name: _written(model, name, folder) for name in model.files}
    for key in (*INPUT_KEYS, "problem"):
        if places := [_copied(key, each, folder) for each in paths_in(key, getattr(case, key))]:
            named[key] = places if len(places) > 1 else places[0]
    return named


def _written(model: FileModel, name: str, folder: Path) -> str:
    """As it was read, since its file may lean on others, or hold more than the buyer would send."""

    def planes(along_x: range) -> NDArray[Any]:
        box = (along_x, *map(range, model.shape[1:]))
        return np.broadcast_to(model.read(box)[name], tuple(map(len, box))).astype(np.float32)

    path = f"{INPUTS}/{name}-{model.files[name].fingerprint[:_NAME_LENGTH]}.npy"
    if not (folder / path).exists():
        write_document(folder / path, as_npy(LazyField(model.shape, np.dtype("float32"), planes)))
    unit = QUANTITIES[name].units[:1] if name in QUANTITIES else ()
    return f"{path}:{','.join([*unit, 'as-is'])}"


def _copied(key: str, place: str, folder: Path) -> str:
    name, words = split_words(place)
    source = absolute(name)
    home = Path(INPUTS, f"{key}-{digest([place])[:_NAME_LENGTH]}")
    target, files = home / source.name, {source}
    if key in ("observed", "geometry") and holds_gathers(source):
        files = {*trace_files(source, words)}
    elif key == "geometry" and is_sps(source):
        files = files_of_sps(source)
    if not files:
        target = home / "gathers.h5"
        _copy_run(source, words, folder / target)
    for file in files:
        copy = folder / home / file.relative_to(source.parent)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with reading(file):
            shutil.copyfile(file, copy)
    return f"{target}:{','.join(words)}" if words else str(target)


def _copy_run(results: Path, words: list[str], target: Path) -> None:
    """Only its gathers, and what reading them takes. Planning has put its id among the words."""
    (record,) = (record for record in load(results) if record.id in words)
    gathers = StoredGathers(record, results)
    case = {key: record.case.get(key) for key in _OF_GATHERS} | {"task": "model"}
    bare = Record(id=record.id, status="ok", case=case, metrics=Metrics(dt_ms=record.metrics.dt_ms))
    dtype = real_of(record.case["dtype"])
    traces = gather_arrays(
        gathers, gathers.kinds, gathers.samples, dtype, lambda kind, shot: gathers.read(shot)[kind]
    )
    open_output(target).add(bare, traces)
