"""seisbench compare: judge whether two sets of results differ."""

from typing import Any

import click
import cloup

from seisbench.analysis.ratio import CONFIDENCE, MIN_EFFECT
from seisbench.cli import reading
from seisbench.cli.options import FiniteRange
from seisbench.errors import InputError


@cloup.command(epilog="Example: seisbench compare last-week results --fail-below 0.95")
@click.argument("paths", metavar="BASE NEW", nargs=-1, required=True, type=click.Path())
@cloup.option_group(
    "Comparison",
    click.option(
        "--by",
        metavar="KEY",
        help="Compare the values of this key, such as variant, devito or a tag, in all the paths.",
    ),
    reading.keys_option("--ignore", "Match cases though this key differs."),
    reading.fail_below_option(
        "Fail if a whole interval is below this, an answer changed, or a case no longer runs."
    ),
    click.option(
        "--min-effect",
        type=FiniteRange(0, 1),
        default=MIN_EFFECT,
        show_default=True,
        metavar="SHARE",
        help="What a difference must exceed where each side has one launch.",
    ),
    click.option(
        "--confidence",
        type=FiniteRange(0.5, 1, max_open=True),
        default=CONFIDENCE,
        show_default=True,
        metavar="LEVEL",
        help="Of each interval.",
    ),
    reading.weight_option,
)
@reading.recursive_option
@reading.form_options("Print the comparison as JSON.")
@reading.filter_options
def command(
    paths: tuple[str, ...],
    by: str | None,
    ignore: tuple[str, ...],
    fail_below: float | None,
    min_effect: float,
    confidence: float,
    as_json: bool,
    as_markdown: bool,
    weights: tuple[str, ...],
    recursive: bool,
    **filters: Any,
) -> int:
    """Judge each case of NEW against BASE: faster, slower, or not distinguishable.

    It ends with one ratio over all the cases.
    """
    from seisbench.analysis.compare import Rule, compare_as_asked
    from seisbench.analysis.gates import comparison_failure, failure_without_a_gate
    from seisbench.analysis.overall import read_weights
    from seisbench.report.compare_table import comparison_blocks, comparison_json
    from seisbench.results.finding import deeper_hint, joined
    from seisbench.results.store import load

    if not by and len(paths) != 2:
        raise InputError("give two paths, BASE and NEW, or compare within one set with --by KEY")
    places = {"PATH": paths} if by else {"BASE": paths[:1], "NEW": paths[1:]}
    strict = bool(fail_below)
    sides = {
        name: load(where, recursive=recursive, strict=strict) for name, where in places.items()
    }
    stored = joined(sides)
    for name, side in sides.items():
        sides[name] = side and reading.filtered(side, filters, stored)
        if not sides[name]:
            remedy = deeper_hint(places[name], recursive) or "check its path and the filters"
            raise InputError(f"{name} has no runs to compare", remedy)
    rule = Rule(confidence, min_effect, read_weights(weights, sides["PATH" if by else "NEW"]))
    comparison = compare_as_asked([*sides.values()], by, ignore, rule, stored)
    if as_json:
        click.echo(comparison_json(comparison))
    else:
        reading.print_judged(comparison_blocks(comparison), as_markdown)
    if not fail_below:
        return reading.exit_status(failure_without_a_gate(comparison), as_markdown)
    return reading.exit_status(comparison_failure(comparison, fail_below), as_markdown)
