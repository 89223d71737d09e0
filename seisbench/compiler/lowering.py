"""Lowering: turning an equation and an operator into a step graph."""

from dataclasses import dataclass

from seisbench.compiler.devito_settings import devito_settings
from seisbench.compiler.dsl import Symbols
from seisbench.compiler.graph import Stage, Statement, StepGraph
from seisbench.compiler.operators import Operators
from seisbench.compiler.tracing import Formulas
from seisbench.physics.equation import WaveEquation


@dataclass(frozen=True)
class Lowered:
    graph: StepGraph
    symbols: Symbols
    written: dict[str, Formulas]

    def formulas(self, stage: Stage, statement: Statement) -> Formulas:
        """A statement in Devito's language: as the equation wrote it, unless it was derived."""
        if stage.name in self.written:
            return {array: self.written[stage.name][array] for array in statement.values}
        return {array: self.symbols.expr(root) for array, root in statement.values.items()}


def lower(
    equation: WaveEquation, operator: str, keeps_derivatives: bool = True, halo: int = 0
) -> Lowered:
    """Without `keeps_derivatives`, `s.keep` leaves them in place for another compiler to find."""
    setting, halo = equation.setting, max(halo, equation.reach(), 1)
    with devito_settings():
        symbols = Symbols(setting, halo)
        operators = Operators(equation, symbols, keeps_derivatives)
        loops = operators.time_loops(operator)
    # A derived adjoint may read a coefficient further away than the step reads anything.
    reaches = [stage.reach(profiles_too=True) for loop in loops.values() for stage in loop.stages]
    graph = StepGraph(loops, setting.ndim, setting.dtype, max([halo, *reaches]))
    return Lowered(graph, symbols, operators.formulas)
