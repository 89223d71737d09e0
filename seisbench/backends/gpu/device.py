"""One rank's card, as CUDA, HIP or OpenCL sees it."""

from collections.abc import Sequence
from functools import partial
from pkgutil import resolve_name
from typing import NoReturn

from seisbench.backends.cards.device import ROOF_BYTES, CardDevice, on_every_rank
from seisbench.backends.cards.finding import EMULATED, visible_cards, why_no_gpu_run
from seisbench.backends.gpu.building import Builder, Built
from seisbench.backends.gpu.code import hand_written
from seisbench.backends.gpu.drivers.protocol import Driver
from seisbench.backends.gpu.footprints import Footprint
from seisbench.backends.gpu.processors import Processor, processor_of
from seisbench.backends.gpu.roofs import NativeRoofKernels
from seisbench.backends.protocol import RoofBench, second_choice
from seisbench.case import Case
from seisbench.errors import CannotRunError
from seisbench.machine.cores import Placement
from seisbench.machine.toolchain import split_flags
from seisbench.machine.world import World
from seisbench.planning.offers import device_for
from seisbench.planning.plan import Plan
from seisbench.runtime.team import Team

_ROOF_TASKS_A_PROCESSOR = 2**15
_LARGEST_ROOM = processor_of("sm_90").room  # An emulated card gets no more than a real one.
_DRIVERS = {"cuda": "CudaDriver", "hip": "HipDriver", "opencl": "OpenClDriver"}
_OF_VENDOR = {"nvidia": "cuda", "amd": "hip"}


class NativeDevice(CardDevice):
    """A `Device`. Making one is collective."""

    def __init__(self, case: Case, job: World, placement: Placement) -> None:
        failures: list[CannotRunError] = []
        self.language, number, self.driver = _first_that_works(case, job, failures)
        self.toolchain, self.builder = self.driver.compiler.toolchain, Builder(self.driver)
        self.primitives(case.dtype, job)  # Building these tries the compiler and its flags.
        super().__init__(
            device_for(case),
            Team(job, placement),
            self.driver.card,
            self.driver,
            number=number,
            toolchain_name=self.toolchain.version,
            takes_mpi=self.driver.takes_mpi,
            free_bytes=self.driver.free_bytes(),
        )
        self.warnings += [second_choice(self.language, failure) for failure in failures]
        limits = job.allgather(self.driver.limits)
        self.processors = min(each.processors for each in limits)
        room = Footprint(
            min(_LARGEST_ROOM.threads, *(each.threads for each in limits)),
            min(_LARGEST_ROOM.shared_bytes, *(each.shared_bytes for each in limits)),
        )
        self.processor = Processor(job.broadcast(self.card.architecture), self.language, room)

    def primitives(self, dtype: str, world: World) -> Built:
        text = hand_written("primitives.h", dtype)
        return self.builder.build([text], world, f"sources, receivers and halos, {dtype}")[0]

    def roof_bench(self) -> RoofBench:
        kernels = partial(NativeRoofKernels, self.builder, self.team.job)
        sizes = (ROOF_BYTES, _ROOF_TASKS_A_PROCESSOR * self.processors)
        return RoofBench(
            kernels, self.heap.allocate, self.heap.free, *(() if self.card is EMULATED else sizes)
        )

    def devito_target(self, plan: Plan) -> NoReturn:
        raise AssertionError("planning gives the reference variant to a back end that runs C")


def _first_that_works(
    case: Case, job: World, failures: list[CannotRunError]
) -> tuple[str, int, Driver]:
    """The first language that works, with its card's number and its driver.

    The errors of the languages that were tried before it are added to `failures`.
    """
    local_rank = job.node.rank
    for language in job.from_root(lambda: languages_to_try(case.backend)):
        try:
            return language, *on_every_rank(job, partial(_take, language, case, local_rank))
        except CannotRunError as failure:
            failures.append(failure)
    if not case.backend and not job.from_root(visible_cards):
        raise CannotRunError(job.from_root(why_no_gpu_run))
    raise failures[0]


def _take(language: str, case: Case, local_rank: int) -> tuple[int, Driver]:
    """Open this rank's card. Slurm may show a rank all of its node's cards, or only its own."""
    kind, is_emulated = driver_class(language), device_for(case) == "emulated"
    number = local_rank % len(kind.cards(is_emulated))
    return number, kind(number, is_emulated, split_flags(case.cflags))


def languages_to_try(named: str | None) -> Sequence[str]:
    """The language that `--backend` names, or else the vendor's own and then OpenCL."""
    if named:
        return [named]
    own = [_OF_VENDOR[card.vendor] for card in visible_cards()[:1] if card.vendor in _OF_VENDOR]
    return [*own, "opencl"]


def driver_class(language: str) -> type[Driver]:
    try:
        found: type[Driver] = resolve_name(f"{__package__}.drivers.{language}:{_DRIVERS[language]}")
    except ImportError as error:
        cause = f"--backend {language} needs a library that is not installed"
        if not isinstance(error, ModuleNotFoundError):
            cause = f"the library of --backend {language} does not load ({error})"
        raise CannotRunError(cause, f"pip install 'seisbench[{language}]'") from None
    return found
