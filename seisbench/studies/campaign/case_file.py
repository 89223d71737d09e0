"""A case from a file: flat YAML keys, or a stored record to replay.

Unless it is trusted, a file may set no value that can make seisbench run other code.
"""

import logging
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seisbench.case import KEYS, Case
from seisbench.case.values import split_opt
from seisbench.earth.acquisition import source_position
from seisbench.errors import InputError, SeisbenchError
from seisbench.identity import changed_inputs
from seisbench.planning.decomposition import topologies
from seisbench.planning.inputs import planned_record
from seisbench.planning.simulation import Simulation, keys_at_their_default
from seisbench.planning.survey import define_any
from seisbench.record import BEFORE_IT_WAS_A_KEY, Record
from seisbench.results.store import SUFFIXES, load
from seisbench.studies.campaign.yaml_file import YamlNode, read_yaml
from seisbench.text import printable

INPUT_KEYS = ("receivers", "wavelet", "source_array", "shots", "geometry", "observed")
PATH_KEYS = (*INPUT_KEYS, "scratch", "edit")
_MOST_RANKS = 10**7

_NAME = re.compile(r"[\w-]*", re.ASCII)
_COMPILER = re.compile(
    r"(cc|gnu|gcc|g\+\+|clang|clang\+\+|icc|icx|icpx|intel|nvc|nvc\+\+|nvcc|nvidia|cray|craycc"
    r"|arm|armclang|amdclang|aomp)(-\d+(\.\d+)*)?"
)
# A list of what is known to be harmless: -fplugin, -B, -specs, -Wl and @file all load code.
_FEATURES = (
    "fast-math|unroll-loops|unroll-all-loops|peel-loops|tree-vectorize|tree-loop-vectorize"
    "|tree-slp-vectorize|vectorize|slp-vectorize|omit-frame-pointer|math-errno|trapping-math"
    "|signed-zeros|associative-math|reciprocal-math|finite-math-only|unsafe-math-optimizations"
    "|strict-aliasing|prefetch-loop-arrays|schedule-insns2?|sched-pressure|ivopts|gcse"
    "|predictive-commoning|tree-pre|tree-reassoc|openmp-simd|inline|inline-functions|wrapv"
    "|split-loops|unswitch-loops|loop-unroll-and-jam|loop-interchange|rename-registers"
)
_OPTIMISATION_FLAG = re.compile(
    rf"-O([0-3sgz]|fast)?|-g[0-3]?|-f(no-)?({_FEATURES})"
    r"|-f(fp-contract|fp-model|vect-cost-model|simd-cost-model|align-loops|ira-\w+)=[\w-]+"
    r"|-m(?!llvm)[a-z][\w.-]*(=[\w.+-]+)?|--param=[\w-]+=\d+|-xHost|-qopt-zmm-usage=\w+"
    r"|-D(PREFETCH|VECTOR)_BYTES=\d+",
    re.ASCII,
)


@dataclass(frozen=True)
class Origin:
    """Where values come from: the folder that their paths start in, and whether to trust them."""

    folder: Path
    trusted: bool

    def read(self, name: str, node: YamlNode) -> Any:
        """The canonical value of a case key; None where the file leaves it open."""
        return node.read(name, lambda given: self.read_plain(name, given))

    def read_plain(self, name: str, given: object) -> Any:
        value = KEYS[name].read(_typed_options(given) if name == "opt" else given)
        if not self.trusted:
            check_harmless(name, value)
        if name == "field":
            return {field: self._path(path) for field, path in value.items()}
        if not paths_in(name, value):
            return value
        return tuple(map(self._path, value)) if isinstance(value, tuple) else self._path(value)

    def _path(self, path: str) -> str:
        home = path.startswith("~/")
        return str((Path(path).expanduser() if home else self.folder / path).absolute())


def paths_in(name: str, value: Any) -> list[str]:
    """The files and folders in this canonical value of a case key, with any words."""
    if name == "field":
        return list((value or {}).values())
    if name in PATH_KEYS and isinstance(value, tuple):
        return list(value)
    if not isinstance(value, str) or (name, value) == ("receivers", "none"):
        return []
    return [value] if name in PATH_KEYS or (name == "problem" and value.endswith(".py")) else []


def stored_run(path: str | Path) -> tuple[Path, str] | None:
    """The file and any id that FILE.h5 or FILE.h5:ID names. None for a YAML file."""
    file, _, run_id = str(path).rpartition(":")
    if file.lower().endswith(SUFFIXES):
        return Path(file), run_id
    return (Path(path), "") if str(path).lower().endswith(SUFFIXES) else None


def read_case(path: str | Path, allow_plugins: bool) -> dict[str, Any]:
    """The case keys in a YAML file, in FILE.h5 (its last record) or in FILE.h5:ID."""
    if stored := stored_run(path):
        return _replay(*stored, allow_plugins)
    root = read_yaml(Path(path))
    if isinstance(root.value, dict) and root.value.keys() & {"sweep", "defaults"}:
        raise InputError(f"{path} describes a campaign; run it with seisbench sweep")
    origin = Origin(Path(path).parent, allow_plugins)
    keys = {name: origin.read(name, node) for name, node in root.mapping(KEYS).items()}
    if _is_from_before_schemes(Path(path)):
        keys.setdefault("scheme", BEFORE_IT_WAS_A_KEY["scheme"])
    return {name: value for name, value in keys.items() if value is not None}


def _is_from_before_schemes(path: Path) -> bool:
    """Whether `show --config` wrote it when there was one scheme, which it did not name."""
    return path.is_file() and bool(re.match(rb"# Run \d{8}T\d{6}-", path.read_bytes()))


def _replay(path: Path, run_id: str, allow_plugins: bool) -> dict[str, Any]:
    # Tables show only the end of an id, so that is enough to name a run.
    records = [record for record in load(path) if record.id.endswith(run_id)]
    if not records:
        raise InputError(
            f"{path} has no run {run_id or 'to replay'}; seisbench show lists its runs"
        )
    if run_id and len(records) > 1:
        raise InputError(f"{len(records)} runs in {path} end in {run_id}; give more of the id")
    record = records[-1]
    stored = {**as_it_ran(record), "tag": None}  # a commit or a night was true of that run alone
    if arrays := [name for name, given in record.inputs.items() if not given.path]:
        raise InputError(
            f"run {record.id} took {' and '.join(arrays)} from Python, which {path} does not hold; "
            f"repeat it with seisbench.{'run_survey' if record.survey else 'simulate'}"
        )
    origin = Origin(Path(), allow_plugins)
    keys = {}
    for name in KEYS:
        if stored.get(name) is not None:
            try:
                keys[name] = origin.read_plain(name, stored[name])
            except ValueError as error:
                raise InputError(f"{path}, run {record.id}: {name} {error}") from None
    with suppress(SeisbenchError):  # the run's own planning explains what is wrong
        simulation = define_any(Case.from_mapping(keys))
        # Left open, they follow a new scheme, wavelet or problem.
        for name in keys_at_their_default(simulation):
            keys.pop(name, None)
        if record.inputs:
            _warn_of_changed_inputs(record, simulation)
    return _without_what_follows(keys)


def as_it_ran(record: Record) -> dict[str, Any]:
    """A record's case, with the schedule that its tuner chose."""
    stored = dict(record.case)
    if shapes := list(record.tuning.block_shapes.values()):
        stored["block_shape"] = shapes
    if choices := record.tuning.choices:  # block shapes alone would mean no time tiles
        stored["schedule"] = {**(stored.get("schedule") or {}), **choices}
    return stored


def _without_what_follows(keys: dict[str, Any]) -> dict[str, Any]:
    """Drop a source or topology that was the default, so that it follows a new grid or job."""
    follows: dict[str, Any] = {}
    shape, spacing = (keys.get(f"model_{key}", keys.get(key, ())) for key in ("shape", "spacing"))
    if len(shape) == len(spacing) > 0:
        follows["source"] = tuple(source_position(None, shape, spacing))
    if ranks := min(math.prod(stored := keys.get("topology", [0])), _MOST_RANKS):
        even, flat = topologies(ranks, len(stored))[0], (*topologies(ranks, 2)[0], 1)
        if len(stored) == 2 or even == flat:
            follows["topology"] = even
        # Either of the two may have been the default. Leaving its axes open (0) gives the same
        # topology on the same ranks, and adapts to any other count.
        elif opened := {even: (0, 0, 0), flat: (0, 0, 1)}.get(stored):
            keys = {**keys, "topology": opened}
    return {name: value for name, value in keys.items() if value != follows.get(name)}


def _warn_of_changed_inputs(record: Record, simulation: Simulation) -> None:
    """The new run is right for its own inputs, but it is no repeat of the old one."""
    now = planned_record(simulation)
    for name in changed_inputs(record, now):
        message = (
            f"warning: {now.inputs[name].path} has changed since this run; expect other answers"
        )
        logging.getLogger("seisbench").warning(printable(message))


def _typed_options(given: Any) -> Any:
    """`opt: [advanced, {cire-rotate: true}]` is the one place where YAML's types matter."""
    if not isinstance(given, list):
        return given
    return [_typed(member) if isinstance(member, dict) else member for member in given]


def _typed(given: Any) -> Any:
    if isinstance(given, dict):
        return {key: _typed(value) for key, value in given.items()}
    if isinstance(given, list):
        return tuple(map(_typed, given))
    if not isinstance(given, str):
        return given
    if given.lower() in ("true", "false"):
        return given.lower() == "true"
    return int(given) if given.isascii() and given.isdigit() else given


def check_harmless(name: str, value: Any) -> None:
    """Raise ValueError if this canonical value of a case key could run code."""
    if name == "problem" and value.endswith(".py"):
        _refuse(f"names the plug-in {value!r:.80}")
    if name in ("program", "edit"):
        _refuse(f"names {value!r:.80}")
    if name == "compiler" and not _COMPILER.fullmatch(value):
        _refuse(f"names {value!r:.80}, which is not a known compiler's plain name")
    if name == "cflags":
        for word in value.split():
            if not _OPTIMISATION_FLAG.fullmatch(word):
                _refuse(f"has {word!r:.80}, which is not a plain optimisation flag")
    if name == "opt" and not _is_plain(list(split_opt(value)[1].items())):
        _refuse("has text that could reach the generated C")


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, str):
        return bool(_NAME.fullmatch(value))
    return value is None or isinstance(value, int | float)


def _refuse(what: str) -> None:
    raise ValueError(f"{what}; that can run code, so pass --allow-plugins if you trust the file")
