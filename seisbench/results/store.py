"""Reading and adding to result files."""

import json
import logging
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError

from seisbench.errors import CannotRunError, InputError
from seisbench.identity import linked
from seisbench.machine.limits import memory_limits
from seisbench.record import CheckResult, Prediction, Record, Submission, new_id
from seisbench.results import atomic, layout
from seisbench.results.finding import SUFFIXES as SUFFIXES
from seisbench.results.finding import (
    CopiesDifferError,
    Entry,
    Locations,
    Stored,
    deeper_hint,
    differing_array,
    each_once,
    result_files,
)
from seisbench.results.finding import Location as Location
from seisbench.results.upgrade import upgraded
from seisbench.text import printable

Traces = Mapping[str, ArrayLike | layout.Field]
SavedFields = Mapping[str, layout.Field]

# Each add copies the file, so the cost grows with the square of its size. Before the copies sum to
# more than this, a folder's output goes on in a fresh file.
MOST_COPIED_BYTES = 2 * 10**9
_KINDS: dict[str, type[Stored]] = {
    layout.RUNS: Record,
    layout.CHECKS: CheckResult,
    layout.PREDICTIONS: Prediction,
    layout.SUBMISSIONS: Submission,
}
_NO_ARRAYS: Mapping[str, Any] = {}
_ENTRY_ROOM_BYTES = 64 * 1024
_ROOM_PER_CHARACTER = 16
_RESTORE = "its runs cannot be judged, so restore the file or remove it"
# What h5py, json and pydantic raise on bytes that are not what they should be.
_DAMAGE = (OSError, RuntimeError, KeyError, ValueError, TypeError, AttributeError, MemoryError)

_log = logging.getLogger(__name__)


class Run(NamedTuple):
    """A record with the arrays that are stored beside it."""

    record: Record
    traces: Traces = _NO_ARRAYS
    fields: SavedFields = _NO_ARRAYS


class RunArray:
    """An array in a file that is open. It is read only as it is sliced."""

    def __init__(self, file: Path, dataset: h5py.Dataset) -> None:
        self._file, self._dataset = file, dataset
        self.shape: tuple[int, ...] = dataset.shape
        self.dtype: np.dtype[Any] = dataset.dtype

    def __getitem__(self, part: int | slice | tuple[int | slice, ...], /) -> NDArray[Any]:
        with _explained(self._file):
            return np.asarray(self._dataset[part])


class StoredRun(NamedTuple):
    """A record with its arrays, in a file that is open."""

    record: Record
    traces: Mapping[str, RunArray]
    fields: Mapping[str, RunArray]

    @property
    def arrays(self) -> dict[str, RunArray]:
        kinds = {"traces": self.traces, "fields": self.fields}
        return {f"{kind}/{name}": data for kind in kinds for name, data in kinds[kind].items()}


class Contents(NamedTuple):
    runs: list[tuple[Record, Path]]
    """Each run with the file that holds it."""
    checks: list[CheckResult]
    predictions: list[Prediction]
    submissions: list[Submission]


RunOpener = Callable[[Record], AbstractContextManager[StoredRun]]


def load(*paths: Locations, recursive: bool = False, strict: bool = False) -> list[Record]:
    """The runs in result files, or folders of them, oldest first and each once.

    A list of paths will do for several. With `recursive`, folders are searched to any depth.
    A file that cannot be read is logged and passed over; if none can, InputError is raised.
    So it is for two runs that have one id but differ, and with `strict` for any damaged results.
    """
    found = each_once(_gather(paths, [layout.RUNS], recursive, strict))
    return [record for record, _ in _contents(found).runs]


def load_contents(*paths: Location, recursive: bool = False, for_arrays: bool = False) -> Contents:
    """Give `for_arrays` if arrays are to be read. Those of copies are then compared too."""
    found = _gather(paths, list(_KINDS), recursive)
    return _contents(_fullest_copies(found) if for_arrays else each_once(found))


def load_traces(path: Location, id: str, recursive: bool = False) -> dict[str, NDArray[Any]]:
    """The receiver data of one run, whole; empty if none were saved.

    They are shaped (time, receiver), and a survey's (shot, time, receiver).
    """
    with _arrays_of(path, id, [layout.TRACES], recursive) as (traces,):
        return {name: data[:] for name, data in traces.items()}


def load_fields(path: Location, id: str, recursive: bool = False) -> dict[str, NDArray[Any]]:
    """The final wavefields or gradients of one run, whole; empty if none were saved."""
    with _arrays_of(path, id, [layout.FIELDS], recursive) as (fields,):
        return {name: field[:] for name, field in fields.items()}


@contextmanager
def open_run(path: Location, record: Record) -> Iterator[StoredRun]:
    """A stored run with its arrays, which are read only as they are sliced."""
    with _arrays_of(path, record.id, [layout.TRACES, layout.FIELDS]) as (traces, fields):
        yield StoredRun(record, traces, fields)


@contextmanager
def _arrays_of(
    path: Location, id: str, kinds: Sequence[str], recursive: bool = False
) -> Iterator[list[dict[str, RunArray]]]:
    holders, problems = [], []
    for file in result_files([path], recursive):
        try:
            with _explained(file), layout.open_file(file) as opened:
                runs = layout.section(opened, layout.RUNS)
                if runs is not None and runs.id.links.exists(layout.link_name(id).encode()):
                    holders.append(file)
        except InputError as error:
            problems.append(error)
    if not holders:
        raise problems[0] if problems else InputError(f"{path} holds no run {id}")
    file = holders[0] if len(holders) == 1 else _fullest_copies(_copies_of(id, holders))[0][1]
    with ExitStack() as stack:
        with _explained(file):
            runs = layout.section(stack.enter_context(layout.open_file(file)), layout.RUNS)
            found = [layout.open_arrays(runs, id, kind) for kind in kinds]
        yield [{name: RunArray(file, arrays[name]) for name in arrays} for arrays in found]


def _copies_of(id: str, files: Sequence[Path]) -> list[tuple[Stored, Path]]:
    copies: list[tuple[Stored, Path]] = []
    for file in files:
        with _explained(file), layout.open_file(file) as opened:
            entry = layout.read_entry(layout.section(opened, layout.RUNS), layout.link_name(id))
            copies.append((Record.model_validate(entry), file))
    return copies


class Output:
    """Where one invocation writes. Every add is whole or absent, whatever happens during it."""

    def __init__(self, path: Path, *, in_folder: bool) -> None:
        self.path = path
        self.home = path.parent if in_folder else path
        """The folder or the file that the user named."""
        self._in_folder = in_folder
        self._copied_bytes = 0

    def add(
        self, record: Record, traces: Traces | None = None, fields: SavedFields = _NO_ARRAYS
    ) -> None:
        self.add_all([Run(record, traces or {}, fields)])

    def add_all(
        self,
        runs: Iterable[Run | StoredRun],
        checks: Iterable[CheckResult] = (),
        predictions: Iterable[Prediction] = (),
        submissions: Iterable[Submission] = (),
    ) -> None:
        """Add many in one write. An id that the file already holds is left as it is."""
        try:
            held = self.path.stat().st_size if self._in_folder and self.path.exists() else 0
            if held and self._copied_bytes + held > MOST_COPIED_BYTES:
                self.path, self._copied_bytes = _new_file_in(self.path.parent), 0
            with atomic.draft_of(self.path, shared=not self._in_folder) as draft:
                self._copied_bytes += draft.stat().st_size
                _append(draft, layout.RUNS, runs)
                _append(draft, layout.CHECKS, ((check, {}, {}) for check in checks))
                _append(draft, layout.PREDICTIONS, ((each, {}, {}) for each in predictions))
                _append(draft, layout.SUBMISSIONS, ((each, {}, {}) for each in submissions))
        except (OSError, RuntimeError, layout.LayoutError) as error:
            raise CannotRunError(
                f"cannot write {self.path}: {atomic.cause(error)}; what it held is unchanged; "
                "make room or choose another -o"
            ) from None


def open_output(path: Location) -> Output:
    """Check now that `path` can take results. Nothing is created until something is added."""
    target = Path(path)
    try:
        in_folder = target.is_dir() or target.suffix.lower() not in SUFFIXES
        if in_folder and target.exists() and not target.is_dir():
            raise InputError(f"{target} is a file; give -o a folder or a .h5 file")
        file = _new_file_in(target) if in_folder else target
        nearest = next(folder for folder in file.resolve().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()
        if file.exists():
            if file.stat().st_size or not file.is_file():
                with _explained(file, remedy="; choose another -o"):
                    layout.open_file(file).close()
            file.open("r+b").close()  # a rename would replace even a read-only file
    except (OSError, RuntimeError) as error:
        cause = f"cannot write to {target}: {atomic.cause(error)}"
        raise InputError(cause, "choose another -o") from None
    return Output(file, in_folder=in_folder)


def merge(paths: Sequence[Location], target: Location, recursive: bool = False) -> Contents:
    """Add everything in `paths` to the file `target`, and return it."""
    if Path(target).suffix.lower() not in SUFFIXES or Path(target).is_dir():
        raise InputError(f"-o must name a .h5 file, such as all.h5, not {target}")
    output = open_output(target)
    found = _gather(paths, list(_KINDS), recursive)
    contents = _contents(each_once(found))
    if not any(contents):
        cause = f"no results in {', '.join(map(str, paths))}"
        raise InputError(cause, deeper_hint(paths, recursive) or "nothing to merge")
    lacking = _to_merge(found, output.path)
    _, checks, predictions, submissions = _contents(lacking)

    def opened() -> Iterator[StoredRun]:
        for record, file in _of_kind(Record, lacking):  # as they were stored, not upgraded
            with open_run(file, record) as run:
                yield run

    output.add_all(opened(), checks, predictions, submissions)
    return contents


def _new_file_in(folder: Path) -> Path:
    return folder / f"{new_id()}.h5"


def _append(
    draft: Path, section: str, entries: Iterable[tuple[Stored, Traces, SavedFields]]
) -> None:
    # HDF5 can crash when a write fails half-way, so room is claimed before it is needed.
    if not draft.stat().st_size:
        atomic.reserve(draft, _ENTRY_ROOM_BYTES)
        layout.create(draft)
    for entry, given, fields in entries:
        mapping = entry.model_dump()
        traces = {
            name: data if isinstance(data, layout.Field) else np.atleast_1d(data)
            for name, data in given.items()
        }
        room = _ENTRY_ROOM_BYTES + _ROOM_PER_CHARACTER * len(json.dumps(mapping))
        # The index of a big group doubles now and then, which its share of the file covers.
        room += min(draft.stat().st_size // 64, 2**22)
        for array in (*traces.values(), *fields.values()):
            room += math.prod(array.shape) * array.dtype.itemsize
        atomic.reserve(draft, room)
        with layout.open_file(draft, "r+") as file:
            layout.write_entry(layout.section(file, section), mapping, traces, fields)


def _of_kind(kind: type[Entry], found: list[tuple[Stored, Path]]) -> list[tuple[Entry, Path]]:
    return [(entry, file) for entry, file in found if isinstance(entry, kind)]


def _contents(found: list[tuple[Stored, Path]]) -> Contents:
    checks = [check for check, _ in _of_kind(CheckResult, found)]
    stored = _of_kind(Record, found)
    records = linked([upgraded(record) for record, _ in stored])
    runs = zip(records, (file for _, file in stored), strict=True)
    predictions = [each for each, _ in _of_kind(Prediction, found)]
    return Contents(list(runs), checks, predictions, [s for s, _ in _of_kind(Submission, found)])


def _fullest_copies(found: list[tuple[Stored, Path]]) -> list[tuple[Stored, Path]]:
    """As `each_once`, but arrays are compared too, and a run comes with the file that has most."""
    once = each_once(found)
    fullest = {record.id: file for record, file in _of_kind(Record, once)}
    for record, file in _of_kind(Record, found):
        if (first := fullest[record.id]).samefile(file):
            continue
        with open_run(first, record) as one, open_run(file, record) as other:
            if name := differing_array(one.arrays, other.arrays):
                raise CopiesDifferError(record, first, file, f"the array {name}")
            if len(other.arrays) > len(one.arrays):
                fullest[record.id] = file
    return [(each, fullest[each.id] if isinstance(each, Record) else file) for each, file in once]


def _to_merge(found: list[tuple[Stored, Path]], target: Path) -> list[tuple[Stored, Path]]:
    """What `target` lacks of `found`. It keeps the entries that it has, so those must agree."""
    is_begun = target.exists() and target.stat().st_size
    held = _gather([target], list(_KINDS), recursive=False) if is_begun else []
    lacking = [(entry, file) for entry, file in _fullest_copies(held + found) if file != target]
    held_ids = {record.id for record, _ in _of_kind(Record, held)}
    for record, file in _of_kind(Record, lacking):
        if record.id in held_ids:
            cause = f"{target} holds run {record.id} without arrays that {file} has"
            raise InputError(cause, "merge both into a new file")
    return lacking


def _gather(
    paths: Sequence[Locations], sections: Sequence[str], recursive: bool, strict: bool = False
) -> list[tuple[Stored, Path]]:
    """Every entry with its file, copies included."""
    found: list[tuple[Stored, Path]] = []
    bad_files: list[str] = []
    bad_entries: list[str] = []
    files = result_files(paths, recursive)
    for file in files:
        try:
            with _explained(file), layout.open_file(file) as opened:
                for section in sections:
                    found.extend((each, file) for each in _entries(opened, section, bad_entries))
        except InputError as error:
            if strict and not isinstance(error.__context__, layout.ForeignFileError):
                raise InputError(str(error), _RESTORE) from None
            bad_files.append(str(error))
    if strict and bad_entries:
        raise InputError(bad_entries[0], _RESTORE)
    if not found and (bad_entries or 0 < len(bad_files) == len(files)):
        first, *others = bad_entries + bad_files
        raise InputError(first + (f" (and {len(others)} more cannot be read)" if others else ""))
    for problem in bad_files + bad_entries:
        _log.warning("warning: passed over: %s", printable(problem))
    return found


def _entries(file: h5py.File, section: str, problems: list[str]) -> Iterator[Stored]:
    group = layout.section(file, section)
    for name in layout.names(group):
        try:
            yield _KINDS[section].model_validate(layout.read_entry(group, name))
        except (*_DAMAGE, layout.LayoutError) as error:
            problems.append(f"/{section}/{name} in {file.filename} {_complaint(error)}")


@contextmanager
def _explained(file: Path, remedy: str = "") -> Iterator[None]:
    """Turn whatever reading `file` raises into one line."""
    try:
        if file.exists() and not file.is_file():  # opening a pipe would hang
            raise layout.LayoutError("is not a plain file")
        yield
    except (*_DAMAGE, layout.LayoutError) as error:
        raise InputError(f"{file} {_complaint(error)}{remedy}") from None


def _complaint(error: Exception) -> str:
    if isinstance(error.__context__, KeyboardInterrupt):  # a library passed it on as its own error
        raise error.__context__
    if isinstance(error, layout.LayoutError):
        return str(error)
    if isinstance(error, MemoryError) and (limits := memory_limits()):
        return f"cannot be read within {limits[0]}"
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"is damaged ({'.'.join(map(str, first['loc']))}: {first['msg']})"
    if isinstance(error, OSError) and error.errno:
        return f"cannot be read: {atomic.cause(error)}"
    if "truncated file" in str(error):
        return "is truncated; copy it again"
    if "signature not found" in str(error):
        return "is not an HDF5 file"
    return f"is damaged ({error!s:.120})"
