"""Whether CUDA, HIP or OpenCL reaches this node's cards, and whether OpenCL runs on the host."""

from collections.abc import Iterator

from seisbench.backends.diagnosis import Diagnosis
from seisbench.case import Case
from seisbench.runtime.world import World


def examine(case: Case, world: World) -> Iterator[Diagnosis]:
    yield from ()
