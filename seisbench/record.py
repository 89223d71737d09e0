"""What happened: the frozen values that are stored, shown and compared."""

import hashlib
import secrets
import shlex
import statistics
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from seisbench.case import Case

Status = Literal["ok", "invalid", "failed", "skipped"]
Verdict = Literal["passed", "failed", "skipped"]
Way = Literal["to_device", "to_host"]
Division = Literal["base", "peak", "open"]
Origin = Literal["measured", "remembered", "given", "assumed"]

TRACE_TOLERANCE = {"float32": 1e-3, "float64": 1e-6, "mixed": 2e-2}
"""How far two programs for the same discrete problem may differ, in a trace or a norm.

In mixed it holds for a whole gather, as each of the two may be 1% from float32's.
"""
BEFORE_IT_WAS_A_KEY = {
    "scheme": "devito",
    "boundary": "sponge",
    "free_surface": False,
    "snapshot_every": 1,
    "weights": "taylor",
    "time_correction": False,
}


def _with_later_keys(case: dict[str, Any]) -> dict[str, Any]:
    """An older record says what it ran, whatever the defaults have since become."""
    return case | {key: was for key, was in BEFORE_IT_WAS_A_KEY.items() if key not in case}


StoredCase = Annotated[dict[str, Any], AfterValidator(_with_later_keys)]


def new_id() -> str:
    """Unique across machines, and sorts by time."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(4)}"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def tender_digest(manifest: str) -> str:
    """That of its list of checksums, as sha256sum prints it."""
    return hashlib.sha256(manifest.encode()).hexdigest()


def command_for(case: Case, ranks: int, verb: str = "") -> str:
    """The line that repeats a run. It leaves out the real launcher, whose options may be secret."""
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    verb = verb or ("survey" if case.task else "run")
    return shlex.join([*launcher, "seisbench", verb, *case.to_arguments()])


class Part(BaseModel):
    # Unknown keys are kept, so that a merge by an older release loses nothing.
    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False)


class Metrics(Part):
    """None where a run ended before the figure existed."""

    steps: int | None = Field(None, description="Updates really made")
    dt_ms: float | None = Field(None, description="The step really taken")
    points: int | None = Field(None, description="Global grid points, absorbing layer included")
    time_s: float | None = Field(None, description="The median repeat")
    spread: float | None = Field(None, description="(slowest − fastest repeat) / median")
    gpts_per_s: float | None = Field(None, description="points × steps / time_s / 1e9")
    gflops_per_s: float | None = Field(None, description="The variant's own operations")
    oi: float | None = Field(None, description="Operations a byte of compulsory traffic")
    gbytes_per_s: float | None = Field(None, description="Compulsory traffic over time_s")
    imbalance: float | None = Field(None, description="Slowest rank's compute time / mean − 1")
    peak_memory_bytes: int | None = Field(None, description="Peak resident memory of all ranks")
    working_set_bytes: int | None = Field(None, description="Bytes that all ranks touch a step")
    wall_s: float | None = Field(None, description="The whole call")
    energy_nj_per_point: float | None = Field(None, description="From RAPL or NVML, if readable")
    total_s: float | None = Field(None, description="All of a gradient's work; else time_s")
    total_gpts_per_s: float | None = Field(None, description="points × steps / total_s / 1e9")
    step_flops: float | None = Field(None, description="A point's operations in a plain step")
    speedup: float | None = Field(None, description="Over the reference run beside this one")
    speedup_range: list[float] | None = Field(None, description="Least and greatest of a repeat")
    trace_error: float | None = Field(None, description="Worst trace against that reference")
    field_error: float | None = Field(None, description="Worst field or gradient against it")


class Gpu(Part):
    name: str | None = None
    architecture: str | None = None
    driver: str | None = None
    toolchain: str | None = None
    memory_used_bytes: int | None = Field(None, description="On the fullest card")
    energy_j: float | None = Field(None, description="Of all cards, in one repeat")
    kernels: dict[str, dict[str, int]] = Field({}, description="Registers and spills by kernel")


class Machine(Part):
    ranks: int = 1
    threads: int | None = Field(None, description="OpenMP threads a rank")
    device: str = "cpu"
    backend: str | None = Field(None, description="Who wrote the tuned variant's loops")
    nodes: int = 1
    hosts: list[str] = []
    cpu: str | None = None
    cores: int | None = Field(None, description="Cores that the job may use on rank 0's node")
    cache_bytes: int | None = Field(None, description="Last-level cache of rank 0's node")
    memory_bytes: int | None = None
    affinity: list[str] = Field([], description="Each rank's CPUs")
    os: str | None = None
    compiler: str | None = None
    compiler_flags: str | None = None
    mpi_library: str | None = None
    versions: dict[str, str] = {}
    gpu: Gpu | None = None
    job_id: str | None = Field(None, description="Slurm's job")
    node_list: str | None = Field(None, description="Slurm's nodes")

    @property
    def uses_host_caches(self) -> bool:
        """Whether `cache_bytes` says anything about the run's speed."""
        return self.device == "cpu"


class Trial(Part):
    """One candidate that a tuner timed."""

    nest: str = Field(description="The stage, the schedule's key, or the tunable of `tune`")
    choice: str = Field(description="A block shape such as 16x8, or the tunable's value")
    samples_s: list[float] = Field(description="Seconds a time step")
    rejected: str | None = None


class Tuning(Part):
    origin: Literal["default", "explicit", "searched", "remembered"] = "default"
    block_shapes: dict[str, list[int]] = Field({}, description="By stage")
    schedule: dict[str, int | list[int]] = Field({}, description="As --schedule takes it")
    chosen: dict[str, int] = Field({}, description="What the tuner changed, besides block shapes")
    remembered: dict[str, Any] = Field({}, description="Case keys set by a remembered winner")
    trials: list[Trial] = []
    gain: float | None = Field(None, description="The winner's speed over the defaults")

    @property
    def choices(self) -> dict[str, Any]:
        """The schedule keys that, with the block shapes, make another run take this schedule."""
        tiling = ("time_tile", "fuse") if self.schedule.get("fuse") else ()
        return self.chosen | {key: self.schedule[key] for key in tiling}


class Snapshots(Part):
    """One gradient's snapshots. Bytes are summed over its ranks; seconds are the slowest rank's."""

    place: Literal["memory", "checkpoints", "disk"]
    every: int = Field(description="Steps from one to the next")
    count: int
    raw_bytes: int = Field(description="Their values on the padded grid, uncompressed")
    stored_bytes: int = Field(description="What they take in their place; on disk, each way")
    write_s: float = Field(0.0, description="Beside the steps, as is read_s")
    read_s: float = 0.0
    compress_s: float = Field(0.0, description="Between the steps, as is decompress_s")
    decompress_s: float = 0.0
    wait_s: float = Field(0.0, description="For how long the steps stood still for the disk")
    write_gbytes_per_s: float | None = Field(None, description="stored_bytes / write_s / 1e9")
    read_gbytes_per_s: float | None = None
    bits: int | None = Field(None, description="What a value was compressed to")
    compression_error: float | None = Field(None, description="L2 error / L2 norm, in the blocks")
    folder: str | None = None
    file_system: str | None = None
    reaches_disk: bool | None = Field(None, description="False where the folder lies in memory")
    direct_io: bool | None = Field(None, description="Else the page cache was flushed and dropped")


class Gradient(Part):
    strategy: Literal["history", "checkpoints"]
    forward_s: float
    recompute_s: float
    backward_s: float
    finish_s: float = Field(0.0, description="Turning round, and from images to gradients")
    recompute_factor: float = Field(description="Forward steps taken / steps; 1 with the history")
    checkpoints: int = 0
    checkpoints_on_host: int = Field(0, description="Those for which a device had no room")
    bytes_held: int = Field(description="History or checkpoints of all ranks")
    totals_s: list[float] = Field([], description="All of the work, in each repeat")
    snapshots: Snapshots | None = None

    @property
    def total_s(self) -> float:
        return self.forward_s + self.recompute_s + self.backward_s + self.finish_s


class Survey(Part):
    """Many shots, end to end. Every time is on the wall clock."""

    task: Literal["model", "rtm", "fwi"]
    shots: int
    groups: int = Field(description="Shots that run at once")
    wall_s: float = Field(description="With I/O, each shot's set-up and the final sum")
    shots_per_hour: float
    node_hours_per_shot: float
    misfit: float | None = Field(None, description="Half the squared residual, over all shots")
    resumed_shots: int = Field(0, description="Those that an earlier launch had finished")
    time_s: dict[str, float] = Field({}, description="Where wall_s went, as a mean over the groups")
    shots_s: list[float] = Field([], description="What each shot took its group")
    shots_by_group: list[int] = Field([], description="How many each took, in the last launch")
    gathers_sha256: str | None = Field(None, description="Tells whether they were changed later")
    kwh_per_shot: float | None = None
    energy_is_measured: bool = Field(False, description="Else it follows from --watts")
    total_shots: int | None = Field(None, description="What the three projections are for")
    total_node_hours: float | None = None
    total_kwh: float | None = None
    total_cost: float | None = None
    projected_from: str = Field("", description="The sample and the rule behind the projections")
    window: list[int] | None = Field(None, description="The points of each shot's, without layer")


class Certificate(Part):
    """The timed kernel against NumPy in float64, after a few steps from noise."""

    error: float | None = Field(
        description="The worst value's, beyond what 16-bit stores explain; None where not finite"
    )
    tolerance: float
    seconds: float
    loops: list[str] = Field([], description="The time loops that were checked")
    steps: int | None = Field(None, description="Of each loop")
    points: int | None = Field(None, description="Grid points that were worked out again")
    samples: int | None = Field(None, description="Samples of traces that were worked out again")


class Precision(Part):
    """The L2 errors of `--dtype mixed` against float32. None where not finite."""

    error: float | None = Field(description="The worst of them")
    traces: dict[str, float | None] = Field(description="Of the gather, by kind of trace")
    images: dict[str, float | None] = Field({}, description="Of the image, or of each gradient")
    shots: int = Field(1, description="Those that ran in both precisions")
    shape: list[int] = Field(description="The part of the model in which they ran")
    strong_fields: list[str] = Field([], description="Final wavefields that have not yet faded")
    stand_in: str = Field("", description="What took the place of an input, and why")


class Program(Part):
    """An outside program's answer against seisbench's own."""

    errors: dict[str, float | None] = Field(description="By product; None where not finite")
    allowed: float


class Calibration(Part):
    """The machine as it was. Its rates are NumPy's, taken just before the run, and are no roofs."""

    gbytes_per_s: float | None = Field(None, description="All threads reading from memory")
    gflops_per_s: float | None = Field(None, description="All threads at multiply-adds in cache")
    load: float | None = Field(None, description="Other processes' share of the cores, while timed")
    stolen: float | None = Field(None, description="The hypervisor's share of them, likewise")
    seconds: float = Field(0.0, description="What the two rates took to measure")


class FittedWeights(Part):
    """Those of `--weights fitted` on a unit grid, for k = 1, 2, ... A problem uses only some."""

    second: list[float] = Field(description="Of f(x + k) − 2 f(x) + f(x − k)")
    staggered: list[float] = Field(description="Of f(x + k − ½) − f(x − k + ½)")
    centred: list[float] = Field(description="Of f(x + k) − f(x − k)")
    midpoint: list[float] = Field(description="Of f(x + k − ½) + f(x − k + ½)")


class Accuracy(Part):
    """The error on the coarsest grid that `seisbench accuracy` found for one space order."""

    error: float = Field(description="The worst trace's, against the converged answer")
    allowed: float
    study: str = Field(description="Shared by the orders that were searched together")
    shot_s: float | None = Field(None, description="A shot's share of the job, with its traces")
    with_echoes: bool = Field(False, description="Whether the error includes the layer's echoes")
    flags: list[str] = Field([], description="Those of `run` or `survey` that give this set-up")


class Rank(Part):
    """One rank in the median repeat. The reference variant fills only the first three fields."""

    host: str
    points: int = Field(description="Its own, absorbing layer included")
    halo_points: int = Field(description="Those of other ranks within a stencil of its faces")
    pack_s: float | None = None
    wait_s: float | None = None
    unpack_s: float | None = None
    messages: int | None = Field(None, description="Those that it sent")
    bytes: int | None = None
    bytes_off_node: int | None = Field(None, description="Those sent to other nodes")
    messages_s: float | None = Field(None, description="The same messages, with no other work")


class Transfer(Part):
    field: str
    direction: Way
    bytes: int
    seconds: float
    rank: int = 0
    in_time_loop: bool = Field(False, description="Only halos that are staged through the host")


class Transfers(Part):
    """Copies between host and device; `each` is filled by --trace-transfers."""

    to_device_bytes: int
    to_host_bytes: int
    seconds: float
    each: list[Transfer] = []


class Roofline(Part):
    bandwidth_gbytes_per_s: float = Field(description="Measured on the same ranks and threads")
    peak_gflops_per_s: float = Field(description="Measured in the run's precision")
    share: float = Field(description="Achieved / attainable at the run's OI")
    bound: Literal["memory", "arithmetic", "halo exchange"]
    in_cache: bool = Field(description="The run fits in cache, so the memory roof does not hold")


class InputFile(Part):
    path: str = Field(description="Empty for an array that was given in Python")
    sha256: str
    read_as: str = Field("", description="Format, byte order and unit")
    fingerprint: str = Field("", description="Of the numbers as read, whatever file held them")
    inferred_fingerprint: str = Field("", exclude=True, description="From `identity.linked`")
    text: str | None = Field(None, description="Only edited C is stored whole")


class Campaign(Part):
    name: str
    key: str = Field(description="Identifies the case, ranks and launch, for resuming")
    launch: int = 0
    invocation: str | None = Field(None, description="Shared by all that one sweep or job launched")
    is_further: bool = Field(False, description="A precision or a budget called for this launch")
    scaling: Literal["strong", "weak"] | None = None
    suite_version: int | None = None
    suite_cases: int | None = Field(None, description="How many cases the whole suite has")
    tender: str | None = Field(None, description="The digest of the tender that it was run for")
    workload: str | None = Field(None, description="Its name in that tender")

    @property
    def case_key(self) -> str:
        """The part of `key` that all the launches of one case share."""
        return self.key.partition("-")[0]


class Record(Part):
    """One run of one case."""

    id: str = Field(default_factory=new_id)
    created: str = Field(default_factory=now)
    status: Status
    reason: str = ""
    warnings: list[str] = []
    checked: list[str] = Field([], description="What the verdict looked at")
    command: str = ""
    case: StoredCase
    metrics: Metrics = Metrics()
    samples_s: list[float] = []
    norms: dict[str, float | None] = Field({}, description="None where not finite")
    machine: Machine = Machine()
    phases_s: dict[str, float] = Field({}, description="setup, lowering, compiling, tuning, ...")
    sections_s: dict[str, float] = Field({}, description="stencil, sources, receivers, halo, ...")
    halo_s: dict[str, float] = Field({}, description="pack, wait and unpack, which make up halo")
    ranks_s: list[dict[str, float]] = Field([], description="Each rank's sections")
    ranks: list[Rank] = Field([], description="Each rank's subdomain and messages")
    tuning: Tuning = Tuning()
    inputs: dict[str, InputFile] = {}
    gradient: Gradient | None = None
    survey: Survey | None = None
    certificate: Certificate | None = None
    precision: Precision | None = None
    program: Program | None = None
    fitted_weights: FittedWeights | None = None
    calibration: Calibration | None = None
    accuracy: Accuracy | None = None
    transfers: Transfers | None = None
    roofline: Roofline | None = None
    campaign: Campaign | None = None

    @property
    def sample_interval_ms(self) -> float | None:
        """That of the run's traces."""
        return self.case.get("sample_interval") or self.metrics.dt_ms

    @property
    def judged_norms(self) -> dict[str, float | None]:
        """Those that another run of the same simulation must give too.

        In 16 bits a faded wavefield may be mostly rounding, and so may what no wave has reached.
        """
        if not (precision := self.precision):
            return self.norms
        names = () if precision.stand_in else (*precision.traces, *precision.images)
        names += tuple(precision.strong_fields)
        return {name: norm for name, norm in self.norms.items() if name in names}

    @property
    def totals_s(self) -> list[float]:
        """All the work of each repeat. For a gradient, `samples_s` is only the way back."""
        return self.gradient.totals_s if self.gradient else self.samples_s

    @property
    def total_s(self) -> float | None:
        """The median of `totals_s`, on which every speed that is shown rests."""
        if not (self.gradient and self.totals_s):
            return self.metrics.time_s
        return statistics.median(self.totals_s)


class Link(Part):
    """What it costs to send a message."""

    latency_us: float = Field(description="One way, for a short message")
    bandwidth_gbytes_per_s: float = Field(description="Each way, while both ends send")


class Predicted(Part):
    """One node count of a prediction. Its figures are None where it has a reason."""

    nodes: int
    time_s: float | None = Field(None, description="All of the run's work")
    gpts_per_s: float | None = None
    efficiency: float | None = Field(None, description="Speed a node, over that on the fewest")
    ranks: int
    topology: list[int] = []
    subdomain: list[int] = []
    timed_steps: int | None = Field(None, description="Those that really ran")
    sections_s: dict[str, float] = Field({}, description="All were timed, but for network")
    schedule: dict[str, int | list[int]] = {}
    reason: str = Field("", description="Why there is no prediction")
    groups: int | None = Field(None, description="A survey's shots that run at once")
    node_hours: float | None = None
    kwh: float | None = None
    cost: float | None = None


class PredictedSurvey(Part):
    """What a survey's prediction rests on. Its efficiency is the share of time that ranks work."""

    shots: int
    timed_shots: int = Field(description="Those that really ran; none if a shot spans nodes")
    shot_s: float


class Prediction(Part):
    """A case's time on nodes that it never ran on."""

    id: str = Field(default_factory=new_id)
    created: str = Field(default_factory=now)
    command: str = ""
    case: StoredCase
    machine: Machine = Field(description="The one node that was timed")
    inputs: dict[str, InputFile] = {}
    network: Link | None = Field(description="Between nodes; a node's ranks share its bandwidth")
    origins: dict[str, Origin] = Field(description="Of subdomain, latency and bandwidth")
    points: list[Predicted]
    survey: PredictedSurvey | None = None
    warnings: list[str] = []


class Roof(Part):
    """What all the ranks of one layout were measured to reach."""

    device: str
    ranks: int
    threads: int
    nodes: int
    gbytes_per_s: float = Field(gt=0)
    gflops_per_s: dict[str, float] = Field(description="By precision")


class System(Part):
    """A vendor's nodes, as the smallest is. Each record's `machine` has the rest."""

    nodes: int
    cores: int
    numa_domains: int
    free_bytes: int
    gpus: list[str] = []


class Submission(Part):
    """A vendor's answer to a tender. A later one of the same `arch` and division replaces it."""

    id: str = Field(default_factory=new_id)
    created: str = Field(default_factory=now)
    terms: str = Field(description="The tender's, so that the file can be read without its folder")
    manifest: str = Field(description="The checksums of the tender's files")
    division: Division
    arch: str
    runs: list[str] = Field(description="The ids of the records that count")
    system: System
    roofs: list[Roof]
    price: float | None = Field(None, gt=0, description="Of a node-hour")
    watts: float | None = Field(None, gt=0, description="What a node draws")

    @property
    def tender(self) -> str:
        """Its digest."""
        return tender_digest(self.manifest)


class CheckResult(Part):
    """One row of the correctness sweep."""

    id: str = Field(default_factory=new_id)
    created: str = Field(default_factory=now)
    check: str = Field(description="invariance, reference, adjoint, gradient, analytic, ...")
    subject: str = Field(description="What was varied or compared")
    verdict: Verdict
    error: float | None = Field(None, description="None where skipped or not finite")
    tolerance: float | None = None
    detail: str = Field("", description="Where it failed, or why it was skipped")
    crashed: bool = Field(False, description="It applies but did not run; its verdict is skipped")
    command: str = Field("", description="Repeats this check alone")
    seconds: float = 0.0
    case: StoredCase
    machine: Machine = Machine()

    @property
    def outcome(self) -> str:
        """The verdict, but a check that crashed must not pass for one that does not apply."""
        return "crashed" if self.crashed else self.verdict


def spread(samples: list[float]) -> float | None:
    """The range of the samples over their median; one sample has none."""
    if len(samples) < 2:
        return None
    return (max(samples) - min(samples)) / statistics.median(samples)
