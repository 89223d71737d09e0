"""What to run. One definition here gives a flag, a YAML key, an HDF5 attribute and its docs."""

import dataclasses
import re
from collections.abc import Collection, Mapping
from dataclasses import MISSING, dataclass
from typing import Any, Self

from seisbench.case import values
from seisbench.case.keys import Affects as Affects
from seisbench.case.keys import Key as Key
from seisbench.case.keys import key as _key
from seisbench.case.keys import one_of as _one_of
from seisbench.errors import InputError, suggestion

OPERATORS = ("forward", "adjoint", "jacobian", "jacobian_adjoint")
VARIANTS = ("tuned", "reference")
AUTOTUNE_LEVELS = ("off", "basic", "aggressive", "max")
OVERLAPPING_MODES = ("overlap", "overlap2", "full")
MPI_MODES = ("basic", "diag", "diag2", *OVERLAPPING_MODES)
DEFAULT_SHAPE = (50, 50, 50)
DEFAULT_F0 = 10.0
DEFAULT_NBL = 10
DEFAULT_ERROR = 0.02
"""Allowed to an answer that another method gave."""
LAYER_KEYS = ("nbl", "top_nbl", "bottom_nbl")
DEVITO_DEFAULTS = {"nbl": DEFAULT_NBL, "boundary": "sponge", "f0": DEFAULT_F0}
"""What planning fills in under the devito scheme. The physical one chooses them case by case."""

_ANSWER, _SPEED = Affects.ANSWER, Affects.SPEED
_EQUATION = Affects.ANSWER | Affects.GRAPH | Affects.TUNING
_PLACE = Affects.SPEED | Affects.TUNING
_LOOPS = Affects.SPEED | Affects.LOOPS
_SURVEY = Affects.SURVEY


def _metres(help: str, read: values.Reader[float] = values.positive) -> Any:
    """A length in a survey's geometry."""
    return _key(_ANSWER | _SURVEY, read, help, metavar="METRES")


@dataclass(frozen=True, kw_only=True)
class Case:
    """One simulation and how to time it. None means: choose for me."""

    problem: str = _key(
        _EQUATION,
        values.problem,
        "acoustic, acoustic_sa, tti, elastic, elastic_tti, viscoelastic, viscoacoustic, "
        "or a plug-in.",
        default=MISSING,
        short="-P",
        metavar="NAME",
    )
    operator: str = _one_of(
        _EQUATION,
        OPERATORS,
        "The operator to run; jacobian_adjoint is the gradient.",
        default="forward",
        short="-op",
    )
    variant: str = _one_of(
        _PLACE, VARIANTS, "seisbench's own operators, or Devito's example solver.", default="tuned"
    )
    scheme: str | None = _one_of(
        _EQUATION,
        ("devito", "physical"),
        "The discrete problem of Devito's examples, or one that gives true traces. Default: devito "
        "for one shot of a preset other than marine with the Ricker wavelet, and beside the "
        "reference variant; else physical, as in every survey.",
    )
    shape: tuple[int, ...] | None = _key(
        _ANSWER | Affects.TUNING,
        values.per_axis(values.integer(3)),
        "Grid points along each axis, depth last. Default: 50 50 50, or that of the model files.",
        short="-d",
        metavar="NX [NY] NZ",
        spaced=True,
    )
    spacing: tuple[float, ...] | None = _key(
        _ANSWER | Affects.GRAPH,
        values.per_axis(values.positive, or_one=True),
        "Metres between points, for each axis or one for all. "
        "Default: 20, or what a model file states.",
        short="-s",
        metavar="DX [DY] DZ",
        spaced=True,
    )
    model_spacing: tuple[float, ...] | None = _key(
        _ANSWER,
        values.per_axis(values.positive, or_one=True),
        "The model's own spacing, from which it is averaged onto a grid of --spacing. Sources "
        "and receivers stay where they are on the model's own grid.",
        metavar="DX [DY] DZ",
        spaced=True,
    )
    model_shape: tuple[int, ...] | None = _key(
        _ANSWER,
        values.per_axis(values.integer(3)),
        "With --model-spacing, the model's own points. It takes the place of --shape.",
        metavar="NX [NY] NZ",
        spaced=True,
    )
    nbl: int | None = _key(
        _EQUATION,
        values.integer(0),
        "Absorbing points added on every side. "
        "Default: 10, or in the physical scheme as many as keep echoes out.",
        short="-n",
        metavar="N",
    )
    top_nbl: int | None = _key(
        _ANSWER,
        values.integer(1),
        "The points of the physical scheme's sponge above the model, along which shots run. "
        "Default: --nbl if that is given, or else as many as keep their echoes out.",
        metavar="N",
    )
    bottom_nbl: int | None = _key(
        _ANSWER,
        values.integer(1),
        "The same below the model, which needs more if it is long and thin.",
        metavar="N",
    )
    boundary: str | None = _one_of(
        _EQUATION,
        ("sponge", "cpml"),
        "How those points absorb: by damping, or as a PML. "
        "Default: sponge, or in the physical scheme cpml if the problem has one.",
    )
    free_surface: bool = _key(
        _EQUATION, values.switch, "Reflect at depth 0, with no layer above.", default=False
    )
    space_order: int = _key(
        _EQUATION,
        values.space_order,
        "Order in space: even, 2 to 16.",
        default=2,
        short="-so",
        metavar="N",
    )
    time_order: int = _key(
        _EQUATION,
        values.time_order,
        "Order in time: 2, or 4 for acoustic.",
        default=2,
        short="-to",
        metavar="N",
    )
    weights: str = _one_of(
        _EQUATION,
        ("taylor", "fitted"),
        "Of the finite differences. Fitted to the wavelet, the grid and the model's speeds, they "
        "allow a coarser grid.",
        default="taylor",
    )
    fit_wavelength: float | None = _key(
        _ANSWER | Affects.GRAPH,
        values.positive,
        "Hold fitted weights fixed, as those for a pulse of this peak wavelength. "
        "Default: the best for the wavelet and the model.",
        metavar="METRES",
    )
    time_correction: bool = _key(
        _ANSWER,
        values.switch,
        "Take the time step's dispersion out of the traces, so that the stable step will do.",
        default=False,
    )
    tn: float = _key(
        _ANSWER, values.positive, "End time in ms.", default=250.0, short="-t", metavar="MS"
    )
    steps: int | None = _key(
        _ANSWER, values.integer(1), "A fixed number of time steps, in place of --tn.", metavar="N"
    )
    dt: float | None = _key(
        _ANSWER, values.positive, "Time step in ms. Default: the stable step.", metavar="MS"
    )
    sample_interval: float | None = _key(
        _ANSWER,
        values.positive,
        "The interval of the traces, which start at time 0. Default: the time step.",
        metavar="MS",
    )
    f0: float | None = _key(
        _ANSWER,
        values.positive,
        "Peak frequency of the Ricker source, at which Q holds too. "
        "Default: 10, or in the physical scheme that of --wavelet.",
        metavar="HZ",
    )
    wavelet: str | None = _key(
        _ANSWER,
        values.text,
        "A file of times in ms and values, or of one value a trace sample. Default: a Ricker.",
        metavar="FILE[:WORDS]",
    )
    source: tuple[float, ...] | None = _key(
        _ANSWER,
        values.per_axis(values.number),
        "Source position in metres. Default: centred, one point deep.",
        metavar="X [Y] Z",
        spaced=True,
    )
    source_type: str | None = _one_of(
        _EQUATION,
        ("pressure", "force-x", "force-y", "force-z"),
        "An explosion, or a force along an axis; z is down. Default: pressure.",
    )
    moment: tuple[float, ...] | None = _key(
        _EQUATION,
        values.moment,
        "A moment tensor, whose rate is the wavelet times xx zz xz, or in 3-D xx yy zz xy xz yz.",
        metavar="M...",
        spaced=True,
    )
    source_array: str | None = _key(
        _ANSWER,
        values.text,
        "A table of a source's elements: offsets in metres, and any weights and delays in ms.",
        metavar="FILE[:WORDS]",
    )
    receivers: int | str | None = _key(
        _ANSWER,
        values.receivers,
        "A count to spread evenly, none, or a file of positions in metres. "
        "Default: one a surface point, two points deep.",
        metavar="N|none|FILE[:WORDS]",
    )
    record: tuple[str, ...] | None = _key(
        _EQUATION,
        values.some_of("p", "vx", "vy", "vz"),
        "What receivers record: p, vx, vy or vz, which is positive downwards. Repeatable. "
        "Default: rec, or in the elastic problems rec1 and rec2.",
        metavar="NAME",
        gathers=True,
    )
    dtype: str = _one_of(
        _EQUATION,
        ("float32", "float64", "mixed"),
        "Precision of fields and arithmetic. mixed has grids in 16 bits, and float32 arithmetic.",
        default="float32",
    )
    model: str | None = _one_of(
        _ANSWER,
        ("layered", "constant", "random", "marine"),
        "The preset model. Default: constant for acoustic_sa and viscoelastic, else layered.",
    )
    field: Mapping[str, str] | None = _key(
        _ANSWER,
        values.model_files,
        f"Read one of {', '.join(values.FIELD_NAMES)}, or a plug-in's field, from a file. "
        "Words after a colon say how, as in vp=model.npy:depth-first,ft/s.",
        metavar="NAME=FILE[:WORDS]",
        gathers=True,
    )
    opt: str | None = _key(
        _LOOPS | Affects.TUNABLE,
        values.opt,
        "noop, advanced (the default) or advanced-fsg, or a literal with Devito's options.",
        metavar="LEVEL",
    )
    backend: str | None = _key(
        _PLACE,
        values.word,
        "Who writes the tuned loops: vector or devito on a CPU; cuda, hip, opencl, openmp or "
        "openacc on a device. Default: the first that works, and suits --opt and --compiler.",
        metavar="NAME",
    )
    schedule: Mapping[str, int | tuple[int, ...]] | None = _key(
        _LOOPS | Affects.TUNING,
        values.schedule,
        "Fix one choice that the tuner would make, as tuning.schedule names it. Repeatable.",
        metavar="KEY=VALUE",
        gathers=True,
    )
    block_shape: tuple[tuple[int, ...], ...] | None = _key(
        _LOOPS,
        values.block_shapes,
        "Cache block sizes, two or three a level, for every stage; repeated, one a stage.",
        short="-bs",
        metavar="SIZES",
        spaced=True,
        gathers=True,
    )
    autotune: str = _one_of(
        _LOOPS,
        AUTOTUNE_LEVELS,
        "How hard to search for block shapes.",
        default="aggressive",
        short="-a",
    )
    padding: int | None = _key(
        _SPEED | Affects.TUNABLE,
        values.integer(0),
        "Extra cache lines at the end of each array row.",
        metavar="N",
    )
    edit: str | None = _key(
        _SPEED,
        values.text,
        "Run this edit of the kernel's C, as run-jit-backdoor or tender kernels wrote it.",
        metavar="FILE",
    )
    program: str | None = _key(
        _SPEED,
        values.text,
        "Time this outside program in place of seisbench's kernels, and check its answer.",
        metavar="COMMAND",
    )
    program_error: float | None = _key(
        Affects.RECORD,
        values.share,
        "How far that program's answer may be from seisbench's. Default: 2%.",
        metavar="SHARE",
    )
    compiler: str | None = _key(
        _PLACE,
        values.text,
        "The C compiler. Default: gcc, or else the first found.",
        metavar="NAME",
    )
    cflags: str | None = _key(
        _SPEED | Affects.TUNABLE, values.text, "Further compiler flags.", metavar="FLAGS"
    )
    device: str | None = _one_of(
        _PLACE,
        ("cpu", "gpu", "emulated"),
        "Where kernels run; emulated is the GPU code on the host. Default: cpu.",
    )
    threads: int | None = _key(
        _LOOPS,
        values.integer(1),
        "OpenMP threads a rank. Default: the node's cores, shared out among its ranks.",
        metavar="N",
    )
    mpi_mode: str | None = _one_of(
        _LOOPS | Affects.TUNABLE, MPI_MODES, "How halos are exchanged. Default: basic."
    )
    topology: tuple[int, ...] | None = _key(
        _LOOPS | Affects.TUNABLE,
        values.per_axis(values.integer(0)),
        "Ranks along each axis; those with a 0 are made as even as they can be. Default: all are, "
        "but the tuned variant on a CPU leaves a 3-D grid's depth whole while that costs little.",
        metavar="PX [PY] PZ",
        spaced=True,
    )
    memory: int | None = _key(
        _SPEED,
        values.byte_count,
        "What a gradient's arrays may take on a node, such as 4GB. Default: 70% of what is free.",
        metavar="SIZE",
    )
    snapshots: str | None = _one_of(
        _SPEED,
        ("memory", "checkpoints", "disk"),
        "Where a gradient or an image keeps the forward wavefield. "
        "Default: memory if it fits, else checkpoints.",
    )
    scratch: str | None = _key(
        _SPEED,
        values.text,
        "The folder for snapshots on disk. Default: $TMPDIR, or else /tmp.",
        metavar="DIR",
    )
    snapshot_every: int = _key(
        _EQUATION, values.integer(1), "Steps from one snapshot to the next.", default=1, metavar="K"
    )
    compress: int | None = _key(
        _ANSWER,
        values.integer(1),
        "Compress snapshots to this many bits a value. Default: not at all.",
        metavar="BITS",
    )
    task: str | None = _one_of(
        _EQUATION | _SURVEY,
        ("model", "rtm", "fwi"),
        "What a survey makes: gathers, a stacked image, or the misfit and its gradient. "
        "The survey command's default is rtm.",
    )
    shots: int | str | None = _key(
        _ANSWER | _SURVEY,
        values.count_or_file,
        "A count of sources to spread evenly, or a file of positions in metres. "
        "Where a file or a spacing gives the shots, a count takes a sample. Default: 8, or all.",
        metavar="N|FILE[:WORDS]",
    )
    only_shots: tuple[int, ...] | None = _key(
        _ANSWER | _SURVEY,
        values.shot_numbers,
        "Run only these of the shots, counted from 1, each as it runs among the others.",
        metavar="N,...",
        gathers=True,
    )
    geometry: str | None = _key(
        _ANSWER | _SURVEY,
        values.text,
        "Each shot's source and receivers: a table with a row for each trace "
        "(shot,sx,sy,sz,rx,ry,rz), the headers of SEG-Y or Seismic Unix, or an SPS file.",
        metavar="FILE[:WORDS]",
    )
    spread: str | None = _one_of(
        _EQUATION | _SURVEY,
        ("fixed", "streamer", "nodes"),
        "The receivers stay, are towed behind the source, or lie on the sea floor. Nodes run by "
        "reciprocity: --shots are then the nodes, and --receivers the true sources. "
        "Default: fixed.",
    )
    max_offset: float | None = _metres(
        "A shot keeps only the receivers within this horizontal distance. Default: all."
    )
    shot_spacing: float | None = _metres(
        "Between a streamer's shots along a line. Default: as --shots needs. "
        "Or between the true sources over nodes. Default: 50."
    )
    node_spacing: float | None = _metres("Between nodes. Default: as --shots needs.")
    cables: int | None = _key(
        _ANSWER | _SURVEY,
        values.integer(1),
        "How many a 3-D streamer has. They share --receivers. Default: 12, or as many as fit.",
        metavar="N",
    )
    cable_spacing: float | None = _metres("Between a streamer's cables. Default: 100.")
    cable_length: float | None = _metres(
        "From a cable's first receiver to its last. Default: 8000, or up to half of the model."
    )
    near_offset: float | None = _metres(
        "How far behind the source the cables begin. Default: 100.", values.not_negative
    )
    source_depth: float | None = _metres(
        "Of the true sources that --spread lays out. Default: one point, and at sea at most 10.",
        values.not_negative,
    )
    receiver_depth: float | None = _metres(
        "Of the true receivers that --spread lays out. "
        "Default: two points, for a streamer at most 20, and for nodes the sea floor.",
        values.not_negative,
    )
    map_origin: tuple[float, ...] | None = _key(
        _ANSWER | _SURVEY,
        values.map_point,
        "The easting and northing of the model's corner, in metres. Files of positions and "
        "exports are then in map coordinates.",
        metavar="EAST NORTH",
        spaced=True,
    )
    map_azimuth: float | None = _key(
        _ANSWER | _SURVEY,
        values.number,
        "The bearing of the model's x axis, clockwise from north. Default: 90, so y points north.",
        metavar="DEGREES",
    )
    aperture: float | None = _key(
        _ANSWER | _SURVEY | Affects.TUNING,
        values.not_negative,
        "Run each shot in a window of the model: its source and receivers, and at least this much "
        "more on every side. Default: the whole model.",
        metavar="METRES",
    )
    ranks_per_shot: int | None = _key(
        _SPEED | _SURVEY,
        values.integer(1),
        "The ranks that share one shot's grid. Default: 1.",
        metavar="R",
    )
    smooth: float | None = _key(
        _ANSWER | _SURVEY,
        values.not_negative,
        "Run rtm or fwi in the model under a Gaussian blur of this standard deviation. "
        "Default: five spacings, or none with --observed.",
        metavar="METRES",
    )
    observed: str | tuple[str, ...] | None = _key(
        _ANSWER | _SURVEY,
        values.paths,
        "Recorded gathers: SEG-Y, Seismic Unix, the results of a survey, or a folder. Words such "
        "as depth-positive and datum=METRES say how to read them. Repeatable. "
        "Default: model them first, untimed.",
        metavar="PATH[:WORDS]",
        gathers=True,
    )
    mute: str | None = _key(
        _ANSWER | _SURVEY,
        values.mute,
        "Leave out of rtm and fwi all data before these times, at these horizontal offsets, as in "
        "0:200,3000:2200. Default: rtm mutes the direct wave, and fwi nothing.",
        metavar="METRES:MS,...",
    )
    mute_taper: float | None = _key(
        _ANSWER | _SURVEY,
        values.positive,
        "How long the data take to fade in after --mute. Default: one period of --f0.",
        metavar="MS",
    )
    mask_water: bool | None = _key(
        _ANSWER | _SURVEY, values.on_or_none, "Zero the image or the gradients in the water column."
    )
    total_shots: int | None = _key(
        Affects.RECORD | _SURVEY,
        values.integer(1),
        "Project the cost of a survey of this many shots.",
        metavar="N",
    )
    watts: float | None = _key(
        Affects.RECORD | _SURVEY,
        values.positive,
        "What a node draws, for where its energy cannot be measured.",
        metavar="W",
    )
    price: float | None = _key(
        Affects.RECORD | _SURVEY,
        values.positive,
        "What a node-hour costs, in any currency.",
        metavar="P",
    )
    repeats: int = _key(Affects.RECORD, values.integer(1), "Timed runs.", default=3, metavar="N")
    warmup: bool = _key(
        Affects.TIMING, values.switch, "Take a few untimed steps first.", default=True
    )
    certify: bool = _key(
        Affects.RECORD,
        values.switch,
        "Check the timed kernel against NumPy, untimed.",
        default=True,
    )
    save_traces: bool = _key(
        Affects.RECORD, values.switch, "Store the receiver data with the record.", default=False
    )
    save_fields: bool = _key(
        Affects.RECORD,
        values.switch,
        "Store the final wavefields or the gradients too.",
        default=False,
    )
    arch: str = _key(
        Affects.LABEL,
        values.text,
        "A free label for the machine.",
        default="unknown",
        metavar="LABEL",
    )
    tag: Mapping[str, str] | None = _key(
        Affects.LABEL,
        values.tags,
        "A free label for the run, such as a commit, for --where and --by. Repeatable.",
        metavar="KEY=VALUE",
        gathers=True,
    )

    def __post_init__(self) -> None:
        for name in KEYS:
            value = getattr(self, name)
            if value is not None or DEFAULTS[name] is not None:
                object.__setattr__(self, name, read_value(name, value))

    @property
    def real(self) -> str:
        """The type of the arithmetic, and of traces, images and gradients."""
        return real_of(self.dtype)

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Any]) -> Self:
        """A case from keys in any letter case, with hyphens or underscores; None is left out."""
        given = {key_name(key): value for key, value in mapping.items() if value is not None}
        if "problem" not in given:
            raise InputError("no problem was given; name one, as in -P acoustic")
        return cls(**given)

    def to_mapping(self) -> dict[str, Any]:
        """Every key, with values that JSON and YAML can hold."""
        return {name: _plain(getattr(self, name)) for name in KEYS}

    def to_arguments(self) -> list[str]:
        """The flags of `seisbench run` that give this case; defaults are left out."""
        arguments: list[str] = []
        for name, key in KEYS.items():
            value = getattr(self, name)
            if value == DEFAULTS[name]:
                continue
            if isinstance(value, bool):
                arguments.append(flag(name if value else f"no_{name}"))
                continue
            for word in _words(value, key):
                if word.startswith("-"):
                    arguments.append(f"{flag(name)}={word}")
                else:
                    arguments += [key.short or flag(name), word]
        return arguments

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


KEYS: dict[str, Key] = {field.name: field.metadata["key"] for field in dataclasses.fields(Case)}
DEFAULTS: dict[str, Any] = {field.name: field.default for field in dataclasses.fields(Case)}


def real_of(dtype: str) -> str:
    return "float32" if dtype == "mixed" else dtype


def keys_affecting(what: Affects) -> tuple[str, ...]:
    """The keys that have a say in any of `what`."""
    return tuple(name for name, key in KEYS.items() if key.affects & what)


SURVEY_KEYS = keys_affecting(Affects.SURVEY)
SHOT_KEYS = tuple(name for name in KEYS if name not in SURVEY_KEYS)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def key_spelling(text: object) -> str:
    """`Space-Order`, `--space-order` and `space_order` are one."""
    return re.sub(r"[-\s]+", "_", str(text).strip().lower().lstrip("-"))


def key_name(spelling: object, known: Collection[str] = KEYS) -> str:
    name = key_spelling(spelling)
    if name not in known:
        raise InputError(f"unknown key {spelling!r:.60}; {suggestion(name, known)}")
    return name


def read_value(name: str, value: object) -> Any:
    """The canonical form of one key's value."""
    try:
        return KEYS[name].read(value)
    except ValueError as error:
        raise InputError(f"{flag(name)} {error}") from None


def _plain(value: object) -> object:
    if isinstance(value, tuple):
        return [_plain(member) for member in value]
    if isinstance(value, Mapping):
        return {name: _plain(member) for name, member in value.items()}
    return value


def _words(value: Any, key: Key) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{name}={_joined(member)}" for name, member in value.items()]
    if key.spaced:
        return [_joined(sizes) for sizes in (value if key.gathers else [value])]
    return list(map(str, value if isinstance(value, tuple) else [value]))


def _joined(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
