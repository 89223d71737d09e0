"""The folder in which a survey keeps its finished shots, so that a killed one can go on.

It holds any gathers, the stack that all groups share, and a tally for each group: a file that gains
one line with each shot, once that shot's gather or its part of the stack is on disk. A shot is
finished only if both are there. Every file and line has a checksum.
"""

import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from seisbench.backends.lowered import generator_version
from seisbench.case import Affects, Case, keys_affecting
from seisbench.errors import CannotRunError
from seisbench.identity import EDIT, simulation
from seisbench.machine import cache
from seisbench.machine.world import World
from seisbench.planning.plan import Plan
from seisbench.record import Gradient, Record, new_id
from seisbench.results import atomic
from seisbench.results.atomic import turn_at
from seisbench.results.owners import Owner, heartbeat
from seisbench.results.store import SUFFIXES, Location
from seisbench.studies.survey.array_files import ArrayFile, explained
from seisbench.studies.survey.stack import Tile, stack_of
from seisbench.version import __version__

LEAVING = "leaving-"
"""A file whose name starts so says that a rank is writing its last shots."""

_PREFIX, _OWNER = ".survey-", "owner.json"
_KEY_LENGTH = 16
# A job is sent again with these changed: after running out of memory or time, or by its own id.
_MAY_DIFFER = ("memory", "snapshots", "threads", "ranks_per_shot", "scratch")


class Launch(BaseModel):
    """One start of a survey. A survey that was killed has several."""

    model_config = ConfigDict(frozen=True)

    id: str
    groups: int
    nodes: int
    hardware: str
    """The ranks, threads, nodes, device, groups and any choice of memory, in words."""


class FinishedShot(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    number: int
    seconds: float
    squares: dict[str, float]
    """By kind of trace, the sum of the squares of its gather, or of its residual."""


class Tally(BaseModel):
    """What one group has finished in one launch. The figures and resuming rest on this alone."""

    launch: Launch
    group: int
    shots: list[FinishedShot] = []
    elapsed_s: float = 0.0
    """The time from the launch's start to the end of the last of these shots."""
    time_s: dict[str, float] = {}
    sections_s: dict[str, float] = {}
    gradient: Gradient | None = None
    """The figures of the last shot's gradient."""
    fault: str = ""
    """Why the last shot cannot be right."""

    @property
    def name(self) -> str:
        return f"{self.launch.id}-{self.group}"


@dataclass(frozen=True)
class Home:
    """Where a survey's journal goes."""

    folder: Path
    resumes: bool = True
    """Whether it takes over what a killed launch of the same survey left there."""
    outlives_errors: bool = True
    results: Path | None = None
    """The folder that its products go to in the end."""


def beside(output: Location) -> Path:
    """The folder that `output` is, or that it lies in."""
    path = Path(output)
    return path if path.is_dir() or path.suffix.lower() not in SUFFIXES else path.parent


class Journal:
    def __init__(self, folder: Path, plan: Plan) -> None:
        self.folder, self._plan = folder, plan
        self.stack = stack_of(plan, folder / "stack")
        """It has no names where the task makes only gathers."""
        self._firings, self._counts = len(plan.firings), plan.geometry.receiver_counts()

    def gather(self, shot: int) -> ArrayFile:
        plan, path = self._plan, self.folder / "gathers" / str(shot)
        shape = plan.time.samples, int(self._counts[shot])
        return ArrayFile(path, plan.kinds, shape, np.dtype(plan.case.real))

    def term(self, shot: int, firing: int) -> int:
        """Each firing of each shot is one term of the stack."""
        return shot * self._firings + firing

    def commit(self, tallies: Sequence[Tally]) -> None:
        """One group's, each with one shot, which counts as finished from here on."""
        path = self.folder / f"{tallies[0].name}.tally"
        entries = (tally.model_dump_json().encode() for tally in tallies)
        with explained(path), path.open("ab") as file:
            file.writelines(_checksum(path, entry) + b" " + entry + b"\n" for entry in entries)
            file.flush()
            os.fsync(file.fileno())

    def gathered_shots(self) -> set[int]:
        with explained(self.folder):
            files = (self.folder / "gathers").glob("[0-9]*")
            return {int(file.name) for file in files if file.name.isdigit()}

    def recover(self) -> tuple[list[Tally], dict[Tile, int]]:
        """Tallies of the shots whose work is all there, each shot once. The others run again.

        With them come the terms of those others that some tiles have already.
        """
        tallies: list[Tally] = []
        with explained(self.folder):
            self._clear_up()
            stacked, gathered, counted = self.stack.recover(), self.gathered_shots(), 0
            for path in sorted(self.folder.glob("*.tally")):
                shots, latest = [], None
                for latest in _entries(path):
                    (shot,) = latest.shots
                    terms = (2**self._firings - 1) << self.term(shot.number, 0)
                    is_whole = shot.number in gathered
                    if self.stack.names:
                        tiles = self.stack.touching(self._plan.windows.covered(shot.number))
                        is_whole = all(stacked.get(tile, 0) & terms == terms for tile in tiles)
                    # One that ran again, after a file was damaged, is in two tallies.
                    if is_whole and not counted & terms:
                        counted |= terms
                        shots.append(shot)
                if latest and shots:
                    tallies.append(latest.model_copy(update={"shots": shots}))
        return tallies, {tile: left for tile, has in stacked.items() if (left := has & ~counted)}

    def _clear_up(self) -> None:
        for mark in self.folder.glob(f"{LEAVING}*"):
            mark.unlink(missing_ok=True)
        for gather in map(self.gather, self.gathered_shots()):
            if not gather.is_sound():
                gather.path.unlink(missing_ok=True)


def _checksum(path: Path, entry: bytes) -> bytes:
    return b"%08x" % zlib.crc32(path.name.encode() + entry)


def _entries(path: Path) -> Iterator[Tally]:
    """The sound lines of a tally's file, but for that of a shot with a fault."""
    with path.open("rb") as file:
        for line in file:
            checksum, _, entry = line.rstrip(b"\n").partition(b" ")
            if checksum == _checksum(path, entry):
                with suppress(ValidationError):  # a figure may not have been finite
                    if not (tally := Tally.model_validate_json(entry)).fault:
                        yield tally


def survey_key(planned: Record, asked: Case) -> str:
    """What must be the same for a launch to go on from another's shots.

    That is the simulation, its set-up and the code, but not the ranks or the nodes.
    Keys of speed count as they were asked for, since planning fills some in from the ranks.
    """
    of_speed = [n for n in keys_affecting(Affects.SPEED | Affects.TIMING) if n not in _MAY_DIFFER]
    # Gathers that one simulation made twice count as the same data, but one sum must not mix them.
    observed, edit = map(planned.inputs.get, ("observed", EDIT))
    return cache.key_of(
        simulation(planned),
        [observed and observed.sha256, edit and edit.sha256],
        [getattr(asked, name) for name in (*of_speed, "certify")],
        [__version__, generator_version()],
    )[:_KEY_LENGTH]


@contextmanager
def own_folder(home: Home, key: str, job: World) -> Iterator[Path]:
    """A folder that no other launch writes in. It is removed unless it is worth resuming.

    `key` tells one survey from another, and only rank 0's is read. Collective.
    """
    with ExitStack() as stack:
        folder = job.from_root(lambda: stack.enter_context(_owned(home, key)))
        if blind := [rank for rank, sees in enumerate(job.allgather(folder.is_dir())) if not sees]:
            raise CannotRunError(
                f"rank {blind[0]} cannot see {folder}, in which shots are dealt",
                "give -o or --journal a folder that all the nodes share",
            )
        yield folder


@contextmanager
def _owned(home: Home, key: str) -> Iterator[Path]:
    folder = home.folder.absolute() / f"{_PREFIX}{key}-{new_id()}"
    keeps = home.outlives_errors
    try:
        with explained(home.folder):
            for left, dead in _left_by_the_dead(folder.parent, key):
                # A folder that is being taken over still names its dead owner for a moment.
                with turn_at(folder.with_name(key)):
                    if Owner.stored_in(left / _OWNER) != dead:
                        continue
                    if home.resumes:
                        _sign(left.rename(folder))
                        break
                    (left / _OWNER).unlink()
                shutil.rmtree(left, ignore_errors=True)
            else:
                folder.mkdir(parents=True)
        with heartbeat(folder):
            # Others look for a heartbeat only where they find an owner, so this comes second.
            with explained(home.folder):
                _sign(folder)
            yield folder
        keeps = False
    finally:
        with suppress(OSError):
            if keeps and (any(folder.glob("*.tally")) or any(folder.glob("gathers/[0-9]*"))):
                # A Python caller lives on, and may try again.
                gone = Owner.this_process().model_copy(update={"started": "never"})
                (folder / _OWNER).write_text(gone.model_dump_json(), encoding="utf-8")
            else:
                (folder / _OWNER).unlink(missing_ok=True)  # first, so no launch resumes from half
                shutil.rmtree(folder, ignore_errors=True)


def _sign(folder: Path) -> None:
    with atomic.draft_of(folder / _OWNER, shared=False) as draft:
        draft.write_text(Owner.this_process().model_dump_json(), encoding="utf-8")


def _left_by_the_dead(parent: Path, key: str) -> Iterator[tuple[Path, Owner]]:
    for folder in sorted(parent.glob(f"{_PREFIX}{key}-*")):
        owner = Owner.stored_in(folder / _OWNER)
        if owner and not owner.lives(folder):
            yield folder, owner
