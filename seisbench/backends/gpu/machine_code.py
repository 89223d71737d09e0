"""Reading a kernel's march from its machine code: its length, and when it waits for its loads."""

import itertools
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import metadata
from typing import NamedTuple

from seisbench.errors import CannotRunError
from seisbench.machine.toolchain import find_program

_SASS = re.compile(
    r"^(?P<label>\.L\w+):|/\*\w+\*/\s+(?P<text>[^;\n]+);\s*/\* 0x\w+ \*/\s*/\* (?P<word>0x\w+) \*/",
    re.MULTILINE,
)
_JUMP = re.compile(r"\bBRA\b.*?(\.L\w+)")
_AMD_BLOCK = re.compile(r"^(?=\.LBB|; %bb)", re.MULTILINE)
_AMD_LOOP = re.compile(r"in Loop: Header=(\w+)|\A\.L(\w+):[^\t]*Loop Header")
_SCOREBOARDS = 6
# In the second word of NVIDIA's instructions: the scoreboard that one sets, and those it awaits.
_SETS_AT, _AWAITS_AT = 46, 52


class Instruction(NamedTuple):
    text: str
    is_load: bool
    """Whether it loads from global memory, or closes a group of such copies."""
    counter: int | None
    """The counter of unfinished work that it adds to."""
    awaits: Mapping[int, int]
    """By counter, how much of the latest work may still be unfinished when it starts."""


class March(NamedTuple):
    """The longest loop of a kernel."""

    instructions: Sequence[Instruction]

    @property
    def lead(self) -> float | None:
        """The fewest turns of the loop between a load and the wait for it. None without loads."""
        loads = (place for place, each in enumerate(self.instructions) if each.is_load)
        return min((self._to_wait(place) / len(self.instructions) for place in loads), default=None)

    def _to_wait(self, place: int) -> int:
        counter, later, most = self.instructions[place].counter, 0, 16 * len(self.instructions)
        following = itertools.islice(itertools.cycle(self.instructions), place + 1, place + most)
        for distance, each in enumerate(following, 1):
            if any(which == counter and left <= later for which, left in each.awaits.items()):
                return distance
            later += each.counter == counter
        return most


def march_in_cubin(cubin: bytes) -> March:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        words = [_nvdisasm(), "--print-code", "--print-instruction-encoding", file.name]
        done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise CannotRunError(f"{words[0]} failed: {done.stderr.strip()}", "install a later one")
    labels, instructions, loop = dict[str, int](), list[Instruction](), range(0)
    for line in _SASS.finditer(done.stdout):
        if line["label"]:
            labels[line["label"]] = len(instructions)
            continue
        instructions.append(_of_nvidia(line["text"], int(line["word"], 16)))
        if (jump := _JUMP.search(line["text"])) and jump[1] in labels:
            loop = max(loop, range(labels[jump[1]], len(instructions)), key=len)
    return March(instructions[loop.start : loop.stop])


def march_in_amd_assembly(assembly: str) -> March:
    """clang may scatter a loop's blocks, but its comments name the loop of each."""
    loops: dict[str, list[Instruction]] = defaultdict(list)
    for block in _AMD_BLOCK.split(assembly):
        if loop := _AMD_LOOP.search(block):
            texts = re.findall(r"^\t([a-z][^;\n]*)", block, re.MULTILINE)
            loops[loop[1] or loop[2]] += map(_of_amd, texts)
    return March(max(loops.values(), key=len))


def _of_nvidia(text: str, word: int) -> Instruction:
    sets, mask = word >> _SETS_AT & 7, word >> _AWAITS_AT
    awaits = {int(n): int(left, 16) for n, left in re.findall(r"DEPBAR\.LE SB(\d), (\w+)", text)}
    awaits |= {n: 0 for n in range(_SCOREBOARDS) if mask >> n & 1}
    is_load = bool(re.search(r"\bLDG(DEPBAR)?\b", text))
    return Instruction(text, is_load, sets if sets < _SCOREBOARDS else None, awaits)


def _of_amd(text: str) -> Instruction:
    """One counter serves all loads and stores, which finish in their order."""
    awaits = {0: int(wait[1])} if (wait := re.search(r"vmcnt\((\d+)\)", text)) else {}
    counter = 0 if text.startswith("global_") else None
    return Instruction(text, text.startswith("global_load"), counter, awaits)


@cache
def _nvdisasm() -> str:
    """That of NVIDIA's wheel, or else of the toolkit."""
    wheels = metadata.distributions(name="nvidia-cuda-nvdisasm")
    own = (str(f.locate()) for wheel in wheels for f in wheel.files or () if f.name == "nvdisasm")
    if found := next(own, None) or find_program("nvdisasm"):
        return found
    raise CannotRunError("nvdisasm was not found", "pip install 'seisbench[cuda]'")
