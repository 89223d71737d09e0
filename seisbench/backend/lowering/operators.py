"""The four operators, assembled once for every equation, as the bodies of time loops."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, cast

from seisbench.backend import program
from seisbench.backend.lowering.scheme import DevitoScheme, Symbols
from seisbench.backend.lowering.stage import Stage
from seisbench.backend.program import Port
from seisbench.errors import InputError
from seisbench.physics.equation import LinearisedEquation, Tap


@dataclass(frozen=True)
class TimeLoop:
    name: str
    body: list[Port | tuple[str, Stage]]
    """In order; a stage comes with its loop nest's name."""
    backwards: bool = False


class Operators:
    def __init__(self, symbols: Symbols, inline: bool) -> None:
        self._symbols, self._inline = symbols, inline
        # Planning has refused all but the forward operator for an equation that is not.
        self._equation = cast(LinearisedEquation, symbols.equation)

    def time_loops(self, operator: str) -> list[TimeLoop]:
        if operator == "forward":
            return [self._forward("forward", remembering=False)]
        if operator == "adjoint":
            return [self._adjoint("adjoint", correlating=False)]
        if operator == "jacobian":
            return [self._jacobian()]
        return [
            self._forward("forward", remembering=False),
            self._forward("record", remembering=True),
            self._adjoint("reverse", correlating=True),
        ]

    def _forward(self, name: str, remembering: bool) -> TimeLoop:
        step = self._background_step(name, remembering)
        return TimeLoop(name, [*self._receivers(program.FORWARD), *step])

    def _background_step(self, name: str, remembering: bool) -> list[Port | tuple[str, Stage]]:
        s = self._scheme(program.FORWARD)
        self._equation.step(s)
        stages = [
            s.stage(new, {s.memo(key): value for key, value in remembered.items() if remembering})
            for new, remembered in s.updates
        ]
        taps, fields = self._equation.source(), self._equation.fields()
        memos = [key for _, remembered in s.updates for key in remembered]
        for tap in taps:
            if tap.field not in fields + memos:
                raise InputError(f"the source feeds {tap.field!r}, which `fields` does not list")
        ports = _ports("src", program.FORWARD, "source", (t for t in taps if t.field in fields))
        if remembering:
            ports += _ports(
                "src", program.MEMO, "source", (t for t in taps if t.field not in fields)
            )
        return [*_named(name, stages), *ports]

    def _jacobian(self) -> TimeLoop:
        s = self._scheme(program.PERTURBED)
        self._equation.step(s)
        extra = self._equation.scatter(s)
        stages = [
            s.stage({name: value + extra.get(name, 0) for name, value in new.items()}, {})
            for new, _ in s.updates
        ]
        background = self._background_step("record", remembering=True)
        perturbed = _named("perturbed", stages)
        return TimeLoop("jacobian", [*self._receivers(program.PERTURBED), *background, *perturbed])

    def _adjoint(self, name: str, correlating: bool) -> TimeLoop:
        s = self._scheme(program.ADJOINT)
        self._equation.adjoint_step(s)
        images, listening = {}, []
        if correlating:
            for key, term in self._equation.correlate(s).items():
                image = self._symbols.function(program.IMAGE + key)
                images[image] = image + term
        else:
            taps = self._equation.adjoint_receiver()
            listening = _ports("srca", program.ADJOINT, "adjoint_receiver", taps)
        *earlier, last = (new for new, _ in s.updates)
        stages = [*(s.stage(new, {}) for new in earlier), s.stage(last, images)]
        sources = [
            port
            for trace, taps in self._equation.adjoint_sources().items()
            for port in _ports(trace, program.ADJOINT, "adjoint_sources", taps)
        ]
        return TimeLoop(name, [*listening, *_named(name, stages), *sources], backwards=True)

    def _receivers(self, prefix: str) -> list[Port]:
        kinds = self._equation.receivers().items()
        return [port for trace, taps in kinds for port in _ports(trace, prefix, "receivers", taps)]

    def _scheme(self, prefix: str) -> DevitoScheme:
        return DevitoScheme(self._symbols, prefix, self._inline)


def _ports(trace: str, prefix: str, kind: Any, taps: Iterable[Tap]) -> list[Port]:
    scales: dict[str, set[str]] = {}
    for tap in taps:
        named = [program.COEFFICIENT + tap.scale] if isinstance(tap.scale, str) else []
        scales.setdefault(tap.field, set()).update(named)
    return [
        Port(trace=trace, array=prefix + field, field=field, taps=kind, scales=tuple(sorted(names)))
        for field, names in scales.items()
    ]


def _named(name: str, stages: list[Stage]) -> list[tuple[str, Stage]]:
    return [(f"{name}{number}", stage) for number, stage in enumerate(stages)]
