"""The plan: a simulation shared out among a job's ranks, and fitted to their memory."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Self

from seisbench.case import Case
from seisbench.earth.acquisition import receiver_stations, source_position
from seisbench.earth.geometry import FixedSpread
from seisbench.errors import CannotRunError
from seisbench.planning import cautions
from seisbench.planning.checkpoints import Checkpointing
from seisbench.planning.decomposition import (
    LONGEST_TILE_UNASKED,
    Shape,
    choose_topology,
    ghost_depth,
    owned_box,
    whole_rows,
)
from seisbench.planning.layout import Layout, bytes_a_value
from seisbench.planning.memory import Budget, budget_for
from seisbench.planning.simulation import Simulation, define
from seisbench.planning.snapshots import store_bytes
from seisbench.planning.variants import has_own_kernels, variant_of
from seisbench.planning.windows import Windows, in_windows, window_cautions, windows_of
from seisbench.text import size


@dataclass(frozen=True)
class Plan(Simulation):
    """Small enough to send to every rank."""

    topology: Shape
    groups: int
    """How many sets of `ranks` ranks run this plan at once, each on a shot of its own."""
    ghost_depth: int
    budget: Budget
    checkpointing: Checkpointing | None
    """Where a gradient keeps its forward pass."""
    windows: Windows
    """Where each shot runs. `setting` has a window's grid, and `model` is the whole model."""
    first_rank: int = 0
    """A prediction runs only one node's ranks, of which this is the first."""

    @property
    def ranks(self) -> int:
        return math.prod(self.topology)

    @property
    def job_ranks(self) -> int:
        return self.ranks * self.groups

    @property
    def memory_bytes(self) -> int:
        """The estimated peak, of all ranks of all groups."""
        return self.job_ranks * self.budget.peak_bytes(self.checkpointing)

    @property
    def disk_bytes(self) -> int:
        """What their snapshots take under `--scratch`."""
        division, budget = self.checkpointing, self.budget
        if division and division.on_disk:
            return self.job_ranks * store_bytes(division, budget.layout, budget.memos)
        return 0

    @property
    def longest_tile_unasked(self) -> int:
        """A time tile cannot be longer than the run, or than a gradient's calls of its loops."""
        if not (has_own_kernels(self.case) and self.offers[0].tiles_time):
            return 1
        longest = self.steps
        if self.checkpointing:
            longest = min(longest, self.checkpointing.chunk * self.case.snapshot_every)
        return min(LONGEST_TILE_UNASKED, longest)

    def layout(self, coordinates: Shape | None = None) -> Layout:
        """The arrays' layout on the rank at these coordinates; by default, the largest rank's."""
        return _layout(self, self.topology, self.ghost_depth, coordinates)

    def one_window(self, shot: int | None = None) -> Self:
        """The plan of a lone shot in one window, by default that of the survey's middle shot.

        Kernels are built, tuned and certified on it. It has the default source, and as many
        receivers as any shot, evenly spread.
        """
        if not self.windows.move:
            return self
        model = self.windows.view(self.shots // 2 if shot is None else shot, self.model)
        grid, count = (model.shape, self.setting.spacing), self.receiver_count
        source = source_position(None, *grid)
        lone = FixedSpread(source[None], receiver_stations(count, *grid))
        keys = {"shape": model.shape, "source": source.tolist(), "receivers": count}
        alone = dataclasses.replace(
            self.changed(**keys, aperture=None),
            model=model,
            geometry=lone,
            whole_geometry=lone,
            shots=1,
        )
        return dataclasses.replace(alone, windows=windows_of(alone))

    def on_device(self, room: int | None) -> Self:
        """Within a rank's share of a GPU's own memory, which is known only once the GPU is open.

        The budget stays, and those of a gradient's checkpoints that do not fit go to the host.
        """
        if room is None:
            return self
        case, before = self.case, self.checkpointing
        division = before and self.budget.on_device(room, before)
        if (need := self.budget.device_bytes(division)) > room:
            streaming = ", or --snapshots disk" if case.snapshots == "memory" else ""
            raise CannotRunError(
                f"this case needs about {size(need)} a rank on a GPU that has {size(room)} for it",
                f"use a smaller grid or more GPUs{streaming}",
            )
        outdated = set(cautions.recomputation(case.device, before))
        warnings = [warning for warning in self.warnings if warning not in outdated]
        warnings += cautions.recomputation(case.device, division)
        return dataclasses.replace(self, checkpointing=division, warnings=tuple(warnings))


def plan_case(case: Case, ranks: int = 1, nodes: int = 1, **given: Any) -> Plan:
    """Both steps at once. `given` is what `define` takes in place of the case's own inputs."""
    return make_plan(define(case, **given), ranks, nodes)


def make_plan(
    simulation: Simulation,
    ranks: int = 1,
    nodes: int = 1,
    groups: int = 1,
    process_limit: int | None = None,
) -> Plan:
    """`ranks` share one grid, and `groups` such sets of ranks share the `nodes`.

    `process_limit` is what a limit on each process leaves for a gradient's arrays.
    """
    simulation = in_windows(simulation)
    topology = _topology(simulation, ranks)
    simulation = simulation.changed(topology=topology)
    cautions.check_snapshot_interval(simulation)
    case, steps = simulation.case, simulation.steps
    ghosts = ghost_depth(case, simulation.equation, topology, simulation.offers[0], steps)
    layout, ranks_a_node = _layout(simulation, topology, ghosts), math.ceil(ranks * groups / nodes)
    budget, division = budget_for(simulation, topology, layout, ghosts, ranks_a_node, process_limit)
    warnings = (
        *simulation.warnings,
        *cautions.cautions(simulation),
        *window_cautions(simulation),
        *cautions.recomputation(case.device, division),
        *cautions.underused(simulation, ranks, groups),
    )
    given = {each.name: getattr(simulation, each.name) for each in dataclasses.fields(Simulation)}
    given["warnings"] = warnings
    return Plan(
        **given,
        topology=topology,
        groups=groups,
        ghost_depth=ghosts,
        budget=budget,
        checkpointing=division,
        windows=windows_of(simulation),
    )


def _topology(simulation: Simulation, ranks: int) -> Shape:
    case, shape = simulation.case, simulation.setting.shape
    halo = variant_of(case).halo(simulation.equation)
    wanted = case.topology
    if not wanted and has_own_kernels(case) and case.device == "cpu":
        wanted = whole_rows(ranks, shape, halo)
    return choose_topology(wanted, ranks, shape, halo)


def _layout(
    simulation: Simulation, topology: Shape, ghost_depth: int, coordinates: Shape | None = None
) -> Layout:
    case, setting = simulation.case, simulation.setting
    box = owned_box(setting.shape, topology, coordinates or (0,) * setting.ndim)
    places = coordinates or [int(ranks > 2) for ranks in topology]
    ghosts = tuple(
        (ghost_depth * (place > 0), ghost_depth * (place < ranks - 1))
        for place, ranks in zip(places, topology, strict=True)
    )
    itemsize, padding = bytes_a_value(case.dtype), case.padding or 0
    return Layout(tuple(map(len, box)), simulation.equation.reach(), itemsize, padding, ghosts)
