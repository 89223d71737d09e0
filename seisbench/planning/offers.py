"""Which back ends can take a case.

Each folder of `seisbench/backends` states an `OFFER` in its `__init__.py`, which imports nothing
heavy. So a case can be planned or refused on a login node, and no list of back ends is kept.
"""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module

from seisbench.case import MPI_MODES, Case
from seisbench.errors import InputError, UnsupportedError, suggestion
from seisbench.planning.variants import has_own_kernels

_PACKAGE = "seisbench.backends"
_DEFAULT_DEVICE = "cpu"


def _always(_case: Case) -> bool:
    return True


def _accept(_case: Case) -> list[str]:
    return []


@dataclass(frozen=True)
class Offer:
    names: tuple[str, ...]
    """What `--backend` calls it."""
    devices: tuple[str, ...]
    """The values of `--device` that it serves. Naming the back end alone chooses the first."""
    preference: int
    """Among back ends that can take a case, the lowest that works is used."""
    implementation: str
    """Its `Backend` class, as `module:name`."""
    choices: Mapping[str, range | tuple[int, ...]] = field(default_factory=dict)
    """The keys of its schedules besides block shapes, with the values that each can take."""
    halo_modes: tuple[str, ...] = MPI_MODES
    polls_mpi: bool = False
    """Whether its stages call MPI as they go, in the halo mode `full`."""
    keeps_whole_arrays: bool = False
    """Whether kept values take grid-sized arrays, which the memory estimate must count."""
    stores_16_bits: bool = False
    """Whether it has `--dtype mixed`."""
    hides_copies: bool = False
    """Whether checkpoints go to the host and back while the steps go on."""
    loading_threads: int = 1
    """The most threads that get a shot's window ready. More suit kernels that leave cores free."""
    uses_host_compiler: bool = True
    """Whether `--compiler` and `--opt` are about code for the host."""
    runs_c: bool = True
    """If not, it needs no C compiler, and leaves the reference variant to the device's others."""
    is_default: Callable[[Case], bool] = _always
    """Whether it may take a case that names no back end."""
    review: Callable[[Case], list[str]] = _accept
    """Raises UnsupportedError for a case that it cannot take, and returns any warnings."""

    @property
    def tiles_time(self) -> bool:
        return len(self.choices.get("time_tile", ())) > 1


@cache
def all_offers() -> tuple[Offer, ...]:
    folders = (
        each for each in pkgutil.iter_modules(import_module(_PACKAGE).__path__) if each.ispkg
    )
    modules = (import_module(f"{_PACKAGE}.{folder.name}") for folder in folders)
    offers = (module.OFFER for module in modules if hasattr(module, "OFFER"))
    return tuple(sorted(offers, key=lambda offer: offer.preference))


def device_for(case: Case) -> str:
    return case.device or (_named(case.backend).devices[0] if case.backend else _DEFAULT_DEVICE)


def needs_gpus(case: Case) -> bool:
    """Whether a scheduler must be asked for them."""
    return device_for(case) == "gpu"


def is_for_cpus(case: Case) -> bool:
    """Whether a rank's work is shared among threads on a node's cores."""
    return device_for(case) == "cpu"


def offers_on_device(case: Case) -> list[Offer]:
    """Those that `--backend` and `--device` leave, the preferred first."""
    device = device_for(case)
    serving = [offer for offer in all_offers() if device in offer.devices]
    if not case.backend:
        serving = [offer for offer in serving if offer.is_default(case)]
    elif _named(case.backend) not in serving:
        *names, last = (name for offer in serving for name in offer.names)
        raise UnsupportedError(
            f"--backend {case.backend} does not run with --device {device}",
            f"use --backend {', '.join(names)} or {last}",
        )
    if not has_own_kernels(case):
        serving = [offer for offer in serving if offer.runs_c]
    return [offer for offer in serving if case.backend in offer.names] or serving


def offers_for(case: Case) -> tuple[Offer, ...]:
    """Those that can take the whole case, the preferred first."""
    able, refusals = [], []
    for offer in offers_on_device(case):
        try:
            offer.review(case)
            _check_halo_mode(offer, case)
            _check_storage(offer, case)
            _check_choices(offer, case)
        except UnsupportedError as refusal:
            refusals.append(refusal)
        else:
            able.append(offer)
    if not able:
        raise refusals[0]
    return tuple(able)


def is_offered(case: Case) -> bool:
    try:
        return bool(offers_for(case))
    except UnsupportedError:
        return False


def _named(name: str) -> Offer:
    known = {each: offer for offer in all_offers() for each in offer.names}
    if name not in known:
        raise InputError(f"--backend cannot be {name!r:.60}; {suggestion(name, known)}")
    return known[name]


def _check_halo_mode(offer: Offer, case: Case) -> None:
    if case.mpi_mode not in (None, *offer.halo_modes):
        raise UnsupportedError(
            f"the {case.backend or offer.names[0]} back end has no halo mode {case.mpi_mode}; "
            "use --mpi-mode " + " or ".join(offer.halo_modes)
        )


def _check_storage(offer: Offer, case: Case) -> None:
    if case.dtype == "mixed" and has_own_kernels(case) and not offer.stores_16_bits:
        able = (o for o in all_offers() if o.stores_16_bits and device_for(case) in o.devices)
        names = " or ".join(name for each in able for name in each.names)
        raise UnsupportedError(
            f"the {case.backend or offer.names[0]} back end has no 16-bit storage",
            f"use --dtype float32, or --backend {names}",
        )


def _check_choices(offer: Offer, case: Case) -> None:
    """A stage's name is checked later, since only lowering knows the stages."""
    known = dict.fromkeys(key for each in all_offers() for key in each.choices)
    for key, value in (case.schedule or {}).items():
        if key not in known:
            if isinstance(value, tuple) and key[-1].isdigit():
                continue
            raise InputError(
                f"--schedule has no key {key!r:.60} for such a value; a block shape goes with a "
                "stage, as in forward0=16x8, and for a number, " + suggestion(key, known)
            )
        if not has_own_kernels(case):
            continue
        name = case.backend or offer.names[0]
        if key not in offer.choices:
            raise UnsupportedError(
                f"the {name} back end has no choice of {key}", "drop it, or name another --backend"
            )
        if value not in (allowed := offer.choices[key]):
            values = " or ".join(map(str, allowed))
            if isinstance(allowed, range):
                values = f"{allowed[0]} to {allowed[-1]}"
            raise UnsupportedError(
                f"the {name} back end cannot take --schedule {key}={value}; use {values}"
            )
