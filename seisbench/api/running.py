"""Running a case from Python. Under MPI every rank makes the same call."""

import dataclasses
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seisbench.case import Case
from seisbench.earth.model import ArrayModel
from seisbench.earth.wavelet import Wavelet
from seisbench.errors import InputError, suggestion
from seisbench.gathers.shot_arrays import position_arrays
from seisbench.io.input_file import finite_array
from seisbench.machine.world import World, current_world
from seisbench.measure.prepare import prepare
from seisbench.measure.run import Measurement, Wanted, measure
from seisbench.planning.inputs import given_arrays
from seisbench.planning.plan import Plan
from seisbench.planning.scheme import with_scheme
from seisbench.planning.simulation import Simulation, define
from seisbench.planning.survey import define_survey, refuse_survey_keys
from seisbench.record import Record
from seisbench.results.layout import GEOMETRY, Field
from seisbench.results.store import Location, Output, open_output
from seisbench.studies.survey.journal import Home, beside
from seisbench.studies.survey.run import Surveyed, open_survey
from seisbench.workloads.solver.fields import read_whole, serve
from seisbench.workloads.solver.medium import Medium
from seisbench.workloads.workload import Inputs

Named = Mapping[str, ArrayLike] | ArrayLike
"""Arrays by name, or the array alone where only one name is possible."""

_DEFAULT_OUTPUT = "results"


@dataclass(frozen=True)
class Result:
    """Every rank gets the record. The arrays are on rank 0, and are empty elsewhere."""

    record: Record
    traces: dict[str, NDArray[Any]]
    """Each is shaped (sample, receiver). A gradient gives those of its forward pass.

    A survey's gathers are shaped (shot, sample, receiver), and have their positions beside them.
    A shot with fewer receivers than the most is filled up with zeros, whose positions are NaN.
    """
    fields: dict[str, NDArray[Any]]
    """The final wavefields or the gradients, on the physical grid, under their names in `norms`.

    Under `model_spacing` that is the run's grid, and not the model's own.
    """


def run(case: Case, output: Location | None = None) -> Record:
    """Time a case on all the ranks of this job; each must call it, and each gets the record.

    The run is stored in `output`, a folder or a .h5 file. Without one it is stored only if the
    case asks to save traces or fields, and then in the folder `results`. A case that has a task
    runs as a survey.
    """
    world = current_world()
    if case.task:
        with world.ending_together(), _surveyed(case, world, output) as surveyed:
            return surveyed.record
    with world.ending_together():
        prepared, store = prepare(case, world), _opened(case, output, world)
        measurement = measure(prepared, world)
        measurement.store(world, store)
        return measurement.record


def simulate(
    case: Case,
    model: Mapping[str, ArrayLike] | None = None,
    wavelet: ArrayLike | Location | None = None,
    data: Named | None = None,
    *,
    perturbation: Named | None = None,
    output: Location | None = None,
) -> Result:
    """Like `run`, with arrays in and out. Only rank 0's arrays are read.

    `model` gives fields on the physical grid, depth last, in place of the case's preset or files.
    `wavelet` is what `--wavelet` takes, or the array that such a file would hold. `data` is what
    the adjoint or the gradient sends back, shaped (sample, receiver). `perturbation` is the change
    of parameters that the jacobian is applied to, on the physical grid.
    """
    refuse_survey_keys(case)

    def with_arrays(case: Case) -> Simulation:
        return define(case, _named_fields(model), _given_wavelet(wavelet))

    world = current_world()
    with world.ending_together():
        case = with_scheme(_with_files(case, wavelet=wavelet), gives_data=True)
        prepared = prepare(case, world, with_arrays)
        plan, store = prepared.plan, _opened(case, output, world)
        inputs = world.from_root(lambda: _inputs(plan, data, perturbation))
        measured = measure(prepared, world, wanted=Wanted(traces=True, fields=True), inputs=inputs)
        measured = _with_checksums(measured, inputs)
        fields: dict[str, NDArray[Any]] = {}

        def gather(served: Mapping[str, Field]) -> None:
            fields.update((name, read_whole(field)) for name, field in served.items())

        serve(measured.fields, world, gather)
        world.from_root(lambda: measured.write(store, fields))
        return Result(measured.record, measured.traces, fields)


def run_survey(
    case: Case,
    model: Mapping[str, ArrayLike] | None = None,
    wavelet: ArrayLike | Location | None = None,
    observed: Named | Location | Sequence[Location] | None = None,
    *,
    output: Location | None = None,
) -> Result:
    """Run the shots of a case that has a task, with arrays in and out as for `simulate`.

    `observed` is what `--observed` takes, or gathers shaped (shot, sample, receiver), as the task
    `model` gives them for this case. Only a survey that has an `output` can be resumed.
    """
    world = current_world()
    with (
        world.ending_together(),
        _surveyed(case, world, output, model, wavelet, observed) as surveyed,
    ):
        traces, fields = (
            {name: read_whole(array) for name, array in arrays.items()}
            for arrays in (surveyed.traces, surveyed.fields)
        )
        return Result(surveyed.record, traces, fields)


@contextmanager
def _surveyed(
    case: Case,
    world: World,
    output: Location | None,
    model: Mapping[str, ArrayLike] | None = None,
    wavelet: ArrayLike | Location | None = None,
    observed: Named | Location | Sequence[Location] | None = None,
) -> Iterator[Surveyed]:
    arrays = None if _names_files(observed) else cast(Named | None, observed)

    def with_arrays(case: Case) -> Simulation:
        if arrays is not None:
            if case.task == "model":
                raise InputError("the task model takes no observed data", "use rtm or fwi")
            case = case.replace(observed=None)
        fields, given = _named_fields(model), _given_wavelet(wavelet)
        return define_survey(case, fields, given, data_are_given=arrays is not None)

    prepared = prepare(_with_files(case, wavelet=wavelet, observed=observed), world, with_arrays)
    store, gathers = _opened(case, output, world), dict[str, NDArray[Any]]()

    def find_home() -> Home:
        if arrays is not None:
            gathers.update(_checked_gathers(prepared.plan, arrays))
        if store:
            return Home(beside(store.home), results=beside(store.home))
        # Other nodes are unlikely to see this one's temporary folder.
        folder = Path.cwd() if nodes > 1 else Path(tempfile.gettempdir())
        return Home(folder, resumes=False, outlives_errors=False)

    nodes = world.nodes
    with open_survey(prepared, world, world.from_root(find_home), gathers) as survey:
        surveyed = survey.run()
        surveyed.store(world, store)
        yield surveyed


def _checked_gathers(plan: Plan, observed: Named) -> dict[str, NDArray[Any]]:
    kinds = plan.equation.receivers()
    if isinstance(observed, Mapping):
        for name, own in position_arrays(plan.geometry).items():
            if name in observed and not _are_the_same(observed[name], own):
                raise InputError(
                    f"the {name} of observed are not this case's",
                    "give the case the shots and the receivers that made the data",
                )
        observed = {name: array for name, array in observed.items() if name not in GEOMETRY}
        if missing := [kind for kind in kinds if kind not in observed]:
            raise InputError(f"observed lacks {missing[0]}", f"give {' and '.join(kinds)}")
    shape = (plan.shots, plan.time.samples, plan.receiver_count)
    return _checked("observed", observed, kinds, shape, "(shot, sample, receiver)")


def _are_the_same(positions: ArrayLike, own: Field) -> bool:
    given = np.asarray(positions)
    if given.dtype.kind not in "fiu" or given.shape != own.shape:
        return False
    return np.allclose(given, own[:], equal_nan=True)


def _with_files(case: Case, **given: object) -> Case:
    """An argument that names a file is the case's key of that name."""
    return case.replace(**{k: v for k, v in given.items() if _names_files(v)})


def _names_files(given: object) -> bool:
    members = given if isinstance(given, list | tuple) and given else [given]
    return all(isinstance(member, str | os.PathLike) for member in members)


def _named_fields(model: Mapping[str, ArrayLike] | None) -> Mapping[str, ArrayLike]:
    if model is not None and not (isinstance(model, Mapping) and model):
        raise InputError("model must name its fields", 'give model={"vp": array}')
    return model or {}


def _given_wavelet(wavelet: ArrayLike | Location | None) -> Wavelet | None:
    if wavelet is None or isinstance(wavelet, str | os.PathLike):
        return None
    return Wavelet.of("wavelet", wavelet)


def _opened(case: Case, output: Location | None, world: World) -> Output | None:
    """Before the run, so that a place that cannot be written costs no time."""

    def opened() -> Output | None:
        saves = case.save_traces or case.save_fields
        return open_output(output or _DEFAULT_OUTPUT) if output or saves else None

    store = world.from_root(opened)
    return store if world.is_root else None


def _inputs(plan: Plan, data: Named | None, perturbation: Named | None) -> Inputs:
    operator, inputs = plan.case.operator, Inputs()
    if data is not None:
        if "adjoint" not in operator:
            raise InputError(f"{operator} takes no data", "use adjoint or jacobian_adjoint")
        shape = (plan.time.samples, plan.receiver_count)
        traces = _checked("data", data, plan.equation.receivers(), shape, "(sample, receiver)")
        inputs = dataclasses.replace(inputs, data=traces)
    if perturbation is not None:
        if operator != "jacobian":
            raise InputError(f"{operator} takes no perturbation", "use jacobian")
        names, grid = Medium(plan.equation, plan.model).parameter_names, plan.model.shape
        changes = _checked("perturbation", perturbation, names, grid, "the model's shape")
        inputs = dataclasses.replace(inputs, perturbation=ArrayModel(grid, changes))
    return inputs


def _checked(
    what: str, given: Named, names: Collection[str], shape: tuple[int, ...], meaning: str
) -> dict[str, NDArray[Any]]:
    """An array for each name; those that are left out are zero."""
    if not isinstance(given, Mapping):
        if len(names) != 1:
            raise InputError(f"{what} must name its arrays", f"give a dict of {', '.join(names)}")
        given = dict.fromkeys(names, given)
    arrays = dict.fromkeys(names, np.broadcast_to(0.0, shape))
    for name, values in given.items():
        if name not in names:
            raise InputError(f"{what} cannot have {name!r:.60}", suggestion(str(name), names))
        arrays[name] = finite_array(f"{what}[{name!r}]", values)
        if arrays[name].shape != shape:
            raise InputError(
                f"{what}[{name!r}] has shape {arrays[name].shape}", f"give {meaning}, {shape}"
            )
    return arrays


def _with_checksums(measured: Measurement, inputs: Inputs) -> Measurement:
    """So that runs on different arrays are never taken for the same case."""
    given: dict[str, list[NDArray[Any]]] = {}
    if inputs.data:
        given["data"] = list(inputs.data.values())
    if isinstance(inputs.perturbation, ArrayModel):
        given["perturbation"] = list(inputs.perturbation.arrays.values())
    sums = {name: given_arrays(*each) for name, each in given.items()}
    every = measured.record.inputs | sums
    # No command line can repeat a run on arrays.
    command = measured.record.command if all(each.path for each in every.values()) else ""
    record = measured.record.model_copy(update={"inputs": every, "command": command})
    return dataclasses.replace(measured, record=record)
