"""The files that a program writes in a shot's folder, as seisbench's own shots would give them."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from seisbench.machine.world import World
from seisbench.physics.equation import LinearisedEquation
from seisbench.planning.plan import Plan
from seisbench.runtime.domain import Domain
from seisbench.studies.outside.inputs import FLOAT, output_names, using
from seisbench.studies.outside.process import Running
from seisbench.studies.survey.imaging import ILLUMINATION_SUM
from seisbench.text import value_text
from seisbench.workloads.solver.fields import SpreadField

Arrays = Mapping[str, NDArray[Any]]


def read_gather(plan: Plan, shot: int, folder: Path, program: Running) -> Arrays:
    """Devito's scheme leaves the ends of a trace zero, which no program need know."""
    shape = plan.time.samples, len(plan.geometry.receivers(shot))
    gather = {kind: _read(folder / kind, shape, plan, program) for kind in plan.kinds}
    for traces in gather.values():
        traces[: plan.time.recorded.start] = traces[plan.time.recorded.stop :] = 0
    return gather


def read_fields(plan: Plan, folder: Path, program: Running) -> dict[str, SpreadField]:
    """What a shot adds to the stack, held by this rank alone."""
    alone = dataclasses.replace(plan, topology=(1,) * plan.setting.ndim, ghost_depth=0)
    domain, fields = Domain(alone, World(), halo=1), {}
    weight = cast(LinearisedEquation, plan.equation).illumination_weight(plan.setting.f0, plan.dt)
    for name in output_names(plan):
        array = np.zeros(domain.layout.allocated, plan.case.real)
        array[domain.local(domain.box)] = _read(folder / name, domain.shape, plan, program)
        scale = weight / plan.dt if name == ILLUMINATION_SUM else 1.0
        fields[name] = SpreadField(domain, array, plan.case.task == "fwi", scale)
    return fields


def _read(file: Path, shape: tuple[int, ...], plan: Plan, program: Running) -> NDArray[Any]:
    if not file.is_file():
        raise program.failure(f"said done, but wrote no file {file.name}")
    with using(file.parent):
        if (found := file.stat().st_size) != (wanted := FLOAT.itemsize * math.prod(shape)):
            raise program.failure(
                f"wrote {found:,} bytes in {file.name}, where {value_text(shape)} values of "
                f"float32 take {wanted:,}"
            )
        return np.fromfile(file, FLOAT).reshape(shape).astype(plan.case.real, copy=False)
