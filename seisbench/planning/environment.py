"""The environment variables that users of Devito already set."""

from collections.abc import Mapping
from typing import Any

from seisbench.case import Case, read_value
from seisbench.errors import InputError

VARIABLES = (
    *("OMP_NUM_THREADS", "DEVITO_MPI", "DEVITO_TOPOLOGY"),
    *("DEVITO_LANGUAGE", "DEVITO_PLATFORM", "DEVITO_ARCH"),
)

_GPU_PLATFORMS = ("nvidia", "amdgpu", "intelgpu", "pvc", "max1", "volta", "ampere", "hopper")
_COMPILER_ALIASES = {
    **dict.fromkeys(("nvidia", "nvc++", "pgcc"), "nvc"),
    "gnu": "gcc",
    "intel": "icx",
    "icpx": "icx",
    "arm": "gcc",
    "cray": "cc",
    "aomp": "amdclang",
}
_TOPOLOGIES = {"x": (0, 1, 1), "y": (1, 0, 1), "z": (1, 1, 0), "xy": (0, 0, 1)}


def with_environment(case: Case, environ: Mapping[str, str]) -> Case:
    """Fill in what the case leaves open."""
    changes: dict[str, Any] = {}
    for variable, key, value in _settings(environ):
        is_open = getattr(case, key) is None and not (key == "device" and case.backend)
        if is_open and key not in changes:
            try:
                changes[key] = read_value(key, value)
            except InputError as error:
                raise InputError(f"{variable} stands for {error}") from None
    return case.replace(**changes)


def for_its_grid(case: Case, ndim: int) -> tuple[Case, list[str]]:
    """Drops a 3-D DEVITO_TOPOLOGY on a 2-D grid, as Devito does, and gives a warning of that."""
    names = [name for name, topology in _TOPOLOGIES.items() if topology == case.topology]
    if ndim == 3 or not names:
        return case, []
    return case.replace(topology=None), [
        f"DEVITO_TOPOLOGY={names[0]}, or --topology {' '.join(map(str, _TOPOLOGIES[names[0]]))}, "
        "is for three axes and was not used; on a 2-D grid, --topology 0 1 splits x alone"
    ]


def _settings(environ: Mapping[str, str]) -> list[tuple[str, str, object]]:
    def word(variable: str) -> str:
        return environ.get(variable, "").strip().lower()

    found: list[tuple[str, str, object]] = []
    if word("DEVITO_MPI") not in ("", "0", "1", "false", "true"):
        found.append(("DEVITO_MPI", "mpi_mode", word("DEVITO_MPI")))
    if axes := word("DEVITO_TOPOLOGY"):
        if axes not in _TOPOLOGIES:
            remedy = f"give one of {', '.join(_TOPOLOGIES)}, or unset it and use --topology"
            raise InputError(f"DEVITO_TOPOLOGY is {axes!r:.40}", remedy)
        found.append(("DEVITO_TOPOLOGY", "topology", _TOPOLOGIES[axes]))
    if word("DEVITO_LANGUAGE") in ("c", "cxx"):
        found.append(("DEVITO_LANGUAGE", "threads", 1))
    if "openacc" in word("DEVITO_LANGUAGE") or word("DEVITO_PLATFORM").startswith(_GPU_PLATFORMS):
        found.append(("DEVITO_PLATFORM", "device", "gpu"))
    if word("OMP_NUM_THREADS"):
        found.append(("OMP_NUM_THREADS", "threads", word("OMP_NUM_THREADS").split(",")[0]))
    if word("DEVITO_ARCH") == "custom" and environ.get("CC"):
        found.append(("CC", "compiler", environ["CC"]))
    elif word("DEVITO_ARCH") not in ("", "custom"):
        name = word("DEVITO_ARCH")
        found.append(("DEVITO_ARCH", "compiler", _COMPILER_ALIASES.get(name, name)))
    return found
