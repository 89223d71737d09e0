"""All the checks, in the order in which a run depends on them."""

import os
from collections.abc import Iterator

from seisbench.backends.diagnosis import Diagnosis
from seisbench.backends.opening import backend_class
from seisbench.case import Case
from seisbench.doctor import host, ranks
from seisbench.launch_env import launcher_size
from seisbench.planning.environment import with_environment
from seisbench.planning.offers import all_offers, device_for, offers_on_device
from seisbench.runtime.world import World


def examine(case: Case, world: World) -> Iterator[Diagnosis]:
    """Collective. Only the case's compiler, flags, threads, device and back end matter."""
    case = world.from_root(lambda: with_environment(case, os.environ))
    case = on_host = case.replace(device=device_for(case))
    if not offers_on_device(case)[0].uses_host_compiler:  # the host's is then found as usual
        on_host = case.replace(compiler=None, cflags=None)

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
    for offer in all_offers():
        yield from backend_class(offer).examine(case, world)
