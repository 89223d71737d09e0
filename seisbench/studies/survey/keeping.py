"""Finished shots on their way to the journal.

A rank adds up its share of the stack's tiles in memory, and writes them only as often as resuming
is worth, in a thread that works behind the next shot. Writing calls neither MPI nor a device, and
is right at any moment, since each tile notes which terms it has. So a signal may start it too.
"""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seisbench.earth.model import Box, window
from seisbench.errors import SeisbenchError
from seisbench.machine import ctrl_c
from seisbench.machine.world import Groups
from seisbench.planning.memory import STACK_WRITERS
from seisbench.record import new_id
from seisbench.runtime.team import Team
from seisbench.studies.survey.journal import LEAVING, Journal, Tally
from seisbench.studies.survey.stack import Sums, Tile

WRITING_SHARE = 0.02
"""Of a survey's time. So a killed launch loses the shots of about 50 times a write's time."""
_LONGEST_HELD_S = 1800.0  # one write that stalled must not put hours of work at risk
_FIRST_GUESS_BYTES_PER_S = 2e8
_NOTICE_S, _POLL_S, _PATIENCE_S = 0.5, 0.05, 20.0  # Slurm kills 30 s after its SIGTERM


class Keeper:
    """`stacked` has the terms that are still to run, but that killed launches left in a tile."""

    def __init__(
        self, journal: Journal, stacked: Mapping[Tile, int], groups: Groups, team: Team
    ) -> None:
        self._journal, self._stack, self._stacked = journal, journal.stack, stacked
        self._groups, self._team = groups, team
        self._sums: dict[Tile, Sums] = {}
        self._gathers: dict[int, Mapping[str, NDArray[Any]]] = {}
        self._tallies: list[Tally] = []
        self._lock = threading.Lock()
        self._behind: Future[None] | None = None
        self._held_since = time.perf_counter()
        self._write_s = 0.0

    def add(self, term: int, tile: Tile, part: Box, values: Mapping[str, NDArray[Any]]) -> None:
        """`values` cover `part` of the tile."""
        if self._stacked.get(tile, 0) >> term & 1:
            return
        # A lone rank goes on from the file's sum, so that when it writes changes no rounding.
        begin = self._stack.load if self._groups.job.size == 1 else self._stack.zeros
        with self._lock:
            # It is taken out meanwhile, so that an interrupt cannot leave half a term to write.
            held = self._sums.pop(tile, None) or begin(tile)
            with np.errstate(all="ignore"):  # the verdict tells of a sum that is not finite
                for name, total in held.arrays.items():
                    total[window(total.shape, self._stack.box(tile), part)] += values[name]
            self._sums[tile] = Sums(held.terms | 1 << term, held.arrays)

    def put(self, shot: int, gather: Mapping[str, NDArray[Any]]) -> None:
        with self._lock:
            self._gathers[shot] = gather

    def note(self, tally: Tally) -> None:
        """All of its last shot has been added or put."""
        changing = {"shots": tally.shots[-1:], "sections_s": dict(tally.sections_s)}
        self._tallies.append(tally.model_copy(update=changing))

    def is_due(self) -> bool:
        """Whether to write, if there is room to go on without. Collective over the group."""
        held = sum(self._stack.file(tile).nbytes for tile in list(self._sums))
        write_s = self._write_s or held / _FIRST_GUESS_BYTES_PER_S
        held_s = time.perf_counter() - self._held_since
        is_worth_it = WRITING_SHARE * held_s >= write_s or held_s > _LONGEST_HELD_S
        return all(self._groups.own.allgather(is_worth_it or not self._stack.names))

    def write_behind(self) -> None:
        """Collective over the group."""
        self.wait()
        thread = self._team.pool(1, "keeping")
        self._held_since, self._behind = time.perf_counter(), thread.submit(self._write)
        thread.shutdown(wait=False)

    def wait(self) -> None:
        """Until what is written behind is on disk. Collective over the group."""
        behind, self._behind, failure = self._behind, None, None
        if behind:
            try:
                behind.result()
            except SeisbenchError as error:
                failure = error
            self._groups.own.raise_first(failure)

    @contextmanager
    def unwritten(self) -> Iterator[Mapping[Tile, Sums]]:
        """The tiles that are ahead of their files. Nothing is written meanwhile."""
        with self._lock:
            yield self._sums

    def rescue(self) -> None:
        """Write what can be written, as the process is about to end. Any thread may call it.

        A launcher kills all ranks once one has ended, so each stays until the others have written.
        """
        folder = self._journal.folder
        with suppress(Exception):  # nothing must hide why it ends, or keep it from ending
            (mark := folder / f"{LEAVING}{new_id()}").touch()
            try:
                self._write()
            finally:
                mark.unlink()
            if self._groups.job.size > 1:
                time.sleep(_NOTICE_S)
                deadline = time.monotonic() + _PATIENCE_S
                while any(folder.glob(f"{LEAVING}*")) and time.monotonic() < deadline:
                    time.sleep(_POLL_S)

    def _write(self) -> None:
        def write_tile(tile: Tile) -> None:
            self._stack.add(tile, self._sums[tile])
            del self._sums[tile]

        if not (self._tallies or self._sums):
            return
        with self._lock, ctrl_c.held_back():
            start, finished, tiles = time.perf_counter(), len(self._tallies), deque(self._sums)
            # Groups that write together start at different tiles, and so need not wait their turn.
            tiles.rotate(self._groups.number)
            with self._team.pool(STACK_WRITERS, "stacking") as writers:
                list(writers.map(write_tile, tiles))
            for shot in list(self._gathers):
                self._journal.gather(shot).write(self._gathers[shot])
                del self._gathers[shot]
            if finished:
                self._journal.commit(self._tallies[:finished])
                del self._tallies[:finished]
            self._write_s = time.perf_counter() - start
