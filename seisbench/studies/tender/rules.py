"""Reading the `tender` section of a campaign."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from seisbench.analysis.tender.terms import DIVISIONS, SETTINGS, VERSION, Rules
from seisbench.case import KEYS, values
from seisbench.errors import InputError
from seisbench.studies.campaign.config import Config, seconds


@dataclass(frozen=True)
class Wishes:
    rules: Rules
    precisions: tuple[str, ...]
    """Empty where each workload has only its own."""
    answers: bool


def _any_of(choices: Collection[str]) -> values.Reader[tuple[str, ...]]:
    return lambda given: () if given in ([], "none") else values.some_of(*choices)(given)


_READERS: dict[str, values.Reader[Any]] = {
    "version": values.integer(1),
    "divisions": values.some_of(*DIVISIONS),
    "may_change": _any_of(SETTINGS),
    "precisions": values.some_of(*KEYS["dtype"].choices),
    "least_time": seconds,
    "setup_limit": seconds,
    "rounding": values.share,
    "error": values.share,
    "rerun_margin": values.share,
    "answers": values.switch,
}
_IN_SECONDS = ("least_time", "setup_limit")


def read_wishes(campaign: Config, launches: int | None) -> Wishes:
    if not (section := campaign.tender):
        raise InputError(f"{campaign.path} has no tender section", "add `tender: {version: 1}`")
    entries = section.mapping(_READERS, required=("version",))
    read = {name: node.read(name, _READERS[name]) for name, node in entries.items()}
    given = {name + "_s" * (name in _IN_SECONDS): v for name, v in read.items() if v is not None}
    if given.pop("version") != VERSION:
        raise entries["version"].error(
            f"this release makes tenders of version {VERSION}; give that"
        )
    precisions, answers = given.pop("precisions", ()), given.pop("answers", True)
    if not answers and "open" in given.setdefault("divisions", ("base", "peak")):
        raise entries["answers"].error("the open division needs the answers; drop one of them")
    return Wishes(
        Rules(**given, **({"launches": launches} if launches else {})), precisions, answers
    )
