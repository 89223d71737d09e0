"""From a campaign as written to its launches."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from seisbench.case import DEFAULT_SHAPE, DEVITO_DEFAULTS, KEYS, Case
from seisbench.errors import InputError
from seisbench.identity import SIMULATION, digest
from seisbench.planning.comparable import beside_the_reference
from seisbench.planning.decomposition import topologies
from seisbench.planning.scheme import with_scheme
from seisbench.record import Campaign
from seisbench.studies.campaign.config import Config
from seisbench.studies.campaign.settings import Settings, matches, value_of


@dataclass(frozen=True)
class Launch:
    """One start of `seisbench run`, or of `seisbench survey` if its case has a task."""

    case: Case
    ranks: int
    stamp: Campaign
    ranks_per_node: int | None = None
    expected_norms: dict[str, float] = field(default_factory=dict)
    weight: float = 1.0
    """How many times a tender's mix holds its case."""

    @property
    def nodes(self) -> int:
        return math.ceil(self.ranks / (self.ranks_per_node or self.ranks))

    @property
    def case_key(self) -> str:
        return self.stamp.case_key

    def numbered(self, launch: int, is_further: bool = False) -> "Launch":
        """Another launch of the same case."""
        return self.stamped(key=f"{self.case_key}-{launch}", launch=launch, is_further=is_further)

    def stamped(self, **changes: object) -> "Launch":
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
    for case, settings in _cases(config):
        launch = _first_launch(config, case, settings)
        firsts.setdefault(launch.stamp.key, launch)
        counts.setdefault(launch.stamp.key, value_of(settings, "launches"))
    if not firsts:
        raise InputError(f"{config.path}: `exclude` leaves no case to run")
    suite = {}
    if config.suite:
        simulations = {simulation_of(launch.case) for launch in firsts.values()}
        suite = {"suite_version": config.suite.version, "suite_cases": len(simulations)}
    launches = [
        first.stamped(**suite).numbered(turn)
        for key, first in firsts.items()
        for turn in range(counts[key])
    ]
    return sorted(launches, key=lambda launch: launch.stamp.launch)


def _cases(config: Config) -> Iterator[tuple[Case, Settings]]:
    """Each case that is not excluded, and its settings with the defaults of its scheme."""
    cases = [(_case(config, settings), settings) for settings in _points(config)]
    references = {simulation_of(case) for case, _ in cases if case.variant == "reference"}
    for case, settings in cases:
        if references:
            twin = beside_the_reference(case)
            case = twin if "variant" in config.sweep or simulation_of(twin) in references else case
        defaults = _defaults(case)
        settings |= {name: defaults[name] for name in defaults if settings.get(name) is None}
        if not _is_excluded(config, settings):
            yield case, settings


def _points(config: Config) -> Iterator[Settings]:
    for case in config.cases:
        for point in itertools.product(*config.sweep.values()):
            settings = config.defaults | case | dict(zip(config.sweep, point, strict=True))
            if not _is_excluded(config, settings):
                yield settings


def _is_excluded(config: Config, settings: Settings) -> bool:
    return any(matches(rule, settings) for rule in config.exclude)


def simulation_of(case: Case) -> str:
    """What a case that is not yet planned computes, whether or not it spells out its scheme."""
    keyed = _as_keyed(case)
    return repr([getattr(keyed, name) for name in SIMULATION])


def _defaults(case: Case) -> Settings:
    """Its scheme, and such defaults of that as are known without a plan."""
    if (case.scheme or with_scheme(case, gives_data=False).scheme) == "physical":
        return {"scheme": "physical"}
    return {"scheme": "devito", **DEVITO_DEFAULTS}


def _as_keyed(case: Case) -> Case:
    """A key always names the physical scheme, and never the devito scheme or its defaults.

    So stored launches keep their keys, and those of the two schemes stand side by side.
    """
    if (defaults := _defaults(case))["scheme"] == "physical":
        return case.replace(**defaults)
    return case.replace(
        **{name: None for name in defaults if getattr(case, name) == defaults[name]}
    )


def _case(config: Config, settings: Settings) -> Case:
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
    return Case(**given)


def _first_launch(config: Config, case: Case, settings: Settings) -> Launch:
    ranks, per_node = value_of(settings, "ranks"), settings.get("ranks_per_node")
    version, arguments = config.suite and config.suite.version, _as_keyed(case).to_arguments()
    key = digest([config.name, config.scaling, version, arguments, ranks, per_node])[:16]
    stamp = Campaign(name=config.name, key=key, scaling=config.scaling)
    expected = config.suite.norms_for(settings) if config.suite else {}
    return Launch(case, ranks, stamp, per_node, expected, value_of(settings, "weight"))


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
    for name in ("field", "model_spacing", "topology"):
        if name in given:
            where = config.places[name, repr(given[name])]
            raise InputError(f"{where}: weak scaling lays out its own grid; remove {name}")
    block = given.get("shape", DEFAULT_SHAPE)
    topology = topologies(ranks, len(block))[0]
    shape = tuple(size * count for size, count in zip(block, topology, strict=True))
    return {"shape": shape, "topology": topology}
