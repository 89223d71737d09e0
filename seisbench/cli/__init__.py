"""The command line. One module a command: parse, call the library, print."""

import os

from seisbench.cli import ctrl_c


def main() -> None:
    """Run a command. Other modules are imported only once Ctrl-C is being handled."""
    outcome: int | BaseException
    try:
        ctrl_c.listen()
        outcome = _run()
        ctrl_c.stop_listening()
    except BaseException as error:
        ctrl_c.stop_listening()
        outcome = error
    from seisbench.cli.ending import end

    end(outcome)


def _run() -> int:
    # The ending is loaded first, while there is still memory for it.
    from seisbench.cli import ending, group, headroom, streams  # noqa: F401

    # Results files are opened without locks, which fail on some file systems. This variable would
    # turn them on again.
    os.environ.pop("HDF5_USE_FILE_LOCKING", None)
    streams.guard_streams()
    headroom.live_within_limits()
    return group.seisbench(prog_name="seisbench", standalone_mode=False) or 0
