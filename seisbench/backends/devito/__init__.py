"""Loops that Devito's compiler writes, with the level and the options of `--opt`."""

from seisbench.planning.offers import Offer

OFFER = Offer(
    names=("devito",),
    devices=("cpu",),
    preference=20,
    implementation=f"{__name__}.backend:DevitoBackend",
    choices={"time_tile": (1,)},
    keeps_whole_arrays=True,
)
