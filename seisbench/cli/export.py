"""seisbench export: write stored results for other programs."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import cloup

from seisbench.cli import reading
from seisbench.errors import InputError
from seisbench.text import counted, printable, value_text

if TYPE_CHECKING:
    from seisbench.record import Record
    from seisbench.results.documents import Kind

_TRACKERS = ("bencher", "github-action-benchmark")
_ARRAYS = ("segy", "npy")
_SUFFIXES = {
    "json": [".json"],
    "csv": [".csv"],
    "markdown": [".md"],
    "segy": [".sgy", ".segy"],
    "npy": [".npy"],
    **{tracker: [".json"] for tracker in _TRACKERS},
}


@cloup.command(epilog="Example: seisbench export results --format csv --status ok")
@reading.paths_argument
@cloup.option_group(
    "Output",
    click.option(
        "--format",
        "form",
        type=click.Choice(list(_SUFFIXES), case_sensitive=False),
        help="Default: what the suffix of -o says, or json if there is none.",
    ),
    click.option("-o", "--output", type=click.Path(path_type=Path), help="Default: stdout."),
    click.option(
        "--field",
        metavar="NAME",
        help="The stored field to write as SEG-Y or .npy, such as image or grad_mu. "
        "Default: for SEG-Y the gathers if there are any; else the only image or gradient.",
    ),
)
@reading.recursive_option
@reading.filter_options
def command(
    paths: tuple[str, ...],
    form: str | None,
    output: Path | None,
    field: str | None,
    recursive: bool,
    **filters: Any,
) -> int:
    """Print stored results as JSON, CSV or Markdown, or one run's arrays as SEG-Y or .npy.

    PATH is a result file or a folder of them. SEG-Y holds gathers, an image or a gradient. The
    formats bencher and github-action-benchmark give those trackers each case's speed, from its
    valid runs.
    """
    from seisbench.report import export
    from seisbench.results.finding import deeper_hint
    from seisbench.results.store import load_contents

    form = _format_for(output, form) if output else form or "json"
    if field and form not in _ARRAYS:
        raise InputError(f"{form} holds no field", "end -o in .sgy or .npy, or drop --field")
    runs = load_contents(*paths, recursive=recursive, for_arrays=form in _ARRAYS).runs
    records = reading.filtered([record for record, _ in runs], filters)
    if not runs and (hint := deeper_hint(paths, recursive)):
        click.echo(f"warning: no runs; {hint}", err=True)
    if form in _ARRAYS:
        if not output and sys.stdout.isatty():
            example = f"-o out{_SUFFIXES[form][0]}"
            raise InputError("this format is binary", f"name a file for it, as in {example}")
        if runs and not records:
            raise InputError("no run matches the filters", "seisbench show lists the runs")
        files = {record.id: file for record, file in runs}
        chosen = [(record, files[record.id]) for record in records]
        if field or form == "npy" or _have_only_fields(records):
            _export_field(paths, chosen, field, form, output)
        else:
            _export_gathers(paths, chosen, output)
        return 0
    writers = {
        "json": export.as_json,
        "csv": export.as_csv,
        "markdown": export.as_markdown,
        "bencher": export.as_bencher,
        "github-action-benchmark": export.as_github_benchmark,
    }
    _deliver([writers[form](records).encode()], output)
    if form in _TRACKERS and (left_out := sum(record.status != "ok" for record in records)):
        click.echo(f"warning: left out {counted(left_out, 'run')} with no valid speed", err=True)
    return 0


def _format_for(output: Path, asked: str | None) -> str:
    """The format in which to write `output`, provided that it may be written."""
    from seisbench.results import documents

    suffix = output.suffix.lower()
    fitting = (form for form, suffixes in _SUFFIXES.items() if suffix in suffixes)
    form = asked or (next(fitting, None) if suffix else "json")
    if form not in _ARRAYS:  # their kind of file is known only once the run is chosen
        documents.check_replaceable(output, documents.EXPORT, "-o")
    if not form:
        raise InputError(
            f"export writes no {suffix} files",
            "end -o in .json, .csv, .md, .sgy or .npy, or give --format",
        )
    documents.check_suffix(output, _SUFFIXES[form])
    return form


def _have_only_fields(records: "Sequence[Record]") -> bool:
    cases = [record.case for record in records]
    if any(case.get("task") == "model" or case.get("save_traces") for case in cases):
        return False
    return any(case.get("task") or case.get("save_fields") for case in cases)


def _export_field(
    paths: Sequence[str],
    chosen: "list[tuple[Record, Path]]",
    asked: str | None,
    form: str,
    output: Path | None,
) -> None:
    from seisbench.gathers.segy_grid import GRID_EXPORT, SegyGrid
    from seisbench.results.fields import NPY_EXPORT, as_npy, choose_field
    from seisbench.results.store import open_run

    _check_replaceable(output, NPY_EXPORT if form == "npy" else GRID_EXPORT)
    record, file, name = choose_field(chosen, asked, ", ".join(paths))
    _check_valid(record)
    with open_run(file, record) as run:
        values = run.fields[name]
        grid = SegyGrid(record, name, values) if form == "segy" else None
        _deliver(grid or as_npy(values), output)
    what = f"{name}, {value_text(values.shape)}, from run {record.id}"
    notes = [f"wrote {what}" + (f" to {output}" if output else "")]
    if grid and grid.in_whole_metres:
        notes.append("the depth step is in whole metres, as SEG-Y holds only 32767 millimetres")
    if grid and values.dtype.itemsize > 4:
        notes.append("the values are rounded to float32; .npy keeps them as they are")
    click.echo("\n".join(map(printable, notes)), err=True)


def _export_gathers(
    paths: Sequence[str], chosen: "list[tuple[Record, Path]]", output: Path | None
) -> None:
    from seisbench.gathers.segy_writer import SEGY_EXPORT, SegyExport
    from seisbench.gathers.stored import stored_gathers

    _check_replaceable(output, SEGY_EXPORT)
    gathers = stored_gathers(chosen, ", ".join(paths), choose="choose one with --id or --last 1")
    record = gathers.record
    _check_valid(record)
    segy = SegyExport(gathers)
    _deliver(segy, output)
    count = counted(len(gathers), "node" if gathers.is_reciprocal else "shot")
    traces = ("" if segy.is_even else "up to ") + counted(segy.traces_a_shot, "trace")
    notes = [
        f"wrote {count} of {traces} from run {record.id}" + (f" to {output}" if output else "")
    ]
    if len(segy.codes) > 1:
        codes = ", ".join(f"{kind} {code}" for kind, code in segy.codes.items())
        notes.append(f"the trace code in bytes 29-30 gives the kind: {codes}")
    if segy.is_resampled:
        notes.append(
            f"resampled from {1000 * gathers.interval_ms:.7g} to {segy.interval_us} µs, "
            "because SEG-Y holds whole microseconds, up to 32767"
        )
    click.echo("\n".join(map(printable, notes)), err=True)


def _check_valid(record: "Record") -> None:
    if record.status != "ok":
        raise InputError(
            f"run {record.id} is {record.status} ({record.reason})",
            "the file could not mark wrong values, so choose a valid run with --status ok",
        )


def _check_replaceable(output: Path | None, kind: "Kind") -> None:
    from seisbench.results.documents import check_replaceable

    if output:
        check_replaceable(output, kind, "-o")


def _deliver(pieces: Iterable[bytes], output: Path | None) -> None:
    from seisbench.results.atomic import write_document

    if output:
        write_document(output, pieces)
        return
    for piece in pieces:
        click.echo(piece, nl=False)
