"""Devito's side of `whole_shots.py`: devito_side.py KEYS FOLDER ROUNDS.

This is RTM as Devito's users write it: the stencils, the sponge and the free surface of its
examples, snapshots on a ConditionalDimension, and imaging inside the adjoint Operator. It gets the
threads, binding and huge pages of the reference variant, and its best block shapes. Compiling is
not timed. It sums its shots in place and keeps no journal, and only the mute and the final filter
are seisbench's.
"""

import dataclasses
import json
import math
import os
import re
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from devito import ConditionalDimension, Eq, Function, Inc, Operator, TimeFunction
from examples.seismic import PointSource, Receiver, TimeAxis
from examples.seismic.acoustic.operators import iso_stencil
from examples.seismic.tti.operators import kernel_centered

from seisbench import Case
from seisbench.backends.opening import open_backend
from seisbench.earth.model import Array
from seisbench.machine.world import current_world
from seisbench.measure.prepare import prepare
from seisbench.planning.plan import Plan
from seisbench.planning.survey import define_survey
from seisbench.studies.survey import imaging
from seisbench.studies.survey.imaging import STACKED, finished, mute_first_arrivals
from seisbench.studies.survey.loading import smoothed
from seisbench.workloads.reference.jit import DevitoJit
from seisbench.workloads.reference.operator import local_array
from seisbench.workloads.reference.solvers import build_solver

BLOCKS = [(8, 8), (16, 16), (32, 32), (8, 16), (16, 8), (32, 8), (8, 32), (32, 16), (64, 16)]
_BLOCK_SIZE = re.compile(r"([xy])\d+_blk0_size")


class Migration:
    """The first step is at the time `every`, so that it has a snapshot, as seisbench's has."""

    def __init__(self, plan: Plan, model: Any, jit: DevitoJit) -> None:
        self._plan, self._memory, grid = plan, jit.memory, model.grid
        self._every = every = plan.case.snapshot_every
        self._rows = slice(every - plan.time.first, None)
        self._blocks: dict[Any, tuple[int, int]] = {}
        self._seconds: dict[Any, float] = defaultdict(float)

        def fields(prefix: str, **keys: Any) -> list[Any]:
            return [
                TimeFunction(name=prefix + n, grid=grid, **keys) for n in plan.equation.fields()
            ]

        def stencil(waves: list[Any], forward: bool) -> list[Any]:
            if plan.case.problem == "tti":
                return list(kernel_centered(model, *waves, forward=forward))
            return list(iso_stencil(*waves, model, "OT2", forward=forward))

        def points(kind: Any, name: str, count: int) -> Any:
            axis = TimeAxis(start=0, step=plan.dt, num=every + plan.steps + 1)
            return kind(name=name, grid=grid, time_range=axis, npoint=count)

        seldom = ConditionalDimension("seldom", parent=grid.time_dim, factor=every)
        orders = {"time_order": 2, "space_order": plan.case.space_order}
        self._waves, self._adjoints = waves, adjoints = fields("", **orders), fields("a", **orders)
        saved = fields("s", save=plan.snapshots + 1, time_dim=seldom, space_order=0)
        self._image, self._light = (Function(name=n, grid=grid, space_order=0) for n in STACKED)
        self._source = source = points(PointSource, "src", 1)
        self._receivers = receivers = points(Receiver, "rec", plan.receiver_count)
        source.data[self._rows, 0] = plan.wavelet
        scale = grid.time_dim.spacing**2 / model.m

        forward = stencil(waves, True)
        forward += source.inject(field=[u.forward for u in waves], expr=source * scale)
        forward += receivers.interpolate(expr=sum(waves))
        forward += [
            Eq(s, u.forward - 2 * u + u.backward) for s, u in zip(saved, waves, strict=True)
        ]
        forward += [Inc(self._light, sum(u * u for u in waves), implicit_dims=(seldom,))]
        backward = stencil(adjoints, False)
        backward += receivers.inject(field=[v.backward for v in adjoints], expr=receivers * scale)
        backward += [Inc(self._image, sum(s * v for s, v in zip(saved, adjoints, strict=True)))]
        options = {"subs": model.spacing_map, "opt": ("advanced", jit.target.options())}
        self._forward = Operator(forward, name="Forward", **options, **jit.target.keywords)
        self._backward = Operator(backward, name="Imaging", **options, **jit.target.keywords)

    def tune(self) -> str:
        """Each shape is tried twice, on a few steps."""
        self._modelled(0)  # it compiles, and gets the snapshots' pages
        for operator in (self._forward, self._backward):
            seconds = dict.fromkeys(BLOCKS, math.inf)
            for block in BLOCKS * 2:
                self._blocks[operator] = block
                self._seconds.clear()
                self._apply(operator, min(max(self._every, 4), self._plan.steps))
                seconds[block] = min(seconds[block], self._seconds[operator])
            self._blocks[operator] = min(seconds, key=seconds.__getitem__)
        return f"blocks of {' and '.join(f'{x}x{y}' for x, y in self._blocks.values())}"

    def _modelled(self, shot: int) -> Array:
        """The gather, in the receivers' own table."""
        geometry = self._plan.geometry
        self._source.coordinates.data[:] = geometry.sources[shot]
        self._receivers.coordinates.data[:] = geometry.receivers(shot)
        self._zero(*self._waves)
        self._apply(self._forward, self._plan.steps)
        return np.asarray(self._receivers.data)[self._rows]

    def survey(self, folder: Path) -> dict[str, float]:
        """Migrates the gathers in `folder`, stores the image there, and gives a shot's seconds."""
        plan, start = self._plan, time.perf_counter()
        self._seconds.clear()
        self._zero(self._image, self._light)
        for shot, source in enumerate(plan.geometry.sources):
            residual = self._modelled(shot)
            residual -= np.load(folder / f"{shot}.npy")
            nearest = np.rint(source / plan.setting.spacing).astype(int)
            speed = plan.model.read(tuple(range(n, n + 1) for n in nearest))["vp"].item()
            distances = np.linalg.norm(plan.geometry.receivers(shot) - source, axis=1)
            mute_first_arrivals(residual, plan, plan.wavelet, distances / speed)
            self._zero(*self._adjoints)
            self._apply(self._backward, plan.steps)
        with (folder / "fields.npz").open("wb") as file:
            np.savez(file, image=self._finished_image())
            file.flush()
            os.fsync(file.fileno())
        seconds = (*self._seconds.values(), time.perf_counter() - start)
        return dict(
            zip(("forward", "backward", "whole"), np.divide(seconds, plan.shots), strict=True)
        )

    def _finished_image(self) -> Array:
        """A shot's image is -2 / dt² times its correlation."""
        plan = self._plan
        inner = tuple(slice(span.start, span.stop) for span in plan.setting.physical)
        image, light = (np.asarray(each.data)[inner] for each in (self._image, self._light))
        light = light * (2 * np.pi * plan.setting.f0 * plan.dt) ** 4
        sums = dict(zip(STACKED, (image * (-2 / plan.dt**2), light), strict=True))
        whole, mean = tuple(map(range, plan.model.shape)), float(light.mean(dtype=float))
        return finished(plan, STACKED, lambda name, _box: sums[name], whole, mean)["image"]

    def _apply(self, operator: Any, steps: int) -> None:
        plan, block, given = self._plan, self._blocks.get(operator, BLOCKS[0]), {}
        for name in (parameter.name for parameter in operator.parameters):
            if size := _BLOCK_SIZE.fullmatch(name):
                given[name] = min(block["xy".index(size[1])], *plan.model.shape)
            elif name in ("nthreads", "nthreads_nonaffine"):
                given[name] = plan.case.threads
        start = time.perf_counter()
        operator.apply(dt=plan.dt, time_m=self._every, time_M=self._every + steps - 1, **given)
        self._seconds[operator] += time.perf_counter() - start

    def _zero(self, *functions: Any) -> None:
        for function in functions:
            self._memory.zero(local_array(function))


def check(plan: Plan) -> None:
    case = plan.case
    has_solver = case.problem in ("acoustic", "tti") and case.time_order == 2
    if not (has_solver and case.task == "rtm" and case.scheme == "devito"):
        sys.exit("error: Devito's side is --task rtm of acoustic or tti, under --scheme devito")
    if case.boundary == "cpml":
        sys.exit("error: Devito's examples have no CPML; give both sides --boundary sponge")
    if plan.job_ranks > 1 or case.spread or case.aperture or case.mute:
        sys.exit("error: Devito's side takes no --ranks, --spread, --aperture or --mute")


def main(keys: dict[str, Any], folder: Path, rounds: int) -> None:
    world = current_world()
    prepared = prepare(Case.from_mapping(keys), world, define_survey)
    check(plan := prepared.plan)
    if (folder / "unlit").exists():
        imaging.WATER_LEVEL = 1e9
    jit = DevitoJit(plan, open_backend(plan, world, prepared.placement).device, world)
    start = dataclasses.replace(plan, model=smoothed(plan, plan.model, plan.case.smooth))
    with jit.session():
        migration = Migration(plan, build_solver(start, world, None).model, jit)
        for shot, gather in enumerate(np.load(folder / "data.npz")["rec"]):
            np.save(folder / f"{shot}.npy", gather)
        blocks, line = migration.tune(), "ready"
        for _ in range(rounds):
            input(f"{line}\n")
            line = json.dumps(migration.survey(folder) | {"with": blocks})
    input(f"{line}\n")
    print(json.dumps(""))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
