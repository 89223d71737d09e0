"""What lowering is asked for, and what it gives back. Plain values, so both can be cached."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from seisbench.backend.domain import Direction
from seisbench.planning.plan import Plan
from seisbench.planning.support import block_levels

# Array names: a kind, then the equation's own name.
FORWARD, PERTURBED, ADJOINT = "w_", "dw_", "aw_"
COEFFICIENT, PERTURBATION, MEMO, IMAGE, PROFILE, KEPT = "c_", "dc_", "memo_", "image_", "p_", "kept"
BEFORE = "_before"

TIMERS = ("sources", "receivers", "halo")
"""The kernel's first timers; one for each loop nest follows."""


@dataclass(frozen=True)
class Request:
    """All that the generated C depends on, besides the code that generates it.

    Array sizes are not here: they are macros, given to the compiler.
    """

    problem: str
    operator: str
    spacing: tuple[float, ...]
    space_order: int
    time_order: int
    dtype: str
    opt: str
    devito_loops: bool
    on_device: bool
    block_levels: int
    split_axes: tuple[int, ...]
    mpi_mode: str | None

    @classmethod
    def of(cls, plan: Plan) -> "Request":
        case = plan.case
        split_axes = tuple(axis for axis, parts in enumerate(plan.topology) if parts > 1)
        levels = len(block_levels(case.block_shape[0])) if case.block_shape else 1
        return cls(
            problem=case.problem,
            operator=case.operator,
            spacing=plan.setting.spacing,
            space_order=case.space_order,
            time_order=case.time_order,
            dtype=case.dtype,
            opt=case.opt or "advanced",
            devito_loops=plan.devito_loops,
            on_device=case.device != "cpu",
            block_levels=levels if plan.devito_loops else 1,
            split_axes=split_axes,
            mpi_mode=case.mpi_mode if split_axes else None,
        )

    def __str__(self) -> str:
        words = [self.problem, self.operator, f"{len(self.spacing)}-D", f"order {self.space_order}"]
        words += [
            f"time order {self.time_order}",
            "x".join(f"{h:.10g}" for h in self.spacing) + " m",
        ]
        words += [self.dtype, self.opt, "device" * self.on_device]
        if self.split_axes:
            words.append(f"{self.mpi_mode} along axes {','.join(map(str, self.split_axes))}")
        return " ".join(filter(None, words))


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Port(_Value):
    """A sparse matrix between one array and one kind of trace."""

    trace: str
    array: str
    field: str
    """The equation's name for the array."""
    taps: Literal["source", "receivers", "adjoint_sources", "adjoint_receiver"]
    scales: tuple[str, ...]
    """The coefficient arrays that weigh it."""

    @property
    def into_grid(self) -> bool:
        return "source" in self.taps


class Exchange(_Value):
    """Arrays whose halos travel in one message a direction."""

    arrays: tuple[str, ...]
    directions: tuple[Direction, ...]


class Nest(_Value):
    name: str
    loop: str
    """The time loop that it is in."""
    flops: int
    streams: int
    """Arrays read, plus arrays written."""
    has_blocks: bool


class Program(_Value):
    """C with one function a time loop, and the order of the tables that it indexes."""

    source: str
    arrays: tuple[str, ...]
    memos: tuple[str, ...]
    ports: tuple[Port, ...]
    exchanges: tuple[Exchange, ...]
    nests: tuple[Nest, ...]
