"""The files that a program reads: `job.txt`, and each shot's folder."""

import math
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from seisbench.earth.model import Array, Box, Fields
from seisbench.errors import CannotRunError
from seisbench.machine.world import World
from seisbench.physics.acoustic_sa import SelfAdjointAcoustic
from seisbench.planning.memory import SLAB_PLANES
from seisbench.planning.plan import Plan
from seisbench.results import atomic
from seisbench.runtime.domain import slabs
from seisbench.studies.survey.imaging import residual_weights
from seisbench.studies.survey.loading import ShotData, smoothed
from seisbench.studies.survey.stack import stack_of
from seisbench.workloads.solver.medium import on_padded_grid
from seisbench.workloads.solver.traces import Shot

FLOAT = np.dtype("<f4")
_PROTOCOL = 1


def output_names(plan: Plan) -> tuple[str, ...]:
    return stack_of(plan, Path()).names or plan.kinds


def write_job(plan: Plan, folder: Path) -> None:
    case, setting, time = plan.case, plan.setting, plan.time
    facts: dict[str, object] = {
        "protocol": _PROTOCOL,
        "task": case.task or "model",
        "problem": case.problem,
        "scheme": case.scheme,
        "shape": setting.shape,
        "spacing": setting.spacing,
        "layer_before": setting.origin,
        "layer_after": setting.beyond,
        "boundary": setting.boundary,
        "layer_speed": setting.layer_speed,
        "free_surface": int(setting.free_surface),
        "order": setting.space_order,
        "time_order": setting.time_order,
        "weights": case.weights,
        "time_correction": int(case.time_correction),
        "snapshot_every": case.snapshot_every,
        "step": plan.dt,
        "steps": plan.steps,
        "start": (time.first - time.lead) * plan.dt,
        "wavelet_delay": time.source_delay * plan.dt,
        "f0": case.f0,
        "sample_interval": time.sample_interval,
        "samples": time.samples,
        "source": ("moment", *case.moment) if case.moment else case.source_type or "pressure",
        "interpolation": "sinc" if setting.is_physical else "linear",
        "reciprocal": int(setting.is_reciprocal),
        "receivers": plan.receiver_count,
        "kinds": plan.kinds,
        "fields": _field_names(plan),
        "outputs": output_names(plan),
    }
    rows = ((key, *v) if isinstance(v, tuple) else (key, v) for key, v in facts.items())
    with using(folder):
        folder.mkdir()
        (folder / "job.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))


def input_bytes(plan: Plan, shots: Sequence[int]) -> int:
    """With the outputs of one shot for each group."""
    windows, traces = len(_first_in_window(plan, shots)), 0
    if plan.case.task in ("rtm", "fwi"):
        traces = 2 * len(plan.kinds) * int(plan.geometry.receiver_counts().sum())
    grids = windows * (len(_field_names(plan)) + 1) + plan.groups * len(output_names(plan))
    traces += plan.groups * len(plan.kinds) * plan.receiver_count
    return FLOAT.itemsize * (grids * plan.points + traces * plan.time.samples)


def write_shots(
    plan: Plan, shots: Sequence[int], data: ShotData | None, folder: Path, job: World
) -> None:
    """Each goes in a folder that is named by its place in `shots`. Collective."""
    firsts = _first_in_window(plan, shots)
    with job.agreeing(), using(folder):
        for shot in [*firsts.values()][job.rank :: job.size]:
            _write_window(plan, shot, folder / f"window-{shot}")
    with job.agreeing(), using(folder):
        for place in range(job.rank, len(shots), job.size):
            shot, own = shots[place], folder / str(place)
            window = folder / f"window-{firsts[plan.windows.box(shot)]}"
            shutil.copytree(window, own, copy_function=_link)
            for name, values in _shot_arrays(plan, shot, data):
                (own / name).write_bytes(_raw(values))


@contextmanager
def using(folder: Path) -> Iterator[None]:
    """Turn an OSError into one clear line."""
    try:
        yield
    except OSError as error:
        raise CannotRunError(
            f"cannot use the program's files in {folder}: {atomic.cause(error)}",
            "make room, or choose another -o",
        ) from None


def _field_names(plan: Plan) -> tuple[str, ...]:
    return tuple(plan.model.read((range(1),) * plan.setting.ndim))


def _first_in_window(plan: Plan, shots: Iterable[int]) -> dict[Box, int]:
    return {plan.windows.box(shot): shot for shot in sorted(shots, reverse=True)}


def _write_window(plan: Plan, shot: int, folder: Path) -> None:
    whole = smoothed(plan, plan.model, plan.case.smooth)
    model, setting = plan.windows.view(shot, whole), plan.setting
    names = [*_field_names(plan), *["damping"] * bool(setting.sponge_axes)]
    folder.mkdir(parents=True)
    with ExitStack() as stack:
        files = {name: stack.enter_context((folder / name).open("wb")) for name in names}
        planes = max(SLAB_PLANES, 2 * whole.margin)
        for slab in slabs(tuple(map(range, setting.shape)), least_planes=planes):
            fields = on_padded_grid(model, setting, slab)
            for name, file in files.items():
                values = fields[name] if name in fields else _damping(plan, fields, slab)
                file.write(_raw(np.broadcast_to(values, tuple(map(len, slab)))))


def _damping(plan: Plan, fields: Fields, box: Box) -> Array:
    """The sponge as a rate, from the profiles that give its share of one step."""
    equation = plan.equation
    axes = [equation.profiles(axis, np.array(span)) for axis, span in enumerate(box)]
    if isinstance(equation, SelfAdjointAcoustic):
        return np.asarray(reduce(np.maximum.outer, (each["loss"] for each in axes)) / plan.dt)
    share: Array = reduce(np.add.outer, (each["damping"] for each in axes))
    if equation.second_order and not plan.setting.is_physical:
        share = share * (plan.dt * fields["vp"]) ** 2
    return share / plan.dt


def _shot_arrays(plan: Plan, shot: int, data: ShotData | None) -> Iterator[tuple[str, ArrayLike]]:
    setting, time, geometry = plan.setting, plan.time, plan.geometry
    corner = plan.windows.corners[shot] * setting.spacing
    source, receivers = geometry.sources[shot] - corner, geometry.receivers(shot) - corner
    layer = np.multiply(setting.origin, setting.spacing)
    yield "source", source + layer
    yield "receivers", receivers + layer
    strength = setting.source_strength * math.prod(setting.spacing)
    yield "wavelet", strength * plan.wavelet[time.first :][: plan.steps]
    if not data:
        return
    aimed = Shot(source, receivers, plan.firings[0], plan.windows.view(shot, plan.model))
    muted, gather = residual_weights(plan, aimed), data.read(shot)
    for kind in plan.kinds:
        observed, weights = np.zeros((2, *muted.shape), FLOAT)
        values = gather.get(kind, observed[:0])
        known = slice(data.first_recorded, min(len(values), time.recorded.stop))
        observed[known], weights[known] = values[known], muted[known]
        yield f"observed_{kind}", observed
        yield f"weights_{kind}", weights


def _raw(values: ArrayLike) -> memoryview:
    return np.ascontiguousarray(values, FLOAT).data


def _link(original: str, new: str) -> None:
    try:
        Path(new).hardlink_to(original)
    except OSError:  # some file systems have no links, and all limit their number
        shutil.copyfile(original, new)
