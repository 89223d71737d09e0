"""The ranks of this job. A lone process is a world too, and needs no MPI library."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from seisbench.errors import (
    EXIT_CANNOT_RUN,
    EXIT_INTERRUPTED,
    INTERRUPTED,
    CannotRunError,
    SeisbenchError,
    explain,
)
from seisbench.machine.affinity import allowed_cpus
from seisbench.machine.launch_env import launcher_size, may_have_peers, of_an_outer_plug_in

T = TypeVar("T")

LARGEST_COUNT = 2**31 - 1
"""Before MPI 4, counts and displacements are C ints. Open MPI 4 and 5 follow MPI 3.1."""
BYTES_A_SUM = 2**28
_POLL_S = 0.002
_PATIENCE_S = 3.0


class World:
    """Every method is collective. `World()` is this process alone."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = comm.rank if comm else 0
        self.size: int = comm.size if comm else 1

    @property
    def is_root(self) -> bool:
        return self.rank == 0

    @cached_property
    def node(self) -> "World":
        """The ranks that share this one's memory."""
        return World(self.comm and self.comm.Split_type(mpi().COMM_TYPE_SHARED))

    @cached_property
    def nodes(self) -> int:
        return sum(self.allgather(self.node.is_root))

    @cached_property
    def _unbounded(self) -> Any:
        """The same ranks, for objects of any size. Before MPI 4, a plain call takes only 2 GiB."""
        from mpi4py.util import pkl5

        return pkl5.Intracomm(self.comm)

    def allgather(self, value: T) -> list[T]:
        """For small values only, since every rank holds them all."""
        return list(self.comm.allgather(value)) if self.comm else [value]

    def gather(self, value: T, to: int = 0) -> list[T]:
        """Every rank's value on the rank `to`, and an empty list on the others."""
        return list(self._unbounded.gather(value, to) or []) if self.comm else [value]

    def broadcast(self, value: T) -> T:
        """Rank 0's value, on every rank."""
        shared: T = self._unbounded.bcast(value) if self.comm else value
        return shared

    def scatter(self, values: Sequence[T]) -> T:
        """Rank 0 gives one value for each rank, and each rank gets its own."""
        own: T = self._unbounded.scatter(values) if self.comm else values[0]
        return own

    def add_up(self, array: NDArray[Any]) -> None:
        """Replace a contiguous array by its sum over the ranks."""
        if self.comm:
            values, most = np.frombuffer(array, array.dtype), BYTES_A_SUM // array.itemsize
            for start in range(0, len(values), most):
                self.comm.Allreduce(mpi().IN_PLACE, values[start : start + most])

    def barrier(self) -> None:
        if self.comm:
            self.comm.Barrier()

    def sleeping_barrier(self) -> None:
        """A barrier that sleeps, leaving the cores to the ranks that still work."""
        if self.comm:
            request = self.comm.Ibarrier()
            while not request.Test():
                time.sleep(_POLL_S)

    def from_root(self, work: Callable[[], T]) -> T:
        """Do `work` on rank 0 alone. Every rank gets its result, or raises its error."""
        if not self.comm:
            return work()
        outcome: T | SeisbenchError | None = None
        cause = None
        if self.is_root:
            try:
                outcome = work()
            except Exception as error:  # some errors cannot be pickled, so their text is sent
                cause = error
                outcome = (
                    error if isinstance(error, SeisbenchError) else CannotRunError(explain(error))
                )
        self.sleeping_barrier()
        shared: Any = self.broadcast(outcome)
        if isinstance(shared, SeisbenchError):
            raise cause or shared
        return cast(T, shared)

    def raise_first(self, error: SeisbenchError | None) -> None:
        """If any rank gives an error, every rank raises that of the lowest."""
        for each in filter(None, self.allgather(error)):
            raise each

    @contextmanager
    def agreeing(self) -> Iterator[None]:
        """Put this around work that is not collective. If it fails on any rank, all raise."""
        failure = None
        try:
            yield
        except SeisbenchError as error:
            failure = error
        self.sleeping_barrier()
        self.raise_first(failure)

    @contextmanager
    def those_with(self, key: Hashable) -> Iterator["World"]:
        """The ranks that give the same key."""
        colour = self.allgather(key).index(key)
        group = World(self.comm and self.comm.Split(colour))
        try:
            yield group
        finally:
            group.free()

    @contextmanager
    def in_groups_of(self, size: int) -> Iterator["Groups"]:
        """Split the ranks into groups.

        Each spans as few nodes as it can, whatever the ranks' order.
        """
        nodes = self.allgather(self.node.broadcast(self.rank))
        number = sorted(range(self.size), key=nodes.__getitem__).index(self.rank) // size
        with self.those_with(number) as own:
            yield Groups(self, own if size > 1 else World(), number, self.size // size)

    def free(self) -> None:
        """Free the communicators.

        MPI has only so many, and an inversion makes groups many times.
        """
        for world in (vars(self).get("node"), self):
            if world and world.comm:
                world.comm.Free()

    @contextmanager
    def ending_together(self) -> Iterator[None]:
        """Let an error on every rank propagate.

        Abort the job on an error on some, or it would hang.
        """
        if not self.comm:
            yield
            return
        failures = self.comm.Dup()
        try:
            yield
        except BaseException as error:
            request = failures.Ibarrier()
            # Higher ranks wait longer, so that the lowest to fail is the only one to speak.
            deadline = time.monotonic() + _PATIENCE_S * (1 + self.rank / self.size)
            while not request.Test():
                if time.monotonic() > deadline:
                    self._abort(error)
                time.sleep(_POLL_S)
            failures.Free()
            raise
        failures.Free()

    def _abort(self, error: BaseException) -> NoReturn:
        message, status = f"error: rank {self.rank}: {explain(error)}", EXIT_CANNOT_RUN
        if isinstance(error, KeyboardInterrupt):
            message, status = INTERRUPTED, EXIT_INTERRUPTED
        elif os.environ.get("SEISBENCH_TRACEBACK"):
            traceback.print_exception(error)
        print(message, file=sys.stderr, flush=True)
        time.sleep(0.1)  # a launcher drops what it has not yet passed on
        status = getattr(error, "exit_code", status)
        self.comm.Abort(status)
        time.sleep(_PATIENCE_S)  # MPICH only asks the launcher to end the job, and returns
        os._exit(status)


@dataclass(frozen=True)
class Groups:
    """A job's ranks in equal groups. The job's rank 0 is that of group 0."""

    job: World
    own: World
    number: int
    count: int


@cache
def current_world() -> World:
    """The ranks that the launcher started."""
    if not may_have_peers(os.environ):
        return World()
    comm = mpi().COMM_WORLD
    started = launcher_size(os.environ) or 1
    if comm.size == 1 and started > 1:
        raise CannotRunError(
            f"the launcher started {started} separate one-rank jobs, as it does not belong to "
            f"{mpi_library()}; use that library's own mpirun, or srun --mpi=pmi2 for MPICH and "
            "srun --mpi=pmix for Open MPI"
        )
    return World(comm if comm.size > 1 else None)


@cache
def mpi() -> Any:
    """mpi4py's MPI module, started."""
    import mpi4py

    mpi4py.rc.thread_level = "funneled"
    for name in of_an_outer_plug_in(os.environ):
        del os.environ[name]
    if int(os.environ.get("MPI_LOCALNRANKS", 1)) > len(allowed_cpus()):
        os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")  # else MPICH polls flat out
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError, OSError) as error:
        said = " | ".join(filter(None, map(str.strip, str(error).splitlines())))
        raise CannotRunError(
            f"several ranks need an MPI library, and mpi4py loaded none ({said})",
            "load your site's MPI module, or pip install 'seisbench[mpich]'",
        ) from None
    if not MPI.Is_initialized():  # Devito, if imported first, turns the automatic start off
        MPI.Init_thread(MPI.THREAD_FUNNELED)
        mpi4py.rc.finalize = True
    return MPI


def mpi_library() -> str:
    name, version = mpi().get_vendor()
    return f"{name} {'.'.join(map(str, version))}"
