"""A tender's workloads as launches, under somebody's settings, in a layout that suits the nodes."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from seisbench.analysis.tender.folder import is_inside
from seisbench.analysis.tender.terms import LAYOUT, FrozenWorkload
from seisbench.case import KEYS, Case
from seisbench.errors import CannotRunError, InputError, SeisbenchError, suggestion
from seisbench.identity import digest
from seisbench.measure.probe import Question, probe_arguments, read_answer
from seisbench.planning.environment import with_environment
from seisbench.planning.memory import DEFAULT_BUDGET_SHARE
from seisbench.planning.offers import needs_gpus
from seisbench.planning.plan import Plan
from seisbench.planning.survey import plan_any
from seisbench.record import Campaign, Record, System
from seisbench.report.console import print_lines
from seisbench.studies.campaign.case_file import Origin, paths_in
from seisbench.studies.campaign.config import Config
from seisbench.studies.campaign.expansion import Launch
from seisbench.studies.campaign.launchers import PYTHON, granted_cpus, run_command
from seisbench.studies.campaign.preflight import Planned
from seisbench.studies.campaign.runner import local_prefix, run_planned
from seisbench.studies.campaign.settings import Settings, SettingsReader, read_override
from seisbench.text import counted, ranks_of_threads

_ALL = ""
_OF_A_LAYOUT = (*LAYOUT, "threads")
_PLAIN_LOOPS = {"dtype": "float64", "opt": "noop", "autotune": "off", "compress": None}
_LEFT_TO_PLAIN_LOOPS = ("device", "backend", "compiler", "cflags", "schedule", "block_shape")
_MOST_RECOMPUTING = 2.0
_NUDGES = (1, 1 - 1e-6, 1 + 1e-6)


def read_settings(texts: Sequence[str], names: Sequence[str]) -> dict[str, Settings]:
    """By workload, from `--set [WORKLOAD:]KEY=VALUE`. Those under "" are for all."""
    found: dict[str, Settings] = {name: {} for name in (_ALL, *names)}
    reader = SettingsReader(Origin(Path(), trusted=True))
    for text in texts:
        target, equals, value = text.partition("=")
        name, _, key = target.rpartition(":")
        if name not in found:
            raise InputError(f"--set {text:.60} names no workload", suggestion(name, names))
        key, node = read_override(key + equals + value, ())
        given, *others = reader.many(key, node)
        if others or found[name].setdefault(key, given) != given:
            raise InputError(f"--set gives {key} several values", "give one")
    return found


def settings_for(workload: FrozenWorkload, given: Mapping[str, Settings]) -> Settings:
    shared = {key: value for key, value in given[_ALL].items() if workload.takes(key)}
    return shared | given[workload.name]


def own_settings(folder: Path | None, workload: FrozenWorkload, allow_plugins: bool) -> Settings:
    """The buyer's. The tender's folder is someone else's, so it may name no file outside it."""
    assert folder
    origin, settings = Origin(folder, allow_plugins), dict[str, Any](workload.layout)
    for key, value in workload.case.items():
        try:
            settings[key] = origin.read_plain(key, value)
            if not all(map(is_inside, paths_in(key, KEYS[key].read(value)))):
                raise ValueError("names a file outside the tender; ask the buyer for a new one")
        except KeyError:
            raise InputError(f"the tender has the key {key!r:.60}", "upgrade seisbench") from None
        except ValueError as error:
            raise InputError(f"{workload.name}: {key} {error}") from None
    return settings


def case_of(settings: Settings) -> Case:
    return Case.from_mapping({key: value for key, value in settings.items() if key in KEYS})


def in_plain_loops(settings: Settings) -> Settings:
    """In float64, on the CPU, in loops that Devito writes and does not optimise."""
    plain = settings | dict.fromkeys(_LEFT_TO_PLAIN_LOOPS) | _PLAIN_LOOPS
    plain |= {"device": "cpu", "repeats": 1}
    # The count of samples comes from a quotient, which the two precisions may round either way.
    samples = plan_any(case_of(settings | {"ranks_per_shot": None, "topology": None})).time.samples
    serial = case_of(plain | {"ranks_per_shot": None, "topology": None})
    ends = (serial.tn * nudge for nudge in _NUDGES)
    same = (tn for tn in ends if plan_any(serial.replace(tn=tn)).time.samples == samples)
    return plain | {"tn": next(same, serial.tn)}


@dataclass(frozen=True)
class Testbed:
    """This machine, or the nodes of the Slurm job that this process is in."""

    launcher: str | None
    timeout_s: float | None
    log: Console

    @property
    def nodes(self) -> int:
        return int(os.environ.get("SLURM_JOB_NUM_NODES", 1))

    def say(self, line: str) -> None:
        print_lines([line], self.log)

    def system(self) -> System:
        """The ranks are asked, since the shell of an allocation may be on a login node."""
        each_node = Launch(Case(problem="acoustic"), self.nodes, Campaign(name="", key=""), 1)
        system = System(**self.ask("system", each_node))
        # A site that does not confine its jobs shows them more cores than they were granted.
        return system.model_copy(update={"cores": min([system.cores, *granted_cpus(os.environ)])})

    def ask(self, question: Question, launch: Launch) -> dict[str, Any]:
        case = None if question == "system" else with_environment(launch.case, os.environ)
        prefix = local_prefix([launch], self.launcher)(launch)
        outcome = run_command([*prefix, *PYTHON, *probe_arguments(question, case)], self.timeout_s)
        if not (found := read_answer(outcome.stdout)):
            cause = f"measuring the {question} failed ({outcome.reason})"
            raise CannotRunError(cause, "check --set and --launcher", see_doctor=True)
        if found[0] != launch.ranks:
            raise CannotRunError(
                f"the launcher gave {found[0]} of {launch.ranks} ranks",
                "use the one that belongs to this MPI, with no count of ranks",
            )
        return found[1]

    def run(self, launches: Sequence[Launch], output: Path, fresh: bool = False) -> list[Record]:
        """A record for each launch, whether it ran now or `output` held it."""
        cases = {launch.case_key: launch for launch in launches}
        plans = {key: planned(launch) for key, launch in cases.items()}
        each = [Planned(launch, plans[launch.case_key]) for launch in launches]
        config = Config(output, launches[0].stamp.name, timeout_s=self.timeout_s)
        records = run_planned(config, each, output, self.launcher, fresh, self.log)
        by_key = {record.campaign.key: record for record in records if record.campaign}
        return [by_key[launch.stamp.key] for launch in launches]

    def with_layout(self, workloads: Sequence[Settings], system: System) -> list[Settings]:
        """Unless any is given: a rank for each GPU or NUMA domain, in the smallest groups."""
        if any(each.get(key) for each in workloads for key in _OF_A_LAYOUT):
            return list(workloads)
        cases = [with_environment(case_of(each), os.environ) for each in workloads]
        per_node = len(system.gpus) if any(map(needs_gpus, cases)) else system.numa_domains
        per_node = min(max(per_node, 1), system.cores)
        ranks, threads = per_node * self.nodes, system.cores // per_node
        layout = {"ranks": ranks, "ranks_per_node": per_node, "threads": threads}
        sizes = [size for size in range(1, ranks + 1) if ranks % size == 0]
        if any((case.ranks_per_shot or 1) > 1 for case in cases):
            return [each | layout for each in workloads]
        fitting = (n for n in sizes if all(self._fits(case, ranks, n, system) for case in cases))
        size = next(fitting, ranks)
        groups = f", in {counted(ranks // size, 'group')}" if ranks > 1 else ""
        self.say(f"{ranks_of_threads(ranks, threads)} on {counted(self.nodes, 'node')}{groups}")
        return [
            each | layout | ({"ranks_per_shot": size} if case.task else {})
            for each, case in zip(workloads, cases, strict=True)
        ]

    def _fits(self, case: Case, ranks: int, size: int, system: System) -> bool:
        """Whether groups of this size get as many shots each, and have the memory for them."""
        with suppress(SeisbenchError):
            if not case.task or size == ranks:
                return True
            memory = case.memory or int(DEFAULT_BUDGET_SHARE * system.free_bytes)
            plan = plan_any(case.replace(ranks_per_shot=size, memory=memory), ranks, self.nodes)
            again = plan.checkpointing.recompute_factor if plan.checkpointing else 1
            has_room = math.ceil(plan.memory_bytes / self.nodes) <= system.free_bytes
            return plan.shots % plan.groups == 0 and has_room and again <= _MOST_RECOMPUTING
        return False


def launch_of(name: str, tender_digest: str, workload: str, settings: Settings) -> Launch:
    """Its first. `name` is the tender's."""
    case, (ranks, per_node) = case_of(settings), map(settings.get, LAYOUT)
    key = digest([tender_digest, workload, case.to_arguments(), ranks or 1, per_node])[:16]
    stamp = Campaign(name=name, key=key, tender=tender_digest, workload=workload)
    return Launch(case, ranks or 1, stamp, per_node).numbered(0)


def planned(launch: Launch) -> Plan:
    try:
        return plan_any(launch.case, launch.ranks, launch.nodes)
    except InputError as error:
        raise InputError(f"{launch.stamp.workload}: {error}") from None
