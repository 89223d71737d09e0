"""From a campaign as written to its launches."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from seisbench.campaign.config import Config
from seisbench.campaign.settings import Settings, matches, value_of
from seisbench.case import DEFAULT_SHAPE, KEYS, Case
from seisbench.errors import InputError
from seisbench.planning.decomposition import topologies
from seisbench.record import Campaign
from seisbench.results.keys import SIMULATION


@dataclass(frozen=True)
class Launch:
    """One start of `seisbench run`, or of `seisbench survey` if its case has a task."""

    case: Case
    ranks: int
    stamp: Campaign
    ranks_per_node: int | None = None
    expected_norms: dict[str, float] = field(default_factory=dict)

    @property
    def nodes(self) -> int:
        return math.ceil(self.ranks / (self.ranks_per_node or self.ranks))

    @property
    def case_key(self) -> str:
        return self.stamp.case_key

    def numbered(self, launch: int, is_further: bool = False) -> "Launch":
        """Another launch of the same case."""
        changes = {"key": f"{self.case_key}-{launch}", "launch": launch, "is_further": is_further}
        return replace(self, stamp=self.stamp.model_copy(update=changes))

    def value(self, name: str) -> Any:
        return getattr(self.case if name in KEYS else self, name)


def varying_keys(launches: Sequence[Launch]) -> list[str]:
    return [
        name
        for name in (*KEYS, "ranks", "ranks_per_node")
        if any(launch.value(name) != launches[0].value(name) for launch in launches)
    ]


def expand(config: Config) -> list[Launch]:
    """Every case once, then every case again: drift in the machine then hits all cases alike."""
    firsts: dict[str, Launch] = {}
    counts: dict[str, int] = {}
    for settings in _points(config):
        launch = _first_launch(config, settings)
        firsts.setdefault(launch.stamp.key, launch)
        counts.setdefault(launch.stamp.key, value_of(settings, "launches"))
    if not firsts:
        raise InputError(f"{config.path}: `exclude` leaves no case to run")
    suite = {}
    if config.suite:
        simulations = {
            repr([getattr(launch.case, name) for name in SIMULATION]) for launch in firsts.values()
        }
        suite = {"suite_version": config.suite.version, "suite_cases": len(simulations)}
    turns = sorted(
        ((turn, key) for key in firsts for turn in range(counts[key])), key=lambda pair: pair[0]
    )
    cases = {
        key: replace(first, stamp=first.stamp.model_copy(update=suite))
        for key, first in firsts.items()
    }
    return [cases[key].numbered(turn) for turn, key in turns]


def _points(config: Config) -> Iterator[Settings]:
    for case in config.cases:
        for point in itertools.product(*config.sweep.values()):
            settings = config.defaults | case | dict(zip(config.sweep, point, strict=True))
            if not any(matches(rule, settings) for rule in config.exclude):
                yield settings


def _first_launch(config: Config, settings: Settings) -> Launch:
    given = {name: value for name, value in settings.items() if name in KEYS and value is not None}
    if "problem" not in given:
        raise InputError(f"{config.path} names no problem; add `problem: acoustic` to `defaults:`")
    ranks, per_node = value_of(settings, "ranks"), settings.get("ranks_per_node")
    if config.scaling and not per_node:
        # Left alone, one rank would take every core, and more ranks would add none.
        given.setdefault("threads", 1)
    if config.scaling == "weak":
        given |= (_more_shots if given.get("task") else _grown)(config, given, ranks)
    if config.tags:
        given["tag"] = given.get("tag", {}) | config.tags
    case = Case(**given)
    version = config.suite and config.suite.version
    identity = [config.name, config.scaling, version, case.to_arguments(), ranks, per_node]
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    stamp = Campaign(name=config.name, key=key, scaling=config.scaling)
    expected = config.suite.norms_for(settings) if config.suite else {}
    return Launch(case, ranks, stamp, per_node, expected)


def _more_shots(config: Config, given: Settings, ranks: int) -> Settings:
    """For weak scaling of a survey: enough shots that each group has the given number."""
    if not isinstance(shots := given.get("shots"), int) or "observed" in given:
        raise InputError(
            f"{config.path}: weak scaling gives each group of a survey the same number of shots",
            "set `shots` to that number, without `observed`",
        )
    return {"shots": shots * max(1, ranks // given.get("ranks_per_shot", 1))}


def _grown(config: Config, given: Settings, ranks: int) -> Settings:
    """For weak scaling: the grid in which every rank has a block of the given shape."""
    for name in ("field", "topology"):
        if name in given:
            where = config.places[name, repr(given[name])]
            raise InputError(f"{where}: weak scaling lays out its own grid; remove {name}")
    block = given.get("shape", DEFAULT_SHAPE)
    topology = topologies(ranks, len(block))[0]
    shape = tuple(size * count for size, count in zip(block, topology, strict=True))
    return {"shape": shape, "topology": topology}
