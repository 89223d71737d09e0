"""Starting the first back end that works for a case."""

from collections.abc import Sequence
from contextlib import suppress
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from seisbench.backends.protocol import Backend, Device, second_choice
from seisbench.case import Case
from seisbench.errors import CannotRunError
from seisbench.machine.cores import Placement, place
from seisbench.machine.world import World
from seisbench.planning.offers import Offer, device_for, offers_for
from seisbench.planning.plan import Plan

if TYPE_CHECKING:
    from seisbench.backends.gpu.inspection import Inspection


def backend_class(offer: Offer) -> type[Backend]:
    found: type[Backend] = resolve_name(offer.implementation)
    return found


def open_backend(plan: Plan, job: World, placement: Placement | None = None) -> Backend:
    """Start the first of the plan's back ends that works here.

    It is collective over the whole job, among whose ranks it shares out the cores and the devices.
    """
    return _first_working(plan.offers, plan.case, job, placement)


def open_device(case: Case, job: World) -> Device:
    """The device that a case would run on, for a caller that runs no simulation."""
    return _first_working(offers_for(case), case.replace(device=device_for(case)), job).device


def inspect_for(case: Case, target: str) -> "Inspection":
    """What the compiler for a GPU's architecture makes of a case. No back end is started."""
    from seisbench.backends.gpu.inspection import inspect

    return inspect(case, target)


def _first_working(
    offers: Sequence[Offer], case: Case, job: World, placement: Placement | None = None
) -> Backend:
    placement = placement or place(job, case.threads)
    failures = []
    for offer in offers:
        try:
            backend = backend_class(offer)(case, job, placement)
        except CannotRunError as failure:
            failures.append(failure)
        else:
            backend.device.warnings += [second_choice(backend.name, each) for each in failures]
            return backend
    raise failures[0]


def working_class(plan: Plan) -> type[Backend]:
    """The class of the back end that a run would get here, or the preferred one if none works."""
    if len(plan.offers) > 1:
        with suppress(CannotRunError):
            return type(open_backend(plan, World()))
    return backend_class(plan.offers[0])
