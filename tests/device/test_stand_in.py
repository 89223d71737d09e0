"""The stand-in shows each kind of mistake, so a test that passes on it says something."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from on_stand_in import BACKENDS, check_on, counts
from probing import SPELLINGS, THREADS

from seisbench.backends.gpu.drivers.protocol import Pointer
from seisbench.errors import CannotRunError

pytestmark = pytest.mark.slow

POOL_BYTES = 3 * 8 * THREADS


def mistakes_in_kernels_give_wrong_answers(probe):
    fresh = Pointer(probe.driver.allocate(32))
    assert np.isnan(probe.read(fresh, 4)).all()
    probe.launcher("echo", fresh, np.int32(-7), np.float64(0.5), np.float32(3), np.int32(-1))()
    assert (probe.read(fresh, 4) == [-7, 0.5, 3, -1]).tolist() == [True, False, False, False]

    # Without its barrier a thread reads too early, whichever end of the block it is at.
    early = []
    for barriers in (1, 0, 0):
        values = probe.holding(range(THREADS))
        probe.launcher("reverse", values, np.int32(barriers))()
        early.append((probe.read(values, THREADS) != range(THREADS)[::-1])[[0, -1]].tolist())
    assert early[0] == [False, False] and sorted(early[1:]) == [[False, True], [True, False]]


def streams_do_only_what_is_awaited(probe):
    first, second, out = probe.queue, probe.driver.queue(), probe.holding([0])
    up, down = probe.driver.pinned(16).view(np.float64).reshape(2, 1)
    up[0], down[0] = 1, -1
    first.upload(out.address, up)
    uploaded = first.mark()
    probe.launcher("count_blocks", out)()
    second.download(down, out.address)
    assert down[0] == -1
    second.wait(second.mark())
    assert down[0] == 0
    up[0] = 5
    second.follow(uploaded)
    second.download(down, out.address)
    second.wait(second.mark())
    assert down[0] == 5 and probe.read(out, 1) == 6

    # Calls without a stream neither wait for a stream nor hold one up.
    probe.call("MemsetD8", out.address, 0, 8)
    second.download(down, out.address)
    second.wait(second.mark())
    assert down[0] == 6 and probe.read(out, 1) == 0


def a_copy_lands_only_when_its_group_is_awaited(probe):
    seen, source = probe.holding([0] * 3), probe.holding([1, 2, 3])
    for groups_left, landed in ((0, [1, 2]), (1, [1]), (2, [])):
        probe.launcher("fetch", seen, source, np.int32(groups_left), shared_bytes=POOL_BYTES)()
        np.testing.assert_equal(probe.read(seen, 3), [*landed, np.nan, np.nan, np.nan][:3])


def an_unknown_instruction_is_an_error(probe):
    kernel = 'KERNEL k(int *n) { asm("brev.b32 %0, %0;" : "+r"(*n)); }'
    with pytest.raises(CannotRunError, match=r"NVRTC failed: .*brev_b32"):
        probe.driver.compiler.compile(SPELLINGS + kernel)


def misuse_is_refused(probe):
    def refused(status, call, *arguments):
        with pytest.raises(CannotRunError, match=status):
            call(*arguments)

    queue, out = probe.queue, probe.holding([0] * 2)
    refused("INVALID_HANDLE", probe.call, "EventSynchronize", queue.mark().handle)
    refused("NOT_READY", queue.seconds, queue.mark(), queue.mark())
    refused("CAPTURE_UNSUPPORTED", queue.capture, [queue.mark])
    refused("INVALID_VALUE", probe.driver.zero, out.address + 8, 9)
    refused("INVALID_VALUE", probe.launcher("count_blocks", out, blocks=(1, 65536, 1)))
    refused("INVALID_VALUE", probe.launcher("count_blocks", out, threads=THREADS + 1))
    with ThreadPoolExecutor(1) as other_thread:
        refused("INVALID_CONTEXT", other_thread.submit(probe.driver.allocate, 8).result)

    most = probe.driver.limits.shared_bytes
    probe.launcher("fetch_wide", out, shared_bytes=most - 8 * THREADS)()
    refused("INVALID_VALUE", probe.driver.load, probe.binary, "fetch_wide", most + 1)
    module = probe.call("ModuleLoadData", np.frombuffer(probe.binary.image, np.uint8).ctypes.data)
    unasked = probe.driver.load(probe.binary, "fetch_wide", 2**16)._replace(
        handle=probe.call("ModuleGetFunction", module, b"fetch_wide")
    )
    refused("INVALID_VALUE", queue.launcher(unasked, (1, 1, 1), THREADS, [out]))
    probe.read(out, 2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_mistakes_in_kernels_give_wrong_answers(backend):
    check_on(backend, mistakes_in_kernels_give_wrong_answers)


@pytest.mark.parametrize(
    "check",
    [
        streams_do_only_what_is_awaited,
        a_copy_lands_only_when_its_group_is_awaited,
        an_unknown_instruction_is_an_error,
        misuse_is_refused,
    ],
)
def test_under_cuda(check):
    check_on("cuda", check)


def ask_for_one_of_each(probe):
    queue, address, pinned = probe.queue, probe.driver.allocate(16), probe.driver.pinned(8)
    probe.call("MemsetD8Async", address, 0, 16, queue._stream)
    launch = probe.launcher("count_blocks", Pointer(address))
    replay = queue.capture([launch] * 3)
    for each in (launch, replay, replay):
        each()
    probe.call("MemcpyDtoDAsync", address + 8, address, 8, queue._stream)
    queue.download(pinned, address + 8)
    queue.wait(queue.mark())
    assert pinned.view(np.float64) == 7


@pytest.mark.parametrize("backend", BACKENDS)
def test_calls_are_counted(backend):
    """The second wait comes before the graph is destroyed."""
    done = check_on(backend, ask_for_one_of_each)
    work = {"copies": 2, "fills": 1, "launched": 1, "captured": 3, "graphs": 1, "replays": 2}
    assert counts(done) == [{"waits": 2, **work, "refused": 0}]


def fault(probe, kernel, arguments, shared_bytes):
    """`values` has 64 floats."""
    values, host = probe.holding([0] * 32), np.zeros(64)
    named = {"values": values, "askew": Pointer(values.address + 8)}
    named["host"] = Pointer(host.ctypes.data)
    given = (named.get(each) or np.int32(each) for each in arguments)
    probe.launcher(kernel, *given, threads=32, shared_bytes=shared_bytes)()
    with pytest.raises(CannotRunError, match="Synchronize failed"):
        probe.read(values, 1)


@pytest.mark.parametrize(
    ("kernel", "arguments", "shared_bytes", "cause"),
    [
        ("copy_cell", ("values", 2), 0, "an access is misaligned"),
        ("copy_cell", ("values", 64), 0, "outside its allocation"),
        ("copy_cell", ("host", 4), 0, "points into no allocation"),
        ("reverse", ("values", 2), 0, "different barriers"),
        ("fetch", ("values", "values", 0), 3 * 8 * 32 - 16, "outside shared memory"),
        ("fetch_wide", ("values",), 16 * 31, "cp.async writes outside shared memory"),
        ("fetch_wide", ("askew",), 16 * 32, "cp.async is misaligned"),
    ],
)
def test_a_fault_fails_the_next_wait(kernel, arguments, shared_bytes, cause):
    done = check_on("cuda", fault, kernel, arguments, shared_bytes)
    assert f"faults in {kernel}: " in done.stderr and cause in done.stderr
