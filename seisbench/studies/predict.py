"""A case's time on more nodes: one node's ranks really run, and a model stands in for the rest."""

import dataclasses
import gc
import math
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from seisbench.backends.opening import open_backend
from seisbench.backends.protocol import Backend
from seisbench.case import Case
from seisbench.errors import InputError, SeisbenchError
from seisbench.machine.cores import place
from seisbench.machine.world import World
from seisbench.measure import provenance
from seisbench.measure.adjoint_choice import with_true_adjoint
from seisbench.measure.advice import beside_the_job
from seisbench.measure.autotune import autotune
from seisbench.measure.network import link_between_nodes, recall_link
from seisbench.measure.room import check_memory
from seisbench.planning.environment import with_environment
from seisbench.planning.inputs import input_files
from seisbench.planning.plan import Plan, make_plan
from seisbench.planning.simulation import shortened
from seisbench.planning.survey import define_any
from seisbench.planning.variants import require_own_kernels
from seisbench.record import Link, Machine, Origin, Predicted, Prediction
from seisbench.report.progress import Announce
from seisbench.runtime.domain import ABSENT
from seisbench.runtime.halos import Envelope, Traffic
from seisbench.runtime.phases import Phases
from seisbench.text import counted
from seisbench.workloads.build import build_workload
from seisbench.workloads.solver.tuned import TunedWorkload
from seisbench.workloads.workload import Timing

T = TypeVar("T")

_WHOLE_TILES = 24
"""This many steps are a whole number of every time tile that the tuner tries."""
_POINTS_A_THREAD = 2e8
"""The point updates of each thread in a repeat, which then takes some tenths of a second."""
_PATIENCE_S = 5.0
"""No repeat starts later than this after the first."""

ASSUMED = Link(latency_us=2, bandwidth_gbytes_per_s=12.5)
"""About what one 100 Gbit/s card with RDMA gives."""


@dataclass(frozen=True)
class Cluster:
    """The nodes are like this one. A network figure that is None is measured, or else assumed."""

    nodes: Sequence[int]
    latency_us: float | None = None
    bandwidth_gbytes_per_s: float | None = None


@dataclass(frozen=True)
class NodeTime:
    """Seconds are those of the whole run, on the node's slowest rank."""

    total_s: float
    sections_s: dict[str, float]
    timed_steps: int
    schedule: dict[str, int | tuple[int, ...]]
    machine: Machine


def predict(case: Case, cluster: Cluster, job: World, announce: Announce) -> Prediction:
    """Of one shot that all the nodes share. Collective.

    Each predicted node has as many ranks as the job has on each of its own.
    """
    ranks_a_node = count_ranks_a_node(job)
    case = job.from_root(lambda: with_environment(case, os.environ))
    placement = place(job, case.threads)
    simulation = job.from_root(lambda: define_any(case.replace(threads=placement.threads)))
    refusals: dict[int, SeisbenchError] = {}

    def where_possible(work: Callable[[int], T], node_counts: Iterable[int]) -> dict[int, T]:
        """Do the work for each node count that can run. If none can, raise the lowest's error."""
        done = {}
        for nodes in node_counts:
            try:
                with job.ending_together():
                    done[nodes] = work(nodes)
            except SeisbenchError as refusal:
                refusals[nodes] = refusal.with_traceback(None)  # a traceback holds its arrays
        if not done:
            raise refusals[min(refusals)]
        return done

    def plan_for(nodes: int) -> Plan:
        plan = job.from_root(lambda: make_plan(simulation, nodes * ranks_a_node, nodes))
        check_memory(plan, job)
        return plan

    plans = where_possible(plan_for, sorted(set(cluster.nodes)))
    link, origins = _choose_link(job, cluster.latency_us, cluster.bandwidth_gbytes_per_s)
    first = next(iter(plans.values()))
    backend = open_backend(first, job, placement)

    def slowest_node(nodes: int) -> NodeTime:
        announce(f"timing {counted(nodes, 'node')}")
        return _time_slowest_node(plans[nodes], backend, link, job)

    timed = where_possible(slowest_node, plans)
    node_seconds = min(timed) * timed[min(timed)].total_s
    points = [_point(nodes, plans[nodes], timed[nodes], node_seconds) for nodes in timed]
    points += [
        Predicted(nodes=n, ranks=n * ranks_a_node, reason=str(why)) for n, why in refusals.items()
    ]

    warnings = [*first.warnings, *backend.device.warnings]
    if on_a_login_node := beside_the_job(os.environ):
        warnings.append(on_a_login_node)
    if "assumed" in origins.values() and max(timed) > 1:
        warnings.append(
            "the network's figures are assumed; give --latency and --bandwidth, or run seisbench "
            "roofline on two nodes first"
        )
    prediction = Prediction(
        case=first.case.replace(topology=case.topology).to_mapping(),
        machine=one_node_of(timed[min(timed)].machine, ranks_a_node),
        inputs=job.from_root(lambda: input_files(first)),
        network=link,
        origins={"subdomain": "measured", **origins},
        points=sorted(points, key=lambda point: point.nodes),
        warnings=warnings,
    )
    return job.from_root(lambda: prediction)


def check_predictable(case: Case, nodes: Sequence[int]) -> None:
    require_own_kernels(case, "cannot run without their neighbours")
    if not case.task and case.topology and 0 not in case.topology and len(set(nodes)) > 1:
        raise InputError(
            "this --topology suits only one node count", "leave axes open, as in --topology 0 0 1"
        )


def count_ranks_a_node(job: World) -> int:
    counts = set(job.allgather(job.node.size))
    if len(counts) > 1:
        raise InputError(
            f"this job has from {min(counts)} to {max(counts)} ranks on a node",
            "start as many on each",
        )
    return job.node.size


def one_node_of(machine: Machine, ranks: int) -> Machine:
    one_node = {"nodes": 1, "ranks": ranks, "affinity": machine.affinity[:ranks]}
    return machine.model_copy(update=one_node)


def _point(nodes: int, plan: Plan, node: NodeTime, fewest_node_seconds: float) -> Predicted:
    return Predicted.model_validate(
        {
            "nodes": nodes,
            "time_s": node.total_s,
            "gpts_per_s": plan.points * plan.steps / node.total_s / 1e9,
            "efficiency": fewest_node_seconds / (nodes * node.total_s),
            "ranks": plan.ranks,
            "topology": plan.topology,
            "subdomain": plan.layout().shape,
            "timed_steps": node.timed_steps,
            "sections_s": node.sections_s,
            "schedule": node.schedule,
        }
    )


def _telling_nodes(plan: Plan, ranks_a_node: int) -> list[int]:
    """The nodes that are likely to be the slowest.

    The first has the most absorbing layer, and receivers. The middle one has the most neighbours.
    """
    middle = np.ravel_multi_index([(parts - 1) // 2 for parts in plan.topology], plan.topology)
    return sorted({0, int(middle) // ranks_a_node})


def _time_slowest_node(plan: Plan, backend: Backend, link: Link, job: World) -> NodeTime:
    """Every real node of the job acts as the node that is timed. Collective."""
    ranks_a_node = job.node.size
    short = job.from_root(lambda: _shortened(plan, plan.ranks // ranks_a_node))
    plan = plan.on_device(backend.device.room_bytes)
    firsts = (node * ranks_a_node for node in _telling_nodes(plan, ranks_a_node))
    shares = (dataclasses.replace(short, first_rank=first) for first in firsts)
    times = (_timed(share, plan, backend, link, job) for share in shares)
    return max(times, key=lambda node: node.total_s)


def _timed(short: Plan, plan: Plan, backend: Backend, link: Link, job: World) -> NodeTime:
    gc.collect()  # the subdomain before may still hold its arrays
    world = job.node
    with closing(build_workload(short, backend, world, Phases())) as workload:
        assert isinstance(workload, TunedWorkload)
        # The tuner sees the network too, as long time tiles send fewer messages but more bytes.
        workload.propagator.loops.network = SharedLink(link, world)
        autotune(workload, plan.case, world)
        workload.trial(1)
        start, repeats = time.monotonic(), list[tuple[float, Timing]]()
        for _ in range(plan.case.repeats):
            job.barrier()
            timing = workload.execute()
            ranks = job.allgather((_whole_run_s(timing, short, plan), timing))
            repeats.append(max(ranks, key=lambda rank: rank[0]))
            if job.broadcast(time.monotonic() - start > _PATIENCE_S):
                break
        total_s, timing = sorted(repeats, key=lambda each: each[0])[(len(repeats) - 1) // 2]
        sections = {name: s * plan.steps / short.steps for name, s in timing.sections_s.items()}
        machine = provenance.machine(backend.device, workload)
        return NodeTime(total_s, sections, short.steps, workload.schedule.entries(), machine)


def _shortened(plan: Plan, nodes: int) -> Plan:
    case = plan.case
    tile = (case.schedule or {}).get("time_tile", 1)
    unit = math.lcm(_WHOLE_TILES, 2 * case.snapshot_every, tile if isinstance(tile, int) else 1)
    wanted = _POINTS_A_THREAD * (case.threads or 1) * plan.ranks / plan.points
    steps = unit * max(int(wanted / unit), 1)
    short = make_plan(shortened(plan, steps), plan.ranks, nodes)
    return with_true_adjoint(short)[0]


def _whole_run_s(timing: Timing, short: Plan, whole: Plan) -> float:
    """A longer gradient may not hold its history, and then takes more forward passes."""
    scale, gradient = whole.steps / short.steps, timing.gradient
    if not (gradient and whole.checkpointing):
        return scale * timing.seconds
    forward_s = gradient.forward_s * whole.checkpointing.recompute_factor
    return scale * (forward_s + gradient.backward_s) + gradient.finish_s


@dataclass(frozen=True)
class SharedLink:
    """What messages to absent nodes cost on one node's link, through which they all go in turn."""

    link: Link
    node: World

    def __call__(self, traffic: Traffic, cover_s: float) -> float:
        """The messages' seconds, less the `cover_s` that work hides. Collective over the node."""
        own = [(_off_node(each.sends), _off_node(each.receives)) for each in traffic]
        seconds = 0.0
        by_round = zip(*self.node.allgather(own), strict=True)
        for times, by_rank in zip(traffic.values(), by_round, strict=True):
            if nbytes := max(map(sum, zip(*by_rank, strict=True))):
                transfer_s = nbytes / self.link.bandwidth_gbytes_per_s / 1e9
                seconds += times * (self.link.latency_us / 1e6 + transfer_s)
        return max(seconds - cover_s, 0)


def _choose_link(
    job: World, latency_us: float | None, bandwidth: float | None
) -> tuple[Link, dict[str, Origin]]:
    """The link, and whether each figure was given, else measured, remembered or assumed."""
    origin: Origin
    if None in (latency_us, bandwidth) and (found := link_between_nodes(job)):
        origin = "measured"
    elif found := job.from_root(recall_link):
        origin = "remembered"
    else:
        found, origin = ASSUMED, "assumed"
    link = Link(
        latency_us=found.latency_us if latency_us is None else latency_us,
        bandwidth_gbytes_per_s=bandwidth or found.bandwidth_gbytes_per_s,
    )
    given = {"latency": latency_us, "bandwidth": bandwidth}
    return link, {name: origin if value is None else "given" for name, value in given.items()}


def _off_node(envelopes: tuple[Envelope, ...]) -> int:
    return sum(each.nbytes for each in envelopes if each.peer == ABSENT)
