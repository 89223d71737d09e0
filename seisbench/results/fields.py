"""Choosing one stored field among a file's runs, and its bytes as NumPy's .npy."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from numpy.lib import format as npy

from seisbench import identity
from seisbench.errors import InputError, suggestion
from seisbench.record import Record
from seisbench.results.documents import Kind
from seisbench.results.layout import Field, runs_of_planes
from seisbench.results.store import open_run

_PICTURES = ("vp", "wavefield")
# The format has no place for a mark, so ours is a header that is longer than NumPy would make it.
_NPY_HEADER_BYTES = 2048
_NPY_START = npy.magic(1, 0) + (_NPY_HEADER_BYTES - npy.MAGIC_LEN - 2).to_bytes(2, "little")

NPY_EXPORT = Kind("an array", (_NPY_START,))


def choose_field(
    runs: Sequence[tuple[Record, Path]], name: str | None, place: str
) -> tuple[Record, Path, str]:
    """The newest run that has the field, provided that all which have it are of one simulation.

    Without a name, it is a run's only field besides a survey's pictures.
    """
    stored = [(record, file, _names(record, file)) for record, file in runs]
    if not (every := sorted({each for _, _, names in stored for each in names})):
        raise InputError(
            f"no run in {place} has a stored field",
            "make one with seisbench survey --task rtm or fwi, or with run --save-fields",
        )
    if name is None:
        products = [each for each in every if each not in _PICTURES]
        if len(products) != 1:
            raise InputError(f"{place} holds {', '.join(every)}", "choose one with --field")
        (name,) = products
    if name not in every:
        raise InputError(f"{place} has no field {name!r:.60}; {suggestion(name, every)}")
    having = [(record, file) for record, file, names in stored if name in names]
    simulations = set(map(identity.simulation, identity.linked([record for record, _ in having])))
    if len(simulations) > 1:
        raise InputError(
            f"{place} holds the {name} of {len(simulations)} simulations",
            "choose one with --id or --last 1",
        )
    return *having[-1], name


def as_npy(field: Field) -> Iterator[bytes]:
    header = {"descr": field.dtype.str, "fortran_order": False, "shape": field.shape}
    yield (_NPY_START + repr(header).encode()).ljust(_NPY_HEADER_BYTES - 1) + b"\n"
    for planes in runs_of_planes(field):
        yield field[planes].tobytes()


def _names(record: Record, file: Path) -> list[str]:
    if not (record.case.get("save_fields") or record.case.get("task")):
        return []
    with open_run(file, record) as run:
        return list(run.fields)
