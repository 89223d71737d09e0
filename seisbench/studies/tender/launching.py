"""A tender's workloads as launches, under somebody's settings, in a layout that suits the nodes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from seisbench.analysis.tender.folder import is_inside
from seisbench.analysis.tender.terms import LAYOUT, FrozenWorkload
from seisbench.case import KEYS, Case
from seisbench.errors import CannotRunError, InputError, suggestion
from seisbench.identity import digest
from seisbench.measure.probe import Question, probe_arguments, read_answer
from seisbench.planning.environment import VARIABLES
from seisbench.planning.plan import Plan
from seisbench.planning.survey import plan_any
from seisbench.record import Campaign, Record, System
from seisbench.report.console import print_lines
from seisbench.studies.campaign.case_file import INPUT_KEYS, Origin, paths_in
from seisbench.studies.campaign.config import Config
from seisbench.studies.campaign.expansion import Launch
from seisbench.studies.campaign.launchers import PYTHON, granted_cpus, run_command
from seisbench.studies.campaign.preflight import Planned
from seisbench.studies.campaign.runner import local_prefix, run_planned
from seisbench.studies.campaign.settings import Settings, SettingsReader, read_override

_ALL = ""
_PLAIN_LOOPS = {"dtype": "float64", "opt": "noop", "autotune": "off", "compress": None}
_LEFT_TO_PLAIN_LOOPS = ("device", "backend", "compiler", "cflags", "schedule", "block_shape")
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

    def __post_init__(self) -> None:
        """The rules are held against what is typed, so no variable may set a launch's keys."""
        if ignored := [name for name in VARIABLES if os.environ.pop(name, None)]:
            self.say(f"ignoring {' and '.join(ignored)}; --set gives the settings")

    def say(self, line: str) -> None:
        print_lines([line], self.log)

    def system(self) -> System:
        """The ranks are asked, since the shell of an allocation may be on a login node."""
        nodes = int(os.environ.get("SLURM_JOB_NUM_NODES", 1))
        each_node = Launch(Case(problem="acoustic"), nodes, Campaign(name="", key=""), 1)
        system = System(**self.ask("system", each_node))
        # A site that does not confine its jobs shows them more cores than they were granted.
        return system.model_copy(update={"cores": min([system.cores, *granted_cpus(os.environ)])})

    def ask(self, question: Question, launch: Launch) -> dict[str, Any]:
        case = None if question == "system" else launch.case
        prefix = local_prefix([launch], self.launcher)(launch)
        outcome = run_command([*prefix, *PYTHON, *probe_arguments(question, case)], self.timeout_s)
        if (answer := read_answer(outcome.stdout, launch.ranks)) is None:
            cause = f"measuring the {question} failed ({outcome.reason})"
            raise CannotRunError(cause, "check --set and --launcher", see_doctor=True)
        return answer

    def run(self, launches: Sequence[Launch], output: Path, fresh: bool = False) -> list[Record]:
        """A record for each launch, whether it ran now or `output` held it."""
        cases = {launch.case_key: launch for launch in launches}
        plans = {key: planned(launch) for key, launch in cases.items()}
        each = [Planned(launch, plans[launch.case_key]) for launch in launches]
        config = Config(output, launches[0].stamp.name, timeout_s=self.timeout_s)
        records = run_planned(config, each, output, self.launcher, fresh, self.log)
        by_key = {record.campaign.key: record for record in records if record.campaign}
        return [by_key[launch.stamp.key] for launch in launches]


def launch_of(name: str, tender_digest: str, workload: str, settings: Settings) -> Launch:
    """Its first. `name` is the tender's."""
    case, (ranks, per_node) = case_of(settings), map(settings.get, LAYOUT)
    # Files go by their content when a run resumes, so that a tender's folder may move.
    files = [key for key in (*INPUT_KEYS, "field") if paths_in(key, getattr(case, key))]
    anywhere = case.replace(**dict.fromkeys(files), problem=Path(case.problem).name)
    key = digest([tender_digest, workload, anywhere.to_arguments(), ranks or 1, per_node])[:16]
    stamp = Campaign(name=name, key=key, tender=tender_digest, workload=workload)
    return Launch(case, ranks or 1, stamp, per_node).numbered(0)


def planned(launch: Launch) -> Plan:
    try:
        return plan_any(launch.case, launch.ranks, launch.nodes)
    except InputError as error:
        raise InputError(f"{launch.stamp.workload}: {error}") from None
