"""`seisbench compare`"""

from typing import TYPE_CHECKING, Any

import click

from seisbench import values
from seisbench.cli.filter_options import filter_options, selection
from seisbench.errors import EXIT_CANNOT_RUN, EXIT_WRONG_ANSWER, InputError
from seisbench.results.ratio import CONFIDENCE, MIN_EFFECT

if TYPE_CHECKING:
    from seisbench.results.compare import Comparison


EXIT_REGRESSION = EXIT_WRONG_ANSWER


def _finite(_context: click.Context, _parameter: click.Parameter, value: float | None) -> Any:
    try:
        return None if value is None else values.number(value)  # NaN passes any range
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command("compare", epilog="Example: seisbench compare last-week results --fail-below 0.95")
@click.argument("paths", metavar="BASE NEW", nargs=-1, required=True, type=click.Path())
@click.option(
    "--by",
    metavar="KEY",
    help="Compare the values of this key, such as variant, within all the paths given.",
)
@click.option(
    "--ignore",
    multiple=True,
    metavar="KEY",
    help="Match cases though this key differs. Repeatable.",
)
@click.option(
    "--fail-below",
    type=click.FloatRange(0, min_open=True),
    callback=_finite,
    metavar="RATIO",
    help="Exit 1 if a whole interval is below this, or an answer in NEW is wrong.",
)
@click.option(
    "--min-effect",
    type=click.FloatRange(0, 1),
    callback=_finite,
    default=MIN_EFFECT,
    show_default=True,
    metavar="SHARE",
    help="What a difference must exceed where each side has one launch.",
)
@click.option(
    "--confidence",
    type=click.FloatRange(0.5, 1, max_open=True),
    callback=_finite,
    default=CONFIDENCE,
    show_default=True,
    metavar="LEVEL",
    help="Of each interval.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as JSON.")
@filter_options
def command(
    paths: tuple[str, ...],
    by: str | None,
    ignore: tuple[str, ...],
    fail_below: float | None,
    min_effect: float,
    confidence: float,
    as_json: bool,
    **filters: Any,
) -> int:
    """Judge each case of NEW against BASE: faster, slower, or not distinguishable."""
    from seisbench.results.compare import Rule, compare, compare_by
    from seisbench.results.compare_table import comparison_json, print_comparison
    from seisbench.results.console import make_console
    from seisbench.results.keys import key_name
    from seisbench.results.store import load

    if by is None and len(paths) != 2:
        raise InputError("give two paths, BASE and NEW, or compare within one set with --by KEY")
    rule, wanted = Rule(confidence, min_effect), selection(filters)
    ignored = [key_name(key) for key in ignore]
    if by is None:
        base, new = (wanted.of(load(path)) for path in paths)
        for side, records in (("BASE", base), ("NEW", new)):
            if not records:
                raise InputError(f"{side} has no runs to compare; check its path and the filters")
        comparison = compare(base, new, rule, ignored)
    else:
        comparison = compare_by(wanted.of(load(*paths)), key_name(by), rule, ignored)
    if as_json:
        click.echo(comparison_json(comparison, rule))
    else:
        print_comparison(comparison, rule, make_console())
    return 0 if fail_below is None else _gate(comparison, fail_below)


def _gate(comparison: "Comparison", least: float) -> int:
    """A gate must not pass because a case gave no speed to judge."""
    slower = sum(pair.has_speedup and pair.ratio.high < least for pair in comparison.pairs)
    statuses = {record.status for record in comparison.uncounted_new}
    if slower:
        why, status = (
            f"regression: {slower} of {len(comparison.pairs)} below {least:g}",
            EXIT_REGRESSION,
        )
    elif "invalid" in statuses:
        why, status = "wrong answer: a new run is invalid", EXIT_WRONG_ANSWER
    elif not all(pair.has_speedup for pair in comparison.pairs):
        why, status = "wrong answer: the variants disagree", EXIT_WRONG_ANSWER
    elif "failed" in statuses:
        why, status = "incomplete: a new run failed", EXIT_CANNOT_RUN
    elif not comparison.pairs:
        raise InputError("no case matched, so --fail-below judged nothing; see --ignore")
    else:
        return 0
    click.echo(why, err=True)
    return status
