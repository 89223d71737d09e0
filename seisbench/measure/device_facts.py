"""What a record says of the device. Both functions are collective."""

from seisbench.backend.runtime import Runtime
from seisbench.record import Gpu, Metrics, Transfers


def gpu(runtime: Runtime, metrics: Metrics) -> Gpu | None:
    device = runtime.gpu
    if device is None:
        return None
    memory = device.sensors.memory()
    used = memory[0] if memory else device.bytes_held * device.sharers
    energy_j = None
    if runtime.device == "gpu" and metrics.energy_nj_per_point and metrics.points and metrics.steps:
        energy_j = metrics.energy_nj_per_point * metrics.points * metrics.steps / 1e9
    return Gpu(
        name=device.card.name,
        architecture=device.card.architecture,
        driver=device.sensors.driver(),
        toolchain=str(device.offloader),
        memory_used_bytes=max(runtime.world.allgather(used)),
        energy_j=energy_j,
        kernels=device.kernels,
    )


def transfers(runtime: Runtime, want_each: bool) -> Transfers | None:
    """Of the whole case: the bytes of all ranks, and the seconds of the slowest."""
    if runtime.gpu is None:
        return None
    by_rank = runtime.world.allgather(runtime.gpu.transfers)
    copies = [copy for own in by_rank for copy in own]
    return Transfers(
        to_device_bytes=sum(copy.bytes for copy in copies if copy.direction == "to_device"),
        to_host_bytes=sum(copy.bytes for copy in copies if copy.direction == "to_host"),
        seconds=max(sum(copy.seconds for copy in own) for own in by_rank),
        each=copies if want_each else [],
    )
