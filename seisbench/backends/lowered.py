"""Step graphs and generated code, through the cache. A hit spares even the import of Devito."""

import hashlib
import math
import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import cache as once
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

from seisbench.case import Affects, keys_affecting
from seisbench.compiler.devito_settings import import_devito
from seisbench.compiler.graph import StepGraph
from seisbench.compiler.increments import with_additions_folded
from seisbench.errors import InputError, SeisbenchError
from seisbench.machine import cache
from seisbench.physics.equation import Setting, WaveEquation
from seisbench.physics.registry import BUILT_IN, find_equation
from seisbench.planning.plan import Plan
from seisbench.planning.support import refuse_program

T = TypeVar("T")

_GENERATORS = ("physics", "compiler", "backends", "runtime/c")


def graph_for(plan: Plan) -> StepGraph:
    increments = plan.case.dtype == "mixed" and plan.equation.second_order
    by_parts = plan.images_by_parts

    def build(equation: WaveEquation) -> StepGraph:
        from seisbench.compiler.lowering import Lowered

        return Lowered(equation, plan.case.operator, increments=increments, by_parts=by_parts).graph

    what = "step graph" + " with increments" * increments + ", by parts" * by_parts
    graph = through_devito(plan, what, build)
    graph = replace(graph, dtype=plan.case.dtype)
    return with_additions_folded(graph) if increments and not plan.offers[0].tiles_time else graph


def through_devito(plan: Plan, what: str, build: Callable[[WaveEquation], T]) -> T:
    """The result of `build`, from the cache if it is there.

    `what` must name all that `build` depends on, besides the keys that affect the graph. A
    plug-in's code is unknown, so it is lowered every time, and sees its whole setting.
    """
    refuse_program(plan.case)  # every way to a kernel leads through here
    if plan.case.problem not in BUILT_IN:
        import_devito()
        try:
            return build(plan.equation)
        except SeisbenchError:
            raise
        except Exception as error:
            message = f"the plug-in {plan.case.problem} fails to lower: {error!r}"
            raise InputError(message) from error
    hashed = {name: getattr(plan.case, name) for name in keys_affecting(Affects.GRAPH)}
    hashed |= {"dtype": plan.case.real, "wets_a_solid": plan.setting.wets_a_solid}
    key = cache.key_of(hashed, what, generator_version())
    entry = cache.get("source", key)
    if entry is None:
        import_devito()
        payload = pickle.dumps(build(_equation_from(hashed)))
        entry = cache.put("source", key, payload, f"{title(plan)}: {what}")
    # The cache is this user's alone, and libraries are loaded from it too.
    built: T = pickle.loads(entry.payload)
    return built


def title(plan: Plan) -> str:
    case, spacing = plan.case, "x".join(f"{step:.10g}" for step in plan.setting.spacing)
    return (
        f"{case.problem} {case.operator} {plan.setting.ndim}-D order {case.space_order} "
        f"time order {case.time_order} {spacing} m {case.dtype}"
    )


@once
def generator_version() -> str:
    """A digest of all the code that has a say in a kernel."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    digest.update(metadata.version("devito").encode())
    for path in sorted(path for folder in _GENERATORS for path in (package / folder).rglob("*")):
        if path.suffix in (".py", ".c", ".h"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _equation_from(hashed: dict[str, Any]) -> WaveEquation:
    """The equation with only the settings that are in the cache's key, so that no entry is stale.

    Its sizes are 0, and its step and frequency are NaN, so that any use of them would show.
    """
    setting = Setting(
        shape=(0,) * len(hashed["spacing"]),
        f0=math.nan,
        dt=math.nan,
        **{name: hashed[name] for name in Setting.__annotations__.keys() & hashed.keys()},
    )
    return find_equation(hashed["problem"])(setting)
