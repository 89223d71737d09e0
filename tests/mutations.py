"""Damaged copies of a valid file, for the tests that fuzz a parser.

SEISBENCH_FUZZ_ROUNDS says how many copies each file gets. The first rounds of a long run are those
of a short one, so a fault is found again by running at least as many.
"""

import os
import random
import re
from collections.abc import Iterator

_DEFAULT_ROUNDS = 40
_NUMBER = re.compile(rb"\d+(\.\d+)?")
_NUMBERS = [
    *b"0 -1 -0.0 0.5 1e-320 1e38 1e308 -1e308 1e999 nan inf .nan .inf 0x10 1_0 65536".split(),
    *(str(value).encode() for value in (2**31, 2**63, 10**30, 10**400)),
    b"9" * 5000,  # more digits than Python turns into an integer
    "²".encode(),
    "٣".encode(),
]
_MARKS = [
    *(bytes([mark]) for mark in b"\0\t\n\r\x0c\x1b\xff !\"#%&'()*,-./:;<=>?@[\\]`{|}~"),
    *(mark.encode() for mark in ("\r\n", "\\n", "\\0", "\x85", "\u2028", "\ufeff")),
    b"\xff\xfe",
]


def mutants(seed_bytes: bytes, name: str) -> Iterator[bytes]:
    """Copies of `seed_bytes` with one to three faults each. One `name` gives the same copies."""
    for count in range(int(os.environ.get("SEISBENCH_FUZZ_ROUNDS", _DEFAULT_ROUNDS))):
        chance = random.Random(f"{name} {count}")
        data = bytearray(seed_bytes)
        for _ in range(chance.choice((1, 1, 2, 3))):
            if data:
                chance.choice(_FAULTS)(data, chance)
        yield bytes(data)


def _place(data, chance):
    """Most headers lie at the start of a file and hold few bytes that are not zero."""
    reach = min(len(data), chance.choice((256, 4096, len(data))))
    places = [chance.randrange(reach) for _ in range(chance.choice((1, 16)))]
    return next((place for place in places if data[place]), places[0])


def _stretch(data, chance):
    start = _place(data, chance)
    return slice(start, start + chance.choice((1, 2, 4, 16, 240)))


def _flip(data, chance):
    data[_place(data, chance)] ^= 1 << chance.randrange(8)


def _truncate(data, chance):
    del data[_place(data, chance) :]


def _cut(data, chance):
    del data[_stretch(data, chance)]


def _splice(data, chance):
    place = _place(data, chance)
    data[place:place] = data[_stretch(data, chance)] * chance.choice((1, 1, 2, 50))


def _mark(data, chance):
    place = _place(data, chance)
    data[place : place + chance.randrange(2)] = chance.choice(_MARKS)


def _binary_integer(data, chance):
    width = chance.choice((2, 4, 8))
    place = _place(data, chance) // width * width
    half = 1 << (8 * width - 1)
    value = chance.choice((0, 1, half - 1, half, 2 * half - 1, chance.randrange(2 * half)))
    data[place : place + width] = value.to_bytes(width, chance.choice(("big", "little")))


def _written_number(data, chance):
    if found := _NUMBER.search(data, _place(data, chance)) or _NUMBER.search(data):
        data[found.start() : found.end()] = chance.choice(_NUMBERS)


_FAULTS = (_flip, _truncate, _cut, _splice, _mark, _binary_integer, _written_number)
