"""The fuller view of one run."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rich.console import Console

from seisbench.analysis.bottleneck import bottleneck
from seisbench.record import Certificate, Gradient, Precision, Program, Record, Snapshots, Survey
from seisbench.report.console import print_lines
from seisbench.report.tables import projection
from seisbench.results.keys import group_by, speed_of
from seisbench.text import (
    amount,
    counted,
    error_percent,
    figure,
    percent,
    printable,
    size,
    small,
    times,
    value_text,
)

Fact = tuple[str, list[str]]
"""A label, and the phrases beside it. Empty phrases are left out."""

_LABEL_WIDTH = 12
_TERMINAL_WIDTH = 100
_MOST_STAGES_NAMED = 4


def print_details(record: Record, console: Console) -> None:
    """What the table of runs leaves out. An invalid run's speed is left out here too."""
    _print_facts(_facts(record), console)


def print_transfers(record: Record, console: Console) -> None:
    _print_facts(_transfer_facts(record), console)


def print_tuning(record: Record, console: Console) -> None:
    _print_facts([("tuning", _tuning(record))], console)


def _print_facts(facts: Iterable[Fact], console: Console) -> None:
    lines = []
    for name, parts in facts:
        text = printable(", ".join(filter(None, parts)))
        rows = [text] if text else []
        if console.is_terminal and name != "command":  # a command must stay fit to paste
            width = max(console.width, _TERMINAL_WIDTH // 2) - _LABEL_WIDTH
            rows = textwrap.wrap(text, width, break_long_words=False)
        lines += [("" if n else name).ljust(_LABEL_WIDTH) + row for n, row in enumerate(rows)]
    print_lines(lines, console)


def _facts(record: Record) -> Iterator[Fact]:
    metrics, machine = record.metrics, record.machine
    yield "run", [record.id]
    yield "command", [record.command]
    yield "tags", [value_text(record.case.get("tag"))]
    yield "scheme", _scheme(record.case)
    if record.survey and record.status == "ok":
        yield from _survey_facts(record, record.survey)
    if metrics.steps is not None and metrics.points is not None:
        steps = counted(metrics.steps, "step") + _if(" of {} ms", figure(metrics.dt_ms, 4))
        yield "work", [steps, counted(metrics.points, "point")]
    if record.status == "ok":
        yield from _speed_facts(record)
    yield "phases", [*_seconds(record.phases_s), _if("whole call {} s", figure(metrics.wall_s))]
    yield "tuning", _tuning(record)
    peak, touched = size(metrics.peak_memory_bytes), size(metrics.working_set_bytes)
    yield "memory", [_if("{} at peak", peak), _if("{} touched a step", touched)]
    yield from _transfer_facts(record)
    norms = record.norms.items()
    yield "norms", [f"{name} {figure(norm, 7) or 'not finite'}" for name, norm in norms]
    yield "checked", record.checked
    if record.certificate:
        yield "certificate", _certificate(record.certificate)
    if record.precision:
        yield "error", _precision(record.precision)
    if record.program:
        yield "error", _program(record.program)
    if record.fitted_weights:
        yield "weights", [f"fitted for a peak wavelength of {record.case['fit_wavelength']:g} m"]
    for name, file in record.inputs.items():
        given = f"{name}={file.path or 'an array'}"
        yield "input", [given, file.read_as, f"sha256 {file.sha256[:12]}"]
    nodes = counted(machine.nodes, "node") if machine.nodes > 1 else ""
    yield "machine", [machine.cpu or "", nodes, _if("job {}", machine.job_id or "")]
    if calibration := record.calibration:
        rates = figure(calibration.gbytes_per_s), figure(calibration.gflops_per_s)
        lost = percent(calibration.load), percent(calibration.stolen)
        forms = "{} GB/s", "{} GFLOP/s", "other load {}", "stolen {}"
        yield "calibration", [*map(_if, forms, (*rates, *lost))]
    if gpu := machine.gpu:
        used = _if("{} used", size(gpu.memory_used_bytes))
        yield "gpu", [gpu.name or "", gpu.architecture or "", gpu.toolchain or "", used]
        for name, figures in gpu.kernels.items():
            yield "", [name, *(f"{n} {what.replace('_', ' ')}" for what, n in figures.items())]
    yield "compiler", [machine.compiler or "", _if("back end {}", machine.backend or "")]
    yield "versions", [f"{name} {version}" for name, version in machine.versions.items()]
    if machine.ranks > 1:
        topology = _if("topology {}", value_text(record.case.get("topology")))
        mode = _if("mode {}", value_text(record.case.get("mpi_mode")))
        yield "mpi", [machine.mpi_library or "", topology, mode]


def _transfer_facts(record: Record) -> Iterator[Fact]:
    if not (transfers := record.transfers):
        return
    there, back = size(transfers.to_device_bytes), size(transfers.to_host_bytes)
    seconds = f"{figure(transfers.seconds)} s"
    yield "transfers", [f"{there} to the device", f"{back} to the host", seconds]
    for copy in transfers.each:
        what = f"{copy.field} {copy.direction.replace('_', ' ')}"
        rank = f"rank {copy.rank}" if record.machine.ranks > 1 else ""
        when = "every step" if copy.in_time_loop else ""
        yield "", [what, size(copy.bytes), f"{figure(copy.seconds)} s", rank, when]


def _scheme(case: Mapping[str, Any]) -> list[str]:
    """With the choices that follow from it."""
    scheme, boundary, nbl, f0 = (
        value_text(case.get(key)) for key in ("scheme", "boundary", "nbl", "f0")
    )
    layer = "no absorbing layer" if nbl == "0" else boundary + _if(" of {} points", nbl)
    layer += _if(", {} on top", value_text(case.get("top_nbl")))
    layer += _if(", {} below", value_text(case.get("bottom_nbl")))
    return [scheme, layer if boundary else "", _if("f0 {} Hz", f0)]


def _speed_facts(record: Record) -> Iterator[Fact]:
    metrics = record.metrics
    if record.gradient:
        yield from _gradient_facts(record, record.gradient)
    if len(record.samples_s) > 1 or not record.survey:
        yield "repeats", [f"{figure(sample, 4)} s" for sample in record.samples_s]
    rates = [
        _if("{} GPts/s", figure(metrics.gpts_per_s)),
        _if("{} GFLOP/s", figure(metrics.gflops_per_s)),
        _if("{} GB/s", figure(metrics.gbytes_per_s)),
        _if("OI {}", figure(metrics.oi)),
        _if("{} nJ a point", figure(metrics.energy_nj_per_point)),
    ]
    yield "rates", rates
    sections = _seconds(record.sections_s, metrics.time_s)
    imbalance = percent(metrics.imbalance, 1) if record.machine.ranks > 1 else ""
    yield "sections", [*sections, _if("imbalance between ranks {}", imbalance)]
    yield "halo", _seconds(record.halo_s)
    if ranks := [rank for rank in record.ranks if rank.messages]:
        messages, nbytes, off_node = (
            sum(getattr(rank, name) or 0 for rank in ranks)
            for name in ("messages", "bytes", "bytes_off_node")
        )
        between = f"{size(off_node)} between nodes" if off_node else ""
        yield "messages", [f"{messages:,} in a repeat", size(nbytes), between]
    if found := bottleneck(record):
        yield "scaling", [found.sentence]
    if roof := record.roofline:
        roofs = f"{figure(roof.bandwidth_gbytes_per_s)} GB/s, {figure(roof.peak_gflops_per_s)}"
        share = f"{percent(roof.share)} of attainable ({roofs} GFLOP/s)"
        cached = "fits in cache" if roof.in_cache else ""
        yield "roofline", [share, f"bound by {roof.bound}", cached]


def _survey_facts(record: Record, survey: Survey) -> Iterator[Fact]:
    rate = f"{amount(survey.shots_per_hour)} shots an hour"
    yield "survey", [rate, f"{amount(survey.node_hours_per_shot)} node-hours a shot"]
    team = counted(record.machine.ranks // max(1, survey.groups), "rank")
    shots = f"{counted(survey.shots, 'shot')} on {counted(survey.groups, 'group')} of {team}"
    resumed = f"{survey.resumed_shots:,} from an earlier launch" if survey.resumed_shots else ""
    yield "", [survey.task, shots, resumed, _if("misfit {}", figure(survey.misfit, 7))]
    yield "windows", [_if("{} points, and the absorbing layer", value_text(survey.window))]
    parts = _seconds(survey.time_s, survey.wall_s)
    yield "wall clock", [f"{figure(survey.wall_s)} s in all", *parts]
    if survey.kwh_per_shot is not None:
        origin = _if("at {} W a node", value_text(record.case.get("watts")))
        kwh = f"{amount(survey.kwh_per_shot)} kWh a shot"
        yield "energy", [kwh, "measured" if survey.energy_is_measured else origin]
    yield "projection", [projection(record), _if("from {}", survey.projected_from)]


def _gradient_facts(record: Record, gradient: Gradient) -> Iterator[Fact]:
    """A survey's record has the gradient of one of its shots."""
    if not record.survey:
        total = f"{figure(record.total_s)} s in all"
        yield "gradient", [total, _if("{} GPts/s", figure(speed_of(record)))]
    passes = {
        "forward": gradient.forward_s,
        "recompute": gradient.recompute_s,
        "backward": gradient.backward_s,
        "finish": gradient.finish_s,
    }
    yield "one shot" if record.survey else "", _seconds(passes)
    kept = "the whole history"
    if gradient.strategy == "checkpoints":
        kept = counted(gradient.checkpoints, "checkpoint")
    if gradient.checkpoints_on_host:
        kept += f" ({gradient.checkpoints_on_host} on the host)"
    factor = f"recomputation factor {gradient.recompute_factor:.2f}"
    snapshots = gradient.snapshots
    if snapshots and snapshots.place == "disk":
        kept = "buffers"
    yield "", [f"{kept} in {size(gradient.bytes_held)}", factor]
    if snapshots and (snapshots.place == "disk" or snapshots.bits or snapshots.every > 1):
        yield "snapshots", _snapshots(snapshots)
    if not record.survey:
        yield "", ["the repeats, rates and sections below are those of the way back"]


def _snapshots(snapshots: Snapshots) -> list[str]:
    disk = f"{snapshots.file_system}{'' if snapshots.reaches_disk else ', which is memory'}"
    place = f"{snapshots.folder} ({disk})" if snapshots.folder else snapshots.place
    work = {"write": snapshots.write_s, "read": snapshots.read_s}
    work |= {"compress": snapshots.compress_s, "decompress": snapshots.decompress_s}
    bits = counted(snapshots.bits or 0, "bit")
    return [
        f"{snapshots.count:,} in {place}",
        f"{size(snapshots.stored_bytes)} for {size(snapshots.raw_bytes)} of values",
        *_seconds({**work, "waited": snapshots.wait_s}),
        _if("{} GB/s written", figure(snapshots.write_gbytes_per_s)),
        _if("{} GB/s read", figure(snapshots.read_gbytes_per_s)),
        _if("error {} at " + bits, small(snapshots.compression_error)),
    ]


def _certificate(certificate: Certificate) -> list[str]:
    error = small(certificate.error) or "not finite"
    return [
        f"error {error} of {small(certificate.tolerance)} allowed",
        f"{counted(certificate.points or 0, 'point')} and "
        f"{counted(certificate.samples or 0, 'trace sample')} against NumPy",
        f"{figure(certificate.seconds)} s",
    ]


def _precision(precision: Precision) -> list[str]:
    errors = (precision.traces | precision.images).items()
    where = f"{counted(precision.shots, 'shot')} on {value_text(precision.shape)} points"
    return [
        *(f"{name} {error_percent(error)}" for name, error in errors),
        f"against float32 in {where}",
        _if("with {}", precision.stand_in),
    ]


def _program(program: Program) -> list[str]:
    errors = (f"{name} {error_percent(error)}" for name, error in program.errors.items())
    return [*errors, f"against seisbench's own answer, with {100 * program.allowed:g}% allowed"]


def _tuning(record: Record) -> list[str]:
    tuning = record.tuning
    if not (tuning.block_shapes or tuning.remembered or tuning.trials):
        return []
    return [
        tuning.origin + (f" ({counted(len(tuning.trials), 'trial')})" if tuning.trials else ""),
        *_block_shapes(tuning.block_shapes),
        *(f"{key} {value_text(v)}" for key, v in (tuning.choices | tuning.remembered).items()),
        _if("{} the defaults", times(tuning.gain)),
    ]


def _block_shapes(by_stage: Mapping[str, list[int]]) -> Iterator[str]:
    """A gradient with a CPML has dozens of stages, and most have the same shape."""
    for shape, stages in group_by(by_stage, lambda stage: value_text(by_stage[stage])).items():
        if len(stages) > _MOST_STAGES_NAMED:
            yield f"{len(stages)} stages {shape}"
        else:
            yield from (f"{stage} {shape}" for stage in stages)


def _seconds(parts: Mapping[str, float], whole: float | None = None) -> list[str]:
    return [
        f"{name} {figure(seconds)} s" + (f" ({percent(seconds / whole)})" if whole else "")
        for name, seconds in parts.items()
        if seconds
    ]


def _if(template: str, text: str) -> str:
    return template.format(text) if text else ""
