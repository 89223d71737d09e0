"""The GPUs, each toolchain that might offload to them, and emulation."""

from collections.abc import Iterator
from importlib.util import find_spec

from seisbench.backend.device.cards import Card, visible_cards, why_no_card
from seisbench.backend.device.device import Device
from seisbench.backend.device.search import EMULATED, attempts
from seisbench.case import Case
from seisbench.doctor.finding import Finding, Verdict
from seisbench.errors import CannotRunError
from seisbench.runtime.world import World
from seisbench.text import counted, size


def check_gpus(case: Case) -> Iterator[Finding]:
    """What is missing is a failure only where --device asked for it."""
    cards = visible_cards()
    if not cards:
        yield Finding("GPU", "failed" if case.device == "gpu" else "absent", why_no_card())
    else:
        facts = filter(None, [cards[0].name, cards[0].architecture, size(cards[0].memory_bytes)])
        yield Finding("GPU", "ok", f"{counted(len(cards), 'card')}: {', '.join(facts)}")
        yield from _toolchains("offload", cards[0], case, "gpu")
        if cards[0].vendor == "nvidia" and not (find_spec("pynvml") and find_spec("nvtx")):
            lacking = "no energy in records and no --profile; pip install 'seisbench[gpu]'"
            yield Finding("GPU", "warning", lacking)
    yield from _toolchains("emulation", EMULATED, case, "emulated")


def check_device(case: Case, world: World) -> Iterator[Finding]:
    """Each rank takes its device as a run would."""
    try:
        device = Device(case, world)
    except CannotRunError as error:
        yield Finding("device", "failed", str(error))
        return
    numbers = ", ".join(map(str, world.node.allgather(device.number)))
    halos = "; MPI takes device addresses" * (world.size > 1 and not device.stages_halos)
    yield Finding("device", "ok", f"this node's ranks take device {numbers}{halos}")
    if device.card is not EMULATED:
        yield from (Finding("device", "warning", warning) for warning in device.warnings)


def _toolchains(check: str, card: Card, case: Case, device: str) -> Iterator[Finding]:
    asked = case.device == device
    try:
        tried = list(attempts(card, *((case.compiler, case.cflags) if asked else ())))
    except CannotRunError as error:
        yield Finding(check, "failed", str(error))
        return
    lacking: Verdict = "absent"
    if all(attempt.failure for attempt in tried) and (asked or device == "gpu"):
        lacking = "failed" if asked else "warning"
    for attempt in tried:
        name = f"{attempt.offloader}" + (
            f" at {attempt.toolchain.command}" if attempt.toolchain else ""
        )
        if attempt.failure:
            yield Finding(check, lacking, f"{name} {attempt.failure}; {attempt.offloader.mend}")
        else:
            yield Finding(check, "ok", f"{name} ran a kernel")
