"""The command, with something going wrong at a chosen moment: meddling.py FUNCTION ARGUMENTS."""

import math
import os
import signal
import sys
import time

from seisbench.cli import main
from seisbench.machine.world import current_world
from seisbench.studies.survey import keeping
from seisbench.studies.survey.array_files import ArrayFile
from seisbench.studies.survey.journal import Journal
from seisbench.studies.survey.keeping import Keeper


def finished_shots(folder, group):
    return sum(path.read_bytes().count(b"\n") for path in folder.glob(f"*-{group}.tally"))


def kill_in_the_third_shots():
    """The worst moments. Group 1 has stacked its third shot, but not yet counted it.

    Group 0 dies as it stacks its own, during its turn at a tile.
    """
    commit, write_draft = Journal.commit, ArrayFile.write_draft

    def waiting(journal, tallies):
        (tally,) = tallies
        if (before := finished_shots(journal.folder, tally.group)) == 2:
            (journal.folder / "stacked").touch()
            signal.pause()
        commit(journal, tallies)
        while before == 1 and not (tally.group or (journal.folder / "stacked").exists()):
            time.sleep(0.01)

    def dying(file, *arguments):
        write_draft(file, *arguments)
        if current_world().is_root and finished_shots(file.path.parents[1], 0) == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    Journal.commit, ArrayFile.write_draft = waiting, dying
    keeping.WRITING_SHARE = math.inf


def terminate_after_two_shots():
    """Each group has them only in memory, and is out of Python's reach. Group 1's disk is slow."""
    note, write_draft, world = Keeper.note, ArrayFile.write_draft, current_world()

    def signalling(keeper, tally):
        note(keeper, tally)
        if len(tally.shots) == 2:
            world.barrier()
            ArrayFile.write_draft = slow
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(60)

    def slow(*arguments):
        time.sleep(world.rank)
        write_draft(*arguments)

    Keeper.note, keeping.WRITING_SHARE = signalling, 0


def stall_rank_zero():
    """It makes no MPI call until the other group has finished five shots."""
    note = Keeper.note

    def stalling(keeper, tally):
        while current_world().is_root and finished_shots(keeper._journal.folder, 1) < 5:
            time.sleep(0.01)
        note(keeper, tally)

    Keeper.note = stalling


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
