"""The GPUs, each toolchain that might offload to them, and emulation."""

from collections.abc import Iterator
from importlib.util import find_spec

from seisbench.backends.cards.finding import EMULATED, Card, visible_cards, why_no_card
from seisbench.backends.diagnosis import Diagnosis, Health
from seisbench.backends.offload.device import OffloadDevice
from seisbench.backends.offload.search import attempts
from seisbench.case import Case
from seisbench.errors import CannotRunError
from seisbench.runtime.cores import place
from seisbench.runtime.world import World
from seisbench.text import counted, size


def examine(case: Case, world: World) -> Iterator[Diagnosis]:
    found = world.from_root(lambda: list(_check_gpus(case)))
    yield from found
    if case.device in ("gpu", "emulated") and all(each.verdict != "failed" for each in found):
        yield from _check_device(case, world)


def _check_gpus(case: Case) -> Iterator[Diagnosis]:
    """What is missing is a failure only where --device asked for it."""
    cards = visible_cards()
    if not cards:
        yield Diagnosis("GPU", "failed" if case.device == "gpu" else "absent", why_no_card())
    else:
        facts = filter(None, [cards[0].name, cards[0].architecture, size(cards[0].memory_bytes)])
        yield Diagnosis("GPU", "ok", f"{counted(len(cards), 'card')}: {', '.join(facts)}")
        yield from _toolchains("offload", cards[0], case, "gpu")
        if cards[0].vendor == "nvidia" and not (find_spec("pynvml") and find_spec("nvtx")):
            lacking = "no energy in records and no --profile; pip install 'seisbench[gpu]'"
            yield Diagnosis("GPU", "warning", lacking)
    yield from _toolchains("emulation", EMULATED, case, "emulated")


def _check_device(case: Case, world: World) -> Iterator[Diagnosis]:
    """Each rank takes its device as a run would."""
    try:
        device = OffloadDevice(case, world, place(world, case.threads))
    except CannotRunError as error:
        yield Diagnosis("device", "failed", str(error))
        return
    numbers = ", ".join(map(str, world.node.allgather(device.number)))
    halos = "; MPI takes device addresses" * (world.size > 1 and not device.stages_halos)
    yield Diagnosis("device", "ok", f"this node's ranks take device {numbers}{halos}")
    if device.card is not EMULATED:
        yield from (Diagnosis("device", "warning", warning) for warning in device.own_warnings)


def _toolchains(check: str, card: Card, case: Case, device: str) -> Iterator[Diagnosis]:
    asked = case.device == device
    try:
        tried = list(attempts(card, *((case.compiler, case.cflags, case.backend) if asked else ())))
    except CannotRunError as error:
        yield Diagnosis(check, "failed", str(error))
        return
    lacking: Health = "absent"
    if all(attempt.failure for attempt in tried) and (asked or device == "gpu"):
        lacking = "failed" if asked else "warning"
    for attempt in tried:
        name = f"{attempt.offloader}" + (
            f" at {attempt.toolchain.command}" if attempt.toolchain else ""
        )
        if attempt.failure:
            yield Diagnosis(check, lacking, f"{name} {attempt.failure}; {attempt.offloader.mend}")
        else:
            yield Diagnosis(check, "ok", f"{name} ran a kernel")
