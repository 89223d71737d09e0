"""One trial of a program, from seisbench's own answer to the record."""

import gc
import math
import os
import statistics
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from seisbench.case import DEFAULT_ERROR
from seisbench.gathers.stored import gathers_checksum
from seisbench.machine import cache
from seisbench.machine.world import Groups, World
from seisbench.measure.baton import wait_for_turn
from seisbench.measure.prepare import Prepared
from seisbench.record import Metrics, Program, Record, command_for, new_id, spread
from seisbench.report.progress import Announce, silent
from seisbench.results.layout import Field
from seisbench.runtime.buffers import sum_of_squares
from seisbench.runtime.phases import Phases
from seisbench.runtime.team import Team
from seisbench.studies.outside import inputs
from seisbench.studies.outside.clock import Handover, time_repeat, time_survey
from seisbench.studies.outside.expected import Expected, fault_of, own_answer
from seisbench.studies.outside.outputs import Arrays
from seisbench.studies.outside.process import check_command, started
from seisbench.studies.survey import products
from seisbench.studies.survey.journal import Home, Journal, Launch, own_folder
from seisbench.studies.survey.recording import (
    survey_advice,
    survey_figures,
    survey_metrics,
    trace_squares,
)
from seisbench.studies.survey.run import Surveyed

SETUP, CHECKING = "program setup", "checking the program"


@contextmanager
def open_trial(prepared: Prepared, job: World, home: Home) -> Iterator["Trial"]:
    """Store its result inside the block, as its files go when that ends. Collective."""
    assert prepared.plan.case.program
    with job.agreeing():
        check_command(prepared.plan.case.program)
    key = cache.key_of(prepared.asked.to_mapping())[:16]
    passing = Home(home.folder, resumes=False, outlives_errors=False, results=home.results)
    with own_folder(passing, key, job) as folder:
        yield Trial(prepared, job, Journal(folder, prepared.plan), passing, key)


class Trial:
    """Every method is collective over the job."""

    def __init__(
        self, prepared: Prepared, job: World, journal: Journal, home: Home, key: str
    ) -> None:
        self._prepared, self._plan, self._job = prepared, prepared.plan, job
        self._journal, self._home, self._key = journal, home, key
        self._announce, self._phases = silent, Phases()
        self._team, self._waiting = Team(job, prepared.placement), journal.folder / "waiting"
        # A program may bring its own launcher, and so use any node of the job.
        granted = job.broadcast(int(os.environ.get("SLURM_JOB_NUM_NODES", 1)))
        self._nodes, self._began = max(job.nodes, granted), time.perf_counter()

    def run(self, announce: Announce) -> Surveyed:
        self._announce = announce
        wait_for_turn()
        announce(CHECKING)
        with self._phases(CHECKING):
            expected = self._write_inputs()
            gc.collect()  # the program needs the memory of our own arrays
        with self._job.in_groups_of(self._plan.ranks) as groups, self._started(groups) as handover:
            if self._plan.case.task:
                return self._survey(expected, handover, groups)
            return self._repeats(expected, handover)

    def _write_inputs(self) -> Expected:
        plan, folder = self._plan, self._journal.folder
        shots = range(plan.shots) if plan.case.task else [0] * plan.case.repeats
        needs = [(folder, inputs.input_bytes(plan, shots))]
        if plan.case.task:
            needs.append((folder, products.journal_bytes(plan, shots)))
        if self._home.results:
            needs.append((self._home.results, products.results_bytes(plan)))
        self._job.from_root(lambda: products.check_room(needs, "timing this program"))
        with own_answer(self._prepared, self._job, folder) as (expected, data):
            inputs.write_shots(plan, shots, data, self._waiting, self._job)
        return expected

    @contextmanager
    def _started(self, groups: Groups) -> Iterator[Handover | None]:
        """A group's first rank starts it, on the CPUs that the group has on that node."""
        command, job = self._plan.case.program, self._job
        shares = groups.own.node.allgather(self._prepared.placement)
        cpus = {cpu for each in shares for cpu in each.rank_cpus}
        assert command
        with ExitStack() as stack:
            parent = stack.enter_context(own_folder(self._home, f"job-{self._key}", job))
            folder, handover = parent / f"group-{groups.number + 1}", None
            self._announce(SETUP)
            with self._phases(SETUP), job.agreeing():
                if groups.own.is_root:
                    inputs.write_job(self._plan, folder)
                    threads = sum(each.threads for each in shares)
                    program = stack.enter_context(started(command, folder, cpus, threads))
                    program.wait_for("ready")
                    handover = Handover(program, self._waiting, folder)
            yield handover
            if handover:
                handover.program.finish()
            job.sleeping_barrier()

    def _repeats(self, expected: Expected, handover: Handover | None) -> Surveyed:
        """Each repeat's answer is checked, and the worst counts."""
        plan, samples_s, errors = self._plan, list[float](), dict[str, float]()
        gather: dict[str, Field] = {}

        def repeat() -> tuple[float, dict[str, float], dict[str, float]]:
            assert handover
            seconds, traces = time_repeat(plan, handover, len(samples_s))
            gather.update(traces)
            with self._phases(CHECKING):
                return seconds, expected.errors(traces, {}), _norms(traces)

        for number in range(plan.case.repeats):
            wait_for_turn()
            self._announce(f"repeat {number + 1} of {plan.case.repeats}")
            seconds, own, norms = self._job.from_root(repeat)
            samples_s.append(seconds)
            errors = {name: max(error, errors.get(name, 0)) for name, error in own.items()}
        wait_for_turn()
        time_s = statistics.median(samples_s)
        rate = plan.points * plan.steps / time_s / 1e9
        metrics = Metrics(
            steps=plan.steps,
            dt_ms=plan.dt,
            points=plan.points,
            time_s=time_s,
            spread=spread(samples_s),
            gpts_per_s=rate,
            total_s=time_s,
            total_gpts_per_s=rate,
        )
        record = self._record(expected, errors, norms, metrics, [], samples_s=samples_s)
        return Surveyed(record, gather if plan.case.save_traces else {}, {})

    def _survey(self, expected: Expected, handover: Handover | None, groups: Groups) -> Surveyed:
        plan, job, journal = self._plan, self._job, self._journal
        launch = Launch(
            id=job.broadcast(new_id()), groups=plan.groups, nodes=self._nodes, hardware=""
        )
        firsts = Groups(job, World(), groups.number, groups.count)
        tallies, ending, fields, norms = time_survey(
            plan, handover, firsts, self._team, journal, launch, self._announce
        )
        gathers: dict[str, Field] = {}
        with self._phases(CHECKING):
            if plan.case.task == "model":
                norms = {kind: math.sqrt(s) for kind, s in trace_squares(tallies).items()}
                gathers = products.all_gathers(plan, journal)
            checksum = job.from_root(lambda: gathers_checksum(gathers) if gathers else None)
            errors = job.from_root(lambda: expected.errors(gathers, fields))
        # A program gives no misfit, and seisbench's own must not pass for it.
        survey = survey_figures(plan, tallies, ending).model_copy(
            update={"misfit": None, "gathers_sha256": checksum}
        )
        metrics, advice = survey_metrics(plan, survey, None), survey_advice(survey, tallies, launch)
        record = self._record(
            expected, errors, norms, metrics, [*advice], samples_s=[survey.wall_s], survey=survey
        )
        return Surveyed(record, gathers, fields)

    def _record(
        self,
        expected: Expected,
        errors: Mapping[str, float],
        norms: Mapping[str, float],
        metrics: Metrics,
        advice: list[str],
        **more: Any,
    ) -> Record:
        case, own = self._plan.case, expected.record
        allowed = case.program_error or DEFAULT_ERROR
        reason = fault_of(errors, norms, allowed)
        of_our_kernels = dict.fromkeys(("compiler", "compiler_flags", "gpu"))
        machine = {"backend": "outside", "nodes": self._nodes, **of_our_kernels}
        record = Record(
            status="invalid" if reason else "ok",
            reason=reason,
            warnings=[*self._plan.warnings, *self._team.warnings, *advice],
            checked=["answer against seisbench's own"],
            command=command_for(self._prepared.asked, self._job.size),
            case=case.to_mapping(),
            metrics=metrics.model_copy(update={"wall_s": time.perf_counter() - self._began}),
            norms=_finite(norms),
            machine=own.machine.model_copy(update=machine),
            phases_s=dict(self._phases.seconds),
            inputs=own.inputs,
            program=Program(errors=_finite(errors), allowed=allowed),
            **more,
        )
        return self._job.broadcast(record)


def _norms(gather: Arrays) -> dict[str, float]:
    return {kind: math.sqrt(sum_of_squares(traces)) for kind, traces in gather.items()}


def _finite(figures: Mapping[str, float]) -> dict[str, float | None]:
    return {name: each if math.isfinite(each) else None for name, each in figures.items()}
