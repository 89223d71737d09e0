"""Sharing a node's cores among its ranks, and what the CPU is."""

import math
import os
import platform
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

from seisbench.errors import InputError
from seisbench.machine.affinity import allowed_cpus, user_binds_threads
from seisbench.machine.cpu_layout import Core, cache_levels, cores_of, online_cpus
from seisbench.machine.limits import cpu_quotas
from seisbench.machine.world import World

# More than any node has cores. Far more would overflow OpenMP's stack, or use up the process ids.
_MOST_THREADS = 4096
_FIRST_ZEN_2 = (23, 48)  # its family and model
_ZEN_3_AND_4 = 25  # their family
_ZEN_5 = 26


@dataclass(frozen=True)
class Placement:
    threads: int
    cpus: tuple[int, ...]
    """The CPU to which each thread is pinned. It is empty if the threads are not pinned."""
    node_cpus: tuple[int, ...]
    """One CPU for each core that the job's ranks on this node may use."""
    warning: str | None
    confines: tuple[tuple[int, ...], ...] = ()
    """If threads are not pinned but kept to some of the caches, the CPUs that each may use."""

    @property
    def thread_cpus(self) -> tuple[tuple[int, ...], ...]:
        """The CPUs that each thread may use.

        It is empty if the user or Linux places the threads.
        """
        return tuple((cpu,) for cpu in self.cpus) or self.confines

    @property
    def rank_cpus(self) -> tuple[int, ...]:
        """All the CPUs that this rank's threads may run on, in order."""
        return tuple(sorted({cpu for each in self.thread_cpus for cpu in each})) or allowed_cpus()


def place(world: World, threads: int | None) -> Placement:
    """Choose this rank's threads and their CPUs. The default is one thread a physical core.

    Threads are pinned when they fill the cores. Otherwise each is only kept to the cores of its
    cache, so that Linux can still move it away from other jobs.
    """
    mine = cores_of(allowed_cpus())
    if threads and threads > _MOST_THREADS:
        raise InputError(
            f"{threads} threads a rank are over the limit of {_MOST_THREADS}",
            f"set --threads or OMP_NUM_THREADS to about the number of cores, {len(mine)} here",
        )
    masks = world.node.allgather(mine)
    users = Counter(core for mask in masks for core in mask)
    share = min(sum(1 / users[core] for core in mine), _share_of_quota(world.node))
    threads = threads or min(world.allgather(max(1, int(share + 1e-9))))

    sharers = [rank for rank, mask in enumerate(masks) if mask.keys() & mine.keys()]
    cpus: tuple[int, ...] = ()
    confines: tuple[tuple[int, ...], ...] = ()
    if all(masks[rank].keys() == mine.keys() for rank in sharers) and not user_binds_threads():
        own = deal(list(mine), len(sharers), threads)[sharers.index(world.node.rank)]
        if len(sharers) * threads == len(mine):
            cpus = tuple(mine[core][0] for core in own)
        else:
            confines = _confines(deal(own, threads, 1), mine)

    warning = None
    if threads > share + 1e-9:
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # spinning would starve the others
        warning = (
            f"{len(sharers) * threads} threads share {round(share * len(sharers))} cores, so "
            "this is not the machine's speed; use fewer ranks or --threads, or bind more widely"
        )
    elif len(mine) == 1 < world.size and (idle := _online_cores() - len(users)) >= len(users):
        warning = (
            f"each rank is bound to 1 core, which leaves {idle} "
            "idle; for threads, launch with --bind-to none, or srun --cpus-per-task"
        )
    node_cpus = sorted({core: each[0] for mask in masks for core, each in mask.items()}.values())
    return Placement(threads, cpus, tuple(node_cpus), warning, confines)


def _online_cores() -> int:
    return len(cores_of(online_cpus()))


def _share_of_quota(node: World) -> float:
    """This rank's share of the CPU quotas, each divided among its cgroup's ranks. Collective."""
    quotas = cpu_quotas()
    members = Counter(group for groups in node.allgather(list(quotas)) for group in groups)
    return min((quota / members[group] for group, quota in quotas.items()), default=math.inf)


def _confines(shares: list[list[Core]], mine: dict[Core, list[int]]) -> tuple[tuple[int, ...], ...]:
    """For each share, the CPUs that have a NUMA node and a last-level cache in common with it."""
    caches = [{core[:-1] for core in share} for share in shares]
    widened = [[core for core in mine if core[:-1] in each] for each in caches]
    if all(len(cores) == len(mine) for cores in widened):
        return ()
    return tuple(tuple(sorted(cpu for core in cores for cpu in mine[core])) for cores in widened)


def allowed_cores() -> tuple[int, ...]:
    """One CPU for each physical core that this process may use."""
    return tuple(cpus[0] for cpus in cores_of(allowed_cpus()).values())


@cache
def cpu_name() -> str:
    facts = _cpu_facts()
    if "CPU part" in facts:
        return f"Arm {facts.get('CPU implementer')} {facts['CPU part']}"
    return facts.get("model name") or facts.get("cpu") or platform.machine()


@cache
def cpu_identity() -> str:
    """All that `-march=native` depends on."""
    facts = _cpu_facts()
    keys = ("cpu family", "model", "flags", "Features")
    return " ".join([platform.machine(), cpu_name(), *(facts.get(key, "") for key in keys)])


def cpu_features() -> set[str]:
    """The instruction sets, as Linux names them."""
    facts = _cpu_facts()
    return {*facts.get("flags", "").split(), *facts.get("Features", "").split()}


def halves_its_vectors() -> bool:
    """Before Zen 2, AMD's cores ran an AVX instruction as two of 128 bits."""
    facts = _cpu_facts()
    if facts.get("vendor_id") != "AuthenticAMD":
        return False
    return (int(facts["cpu family"]), int(facts["model"])) < _FIRST_ZEN_2


def is_zen_4() -> bool:
    """Zen 3 is of the same family, but has no AVX-512."""
    facts = _cpu_facts()
    is_amd = facts.get("vendor_id") == "AuthenticAMD"
    return is_amd and int(facts["cpu family"]) == _ZEN_3_AND_4 and "avx512f" in cpu_features()


def is_zen_5() -> bool:
    facts = _cpu_facts()
    return facts.get("vendor_id") == "AuthenticAMD" and int(facts["cpu family"]) == _ZEN_5


def cache_bytes(cpus: tuple[int, ...]) -> int | None:
    """The last-level caches of these CPUs, together."""
    levels = cache_levels(cpus)
    return levels.get(max(levels, default=0))


def quick_cache_bytes(cpu: int) -> int | None:
    """The second level's size, on a CPU whose last level is little quicker than its memory."""
    return cache_levels((cpu,)).get(2) if _cpu_facts().get("vendor_id") == "GenuineIntel" else None


def _cpu_facts() -> dict[str, str]:
    try:
        first = Path("/proc/cpuinfo").read_text().strip().split("\n\n")[0]
    except OSError:
        return {}
    pairs = (line.partition(":") for line in first.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def deal(cores: Sequence[Core], takers: int, need: int) -> list[list[Core]]:
    """A share of the ordered cores for each taker, of `need` or more if there are enough.

    Neighbouring takers get neighbouring shares. They are spread over all the sockets, NUMA nodes
    and caches, for their bandwidth, and a share has parts of two only where no other deal fits.
    """
    domains = _widest_domains(cores)
    if 1 < len(domains) <= takers <= sum(len(domain) // need for domain in domains):
        counts = [0] * len(domains)
        for _ in range(takers):
            roomiest = max(range(len(domains)), key=lambda n: len(domains[n]) / (counts[n] + 1))
            counts[roomiest] += 1
        return [
            share
            for domain, count in zip(domains, counts, strict=True)
            if count
            for share in deal(domain, count, need)
        ]
    if takers < len(domains):
        shares = [list(chain(*domains[part])) for part in _even_parts(len(domains), takers)]
        if min(map(len, shares)) >= need:
            return shares
    return [list(cores[part]) for part in _even_parts(len(cores), takers)]


def _widest_domains(cores: Sequence[Core]) -> list[list[Core]]:
    """The cores grouped by socket, or else by NUMA node or by cache: the first that differs."""
    for depth in range(1, len(Core._fields)):
        domains = [list(group) for _, group in groupby(cores, itemgetter(slice(depth)))]
        if len(domains) > 1:
            break
    return domains


def _even_parts(length: int, parts: int) -> list[slice]:
    """Nearly equal slices. No slice is empty, so they overlap if `length` is less than `parts`."""
    starts = [length * n // parts for n in range(parts + 1)]
    return [slice(starts[n], max(starts[n + 1], starts[n] + 1)) for n in range(parts)]
