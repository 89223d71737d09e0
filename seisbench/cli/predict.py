"""seisbench predict: estimate a case's time on more nodes, from one."""

import os
import shlex
import sys
from typing import TYPE_CHECKING, Any, NoReturn

import click
import cloup

from seisbench.case import KEYS, Case
from seisbench.cli import options
from seisbench.cli.survey import run_or_survey
from seisbench.errors import CannotRunError, InputError
from seisbench.machine.launch_env import launcher_size
from seisbench.text import counted

if TYPE_CHECKING:
    from seisbench.machine.world import World

_MOST_NODES = 2**20
_MOST_RANKS_A_NODE = 1024
_RELAUNCHED = "SEISBENCH_PREDICT_LAUNCHED"
_OF_A_TIMED_RUN = {"certify", "save_traces", "save_fields", "warmup"}


def _node_counts(_context: click.Context, _flag: click.Parameter, text: str) -> list[int]:
    words = text.replace(",", " ").split()
    counts = [int(word) if word.isdecimal() and len(word) < 9 else 0 for word in words]
    if not counts or min(counts) < 1 or max(counts) > _MOST_NODES:
        raise click.BadParameter(
            f"give counts from 1 to {_MOST_NODES}, such as 1,2,4, not {text!r:.40}"
        )
    return counts


@options.case_command(
    "seisbench predict -P tti -so 8 -d 1024 1024 1024 --nodes 8,32,128 "
    "--ranks-per-node 8 --latency 2 --bandwidth 25"
)
@cloup.option_group(
    "Cluster",
    click.option(
        "--nodes",
        default="1,2,4,8",
        callback=_node_counts,
        metavar="N,N,...",
        help="The node counts. Default: 1,2,4,8.",
    ),
    click.option(
        "--ranks-per-node",
        type=click.IntRange(1, _MOST_RANKS_A_NODE),
        metavar="N",
        help="Default: as many as this job has on a node. Without a launcher, predict starts them.",
    ),
    click.option(
        "--latency",
        type=options.FiniteRange(0, 1e9),
        metavar="MICROSECONDS",
        help="Between nodes, one way. Default: as seisbench roofline measured it.",
    ),
    click.option(
        "--bandwidth",
        type=options.FiniteRange(min=1e-9),
        metavar="GB/S",
        help="Of a node's link, each way. Default: as seisbench roofline measured it.",
    ),
)
@options.case_options(only={*KEYS} - _OF_A_TIMED_RUN, unused=["variant"])
@options.in_and_out_options(options.details_option("Also print each node count as it is timed."))
def command(
    world: "World",
    /,
    nodes: list[int],
    ranks_per_node: int | None,
    latency: float | None,
    bandwidth: float | None,
    **parameters: Any,
) -> int:
    """Estimate a case's time on more nodes like this one.

    For each node count, one node's ranks take some steps on their real subdomains. Their messages
    to the other nodes are priced by the network's latency and bandwidth.

    With a survey's flags, each group of this node runs --repeats real shots, from which the
    whole survey's time, node-hours and cost follow.
    """
    from seisbench.cli.running import progress
    from seisbench.report import predictions
    from seisbench.report.console import make_console, print_lines
    from seisbench.results.store import open_output
    from seisbench.studies.predict import Cluster, check_predictable, predict
    from seisbench.studies.predict_survey import predict_survey
    from seisbench.studies.survey.journal import beside

    as_json = parameters["as_json"]
    case = world.from_root(lambda: run_or_survey(parameters))
    check_predictable(case, nodes)
    output = world.from_root(lambda: open_output(parameters["output"]))
    if ranks_per_node:
        _have_ranks(ranks_per_node, case, world)
    with progress(world, parameters["details"]) as announce:
        cluster = Cluster(nodes, latency, bandwidth)
        if case.task:
            found = predict_survey(case, cluster, world, announce, beside(parameters["output"]))
        else:
            found = predict(case, cluster, world, announce)
    found = found.model_copy(update={"command": shlex.join(["seisbench", *sys.argv[1:]])})

    def finish() -> None:
        predictions.print_prediction(found, make_console(stderr=as_json))
        if as_json:
            click.echo(predictions.as_json(found))
        output.add_all([], predictions=[found])
        print_lines([f"the prediction is in {output.path}"], make_console(stderr=True))

    world.from_root(finish)
    return 0


def _have_ranks(wanted: int, case: Case, world: "World") -> None:
    """Make sure that a node's ranks all run at once, since they share its memory bandwidth."""
    started = world.broadcast(world.node.size)
    if started == wanted:
        return
    if world.size == 1 and launcher_size(os.environ) is None and _RELAUNCHED not in os.environ:
        _relaunch(wanted, case.threads)
    raise InputError(
        f"--ranks-per-node is {wanted}, but the launcher put {counted(started, 'rank')} on a node",
        f"start {wanted} on one node, or drop the flag",
    )


def _relaunch(ranks: int, threads: int | None) -> NoReturn:
    from seisbench.planning.memory import check_processes_fit, free_bytes
    from seisbench.studies.campaign.launchers import SEISBENCH, find_launcher, launch_environment

    check_processes_fit(ranks, free_bytes())
    words = find_launcher().command([*SEISBENCH, *sys.argv[1:]], ranks, threads, nodes=1)
    try:
        os.execve(words[0], words, launch_environment() | {_RELAUNCHED: "1"})
    except OSError as error:
        raise CannotRunError(
            f"{words[0]} did not start ({error.strerror})", f"launch predict on {ranks} ranks"
        ) from None
