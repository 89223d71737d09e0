"""What launched ranks are asked: what their nodes have, their roofs, or a case's time."""

import dataclasses
import json
import sys
from collections.abc import Callable
from typing import Any, Literal

from seisbench.backends.cards.finding import visible_cards
from seisbench.backends.opening import open_device
from seisbench.case import Case
from seisbench.errors import CannotRunError, SeisbenchError
from seisbench.machine.affinity import allowed_cpus
from seisbench.machine.cores import place
from seisbench.machine.cpu_layout import cores_of
from seisbench.machine.world import World, current_world
from seisbench.measure.roofline import measure_roofs
from seisbench.measure.room import check_memory
from seisbench.measure.tune import Timed, as_given, time_briefly
from seisbench.planning.memory import free_bytes
from seisbench.record import Roof, System

Question = Literal["system", "roof", "time"]
"""The answer has the fields of `System`, `Roof` or `Timed`."""

_MARK = "seisbench-answer "
_SAMPLES_OF_A_ROOF = 3


def probe_arguments(question: Question, case: Case | None = None) -> list[str]:
    """Python's arguments. Of `system`, ask one rank a node."""
    return ["-m", __spec__.name, question, *([json.dumps(case.to_mapping())] if case else [])]


def read_answer(stdout: str, ranks: int) -> dict[str, Any] | None:
    """None if the ranks gave none. A launcher may put a label before each line."""
    _, mark, rest = stdout.partition(_MARK)
    if not mark:
        return None
    answered, answer = json.JSONDecoder().raw_decode(rest)[0]
    if answered != ranks:
        raise CannotRunError(
            f"the launcher gave {answered} of {ranks} ranks",
            "use the one that belongs to this MPI, with no count of ranks",
        )
    return dict(answer)


def _system(world: World) -> dict[str, Any]:
    domains = {(core.socket, core.numa_node) for core in cores_of(allowed_cpus())}
    return System(
        nodes=world.size,
        cores=place(world, None).threads,
        numa_domains=min(world.allgather(len(domains))),
        free_bytes=min(world.allgather(free_bytes())),
        gpus=min(world.allgather([card.name for card in visible_cards()]), key=len),
    ).model_dump()


def _roof(world: World, case: Case) -> dict[str, Any]:
    roofs = measure_roofs(open_device(case, world), _SAMPLES_OF_A_ROOF)
    return Roof(
        **roofs.model_dump(include={"device", "ranks", "threads", "nodes"}),
        gbytes_per_s=roofs.bandwidth_gbytes_per_s,
        gflops_per_s={real: rate.best for real, rate in roofs.gflops_per_s.items()},
    ).model_dump()


def _time(world: World, case: Case) -> dict[str, Any]:
    prepared = as_given(case, world)
    check_memory(prepared.plan, world)  # a trial's few steps need less than the whole case
    built = time_briefly(prepared, world)
    return dataclasses.asdict(Timed(built.step_s, built.norms))


def _answer(question: str, *cases: str) -> None:
    answers: dict[str, Callable[..., object]] = {"system": _system, "roof": _roof, "time": _time}
    world = current_world()
    with world.ending_together():
        answer = answers[question](world, *(Case.from_mapping(json.loads(each)) for each in cases))
    if world.is_root:
        print(_MARK + json.dumps([world.size, answer]), flush=True)


if __name__ == "__main__":
    try:
        _answer(*sys.argv[1:])
    except SeisbenchError as error:
        sys.stderr.write(f"error: {error}\n")  # in one piece, as every rank may say it
        sys.exit(error.exit_code)
