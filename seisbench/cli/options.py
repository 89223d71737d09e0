"""The flags of a case, made from the definitions in `seisbench.case`, and their completion."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING
from pathlib import Path
from typing import Any, TypeVar

import click
import cloup
from click.shell_completion import CompletionItem

from seisbench.case import (
    DEFAULTS,
    KEYS,
    LAYER_KEYS,
    SHOT_KEYS,
    SURVEY_KEYS,
    Affects,
    Case,
    flag,
    keys_affecting,
    values,
)
from seisbench.machine import ctrl_c

Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]
F = TypeVar("F", bound=Callable[..., Any])

_OF_A_SPREAD = (
    *("shot_spacing", "node_spacing", "cables", "cable_spacing", "cable_length", "near_offset"),
    *("source_depth", "receiver_depth"),
)
_OF_THE_GEOMETRY = ("geometry", "spread", "max_offset", *_OF_A_SPREAD, "map_origin", "map_azimuth")
# Each key of a case needs a place here, or it gets no flag.
_SUBJECTS = {
    "Problem": ("problem", "operator", "variant", "scheme", "space_order", "time_order", "dtype"),
    "Dispersion": ("weights", "fit_wavelength", "time_correction"),
    "Survey": tuple(key for key in SURVEY_KEYS if key not in _OF_THE_GEOMETRY),
    "Geometry of a survey": _OF_THE_GEOMETRY,
    "Model and grid": ("model", "field", "shape", "spacing", "model_spacing", "model_shape"),
    "Boundaries": (*LAYER_KEYS, "boundary", "free_surface"),
    "Shot": ("tn", "steps", "dt", "sample_interval", "f0", "wavelet"),
    "Source and receivers": (
        "source",
        "source_type",
        "moment",
        "source_array",
        "receivers",
        "record",
    ),
    "Gradient": ("memory", "snapshots", "scratch", "snapshot_every", "compress"),
    "Machine": ("device", "backend", "compiler", "cflags", "threads", "mpi_mode", "topology"),
    "Tuning": ("autotune", "block_shape", "schedule", "opt", "padding", "edit"),
    "Outside program": ("program", "program_error"),
    "Record": ("repeats", "warmup", "certify", "save_traces", "save_fields", "arch", "tag"),
}

_SPACED_FLAGS = {
    spelling for name, key in KEYS.items() if key.spaced for spelling in (key.short, flag(name))
}

# A flag also beats the keys of a config file that would otherwise defeat it.
_OVERRULES: dict[str, Sequence[str]] = {
    "source_type": ["moment"],
    "moment": ["source_type"],
    "tn": ["steps"],
    "model_spacing": ["shape"],
    "model": ["field"],
    "field": ["model"],
    **dict.fromkeys(("nbl", "boundary", "free_surface", "scheme"), LAYER_KEYS[1:]),
    "autotune": ["block_shape"],
    "geometry": [*_OF_A_SPREAD, "receivers"],
    "observed": [*_OF_A_SPREAD],
}


def _completing(names: Callable[[], Iterable[str]], suffix: str | None = None) -> Completer:
    """With a `suffix`, such files are offered beside the names, and any path where nothing fits."""

    def complete(_context: click.Context, _of: click.Parameter, start: str) -> list[CompletionItem]:
        files = sorted(path.name for path in Path().glob(f"*{suffix}")) if suffix else []
        found = [CompletionItem(name) for name in (*names(), *files) if name.startswith(start)]
        return found if found or suffix is None else [CompletionItem(start, type="file")]

    return complete


def _problems() -> list[str]:
    from importlib.metadata import entry_points

    from seisbench.physics.registry import BUILT_IN, ENTRY_POINT_GROUP

    return [*BUILT_IN, *sorted(entry_points(group=ENTRY_POINT_GROUP).names)]


def _backends() -> list[str]:
    from seisbench.planning.offers import all_offers

    return [name for offer in all_offers() for name in offer.names]


def _campaigns() -> list[str]:
    from seisbench.studies.campaign.shipped import shipped_campaigns

    return list(shipped_campaigns())


complete_campaign = _completing(_campaigns, ".yaml")
_complete_path = _completing(list, "")


def completer_of(name: str) -> Completer:
    """For the flag of a case's key. Heavy modules are imported only when the shell asks."""
    if name == "problem":
        return _completing(_problems, ".py")
    if name == "backend":
        return _completing(_backends)
    if any(word in (KEYS[name].metavar or "") for word in ("FILE", "PATH", "DIR")):
        return _complete_path
    return _completing(lambda: KEYS[name].choices)


class CaseCommand(cloup.Command):
    """A command that runs on all the ranks of a job. Their `World` is its context's object."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A per-axis flag takes several words, which click cannot do."""
        try:
            return super().parse_args(ctx, with_axes_joined(args))
        except click.NoSuchOption as error:
            if error.option_name not in map(flag, SURVEY_KEYS):
                raise
            message = f"{error.option_name} is for a survey; use seisbench survey"
            raise click.UsageError(message) from error

    def invoke(self, ctx: click.Context) -> Any:
        from seisbench.machine.world import current_world

        ctx.obj = world = current_world()
        with world.ending_together():
            # Had a rank stopped before it met the others, they would wait for it for ever.
            ctrl_c.let_through()
            return super().invoke(ctx)


def case_command(example: str) -> Callable[[Callable[..., int]], click.Command]:
    """The function's first argument is the `World`."""
    as_command = click.command(cls=CaseCommand, epilog=f"Example: {example}")
    return lambda function: as_command(click.pass_obj(function))


def with_axes_joined(args: list[str]) -> list[str]:
    joined: list[str] = []
    for word in args:
        if len(joined) > 1 and joined[-2] in _SPACED_FLAGS and _is_number(word):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def case_options(
    repeatable: Collection[str] = (),
    only: Collection[str] = SHOT_KEYS,
    unused: Collection[str] = (),
) -> Callable[[F], F]:
    """Give a command one flag a key. A flag that was not typed arrives as None or ().

    Those of `unused` are not offered. They still parse, as campaigns and stored commands have them.
    """

    def decorate(function: F) -> F:
        for subject, names in reversed(_SUBJECTS.items()):
            options = [_option(n, n in repeatable, n in unused) for n in names if n in only]
            if options:
                function = cloup.option_group(subject, *options)(function)
        return function

    return decorate


device_options = case_options(only=("compiler", "cflags", "device", "backend", "threads"))


def device_case(parameters: Mapping[str, Any]) -> Case:
    """From the flags of `device_options`. A device ignores the problem."""
    return Case(problem="acoustic", **typed_flags(parameters))


def typed_flags(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The case keys among a command's parameters that the user really typed."""
    return {
        name: value
        for name, value in parameters.items()
        if name in KEYS and value is not None and value != ()
    }


def expand_cases(
    parameters: Mapping[str, Any], repeatable: Collection[str], base: Mapping[str, Any] = {}
) -> list[Case]:
    """One case for each combination of the repeated flags; the last key varies fastest."""
    typed = typed_flags(parameters)
    axes = {name: typed.pop(name) for name in repeatable if name in typed}
    cases = [
        Case.from_mapping({**base, **typed, **dict(zip(axes, combination, strict=True))})
        for combination in itertools.product(*axes.values())
    ]
    return [_keeping_time_tile(case, base) for case in cases]


def _keeping_time_tile(case: Case, base: Mapping[str, Any]) -> Case:
    """`--schedule` replaces a file's, but keeps its time tile, which its blocks would turn off."""
    stored, given = dict(base.get("schedule") or {}), dict(case.schedule or {})
    tile = {key: stored[key] for key in ("time_tile", "fuse") if key in stored}
    if stored.get("fuse") == 1 and case.block_shape and not given.keys() & {"time_tile", "fuse"}:
        return case.replace(schedule=tile | given)
    return case


output_option = click.option(
    "-o",
    "--output",
    type=click.Path(),
    default="results",
    show_default=True,
    help="A folder, which gets one new file, or a .h5 file to add to.",
)


def _needs_dry_run(context: click.Context, _flag: click.Parameter, file: str | None) -> str | None:
    if file and not context.params.get("dry_run") and not context.resilient_parsing:
        raise click.UsageError("--picture is drawn by a dry run; add --dry-run")
    return file


DRY_RUN_OPTIONS = (
    click.option(
        "--dry-run",
        is_flag=True,
        is_eager=True,
        help="Print the case, its memory and time; run nothing.",
    ),
    click.option(
        "--picture",
        metavar="FILE",
        callback=_needs_dry_run,
        shell_complete=_complete_path,
        help="With --dry-run, draw the model, sources and receivers in a .png, .pdf or .svg.",
    ),
)


class FiniteRange(click.FloatRange):
    """Refuses infinity and NaN, which click's range lets through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return values.number(super().convert(value, param, ctx))
        except ValueError as error:
            self.fail(str(error), param, ctx)


def json_option(text: str) -> Callable[[F], F]:
    return click.option("--json", "as_json", is_flag=True, help=text)


def details_option(
    text: str = "Also print each phase as it starts, and all that was measured.",
) -> Callable[[F], F]:
    return click.option("--details", is_flag=True, help=text)


CONFIG_OPTIONS = (
    click.option(
        "--config",
        metavar="FILE",
        shell_complete=_complete_path,
        help="Take the case from YAML, or replay it from FILE.h5 or FILE.h5:ID. Flags win.",
    ),
    click.option(
        "--allow-plugins",
        is_flag=True,
        help="Let --config name plug-ins, compilers and flags that can run code.",
    ),
)


def in_and_out_options(*own: Callable[[Any], Any]) -> Callable[[F], F]:
    """Where a case comes from and its results go, with a command's own flags of that kind."""
    return cloup.option_group(
        "Input and output",
        *CONFIG_OPTIONS,
        output_option,
        json_option("Print the results as one JSON array, and all else on stderr."),
        *own,
    )


def cases_from(parameters: Mapping[str, Any], repeatable: Collection[str] = ()) -> list[Case]:
    """From the flags of `case_options` and `in_and_out_options`."""
    return expand_cases(parameters, repeatable, config_keys(parameters))


def config_keys(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The case keys that `--config` gives."""
    if not parameters["config"]:
        return {}
    from seisbench.studies.campaign.case_file import read_case

    base = read_case(parameters["config"], parameters["allow_plugins"])
    typed = typed_flags(parameters)
    if "model_spacing" in typed and "shape" in base and "model_spacing" not in base:
        base["model_shape"] = base["shape"]  # It described the model.
    overruled = {key for flag_, keys in _OVERRULES.items() if flag_ in typed for key in keys}
    spread = base.get("spread")
    if spread in ("streamer", "nodes") and typed.get("spread", spread) != spread:
        overruled |= {*_OF_A_SPREAD, "receivers"}  # a streamer's depth is not a node's
    is_physical = typed.get("scheme", base.get("scheme")) == "physical"
    if is_physical and "wavelet" in typed and "wavelet" not in base:
        overruled.add("f0")  # it was the Ricker's
    if typed.get("weights", "fitted") != "fitted":
        overruled.add("fit_wavelength")
    restated = typed.keys() & set(keys_affecting(Affects.GRAPH))
    has_other_stages = any(
        typed[name] not in (base.get(name), (base.get(name),)) for name in restated
    )
    if has_other_stages and len(base.get("block_shape", ())) > 1:
        overruled.add("block_shape")
    return {key: value for key, value in base.items() if key not in overruled}


def _option(name: str, repeatable: bool, hidden: bool) -> Callable[[F], F]:
    key, default = KEYS[name], DEFAULTS[name]
    if key.read in (values.switch, values.on_or_none):
        spelling = f"{flag(name)}/{flag('no_' + name)}"
        text = f"{key.help} Default: {'on' if default else 'off'}."
        return click.option(spelling, name, default=None, help=text, hidden=hidden)
    text = key.help
    if default not in (None, MISSING):
        text += f" Default: {default:g}." if isinstance(default, float) else f" Default: {default}."
    if repeatable:
        text += " Repeatable."
    return click.option(
        *filter(None, (key.short, flag(name), name)),
        multiple=repeatable or key.gathers,
        metavar=key.metavar or f"[{'|'.join(key.choices)}]",
        help=text,
        shell_complete=completer_of(name),
        hidden=hidden,
    )


def _is_number(word: str) -> bool:
    try:
        float(word.rstrip(","))
    except ValueError:
        return False
    return True
