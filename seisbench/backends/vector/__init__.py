"""The default on a CPU: explicit vectors along rows, in blocks that march along x."""

from seisbench.case import Case
from seisbench.errors import UnsupportedError
from seisbench.planning.offers import Offer


def _review(case: Case) -> list[str]:
    if case.opt not in (None, "advanced") and case.variant == "tuned":
        raise UnsupportedError(
            "--opt is for Devito's compiler, which the vector back end does not use",
            "drop one of them, or use --backend devito",
        )
    return []


OFFER = Offer(
    names=("vector",),
    devices=("cpu",),
    preference=10,
    implementation=f"{__name__}.backend:VectorBackend",
    choices={"time_tile": (1,), "vector_bytes": (16, 32, 64), "prefetch_bytes": range(2**16 + 1)},
    review=_review,
)
