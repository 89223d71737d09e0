"""Sharing a node's cores among its ranks, and what the CPU is."""

import os
import platform
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from seisbench.errors import InputError
from seisbench.runtime.world import World

_CPUS = Path("/sys/devices/system/cpu")
_USERS_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
# More than any node has cores. Far more would overflow OpenMP's stack, or use up the process ids.
_MOST_THREADS = 4096
_FIRST_ZEN_2 = (23, 48)  # its family and model
_ZEN_3_AND_4 = 25  # their family


@dataclass(frozen=True)
class Placement:
    threads: int
    cpus: tuple[int, ...]
    """One for each thread to be pinned to; none where the user or the kernel decides."""
    node_cpus: tuple[int, ...]
    """One for each core that the job's ranks on this node may use."""
    warning: str | None


def place(world: World, threads: int | None) -> Placement:
    """By default one thread a physical core. Threads are pinned when they fill the cores."""
    mine = allowed_cores()
    if threads and threads > _MOST_THREADS:
        raise InputError(
            f"{threads} threads a rank are over the limit of {_MOST_THREADS}",
            f"set --threads or OMP_NUM_THREADS to about the number of cores, {len(mine)} here",
        )
    masks = world.node.allgather(mine)
    users = Counter(core for mask in masks for core in mask)
    share = min(sum(1 / users[core] for core in mine), _cpu_quota() / len(masks))
    threads = threads or min(world.allgather(max(1, int(share + 1e-9))))

    sharers = [rank for rank, mask in enumerate(masks) if set(mask) & set(mine)]
    cpus: tuple[int, ...] = ()
    fills = len(sharers) * threads == len(mine) and all(masks[rank] == mine for rank in sharers)
    if fills and not any(name in os.environ for name in _USERS_BINDING):
        start = sharers.index(world.node.rank) * threads
        cpus = mine[start : start + threads]

    warning, idle = None, len(_cores(_online_cpus())) - len(users)
    if threads > share + 1e-9:
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # spinning would starve the others
        warning = (
            f"{len(sharers) * threads} threads share {round(share * len(sharers))} cores, so "
            "this is not the machine's speed; use fewer ranks or --threads, or bind more widely"
        )
    elif len(mine) == 1 < world.size and idle >= len(users):
        warning = (
            f"each rank is bound to 1 core, which leaves {idle} "
            "idle; for threads, launch with --bind-to none, or srun --cpus-per-task"
        )
    return Placement(threads, cpus, tuple(sorted(users)), warning)


@cache
def allowed_cpus() -> tuple[int, ...]:
    """Read once: an OpenMP library may narrow it on loading."""
    return tuple(sorted(os.sched_getaffinity(0)))


def allowed_cores() -> tuple[int, ...]:
    """One CPU for each physical core that this process may use."""
    return _cores(allowed_cpus())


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


def cache_bytes(cpus: tuple[int, ...]) -> int | None:
    """The last-level caches of these CPUs, together."""
    levels = _cache_levels(cpus)
    return levels.get(max(levels, default=0))


def quick_cache_bytes(cpu: int) -> int | None:
    """The second level's size, on a CPU whose last level is little quicker than its memory."""
    return _cache_levels((cpu,)).get(2) if _cpu_facts().get("vendor_id") == "GenuineIntel" else None


def _cache_levels(cpus: tuple[int, ...]) -> dict[int, int]:
    found: dict[int, dict[str, int]] = {}
    for cpu in cpus:
        for index in (_CPUS / f"cpu{cpu}/cache").glob("index*"):
            size = _read(index / "size")
            if size.endswith("K") and _read(index / "type") != "Instruction":
                instances = found.setdefault(int(_read(index / "level")), {})
                instances[_read(index / "shared_cpu_list")] = 1024 * int(size[:-1])
    return {level: total for level, each in found.items() if (total := sum(each.values()))}


def _online_cpus() -> tuple[int, ...]:
    return tuple(range(os.cpu_count() or 1))


def _cores(cpus: tuple[int, ...]) -> tuple[int, ...]:
    first: dict[str, int] = {}
    for cpu in cpus:
        first.setdefault(_read(_CPUS / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu), cpu)
    return tuple(first.values())


def _cpu_quota() -> float:
    """Cores' worth of time that a container allows."""
    quota, _, period = _read(Path("/sys/fs/cgroup/cpu.max")).partition(" ")
    return int(quota) / int(period) if quota.isdigit() else float("inf")


def _cpu_facts() -> dict[str, str]:
    first = _read(Path("/proc/cpuinfo")).split("\n\n")[0]
    pairs = (line.partition(":") for line in first.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
