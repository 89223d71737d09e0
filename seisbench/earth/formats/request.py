"""The text after `--field NAME=`: a path, and perhaps a colon and words on how to read it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from seisbench.earth.input_file import Stamp, absolute, stamp
from seisbench.earth.quantities import quantity_of
from seisbench.errors import InputError, suggestion


@dataclass(frozen=True)
class Request:
    field: str
    file: Stamp
    unit: str | None
    words: tuple[str, ...]
    """What is left for the format: a dataset, a type, a byte order."""

    @classmethod
    def parse(cls, field: str, text: str) -> Self:
        # A colon may be part of a name, so the longest path that exists wins.
        ends = [len(text), *(end for end in range(len(text) - 1, 0, -1) if text[end] == ":")]
        end = next((end for end in ends if os.access(absolute(text[:end]), os.F_OK)), ends[-1])
        file = stamp(text[:end])
        words = [word.strip() for word in text[end + 1 :].split(",") if word.strip()]
        units = [word for word in words if _spelling(word) in quantity_of(field).units]
        if len(units) > 1:
            raise InputError(f"{file.path} is given both {units[0]} and {units[1]}; keep one")
        unit = _spelling(units[0]) if units else None
        return cls(field, file, unit, tuple(word for word in words if word not in units))

    def choices(self, groups: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """The word given from each group; any other word is refused."""
        group_of = {word: group for group, words in groups.items() for word in words}
        chosen: dict[str, str] = {}
        for word in map(_spelling, self.words):
            if word not in group_of:
                known = [*group_of, *quantity_of(self.field).units]
                mend = suggestion(word, known) if known else "leave it out"
                raise InputError(f"{self.file.path} cannot be read as {word!r:.60}; {mend}")
            if (first := chosen.setdefault(group_of[word], word)) != word:
                raise InputError(f"{self.file.path} is given both {first} and {word}; keep one")
        return chosen

    def example(self, word: str) -> str:
        """The flag that adds `word` to this request."""
        words = [*self.words, *filter(None, [self.unit]), word]
        return f"--field {self.field}=FILE:{','.join(words)}"


def _spelling(word: str) -> str:
    return word.lower().replace("³", "3").replace("_", "-")
