"""The command, with something going wrong at a chosen moment: meddling.py FUNCTION ARGUMENTS."""

import os
import signal
import sys
import time

from seisbench.cli import main
from seisbench.machine.world import current_world
from seisbench.studies.survey.array_files import ArrayFile
from seisbench.studies.survey.journal import Journal


def finished_shots(folder, group):
    return sum(path.read_bytes().count(b"\n") for path in folder.glob(f"*-{group}.tally"))


def kill_in_the_third_shots():
    """The worst moments. Group 1 has stacked its third shot, but not yet counted it.

    Group 0 dies as it stacks its own, during its turn at a tile.
    """
    commit, write_draft = Journal.commit, ArrayFile.write_draft

    def waiting(journal, tally):
        if len(tally.shots) == 3:
            (journal.folder / "stacked").touch()
            signal.pause()
        commit(journal, tally)
        while len(tally.shots) == 2 and not (tally.group or (journal.folder / "stacked").exists()):
            time.sleep(0.01)

    def dying(file, *arguments):
        write_draft(file, *arguments)
        if current_world().is_root and finished_shots(file.path.parents[1], 0) == 2:
            os.kill(os.getpid(), signal.SIGKILL)

    Journal.commit, ArrayFile.write_draft = waiting, dying


def stall_rank_zero():
    """It makes no MPI call until the other group has finished five shots."""
    commit = Journal.commit

    def stalling(journal, tally):
        while current_world().is_root and finished_shots(journal.folder, 1) < 5:
            time.sleep(0.01)
        commit(journal, tally)

    Journal.commit = stalling


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
