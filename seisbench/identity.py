"""What counts as the same simulation: the keys that decide the answer, and files by what was read.

Journals, campaigns, comparisons and exports all ask here.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seisbench.case import DEFAULTS, Affects, keys_affecting
from seisbench.record import InputFile, Record

SIMULATION = keys_affecting(Affects.ANSWER)
"""These decide the answer. All other keys decide only how fast it comes."""
FILES = {"problem", "receivers", "wavelet", "shots", "observed", "geometry", "source_array"}
"""The keys that may name a file, which is then among a record's inputs under the key's name."""
EDIT = "edit"
"""The input that is a kernel's edited C. It may change the speed, but not the answer."""
OWN_RESULTS = "results"
"""The `read_as` of gathers that seisbench stored."""

_VALUES_AT_ONCE = 2**16
_DIGITS = 12


def fingerprint(arrays: Iterable[ArrayLike]) -> str:
    """A digest of shapes and values, whatever their type or their order in memory."""
    total = hashlib.sha256()
    for array in map(np.asarray, arrays):
        total.update(str(array.shape).encode())
        for values in np.nditer(
            array,
            ["external_loop", "buffered", "zerosize_ok"],
            op_dtypes=["<f8"],
            casting="same_kind",
            order="C",
            buffersize=_VALUES_AT_ONCE,
        ):
            total.update(np.add(values, 0.0).data)  # adding 0 turns -0 into 0
    return total.hexdigest()


def digest(parts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def content(file: InputFile) -> str:
    """What an input is known by. Without a fingerprint, that is its bytes and their reading."""
    known = file.fingerprint or file.inferred_fingerprint or digest([file.sha256, file.read_as])
    return f"#{known[:_DIGITS]}"


def part(record: Record, key: str) -> Any:
    """What one key of `SIMULATION` adds to a run's identity."""
    case, inputs = record.case, record.inputs
    if key == "field" and (names := sorted(inputs.keys() - FILES - {EDIT})):
        return {name: content(inputs[name]) for name in names}
    if key in FILES and key in inputs:
        return content(inputs[key])
    if (key == "operator" and case.get("task")) or (key == "tn" and case.get("steps")):
        return None
    return case.get(key)


def simulation(record: Record) -> str:
    """Runs have the same digest if they computed the same thing from the same numbers.

    Records store it for their observed data, so a new key must not change it. Defaults are
    therefore left out.
    """
    return digest([*parts(record).items()])


def parts(record: Record) -> dict[str, Any]:
    found = ((key, part(record, key)) for key in sorted(SIMULATION))
    return {key: value for key, value in found if value not in (None, DEFAULTS[key])}


def is_same_simulation(one: Record, other: Record) -> bool:
    return len(set(map(simulation, linked([one, other])))) == 1


def changed_inputs(then: Record, now: Record) -> list[str]:
    """The names of the inputs that both have, but with other numbers."""
    before, after = (record.inputs for record in linked([then, now]))
    shared = (name for name in after if name in before)
    return [name for name in shared if content(before[name]) != content(after[name])]


def linked(records: Sequence[Record]) -> list[Record]:
    """The records, in which an input that was stored without a fingerprint takes that of its like.

    Its like is an input of another record that has the same bytes, read in the same way.
    """
    known: dict[str, set[str]] = defaultdict(set)
    for record in records:
        for name, file in record.inputs.items():
            if file.fingerprint:
                known[_reading(record, name)].add(file.fingerprint)

    def completed(record: Record) -> Record:
        found = {}
        for name, file in record.inputs.items():
            if not file.fingerprint and len(likes := known[_reading(record, name)]) == 1:
                found[name] = file.model_copy(update={"inferred_fingerprint": min(likes)})
        return record.model_copy(update={"inputs": record.inputs | found}) if found else record

    return list(map(completed, records))


def _reading(record: Record, name: str) -> str:
    """Stored gathers go by the id of their run. The shape says how a raw model was laid out."""
    file = record.inputs[name]
    source = file.path.rpartition(":")[2] if file.read_as == OWN_RESULTS else file.sha256
    return repr([name, source, file.read_as, None if name in FILES else record.case.get("shape")])
