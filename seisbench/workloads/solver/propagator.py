"""One operator's kernels and arrays on one rank, which any number of models and shots can use."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from seisbench.backends.lowered import graph_for
from seisbench.backends.protocol import Backend, Code
from seisbench.compiler.arrays import WAVEFIELDS, ArrayRole, GridArray, points_of
from seisbench.compiler.graph import StepGraph
from seisbench.compiler.schedule import Candidates, Schedule, asked_for
from seisbench.earth.model import Array, Box, Each, Fields, Model
from seisbench.errors import InputError
from seisbench.machine.world import World
from seisbench.physics.equation import LinearisedEquation
from seisbench.planning.axes import kernel_axes
from seisbench.planning.decomposition import choose_topology
from seisbench.planning.layout import Layout
from seisbench.planning.memory import loading_threads
from seisbench.planning.plan import Plan
from seisbench.runtime.domain import Domain, grown, slabs
from seisbench.runtime.phases import Phases
from seisbench.workloads.solver.compression import Quantiser
from seisbench.workloads.solver.fields import SpreadField
from seisbench.workloads.solver.medium import Change, Medium, Pattern, fill, strata, within
from seisbench.workloads.solver.scales import Scales
from seisbench.workloads.solver.traces import Shot, Traces

Timers = dict[str, float]
"""Seconds in sources, receivers, each part of the halo exchange, and each stage."""


class Propagator:
    """It compiles and allocates when it is made, and not when it gets a model, a shot or data.

    The plan fixes the grid, the time axis and the operator, so a model must have the plan's shape
    and be stable at its step. `world` is the ranks that share the grid, over which every method is
    collective.
    """

    def __init__(
        self, plan: Plan, backend: Backend, world: World, phases: Phases | None = None
    ) -> None:
        self.plan, self.backend, self.world = plan, backend, world
        self.team, phases = backend.device.team, phases or Phases()
        with phases("lowering"):
            self.lowered, self.code = world.from_root(self._lower)
        self.each_slab: Each = partial(self.team.each, most=loading_threads(plan))
        self.graph = self.code.graph or self.lowered
        self.domain = Domain(plan, world, self.graph.halo)
        self.memory = backend.memory()
        self.loops = backend.time_loops(plan, self.graph, self.code, self.domain, self.memory)
        self.traces = Traces(plan, self.domain, self.loops.ports, self.memory, self.team)
        self.medium = Medium(plan.equation, plan.model)
        self.scales = Scales(self.lowered, plan.equation, self.domain)
        """Those with which the latest steps were taken."""
        self._initial_sizes: dict[GridArray, float] = {}
        self._has_model = self._has_shot = False
        self.perturbation: Change | None = None

        fixed = asked_for(plan.case, self.code.blocked, self.code.graph)
        with phases("compiling"):
            self.use(backend.default_schedule(plan, self.code, world).changed(fixed))
            self.quantiser = None
            if plan.checkpointing and plan.checkpointing.bits:
                with self.team.threads():
                    self.quantiser = Quantiser(plan, backend, self.domain, self.memory)
        with phases("setup"), self.team.threads():
            self._allocate()

    @property
    def longest_calls(self) -> dict[str, int]:
        """Each time loop that the operator calls, with the most steps that one call takes."""
        division, steps = self.plan.checkpointing, self.plan.steps
        if not division:
            return {self.plan.case.operator: steps}
        chunk = min(division.chunk * self.plan.case.snapshot_every, steps)
        recomputing = {"forward": steps} if division.checkpoints else {}
        return {**recomputing, "record": chunk, "reverse": chunk}

    def candidates(self) -> Candidates:
        return self.backend.candidates(self.plan, self.code, self.world)

    def use(self, schedule: Schedule, code: Code | None = None) -> None:
        """Change how the steps are taken, or take them with an edit of `code`. It may compile."""
        schedule = self.loops.adopt(schedule)
        self.backend.install(self.graph, code or self.code, schedule, self.domain, self.loops)
        self.schedule, self.code = schedule, code or self.code

    def set_model(
        self, model: Model, shift: Change | None = None, ready: Mapping[str, NDArray[Any]] = {}
    ) -> None:
        """`shift` is added to the equation's parameters. `ready` is what `work_out` filled."""
        if model.shape != self.plan.model.shape:
            raise InputError(f"the model has shape {model.shape}, not {self.plan.model.shape}")
        self.medium, self._has_model = Medium(self.plan.equation, model, shift), True
        self._fill(ArrayRole.COEFFICIENT, self.medium.coefficients, ready)
        for array in self.code.arrays:
            if array.role == ArrayRole.STRATA:
                found = strata(self.buffers(ArrayRole.COEFFICIENT)[array.name], self.domain)
                self.loops.buffer(array)[: len(found)] = found
        if self.perturbation:
            self.set_perturbation(self.perturbation)
        self._weigh_ports()

    def work_out(self, model: Model, coefficients: Mapping[str, NDArray[Any]]) -> None:
        """Fill wide spare arrays for `set_model`. Another thread may, while steps are taken."""
        medium, domain = Medium(self.plan.equation, model), self.domain
        axis = medium.slowest_axis
        fill(coefficients, domain, domain.held, medium.coefficients, axis, self.each_slab)

    def set_perturbation(self, change: Change) -> None:
        """Set the change of the model that the jacobian is applied to."""
        self.perturbation, medium = change, self.medium
        perturb = cast(LinearisedEquation, self.plan.equation).perturb
        self._fill(
            ArrayRole.PERTURBATION,
            lambda box: perturb(medium.read(box), medium.changes(change, box)),
        )

    def set_shot(self, shot: Shot) -> None:
        """Data that were set for the shot before are forgotten."""
        with self.team.threads():
            self.traces.place(shot)
        if self.quantiser:
            self.quantiser.spare(shot.source)
        self._has_shot = True
        self._weigh_ports()

    def reset(self, initial: Pattern | None = None) -> None:
        """Put the wavefields to rest, or into the state that `initial` gives.

        `initial` is asked for each array by its name in generated code. Slabs always start at rest.
        """
        assert self._has_model and self._has_shot, "a propagator needs a model and a shot"
        self.loops.rewind()
        with self.team.threads():
            for array in self.graph.arrays_of(*WAVEFIELDS, ArrayRole.IMAGE):
                self.memory.zero(self.loops.buffer(array))
            self.traces.clear_recorded()
        self.traces.starts_at_rest = not initial
        if initial:
            self._start_from(initial)
        elif self._initial_sizes:
            self._initial_sizes, self.traces.has_changed = {}, True

    def take_steps(self, loop: str, steps: range, listening: bool = True, place: int = 0) -> Timers:
        """Go on from the present state, with one of the graph's time loops."""
        self.choose_scales()
        with self.team.threads():
            return self.loops.take_steps(loop, steps, listening, place)

    def queue_steps(
        self, totals: Timers, loop: str, steps: range, listening: bool = True, place: int = 0
    ) -> None:
        """The same, without waiting for a device. `loops.clock.settle` completes the totals."""
        self.choose_scales()
        with self.team.threads():
            self.loops.queue_steps(totals, loop, steps, listening, place)

    def choose_scales(self) -> None:
        """Fit the scales to the model and to what is fed, if either has changed.

        New data leave the scales of the forward wavefields and their snapshots as they are.
        """
        traces, scales = self.traces, self.scales
        if self.plan.case.dtype != "mixed" or not traces.has_changed:
            return
        feeding = [port for port in self.graph.ports if port.into_grid]
        own = [(traces.amounts[port.trace], traces.ports.strength(port)) for port in feeding]
        amounts, strengths = np.max(self.world.allgather(own), axis=0).reshape(-1, 2).T
        # Until there are data, any size will do that gives the arrays their right proportions.
        if not any(amounts[n] for n, port in enumerate(feeding) if port.trace != "src"):
            amounts[[port.trace != "src" for port in feeding]] = 1
        fed = dict(zip(feeding, (amounts * strengths).tolist(), strict=True))
        scales.choose(fed, self._initial_sizes)
        self.loops.set_factors([*map(scales.factor, self.graph.factors)])
        for port in self.graph.ports:
            traces.ports.amplify(port, scales.gain(port))
        traces.has_changed = False

    def forward(self) -> None:
        """Run the whole shot from rest. A gradient's propagator has this operator too."""
        self.reset()
        self.take_steps("forward", range(self.plan.steps))
        self.traces.complete()

    def buffers(self, role: ArrayRole) -> dict[str, NDArray[Any]]:
        """The arrays of a role by the equation's names; for wavefields, the newest level."""
        return {name: field.array for name, field in self.fields(role).items()}

    def fields(self, role: ArrayRole) -> dict[str, SpreadField]:
        """Those arrays with their scales."""
        return {
            array.name: SpreadField(self.domain, self.loops.buffer(array), scale=self.scales[array])
            for array in self.graph.arrays_of(role)
            if not (array.before or array.increment)
        }

    def shown(self, role: ArrayRole) -> dict[str, SpreadField]:
        """The wavefields of a role, as results give them."""
        equation, held = self.plan.equation, self.fields(role)

        def summed(name: str) -> SpreadField:
            total = None
            for term, weight in equation.shown(name, role == ArrayRole.ADJOINT).items():
                total = replace(held[term], scale=weight * held[term].scale, plus=total)
            assert total
            return total

        return {name: summed(name) for name in equation.fields() if name in held}

    def new_grid(self, like: GridArray) -> NDArray[Any]:
        storage = like.storage(self.plan.case.dtype)
        with self.team.threads():
            return self.memory.allocate(self.domain.layout_of(like), storage)

    def close(self) -> None:
        self.loops.close()
        self.memory.close()

    def _lower(self) -> tuple[StepGraph, Code]:
        plan, graph = self.plan, graph_for(self.plan)
        choose_topology(plan.topology, plan.ranks, plan.setting.shape, graph.halo)
        return graph, self.backend.write(plan, graph)

    def _allocate(self) -> None:
        for array in self.code.arrays:
            if array.axis is not None:
                self.loops.bind(array, self._profile(array))
            # A gradient's memos are its history.
            elif not (array.role == ArrayRole.MEMO and self.plan.checkpointing):
                self.loops.bind(array, self.new_grid(array))

    def _profile(self, array: GridArray) -> NDArray[Any]:
        axis = kernel_axes(self.graph.ndim).index(cast(int, array.axis))
        own, halo = self.domain.box[axis], self.domain.layout.halo + self.domain.ghost_depth
        index = np.arange(own.start - halo, own.stop + halo)
        values: Any
        if array.role == ArrayRole.WINDOW:
            inside = points_of(array.span, self.domain.shape[axis])
            values = (index >= inside.start) & (index < inside.stop)
        elif array.role == ArrayRole.STRATA:
            values = 0  # until there is a model
        elif (values := self.plan.equation.profiles(axis, index).get(array.name)) is None:
            raise InputError(f"the equation reads a profile {array.name!r} that it never computes")
        real = np.dtype(self.plan.case.real)
        profile = self.memory.allocate(Layout((len(own),), halo, real.itemsize), real)
        profile[: len(index)] = values
        self.memory.upload({str(array): profile})
        return profile

    def _fill(
        self,
        role: ArrayRole,
        compute: Callable[[Box], Fields],
        ready: Mapping[str, NDArray[Any]] = {},
    ) -> None:
        buffers, domain, axis = self.buffers(role), self.domain, self.medium.slowest_axis

        def values(slab: Box) -> Fields:
            if ready:
                return {name: ready[name][domain.local(slab)] for name in buffers}
            return within(slab, compute(grown(slab, 1)), buffers)

        if self.plan.case.dtype == "mixed":
            cut = [*slabs(domain.held, axis=axis)] if buffers else []
            self.scales.fill_integers(role, buffers, values, cut, self.each_slab)
            self.traces.has_changed = True
        elif ready:
            for name, whole in ready.items():
                buffers[name][:] = whole
        elif buffers:
            fill(buffers, domain, domain.held, compute, axis, self.each_slab)
        self.memory.upload({str(a): self.loops.buffer(a) for a in self.graph.arrays_of(role)})

    def _start_from(self, initial: Pattern) -> None:
        def values(array: GridArray, slab: Box) -> Array:
            if not array.increment:
                return initial(str(array), slab)
            now = replace(array, increment=False)
            return values(now, slab) - values(now.earlier(), slab)

        grids = [array for array in self.graph.arrays_of(*WAVEFIELDS) if not array.is_slab]
        own = list(slabs(self.domain.box))
        if self.plan.case.dtype == "mixed":
            if self.plan.checkpointing:  # the adjoint's scales will change with the data
                grids = [array for array in grids if array.role != ArrayRole.ADJOINT]
            sizes = [max(np.abs(values(array, slab)).max() for slab in own) for array in grids]
            largest = np.max(self.world.allgather(sizes), axis=0).tolist()
            self._initial_sizes = dict(zip(grids, largest, strict=True))
            self.traces.has_changed = True
            self.choose_scales()
        for array, slab in itertools.product(grids, own):
            stored = values(array, slab) / self.scales[array]
            self.loops.buffer(array)[self.domain.local(slab)] = stored
        self.memory.upload({str(array): self.loops.buffer(array) for array in grids})

    def _weigh_ports(self) -> None:
        if self._has_model and self._has_shot:
            self.traces.weigh(self.buffers(ArrayRole.COEFFICIENT))
