"""A machine's roofs: measured once, remembered, and held against each run."""

import math
from collections.abc import Iterator, Mapping
from typing import Literal, Self

import psutil
from pydantic import BaseModel

from seisbench.analysis.doubts import fits_in_cache
from seisbench.backends.protocol import Device
from seisbench.machine import cache
from seisbench.machine.cores import cpu_identity
from seisbench.machine.toolchain import c_source
from seisbench.measure import roof_kernels
from seisbench.measure.network import link_between_nodes, link_within_node, remember_link
from seisbench.record import Link, Machine, Metrics, Roofline, spread
from seisbench.text import counted, ranks_of_threads

_HALO_BOUND_SHARE = 1 / 3
_NOISY = 0.25


class Rate(BaseModel):
    best: float
    """A roof is the most that was seen: noise only ever slows a kernel."""
    spread: float | None
    samples: list[float]

    @classmethod
    def of(cls, samples: list[float]) -> Self:
        return cls(best=max(samples), spread=spread(samples), samples=samples)


class Roofs(BaseModel):
    """What all the ranks reach together."""

    processor: str
    device: str
    nodes: int
    ranks: int
    threads: int
    buffer_bytes: int
    bandwidth_gbytes_per_s: float
    """The rate of the fastest kernel."""
    gbytes_per_s: dict[str, Rate]
    """The rate of each bandwidth kernel."""
    gflops_per_s: dict[str, Rate]
    """The peak in each precision."""
    within_node: Link | None = None
    """The link between two ranks, while all of the node's pairs exchange."""
    between_nodes: Link | None = None
    """Its bandwidth is that of all of a node's ranks together."""
    warnings: list[str] = []

    @property
    def team(self) -> str:
        ranks = ranks_of_threads(self.ranks, self.threads)
        return f"{ranks} on {counted(self.nodes, 'node')}, device {self.device}"


def measure_roofs(device: Device, repeats: int) -> Roofs:
    world = device.team.job
    libraries = {real: roof_kernels.load_kernels(device, real) for real in ("float32", "float64")}
    nbytes = roof_kernels.buffer_bytes(device)
    with (
        device.team.threads(),
        roof_kernels.bandwidth_bursts(device, libraries["float64"], nbytes) as streams,
    ):
        sums = {name: roof_kernels.arithmetic_burst(device, lib) for name, lib in libraries.items()}
        samples = roof_kernels.sample_rates(streams | sums, world, repeats)
    rates = {name: Rate.of(each) for name, each in samples.items()}
    fastest = max((rates[name] for name in streams), key=lambda rate: rate.best)
    warnings = [*device.warnings, world.from_root(cache.trouble)]
    noise = max(rate.spread or 0 for rate in (fastest, *(rates[name] for name in sums)))
    if noise > _NOISY:
        warnings.append(
            f"the samples differ by {noise:.0%}, so the roofs may be too low; quieten the machine, "
            "or raise --repeats"
        )
    return Roofs(
        processor=device.name,
        device=device.kind,
        nodes=world.nodes,
        ranks=world.size,
        threads=device.team.placement.threads,
        buffer_bytes=nbytes * world.size,
        bandwidth_gbytes_per_s=fastest.best,
        gbytes_per_s={name: rates[name] for name in streams},
        gflops_per_s={name: rates[name] for name in sums},
        within_node=link_within_node(world),
        between_nodes=link_between_nodes(world),
        warnings=list(filter(None, warnings)),
    )


def remember_roofs(device: Device, roofs: Roofs) -> None:
    key, payload = _key(device), roofs.model_dump_json().encode()
    device.team.job.from_root(lambda: cache.put("roofline", key, payload, roofs.team))
    if link := roofs.between_nodes:
        device.team.job.from_root(lambda: remember_link(link))


def recall_roofs(device: Device) -> Roofs | None:
    key = _key(device)
    entry = device.team.job.from_root(lambda: cache.get("roofline", key))
    return Roofs.model_validate_json(entry.payload) if entry else None


def under_roofs(
    roofs: Roofs, dtype: str, metrics: Metrics, machine: Machine, sections_s: Mapping[str, float]
) -> Roofline:
    bandwidth, peak = roofs.bandwidth_gbytes_per_s, roofs.gflops_per_s[dtype].best
    of_memory = (metrics.gbytes_per_s or 0) / bandwidth
    of_arithmetic = (metrics.gflops_per_s or 0) / peak
    bound: Literal["memory", "arithmetic", "halo exchange"]
    if sections_s.get("halo", 0) > _HALO_BOUND_SHARE * sum(sections_s.values()):
        bound = "halo exchange"
    else:
        bound = "memory" if of_memory >= of_arithmetic else "arithmetic"
    return Roofline(
        bandwidth_gbytes_per_s=bandwidth,
        peak_gflops_per_s=peak,
        share=max(of_memory, of_arithmetic),
        bound=bound,
        in_cache=fits_in_cache(metrics, machine),
    )


def roofline_advice(roofline: Roofline | None) -> Iterator[str]:
    if roofline and roofline.share > 1 and not roofline.in_cache:
        yield (
            f"this run reaches {roofline.share:.0%} of its roofline; use a grid further past the "
            "cache, or repeat seisbench roofline on a quiet machine"
        )


def _key(device: Device) -> str:
    """It has no host name, so that one measurement serves all of a cluster's nodes of one kind."""
    world, placement = device.team.job, device.team.placement
    busy_cores = min(len(placement.node_cpus), world.node.size * placement.threads)
    memory_gib = math.ceil(psutil.virtual_memory().total / 2**30)
    return cache.key_of(
        [cpu_identity(), memory_gib, device.kind, device.name],
        [world.nodes, world.size, placement.threads, busy_cores, device.sharers],
        c_source("measure", "roofline.c"),
    )
