"""Timed repeats of a workload, and the figures that follow from them."""

import math
import statistics
import time
from dataclasses import dataclass, field

from seisbench.machine.world import World
from seisbench.measure.energy import metered, total_watts
from seisbench.planning.plan import Plan
from seisbench.record import Gradient, Metrics, spread
from seisbench.workloads.workload import Timing, Workload


@dataclass
class Samples:
    timings: list[list[Timing]] = field(default_factory=list)
    """There is a list for each repeat, with an entry for each rank."""
    field_norms: list[dict[str, float]] = field(default_factory=list)
    trace_norms: list[dict[str, float]] = field(default_factory=list)
    forward_norms: dict[str, float] = field(default_factory=dict)
    """For a gradient, the norms at the end of the last repeat's forward pass."""
    traces_s: list[float] = field(default_factory=list)
    """What the slowest rank took to resample and correct its traces, by repeat."""
    watts: list[float | None] = field(default_factory=list)
    """What the processors drew, by repeat."""

    def take(self, workload: Workload, world: World) -> None:
        with metered(world) as power:
            self.timings.append(world.allgather(workload.execute()))
        self.watts.append(power.watts)
        self.field_norms.append(workload.field_norms())
        start = time.perf_counter()
        self.trace_norms.append(workload.trace_norms())
        if workload.plan.time.is_resampled:
            self.traces_s.append(max(world.allgather(time.perf_counter() - start)))
        self.forward_norms = workload.forward_norms()

    @property
    def seconds(self) -> list[float]:
        """A repeat takes as long as its slowest rank."""
        return [max(rank.seconds for rank in ranks) for ranks in self.timings]

    @property
    def totals_s(self) -> list[float]:
        return [max(rank.total_s for rank in ranks) for ranks in self.timings]

    @property
    def gradient(self) -> Gradient | None:
        gradient = self.typical.gradient
        return gradient and gradient.model_copy(update={"totals_s": self.totals_s})

    @property
    def device_watts(self) -> list[float | None]:
        """What all the devices drew, by repeat."""
        return [total_watts([rank.device_watts for rank in ranks]) for ranks in self.timings]

    @property
    def middle(self) -> list[Timing]:
        """The median repeat, by rank."""
        return self.timings[self.seconds.index(statistics.median_low(self.seconds))]

    @property
    def typical(self) -> Timing:
        """The median repeat's slowest rank."""
        return max(self.middle, key=lambda rank: rank.seconds)

    @property
    def once_s(self) -> dict[str, float]:
        """A repeat's work outside its time loop. The first also prepares the traces' maps."""
        traces = {"traces": statistics.median_low(self.traces_s)} if self.traces_s else {}
        return self.typical.once_s | traces

    @property
    def norms(self) -> dict[str, float | None]:
        last = {**self.trace_norms[-1], **self.field_norms[-1]}
        return {name: norm if math.isfinite(norm) else None for name, norm in last.items()}

    def metrics(self, plan: Plan, workload: Workload, has_own_meter: bool) -> Metrics:
        time_s, total_s = statistics.median(self.seconds), statistics.median(self.totals_s)
        rate = plan.points * plan.steps / time_s / 1e9
        computing = [rank.seconds - rank.sections_s.get("halo", 0.0) for rank in self.middle]
        watts = list(filter(None, self.device_watts if has_own_meter else self.watts))
        return Metrics(
            steps=plan.steps,
            dt_ms=plan.dt,
            points=plan.points,
            time_s=time_s,
            spread=spread(self.seconds),
            gpts_per_s=rate,
            total_s=total_s,
            total_gpts_per_s=plan.points * plan.steps / total_s / 1e9,
            gflops_per_s=rate * workload.cost.flops,
            oi=workload.cost.flops / workload.cost.traffic_bytes,
            gbytes_per_s=rate * workload.cost.traffic_bytes,
            energy_nj_per_point=statistics.median(watts) / rate if watts else None,
            imbalance=max(computing) / statistics.fmean(computing) - 1,
        )
