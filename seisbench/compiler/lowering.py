"""Lowering: turning an equation and an operator into a step graph."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, cast

from seisbench.compiler.arrays import ILLUMINATION, WHOLE_GRID, ArrayRole, GridArray
from seisbench.compiler.devito_settings import devito_settings
from seisbench.compiler.dsl import Formulas, Symbols, Tracer
from seisbench.compiler.graph import (
    Fetch,
    Item,
    Port,
    Recall,
    Stage,
    Statement,
    StepGraph,
    Swap,
    TimeLoop,
    make_stage,
)
from seisbench.compiler.increments import transposed_for_increments, with_increments
from seisbench.compiler.transpose import transposed
from seisbench.errors import InputError
from seisbench.physics.equation import LinearisedEquation, Tap, WaveEquation
from seisbench.physics.scheme import Expr
from seisbench.physics.taps import reach_of
from seisbench.planning.axes import in_3d

Step = list[Stage | Swap]


class Lowered:
    """One of the four operators, which are assembled here for every equation, as a step graph.

    Without `keeps_derivatives`, `s.keep` leaves them in place for another compiler to find.
    With `increments`, second-order wavefields are held as 16-bit storage needs them.
    With `by_parts`, each memo holds the wavefield of which it would be the second difference.
    """

    def __init__(
        self,
        equation: WaveEquation,
        operator: str,
        keeps_derivatives: bool = True,
        halo: int = 0,
        increments: bool = False,
        by_parts: bool = False,
    ) -> None:
        # Planning has refused the jacobian and the gradient unless the equation is linearised.
        self._equation = cast(LinearisedEquation, equation)
        self._is_fitted = bool(equation.setting.fit_wavelength)
        self._keeps_derivatives, self._by_parts = keeps_derivatives or self._is_fitted, by_parts
        self._transposed = transposed_for_increments if increments else transposed
        self._written: dict[str, Formulas] = {}
        """For each stage that the equation wrote, all that it keeps and updates."""
        setting, halo = equation.setting, max(halo, equation.reach(), 1)
        with devito_settings():
            self.symbols = Symbols(setting, halo)
            loops = self._time_loops(operator)
        if increments:
            loops = {name: with_increments(loop, name) for name, loop in loops.items()}
        # A derived adjoint may read a coefficient further away than the step reads anything.
        reaches = [s.reach(profiles_too=True) for loop in loops.values() for s in loop.stages]
        self.graph = StepGraph(loops, setting.ndim, setting.dtype, max([halo, *reaches]))

    def formulas(self, stage: Stage, statement: Statement) -> Formulas:
        """A statement in Devito's language: as the equation wrote it, unless it was derived.

        Devito would give derivatives Taylor's weights, so fitted ones are written out.
        """
        if stage.name in self._written and not self._is_fitted:
            return {array: self._written[stage.name][array] for array in statement.values}
        return {array: self.symbols.expr(root) for array, root in statement.values.items()}

    def _time_loops(self, operator: str) -> dict[str, TimeLoop]:
        if operator == "adjoint":
            adjoint = self._adjoint("adjoint", listening=True)
            return {"adjoint": TimeLoop(adjoint, backwards=True)}
        if operator == "jacobian":
            listening = self._trace_ports(ArrayRole.PERTURBED)
            background = self._background("record", remembering=True)
            perturbed = self._perturbed(self._tracer(ArrayRole.PERTURBED), "perturbed")
            return {"jacobian": TimeLoop((*listening, *background, *perturbed))}
        listening = self._trace_ports(ArrayRole.FORWARD)
        loops = {"forward": TimeLoop((*listening, *self._background("forward", remembering=False)))}
        if operator == "jacobian_adjoint":
            recording = self._background("record", remembering=True)
            correlating = self._adjoint("reverse", correlating=True)
            if self._equation.setting.task == "rtm":
                recording = self._illuminating(recording)
            loops["record"] = TimeLoop((Recall(), *listening, *recording))
            loops["reverse"] = TimeLoop((Recall(), *correlating), backwards=True)
            if self._equation.setting.snapshot_every > 1:
                loops["backward"] = TimeLoop(self._adjoint("backward"), backwards=True)
            loops["images"] = TimeLoop((self._images_behind(loops["reverse"]),))
        return loops

    def _background(self, name: str, remembering: bool) -> list[Item]:
        s = self._tracer(ArrayRole.FORWARD)
        self._equation.step(s)
        memos = [
            {GridArray(ArrayRole.MEMO, key): value for key, value in update.remember.items()}
            for update in s.updates
        ]
        taps, fields = self._equation.source(), self._equation.fields()
        for tap in taps:
            if tap.field not in (*fields, *(memo.name for each in memos for memo in each)):
                raise InputError(f"the source feeds {tap.field!r}, which `fields` does not list")
        on_fields = [tap for tap in taps if tap.field in fields]
        early, late = _by_turn(
            on_fields, self._ports("src", ArrayRole.FORWARD, "source", on_fields)
        )
        if not remembering:
            return [*early, *self._stages(s, name), *late]
        if self._by_parts:
            field_of, names = self._equation.second_differences, self._equation.memos()
            waves = {GridArray(ArrayRole.MEMO, memo): s.field(field_of[memo]) for memo in names}
            first = next(n for n, update in enumerate(s.updates) if update.region == WHOLE_GRID)
            return [*early, *self._stages(s, name, besides={first: waves}), *late]
        on_memos = [tap for tap in taps if tap.field not in fields]
        late += self._ports("src", ArrayRole.MEMO, "source", on_memos)
        return [*early, *self._stages(s, name, besides=dict(enumerate(memos))), *late]

    def _perturbed(self, s: Tracer, name: str) -> Step:
        self._equation.step(s)
        scattered = self._equation.scatter(s)
        for field in scattered:
            regions = {update.region for update in s.updates if field in update.new}
            if regions and WHOLE_GRID not in regions:
                raise InputError(
                    f"`scatter` adds to {field}, which is updated only on a region",
                    "update it on the whole grid, with a coefficient that is zero elsewhere",
                )
        return self._stages(s, name, scattered=scattered)

    def _adjoint(
        self, name: str, correlating: bool = False, listening: bool = False
    ) -> tuple[Item, ...]:
        equation = self._equation
        if equation.uses_written_adjoint:
            step = self._stated_adjoint(name, correlating)
        else:
            step = self._derived_adjoint(name, correlating)
        heard, fed = equation.adjoint_taps
        taps = [tap for tap in getattr(equation, heard)() if tap.field in equation.fields()]
        hearing = self._ports("srca", ArrayRole.ADJOINT, heard, taps, into_grid=False)
        feeding = self._trace_ports(ArrayRole.ADJOINT, fed, into_grid=True)
        early, late = _by_turn(taps, hearing) if listening else ([], [])
        return (*late, *step, *early, *feeding)

    def _illuminating(self, step: list[Item]) -> list[Item]:
        """The first stage on the whole grid sums the illumination, from the waves that it finds."""
        symbols, term = self.symbols, self._equation.illumination(self._tracer(ArrayRole.FORWARD))
        total = symbols.function(ILLUMINATION) + term
        values = {ILLUMINATION: symbols.node(total)}
        if any(a.role == ArrayRole.MEMO for a, _ in symbols.expressions.loads(values.values())):
            raise InputError("`illumination` cannot read a memo", "use the wavefields")
        host = next((s for s in step if isinstance(s, Stage) and s.region == WHOLE_GRID), None)
        if not host:
            return [make_stage("illumination", symbols.expressions, values, ()), *step]
        self._written[host.name] = {**self._written[host.name], ILLUMINATION: total}
        fused = host.giving({**host.update.values, **values})
        return [fused if item is host else item for item in step]

    def _stated_adjoint(self, name: str, correlating: bool) -> Step:
        s = self._tracer(ArrayRole.ADJOINT)
        self._equation.adjoint_step(s)
        terms = self._equation.correlate(s) if correlating else {}
        images = {GridArray(ArrayRole.IMAGE, key): term for key, term in terms.items()}
        sums = {image: self.symbols.function(image) + term for image, term in images.items()}
        everywhere = [n for n, update in enumerate(s.updates) if update.region == WHOLE_GRID]
        return self._stages(s, name, besides={max(everywhere, default=0): sums})

    def _derived_adjoint(self, name: str, correlating: bool) -> Step:
        s = Tracer(self._equation, self.symbols, ArrayRole.PERTURBED, keeps_derivatives=True)
        scratch = self._equation.scratch_fields()
        if correlating:
            return self._transposed(self._perturbed(s, "perturbed"), name, scratch)
        self._equation.step(s)
        return self._transposed(self._stages(s, "perturbed"), name, scratch)

    def _images_behind(self, reverse: TimeLoop) -> Fetch:
        """An equation's `gradient` may read each image one point behind."""
        corners = itertools.product((0, -1), repeat=self._equation.setting.ndim)
        behind = frozenset(in_3d(corner, 0) for corner in corners)
        written = (array for stage in reverse.stages for array in stage.update.values)
        return Fetch({array: behind for array in written if array.role == ArrayRole.IMAGE})

    def _stages(
        self,
        s: Tracer,
        name: str,
        besides: Mapping[int, Formulas] = {},
        scattered: Mapping[str, Expr] = {},
    ) -> Step:
        """`besides` gives further arrays to write, by the number of the update."""
        if not s.updates:
            raise InputError("the equation's step makes no update", "call s.update in it")
        node, step = self.symbols.node, Step()
        keepable = [{array: node(value) for array, value in group.items()} for group in s.kept]
        whole = (n for n, update in enumerate(s.updates) if update.region == WHOLE_GRID)
        last = {field: number for number in whole for field in s.updates[number].new}
        for number, (new, _, region) in enumerate(s.updates):
            advances = region == WHOLE_GRID and self._equation.second_order
            formulas = dict(besides.get(number, {}))
            for field, value in new.items():
                target = s.wavefield(field).earlier() if advances else s.wavefield(field)
                is_last = last.get(field) == number
                formulas[target] = value + scattered.get(field, 0) if is_last else value
            values = {array: node(value) for array, value in formulas.items()}
            stage = make_stage(
                f"{name}{number}", self.symbols.expressions, values, keepable, region
            )
            if stage.reach() > self._equation.reach():
                raise InputError(
                    f"an update reads {stage.reach()} points away, so `reach` must return that, "
                    f"not {self._equation.reach()}"
                )
            self._written[stage.name] = {
                a: v for each in (*s.kept, formulas) for a, v in each.items()
            }
            step += [stage, *(Swap(s.wavefield(field)) for field in new if advances)]
        return step

    def _trace_ports(
        self, role: ArrayRole, method: str = "receivers", into_grid: bool = False
    ) -> list[Port]:
        kinds = getattr(self._equation, method)().items()
        return [p for kind, taps in kinds for p in self._ports(kind, role, method, taps, into_grid)]

    def _tracer(self, role: ArrayRole) -> Tracer:
        return Tracer(self._equation, self.symbols, role, self._keeps_derivatives)

    def _ports(
        self, trace: str, role: ArrayRole, method: Any, taps: Iterable[Tap], into_grid: bool = True
    ) -> list[Port]:
        ports: list[Port] = []
        for tap in taps:
            array = GridArray(role, tap.field)
            number = sum(port.array == array for port in ports)
            name = tap.scale if isinstance(tap.scale, str) else None
            scale = GridArray(ArrayRole.COEFFICIENT, name) if name else None
            reach = in_3d(reach_of(self._equation, tap), (0, 0))
            ports.append(Port(trace, array, method, number, into_grid, scale, reach))
        return ports


def _by_turn(taps: Iterable[Tap], ports: list[Port]) -> tuple[list[Port], list[Port]]:
    """A source's ports that come before the step, and those that come after it."""
    early = [port for port, tap in zip(ports, taps, strict=True) if tap.is_early]
    return early, [port for port in ports if port not in early]
