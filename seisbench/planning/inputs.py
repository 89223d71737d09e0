"""What a simulation reads, as a record states it."""

import hashlib
import inspect
from collections.abc import Collection
from typing import Any

from numpy.typing import NDArray

from seisbench.earth.acquisition import receiver_stations, shot_positions
from seisbench.earth.map_frame import MapFrame
from seisbench.earth.model import Array
from seisbench.earth.wavelet import read_wavelet
from seisbench.gathers.geometry_file import open_geometry
from seisbench.identity import EDIT, digest, fingerprint
from seisbench.io.input_file import array_checksum, checksum, reading, split_words, stamp
from seisbench.physics.equation import WaveEquation
from seisbench.physics.registry import BUILT_IN, find_equation
from seisbench.planning.geometry import request_of
from seisbench.planning.simulation import Simulation
from seisbench.planning.survey import Observed
from seisbench.record import InputFile, Record


def input_files(simulation: Simulation) -> dict[str, InputFile]:
    """All but a survey's observed data."""
    case, grid = simulation.case, simulation.own_grid
    inputs = dict(simulation.files.files) if simulation.files else {}
    if case.problem not in BUILT_IN:
        inputs["problem"] = _plug_in(find_equation(case.problem))
    frame = MapFrame.of(vars(case))
    if isinstance(case.receivers, str) and case.receivers != "none":
        stations = receiver_stations(case.receivers, *grid, frame)
        inputs["receivers"] = _table(case.receivers, stations.positions())
    if isinstance(case.shots, str):
        inputs["shots"] = _table(case.shots, shot_positions(case.shots, *grid, frame))
    if case.geometry:
        inputs["geometry"] = _geometry(case.geometry, simulation)
    if case.source_array:
        array = simulation.source_array
        inputs["source_array"] = _table(
            case.source_array, array.offsets, array.weights, array.delays
        )
    if case.wavelet:
        # It is taken before it is resampled, so that it is one wavelet at any time step.
        wavelet = read_wavelet(case.wavelet)
        columns = [wavelet.values] if wavelet.times is None else [wavelet.times, wavelet.values]
        inputs["wavelet"] = _table(case.wavelet, *columns)
    elif simulation.given_wavelet is not None:
        inputs["wavelet"] = given_arrays(simulation.given_wavelet)
    if case.edit:
        inputs[EDIT] = read_edit(case.edit)
    return inputs


def read_edit(name: str) -> InputFile:
    path = stamp(name).path
    with reading(path):
        content = path.read_bytes()
    sha256, text = hashlib.sha256(content).hexdigest(), content.decode("utf-8-sig", "replace")
    return InputFile(path=str(path), sha256=sha256, fingerprint=sha256, text=text)


def planned_record(simulation: Simulation, given: Collection[NDArray[Any]] = ()) -> Record:
    """As much of a simulation's record as its identity needs. It takes a pass over observed data.

    `given` are a caller's arrays, in place of `--observed`.
    """
    inputs = input_files(simulation)
    if simulation.case.observed:
        inputs["observed"] = Observed(simulation).gathers.input_file()
    elif given:
        inputs["observed"] = given_arrays(*given)
    return Record(status="skipped", case=simulation.case.to_mapping(), inputs=inputs)


def given_arrays(*arrays: NDArray[Any]) -> InputFile:
    return InputFile(path="", sha256=array_checksum(*arrays), fingerprint=fingerprint(arrays))


def _table(text: str, *numbers: Array) -> InputFile:
    path, words = split_words(text)
    return InputFile(
        path=path,
        sha256=checksum(stamp(path)),
        read_as=", ".join(words),
        fingerprint=fingerprint(numbers),
    )


def _geometry(text: str, simulation: Simulation) -> InputFile:
    """It may be spread over several files, so its positions stand for their bytes."""
    path, words = split_words(text)
    known = fingerprint(open_geometry(text, request_of(simulation)).defining_arrays())
    return InputFile(path=path, sha256=known, read_as=", ".join(words), fingerprint=known)


def _plug_in(kind: type[WaveEquation]) -> InputFile:
    """It is known by its name, its source, and that of the plug-ins that it derives from."""
    bases = [
        base
        for base in kind.__mro__[1:]
        if issubclass(base, WaveEquation) and not base.__module__.startswith("seisbench.")
    ]
    files = [stamp(inspect.getfile(each)) for each in (kind, *bases)]
    sums = [checksum(file) for file in files]
    return InputFile(
        path=str(files[0].path),
        sha256=sums[0],
        read_as=f"the class {kind.__name__}",
        fingerprint=digest([kind.__name__, *sums]),
    )
