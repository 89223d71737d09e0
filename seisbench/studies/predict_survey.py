"""A survey's time and cost on more nodes, from shots that are timed on those at hand."""

import dataclasses
import math
import os
import statistics
from pathlib import Path

from seisbench.case import Case
from seisbench.errors import InputError, SeisbenchError
from seisbench.machine.world import World
from seisbench.planning.environment import with_environment
from seisbench.planning.simulation import Simulation
from seisbench.planning.survey import define_survey
from seisbench.planning.windows import in_windows
from seisbench.record import Predicted, PredictedSurvey, Prediction
from seisbench.report.progress import Announce
from seisbench.studies.predict import Cluster, count_ranks_a_node, one_node_of, predict
from seisbench.studies.survey.sample import run_sample
from seisbench.text import counted

_HOUR_S = 3600.0


def predict_survey(
    case: Case, cluster: Cluster, job: World, announce: Announce, folder: Path
) -> Prediction:
    """Collective. The timed shots have their journal in `folder` for as long as they run."""
    ranks_a_node, ranks_a_shot = count_ranks_a_node(job), case.ranks_per_shot or 1
    if job.size % ranks_a_shot and ranks_a_shot % ranks_a_node:
        raise InputError(
            f"--ranks-per-shot {ranks_a_shot} does not fit {counted(ranks_a_node, 'rank')} a node",
            "make one a multiple of the other, with --ranks-per-node",
        )
    if max(cluster.nodes) * ranks_a_node < ranks_a_shot:
        raise InputError(
            f"a shot needs {ranks_a_shot:,} ranks, which is more than any of --nodes have",
            "raise --nodes or --ranks-per-node",
        )
    asked = job.from_root(lambda: with_environment(case.replace(repeats=1), os.environ))
    whole = job.from_root(lambda: define_survey(asked))
    if job.size % ranks_a_shot:
        spanned = dataclasses.replace(cluster, nodes=[ranks_a_shot // ranks_a_node])
        found = predict(asked, spanned, job, announce)
        (shot,) = found.points
        seconds, timed, watts = (shot.time_s or 0) * len(whole.firings), 0, case.watts
    else:
        timed = min(whole.shots, case.repeats * job.size // ranks_a_shot)
        found, seconds, watts = _time_shots(asked, whole, timed, job, announce, folder)
    # A count of --shots is only a sample of its geometry, but a file lists the survey itself.
    shots = whole.shots if isinstance(case.shots, str) else len(whole.whole_geometry)
    survey = PredictedSurvey(shots=case.total_shots or shots, timed_shots=timed, shot_s=seconds)
    points = [_point(whole, survey, n, ranks_a_node, watts) for n in sorted(set(cluster.nodes))]
    stored = found.case | {"repeats": case.repeats}
    return found.model_copy(update={"case": stored, "survey": survey, "points": points})


def _time_shots(
    case: Case, whole: Simulation, count: int, job: World, announce: Announce, folder: Path
) -> tuple[Prediction, float, float | None]:
    """Runs a fair sample as a survey. Gives a shot's seconds, and the watts of a node if known."""
    record = run_sample(case, whole, count, job, announce, folder)
    if record.status != "ok" or not record.survey:
        raise SeisbenchError(f"the timed shots are {record.status}: {record.reason}")
    found = Prediction(
        case=record.case,
        machine=one_node_of(record.machine, job.node.size),
        inputs=record.inputs,
        network=None,
        origins={"subdomain": "measured"},
        points=[],
        # The sample's own wait for its last shot is no part of the prediction.
        warnings=[each for each in record.warnings if not each.startswith("groups waited")],
    )
    kwh, node_hours = record.survey.kwh_per_shot, record.survey.node_hours_per_shot
    watts = kwh and 1e3 * kwh / node_hours
    return job.broadcast(found), statistics.mean(record.survey.shots_s), watts


def _point(
    whole: Simulation, survey: PredictedSurvey, nodes: int, ranks_a_node: int, watts: float | None
) -> Predicted:
    """Shots go in rounds, and the nodes that have none in the last round are paid for too."""
    ranks, ranks_a_shot = nodes * ranks_a_node, whole.case.ranks_per_shot or 1
    if not (groups := ranks // ranks_a_shot):
        return Predicted(nodes=nodes, ranks=ranks, reason=f"a shot needs {ranks_a_shot:,} ranks")
    rounds = math.ceil(survey.shots / groups)
    time_s = rounds * survey.shot_s
    updates = survey.shots * len(whole.firings) * whole.steps * in_windows(whole).points
    node_hours, price = nodes * time_s / _HOUR_S, whole.case.price
    return Predicted(
        nodes=nodes,
        ranks=ranks,
        groups=groups,
        time_s=time_s,
        gpts_per_s=updates / time_s / 1e9,
        efficiency=survey.shots * ranks_a_shot / (rounds * ranks),
        node_hours=node_hours,
        kwh=watts and node_hours * watts / 1e3,
        cost=price and node_hours * price,
    )
