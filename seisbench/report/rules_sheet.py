"""The one page of rules that goes to vendors with a tender."""

from collections.abc import Iterator

from seisbench.analysis.tender.folder import MANIFEST
from seisbench.analysis.tender.terms import Terms
from seisbench.case import DEFAULTS
from seisbench.record import Division
from seisbench.report.console import Column, Lines, markdown
from seisbench.text import amount, counted, duration, value_text


def workload_columns(terms: Terms) -> list[Column]:
    each = terms.workloads
    first = [next(iter(workload.work.values())) for workload in each]
    return [
        Column("workload", [workload.name for workload in each]),
        Column("model", [value_text(workload.case.get("shape")) for workload in each]),
        Column(
            "order",
            [value_text(w.case.get("space_order", DEFAULTS["space_order"])) for w in each],
            True,
        ),
        Column("points a shot", [f"{work.points:,}" for work in first], True),
        Column("steps", [f"{work.steps:,}" for work in first], True),
        Column("shots run", [f"{workload.shots:,}" for workload in each], True),
        Column("in the mix", [_whole(workload.count) for workload in each], True),
        Column("precision", [" or ".join(workload.work) for workload in each]),
    ]


def rules_sheet(terms: Terms) -> str:
    rules = terms.rules
    title = markdown([Lines([f"Rules of the tender {terms.name}"])])
    divisions = (f"- **{name.title()}.** {_division(terms, name)}" for name in rules.divisions)
    parts = [
        f"# {title.strip()}",
        f"It was frozen by seisbench {terms.seisbench}. Its digest is what `sha256sum {MANIFEST}` "
        "prints. Change nothing in this folder.",
        "## Workloads",
        markdown([workload_columns(terms)]).strip(),
        "`tender.json` has every setting. Machines are ranked by what the whole mix would take: "
        "each workload's mean time on the clock, on whole nodes, scaled from the shots that run "
        "to those in the mix.",
        "## Divisions",
        "\n".join(divisions),
        f"The settings that you may change: {', '.join(rules.may_change) or 'none'}.",
        "## Rules",
        "\n".join(f"- {rule}" for rule in _common_rules(terms)),
        "## To submit",
        "```text\nseisbench tender run FOLDER -o yours.h5 --arch LABEL --price P --watts W\n"
        "seisbench tender check FOLDER yours.h5\n```",
        "Send that one file. P is for a node-hour, and W is what a whole node draws. "
        "The rest is in `docs/buying/tenders.md` of seisbench's manual.",
    ]
    return "\n\n".join(parts) + "\n"


def _share(share: float) -> str:
    return f"{100 * share:.4g}%"


def _whole(count: float) -> str:
    return f"{count:,.0f}" if count.is_integer() else amount(count)


def _division(terms: Terms, name: Division) -> str:
    if name == "base":
        return "seisbench's kernels, with one set of settings (`--set`) for all the workloads."
    if name == "peak":
        return (
            "Other settings for each workload (`--set WORKLOAD:KEY=VALUE`), and edited kernels "
            "(`--kernels`), whose text is submitted."
        )
    return (
        "Any method (`--division open`) or program (`--program`) whose answers are within "
        f"{_share(terms.rules.error)}."
    )


def _common_rules(terms: Terms) -> Iterator[str]:
    rules, least = terms.rules, terms.rules.least_time_s
    longer = f", and is timed for at least {least:g} s in all" if least else ""
    launches = counted(rules.launches, "launch")
    yield f"Every shot runs. Each workload has at least {launches}{longer}."
    limit = duration(rules.setup_limit_s)
    yield f"A launch's untimed compiling, tuning and set-up take at most {limit}."
    yield "seisbench's kernels must pass their certificate, and stay under the machine's own roofs."
    within = (
        f"within {_share(rules.rounding)} of those from plain loops in float64, or "
        f"{_share(rules.error)} with 16-bit storage or compression"
    )
    if terms.has_answers:
        yield f"In base and peak, gathers, images and gradients must be {within}."
    else:
        yield f"The tender holds no answers. Shots that are run again must be {within}."
    yield (
        "The buyer may run any shots again on the delivered machine. They must give the right "
        f"answers, in at most {_share(rules.rerun_margin)} more than the submitted time."
    )
