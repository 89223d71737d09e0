"""Warnings about a run that was right but may mislead. Each gives the number and the next step."""

import math
from collections.abc import Iterator, Mapping

from seisbench.analysis.doubts import LOGIN_NODE, NOISY, fits_in_cache
from seisbench.compiler.schedule import Schedule
from seisbench.machine.launch_env import in_salloc_shell, launcher_size
from seisbench.measure.samples import Samples
from seisbench.planning.plan import Plan
from seisbench.record import Machine, Metrics, spread
from seisbench.text import size

_TIMES_THE_CACHE = 4
_ROUND_EDGE = 128


def advice(plan: Plan, metrics: Metrics, machine: Machine, samples: Samples) -> Iterator[str]:
    if (scatter := spread(samples.totals_s) or 0) > NOISY:
        yield (
            f"the repeats differ by {scatter:.0%}; quieten the machine, or raise --repeats "
            "and --steps"
        )
    yield from cache_advice(plan, metrics, machine)
    silent = [name for name, norm in samples.trace_norms[-1].items() if norm == 0]
    if silent and plan.receiver_count:
        yield f"{' and '.join(silent)} heard nothing in {plan.steps} steps; run for longer"


def cache_advice(plan: Plan, metrics: Metrics, machine: Machine) -> Iterator[str]:
    if fits_in_cache(metrics, machine):
        yield (
            f"the {size(metrics.working_set_bytes)} of arrays fit in the cache, so this overstates "
            f"a real survey's speed; {_out_of_cache(plan, metrics, machine)}"
        )


def _out_of_cache(plan: Plan, metrics: Metrics, machine: Machine) -> str:
    """A grid with as many axes, whose arrays take several times the caches."""
    wanted_bytes = _TIMES_THE_CACHE * (machine.cache_bytes or 0) * machine.nodes
    if plan.windows.move:
        return f"try windows whose arrays take {size(wanted_bytes)} or more"
    if not plan.case.model:  # The user's own model fixes the grid.
        return f"try a model whose arrays take {size(wanted_bytes)} or more"
    ndim = plan.setting.ndim
    points = plan.points * wanted_bytes / (metrics.working_set_bytes or 1)
    edge = _ROUND_EDGE * math.ceil(points ** (1 / ndim) / _ROUND_EDGE)
    return f"try -d {' '.join([str(edge)] * ndim)}"


def beside_the_job(environ: Mapping[str, str]) -> str | None:
    # Ranks that mpirun starts through ssh have the shell's variables too, but are on the nodes.
    if not in_salloc_shell(environ) or launcher_size(environ) is not None:
        return None
    return f"{LOGIN_NODE} and not {environ['SLURM_JOB_NODELIST']}; start it with srun or mpirun"


def shortened_tile(plan: Plan, schedule: Schedule) -> str | None:
    fixed, taken = plan.case.schedule or {}, schedule.choices
    key = next(
        (k for k in ("time_tile", "fuse") if fixed.get(k, taken.get(k)) != taken.get(k)), None
    )
    if key is None or key not in taken:
        return None
    why = (
        "the halos are too shallow for more, and none can be deeper than a subdomain; use fewer "
        "ranks or a larger grid"
    )
    if key == "time_tile" and taken[key] == plan.steps:
        why = "the run has no more steps"
    return f"{key} is {taken[key]}, not {fixed[key]}, as {why}"
