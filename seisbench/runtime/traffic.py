"""The account of one rank's halo messages."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


class Envelope(NamedTuple):
    peer: int
    tag: int
    nbytes: int


@dataclass(frozen=True, eq=False)
class RoundEnvelopes:
    """The messages of one round.

    Instances are compared by identity, since two rounds that look alike on one rank may differ on
    another.
    """

    receives: tuple[Envelope, ...]
    sends: tuple[Envelope, ...]


Traffic = Counter[RoundEnvelopes]
"""How often each round was made. Every rank has the same rounds, in the same order."""

NetworkModel = Callable[[Traffic, float], float]
"""Gives the seconds that messages to absent ranks would add.

It takes the traffic, and the seconds of computation that could hide it.
"""


def sent(traffic: Traffic, to: Callable[[int], bool] = lambda _peer: True) -> tuple[int, int]:
    """The messages and the bytes that went to these peers."""
    sizes = [(n, each.nbytes) for r, n in traffic.items() for each in r.sends if to(each.peer)]
    return sum(times for times, _ in sizes), sum(times * nbytes for times, nbytes in sizes)
