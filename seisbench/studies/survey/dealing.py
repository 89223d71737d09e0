"""Handing shots to the groups as they come free.

A group takes a shot by creating a file that must not yet exist, which only one can do, on NFS and
on parallel file systems too. So no rank only dispatches, no group waits for a computing rank to
call MPI, as one-sided messages may, and nothing rests on locks, which may hold on one node alone.

A group draws each shot one ahead, so that it can prepare it, and takes it only when it is free.
Once all are drawn, a free group takes those that others have drawn but not yet started.
"""

import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from seisbench.machine.world import Groups
from seisbench.studies.survey.array_files import explained


class Deck:
    """The shots still to run. Making it is collective over the job, and using it over a group."""

    def __init__(self, folder: Path, shots: Sequence[int], groups: Groups) -> None:
        self._folder, self._shots, self._groups = folder, shots, groups
        self._waiting, self._lowest = folder / "waiting", groups.count

        def make() -> None:
            with explained(folder):
                self._waiting.mkdir(parents=True, exist_ok=True)

        groups.job.from_root(make)

    def __iter__(self) -> Iterator[tuple[int, int | None]]:
        """This group's shots, each with the one that is likely to follow it.

        Its first is fixed, so that all start at once.
        """
        own, shots = self._groups.own, self._shots
        place = self._groups.number if self._groups.number < len(shots) else None
        while place is not None:
            ahead = own.from_root(self._draw)
            yield shots[place], None if ahead is None else shots[ahead]
            place = own.from_root(partial(self._take, ahead))

    def stop(self) -> None:
        """No group gets another shot."""
        if self._groups.own.is_root:
            with explained(self._folder):
                (self._folder / "stop").touch()

    def _draw(self) -> int | None:
        places = range(len(self._shots))
        with explained(self._folder):
            while self._lowest < len(places):
                # Places are drawn in order, so a few looks find the first that may be free.
                place = bisect_left(places, True, self._lowest, key=self._looks_free)
                self._lowest = place + 1
                if place < len(places) and self._create(f"drawn-{place}"):
                    (self._waiting / str(place)).touch()
                    return place
        return None

    def _take(self, drawn: int | None) -> int | None:
        with explained(self._folder):
            if (self._folder / "stop").exists():
                return None
            for place in self._candidates(drawn):
                if self._create(f"taken-{place}"):
                    (self._waiting / str(place)).unlink(missing_ok=True)
                    return place
        return None

    def _candidates(self, drawn: int | None) -> Iterator[int]:
        if drawn is not None:
            yield drawn
        # The shot that was drawn last is the one whose group will be busy for longest.
        yield from sorted((int(path.name) for path in self._waiting.glob("[0-9]*")), reverse=True)

    def _looks_free(self, place: int) -> bool:
        return not (self._folder / f"drawn-{place}").exists()

    def _create(self, name: str) -> bool:
        try:
            os.close(os.open(self._folder / name, os.O_CREAT | os.O_EXCL | os.O_WRONLY))
        except FileExistsError:
            return False
        return True
