"""What a buyer freezes: the workloads with their answers, and the rules."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import Field

from seisbench.analysis.answers import Answer
from seisbench.case import DEFAULT_ERROR, SURVEY_KEYS, Affects, keys_affecting
from seisbench.record import TRACE_TOLERANCE, Division, Part

VERSION = 1
DIVISIONS: tuple[Division, ...] = get_args(Division)
LAYOUT = ("ranks", "ranks_per_node")
FOLLOW_THE_MACHINE = (*LAYOUT, "threads", "ranks_per_shot")
"""Where the tender leaves them open, they are chosen for each machine."""
OWN_CODE = ("variant", "edit", "program")
"""These say whose code runs, which is for the division to allow."""
SETTINGS = (
    *LAYOUT,
    *(key for key in keys_affecting(Affects.SPEED | Affects.TIMING) if key not in OWN_CODE),
)
"""All that a tender can let a vendor change in the base division."""

AS_GOOD_AS_UNSET = {"opt": "advanced", "mpi_mode": "basic", "device": "cpu", "ranks_per_shot": 1}
"""What planning fills in for a setting that was left open."""

_OF_SNAPSHOTS = ("snapshots", "scratch")


class Rules(Part):
    divisions: tuple[Division, ...] = DIVISIONS
    may_change: tuple[str, ...] = SETTINGS
    launches: int = Field(3, gt=0, description="The fewest of each workload")
    least_time_s: float = Field(0.0, description="Of each workload's timed parts together")
    setup_limit_s: float = Field(1800.0, description="Of one launch")
    rounding: float = Field(TRACE_TOLERANCE["float32"], description="Allowed to the same method")
    error: float = Field(DEFAULT_ERROR, description="Allowed to 16 bits and to other methods")
    rerun_margin: float = Field(0.25, description="How much longer than claimed a rerun may take")


class Work(Part):
    """What a workload computes in one precision."""

    simulation: dict[str, Any] = Field(description="As `identity.parts` gives it")
    steps: int
    points: int
    dt_ms: float


class FrozenWorkload(Part):
    name: str = Field(pattern=r"^\w[\w-]*$")
    case: dict[str, Any] = Field(description="Its paths start in the tender's folder")
    layout: dict[str, int] = Field({}, description="The buyer's ranks, which a vendor may replace")
    shots: int = Field(gt=0, description="Those that run; 1 if it is no survey")
    firings: int = Field(gt=0, description="The runs of each shot")
    wavefields: int
    count: float = Field(gt=0, description="The shots, or the runs, in the buyer's mix")
    work: dict[str, Work] = Field(description="By each precision that is allowed")
    answers: dict[str, Answer] = Field({}, description="By product")

    @property
    def is_survey(self) -> bool:
        return bool(self.case.get("task"))

    @property
    def has_snapshots(self) -> bool:
        return self.case.get("operator") == "jacobian_adjoint"

    def takes(self, key: str) -> bool:
        """A setting for all workloads passes over those that have no use for it."""
        if key in (*SURVEY_KEYS, "repeats"):
            return self.is_survey == (key != "repeats")
        return self.has_snapshots or key not in _OF_SNAPSHOTS


class Terms(Part):
    version: int
    name: str
    seisbench: str = Field(description="The release that froze them")
    rules: Rules
    workloads: list[FrozenWorkload] = Field(min_length=1)

    @property
    def has_answers(self) -> bool:
        return all(workload.answers for workload in self.workloads)

    def allowed_error(self, case: Mapping[str, Any], division: Division) -> float:
        return self.rules.error if is_lossy(case) or division == "open" else self.rules.rounding


def is_lossy(case: Mapping[str, Any]) -> bool:
    return case.get("dtype") == "mixed" or bool(case.get("compress"))
