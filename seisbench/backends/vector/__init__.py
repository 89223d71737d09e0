"""The default on a CPU: explicit vectors along rows, in blocks that march along x."""

import re

from seisbench.case import Case
from seisbench.errors import InputError, UnsupportedError
from seisbench.planning.offers import Offer
from seisbench.planning.variants import has_own_kernels


def _review(case: Case) -> list[str]:
    if has_own_kernels(case):
        _check_compiling(case)
    steps = (case.schedule or {}).get("time_tile", 1)
    if (case.schedule or {}).get("fuse") == 0 and steps != 1:
        raise InputError("a time tile always fuses its stages", "drop --schedule fuse=0")
    return []


def _check_compiling(case: Case) -> None:
    if case.opt not in (None, "advanced"):
        raise UnsupportedError(
            "--opt is for Devito's compiler, which the vector back end does not use",
            "drop --opt" if case.dtype == "mixed" else "drop one of them, or use --backend devito",
        )
    for key in OFFER.choices:
        if re.search(rf"-D\s*{key.upper()}\b", case.cflags or ""):
            raise InputError(f"--cflags cannot set {key.upper()}", f"use --schedule {key}=N")


OFFER = Offer(
    names=("vector",),
    devices=("cpu",),
    preference=10,
    implementation=f"{__name__}.backend:VectorBackend",
    choices={
        "time_tile": range(1, 65),
        "fuse": (0, 1),
        "vector_bytes": (16, 32, 64),
        "jam": range(1, 5),
        "shuffle": (0, 1),
        "split": (0, 1),
        "one_loop": (0, 1),
        "prefetch_bytes": range(2**16 + 1),
        "prefetch_rows": range(9),
    },
    polls_mpi=True,
    stores_16_bits=True,
    review=_review,
)
