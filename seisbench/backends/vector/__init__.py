"""The default on a CPU: explicit vectors along rows, in blocks that march along x."""

import re

from seisbench.case import Case
from seisbench.errors import InputError, UnsupportedError
from seisbench.planning.layout import CACHE_LINE
from seisbench.planning.offers import Offer

_MACRO_FLAG = re.compile(r"-D\s*(PREFETCH_BYTES|VECTOR_BYTES)=(\d+)")


def set_by_cflags(case: Case) -> dict[str, int]:
    """`--cflags=-DVECTOR_BYTES=32` is another spelling of `--schedule vector_bytes=32`."""
    return {name.lower(): int(value) for name, value in _MACRO_FLAG.findall(case.cflags or "")}


def _review(case: Case) -> list[str]:
    if case.opt not in (None, "advanced") and case.variant == "tuned":
        raise UnsupportedError(
            "--opt is for Devito's compiler, which the vector back end does not use",
            "drop one of them, or use --backend devito",
        )
    width = set_by_cflags(case).get("vector_bytes", CACHE_LINE)
    if case.variant == "tuned" and width not in OFFER.choices["vector_bytes"]:
        raise InputError(f"there are no kernels for -DVECTOR_BYTES={width}", "give 16, 32 or 64")
    for key, value in set_by_cflags(case).items():
        if (case.schedule or {}).get(key, value) != value:
            raise UnsupportedError(f"--schedule and --cflags disagree on {key}", "drop one of them")
    steps = (case.schedule or {}).get("time_tile", 1)
    if (case.schedule or {}).get("fuse") == 0 and steps != 1:
        raise InputError("a time tile always fuses its stages", "drop --schedule fuse=0")
    return []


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
        "prefetch_bytes": range(2**16 + 1),
        "prefetch_rows": range(9),
    },
    polls_mpi=True,
    review=_review,
)
