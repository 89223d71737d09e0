"""What must be the same for a launch to go on from another's shots."""

from collections.abc import Mapping

from seisbench import __version__
from seisbench.backends.lowered import generator_version
from seisbench.case import Affects, keys_affecting
from seisbench.earth.input_file import checksum, stamp
from seisbench.measure.prepare import Prepared
from seisbench.record import InputFile
from seisbench.runtime import cache

_LENGTH = 16
# A job is sent again with these changed: after running out of memory or time, or by its own id.
_MAY_DIFFER = ("memory", "snapshots", "threads", "ranks_per_shot", "scratch")


def survey_key(prepared: Prepared, inputs: Mapping[str, InputFile]) -> str:
    """The case, the content of all that it reads, and the code; but not the ranks or the nodes.

    Keys of speed count as they were asked for, since planning fills some in from the ranks.
    """
    planned, asked = prepared.plan.case, prepared.asked
    of_speed = [n for n in keys_affecting(Affects.SPEED | Affects.TIMING) if n not in _MAY_DIFFER]
    return cache.key_of(
        [getattr(planned, name) for name in keys_affecting(Affects.ANSWER)],
        [getattr(asked, name) for name in (*of_speed, "certify")],
        {name: file.sha256 for name, file in sorted(inputs.items())},
        checksum(stamp(planned.problem)) if planned.problem.endswith(".py") else "",
        [__version__, generator_version()],
    )[:_LENGTH]
