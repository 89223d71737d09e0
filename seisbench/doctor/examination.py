"""All the checks, in the order in which a run depends on them."""

import os
from collections.abc import Iterator

from seisbench.case import Case
from seisbench.doctor import gpus, host, ranks
from seisbench.doctor.finding import Finding
from seisbench.launch_env import launcher_size
from seisbench.planning.environment import with_environment
from seisbench.runtime.world import World


def examine(case: Case, world: World) -> Iterator[Finding]:
    """Collective. Of the case, only the compiler, its flags, the threads and the device count."""
    case = world.from_root(lambda: with_environment(case, os.environ))
    # With a GPU, --compiler names the one that offloads, and the host's is found as usual.
    on_host = case.replace(compiler=None, cflags=None) if case.device == "gpu" else case

    found = world.from_root(lambda: list(host.check_compiler(on_host)))
    yield from found
    if all(finding.verdict == "ok" for finding in found):
        yield host.check_threads(on_host, world)
        if world.comm:
            yield ranks.check_world(world, on_host.compiler)
        elif launcher_size(os.environ) is None:  # one launcher cannot be tried inside another
            yield from ranks.check_launchers(on_host.compiler)
    yield host.check_binding(case, world)
    yield host.check_cache(world)
    found = world.from_root(lambda: list(gpus.check_gpus(case)))
    yield from found
    if case.device in ("gpu", "emulated") and all(each.verdict != "failed" for each in found):
        yield from gpus.check_device(case, world)
