"""What a run ran on, and each rank's subdomain and messages, for the record."""

import math
import os
import platform
import socket
import time
from importlib import metadata
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from seisbench.backends.protocol import Device
from seisbench.machine import cores
from seisbench.machine.world import World, mpi, mpi_library
from seisbench.planning.decomposition import halo_points
from seisbench.planning.plan import Plan
from seisbench.record import FittedWeights, Machine, Rank
from seisbench.runtime.halos import RoundEnvelopes, Traffic, sent
from seisbench.version import __version__
from seisbench.workloads.workload import Timing, Workload

_PACKAGES = ("devito", "numpy", "mpi4py", "sympy")

_REPLAYS = 3


def fitted_weights(plan: Plan) -> FittedWeights | None:
    if not (stencils := plan.setting.stencils).points:
        return None
    return FittedWeights(**{name: getattr(stencils, name) for name in FittedWeights.model_fields})


def machine(device: Device, workload: Workload) -> Machine:
    world, placement = device.team.job, device.team.placement
    places = world.allgather((host_name(), _cpu_list(placement.rank_cpus)))
    hosts = list(dict.fromkeys(host for host, _ in places))
    return Machine(
        ranks=world.size,
        threads=placement.threads,
        device=device.kind,
        backend=workload.backend_name,
        nodes=max(world.nodes, len(hosts)),
        hosts=hosts,
        cpu=cores.cpu_name(),
        cores=len(placement.node_cpus),
        cache_bytes=cores.cache_bytes(placement.node_cpus),
        memory_bytes=psutil.virtual_memory().total,
        affinity=[cpus for _, cpus in places],
        os=platform.platform(),
        compiler=workload.toolchain.version,
        compiler_flags=workload.toolchain.description,
        mpi_library=mpi_library() if world.comm else None,
        versions={
            "seisbench": __version__,
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in _PACKAGES},
        },
        job_id=os.environ.get("SLURM_JOB_ID"),
        node_list=os.environ.get("SLURM_JOB_NODELIST"),
    )


def host_name() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()


def _cpu_list(cpus: tuple[int, ...]) -> str:
    """The CPUs in Linux's notation, such as 0-3,8."""
    firsts = [cpu for cpu in cpus if cpu - 1 not in cpus]
    lasts = [cpu for cpu in cpus if cpu + 1 not in cpus]
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def describe_ranks(workload: Workload, timing: Timing, world: World) -> list[Rank]:
    """`timing` is this rank's. Collective; the list is on rank 0."""
    plan, traffic = workload.plan, workload.traffic
    place = tuple(map(int, np.unravel_index(world.rank, plan.topology)))
    layout = plan.layout(place)
    facts: dict[str, object] = {
        "host": host_name(),
        "points": math.prod(layout.shape),
        "halo_points": halo_points(layout.shape, plan.topology, place, layout.halo),
        **{f"{part}_s": seconds for part, seconds in timing.halo_s.items()},
    }
    if traffic is not None:
        hosts = world.allgather((host_name(), world.node.broadcast(world.rank)))
        facts["messages"], facts["bytes"] = sent(traffic)
        facts["bytes_off_node"] = sent(traffic, lambda peer: hosts[peer] != hosts[world.rank])[1]
        facts["messages_s"] = _seconds_alone(traffic, world)
    return world.gather(Rank.model_validate(facts))


def _seconds_alone(traffic: Traffic, world: World) -> float:
    """What the messages take when no neighbour is late. A run also waits for late neighbours."""
    return sum(times * _replay(envelopes, world) for envelopes, times in traffic.items())


def _replay(envelopes: RoundEnvelopes, world: World) -> float:
    # What is sent plays no part, so all the sends read one buffer.
    outgoing = np.ones(max((each.nbytes for each in envelopes.sends), default=0), np.uint8)
    incoming = [np.empty(each.nbytes, np.uint8) for each in envelopes.receives]
    comm, samples = world.comm, list[float]()
    for _ in range(_REPLAYS):
        world.barrier()
        start = time.perf_counter()
        requests = [
            comm.Irecv(_as_values(buffer), each.peer, each.tag)
            for each, buffer in zip(envelopes.receives, incoming, strict=True)
        ]
        requests += [
            comm.Isend(_as_values(outgoing[: each.nbytes]), each.peer, each.tag)
            for each in envelopes.sends
        ]
        mpi().Request.Waitall(requests)
        samples.append(time.perf_counter() - start)
    # A rank that starts late finds its messages waiting, so its own least time would flatter it.
    return samples[int(np.max(world.allgather(samples), axis=0).argmin())]


def _as_values(buffer: NDArray[np.uint8]) -> NDArray[Any]:
    """Before MPI 4, a message's count must fit in an int. One of 16-bit values may be odd."""
    return buffer.view(np.uint16 if buffer.nbytes % 4 else np.float32)
