"""The default on a GPU: streaming kernels from one generator, for CUDA, HIP and OpenCL."""

import os

from seisbench.backends.gpu.tiles import check_block
from seisbench.case import Case
from seisbench.errors import UnsupportedError
from seisbench.planning.layout import bytes_a_value
from seisbench.planning.offers import Offer, device_for
from seisbench.planning.support import fixed_blocks


def _is_default(case: Case) -> bool:
    """A compiler, a language or an option of Devito's asks for offloaded loops."""
    language = os.environ.get("DEVITO_LANGUAGE", "").lower()
    asks_for_loops = case.compiler or "openmp" in language or "openacc" in language
    return device_for(case) == "gpu" and case.opt in (None, "advanced") and not asks_for_loops


def _review(case: Case) -> list[str]:
    if device_for(case) == "emulated" and case.backend != "opencl":
        raise UnsupportedError(
            f"--backend {case.backend} needs a real GPU",
            "--device emulated --backend opencl runs the same kernels without one",
        )
    for sizes in fixed_blocks(case):
        check_block(sizes, bytes_a_value(case.dtype))
    unused = {"--opt": case.opt not in (None, "advanced"), "--compiler": case.compiler}
    return [
        f"{flag} changes nothing in the kernels of --backend {case.backend}"
        for flag, is_given in unused.items()
        if is_given
    ]


OFFER = Offer(
    names=("cuda", "hip", "opencl"),
    devices=("gpu", "emulated"),
    preference=40,
    implementation=f"{__name__}.backend:NativeBackend",
    choices={
        "time_tile": (1,),
        "in_flight": range(257),
        "prefetch_planes": range(9),
        "barriers": (1, 2),
        "split": (0, 1),
    },
    stores_16_bits=True,
    hides_copies=True,
    loading_threads=8,
    uses_host_compiler=False,
    runs_c=False,
    is_default=_is_default,
    review=_review,
)
