"""Finding a problem's equation: built in, in a file, or through an entry point."""

import hashlib
import importlib
import importlib.metadata
import inspect
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np

from seisbench.earth.model import Array
from seisbench.earth.presets import Rule, known_fields
from seisbench.errors import InputError, suggestion
from seisbench.physics.equation import WaveEquation

BUILT_IN = (
    "acoustic",
    "acoustic_sa",
    "tti",
    "elastic",
    "elastic_tti",
    "viscoelastic",
    "viscoacoustic",
)
ENTRY_POINT_GROUP = "seisbench.problems"


def find_equation(problem: str) -> type[WaveEquation]:
    if problem in BUILT_IN:
        return _equation_in(importlib.import_module(f"seisbench.physics.{problem}"), problem)
    if not problem.endswith(".py"):
        return _from_entry_point(problem)
    path = Path(problem).resolve()
    try:
        return _from_file(path, path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the plug-in {problem}: {error.strerror}") from None


def own_rules(problem: str) -> dict[str, Rule]:
    """The rules that give a plug-in's own model fields where the model lacks them."""
    kind = find_equation(problem)
    stated = {**next(iter(kind.layers), {}), **kind.constant}
    own = stated.keys() - known_fields([*kind.needs, *stated])
    rules: dict[str, Rule] = {name: stated[name] for name in own}
    return rules | {name: _OwnRule(problem, name) for name in kind.own_fields}


@dataclass(frozen=True)
class _OwnRule:
    """Names a plug-in's rule, since the rule itself cannot be sent to another rank."""

    problem: str
    field: str

    def __call__(self, vp: Array) -> Array:
        rule = find_equation(self.problem).own_fields[self.field]
        return np.asarray(rule(vp) if callable(rule) else rule)


@cache
def _from_file(path: Path, text: bytes) -> type[WaveEquation]:
    module = ModuleType(f"seisbench_plugin_{hashlib.sha256(text).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(text, path, "exec"), module.__dict__)
    except Exception as error:
        raise InputError(f"the plug-in {path} fails to import: {error!r}") from None
    return _equation_in(module, str(path))


@cache
def _from_entry_point(problem: str) -> type[WaveEquation]:
    points = {
        point.name.lower().replace("-", "_"): point
        for point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    }
    if problem not in points:
        known = [*BUILT_IN, *points]
        raise InputError(f"unknown problem {problem!r:.60}; {suggestion(problem, known)}")
    try:
        target = points[problem].load()
    except Exception as error:
        raise InputError(f"the plug-in {problem} fails to import: {error!r}") from None
    if isinstance(target, ModuleType):
        return _equation_in(target, problem)
    return _only_complete([target], problem)


def _equation_in(module: ModuleType, problem: str) -> type[WaveEquation]:
    own = [x for x in vars(module).values() if getattr(x, "__module__", "") == module.__name__]
    return _only_complete(own, problem)


def _only_complete(candidates: list[object], problem: str) -> type[WaveEquation]:
    classes = [x for x in candidates if isinstance(x, type) and issubclass(x, WaveEquation)]
    complete = {cls for cls in classes if not inspect.isabstract(cls)}
    if len(complete) == 1:
        return complete.pop()
    if classes and not complete:
        missing = ", ".join(sorted(classes[-1].__abstractmethods__))
        raise InputError(f"{classes[-1].__name__} in {problem} must also define {missing}")
    raise InputError(
        f"{problem} must define one subclass of seisbench.physics.WaveEquation, not {len(complete)}"
    )
