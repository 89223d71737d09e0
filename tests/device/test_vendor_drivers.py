"""The CUDA and HIP drivers, through the real cuda-bindings and hip-python, on the stand-in."""

import os
import sys
import time

import numpy as np
import pytest
from helpers import launch
from on_stand_in import BACKENDS, HIP, check_on
from probing import SPELLINGS

from seisbench.backends.cards import kfd
from seisbench.backends.gpu.drivers.protocol import Limits
from seisbench.errors import CannotRunError

pytestmark = pytest.mark.slow


def cards_are_described_and_chosen(probe):
    is_cuda, second = probe.backend == "cuda", type(probe.driver)(1, False, ())
    card = second.card
    assert (card.name, card.bus_id, card.memory_bytes) == ("Stand-in", "0000:c1:00.0", 8 * 2**30)
    assert (card.vendor, card.architecture) == (
        ("nvidia", "sm_90") if is_cuda else ("amd", "gfx90a")
    )
    assert card.identity != probe.driver.card.identity
    assert second.limits == Limits(1024, shared_bytes=232448 if is_cuda else 65536, processors=1)
    assert int(probe.call("CtxGetDevice" if is_cuda else "GetDevice")) == 1


def memory_is_copied_in_turn_with_the_queues(probe):
    driver, first, second = probe.driver, probe.holding([9] * 4), probe.holding([0] * 4)
    probe.launcher("echo", first, np.int32(1), np.float32(2), np.float64(3), np.int64(4))()
    driver.copy(second.address, first.address, 32)
    driver.zero(second.address + 8, 16)
    probe.launcher("count_blocks", second)()
    assert probe.read(second, 4).tolist() == [2, 0, 0, 4]
    free = driver.free_bytes()
    driver.free(first.address)
    assert driver.free_bytes() == free + 32
    assert driver.allocate(free + 33) is None


def pinned_memory_lasts_as_long_as_its_views(probe):
    queue, there, pinned = probe.queue, probe.holding([0]).address, probe.driver.pinned(16)
    view, address = pinned.view(np.float64), pinned.ctypes.data
    del pinned
    view[:] = 3, 0
    queue.upload(there, view[:1])
    queue.download(view[1:], there)
    queue.wait(queue.mark())
    assert view.tolist() == [3, 3]
    del view
    with pytest.raises(CannotRunError, match=r"(?i)invalid_?value"):
        probe.call("MemFreeHost", address)
    with pytest.raises(MemoryError):
        probe.driver.pinned(2**34)


def the_compiler_gets_its_flags_and_its_complaint_is_passed_on(probe):
    compiler = type(probe.driver)(0, False, ["-DMINE"]).compiler
    text = f'{SPELLINGS}#line 7 "kernel.c"\n#ifdef MINE\n#error it is mine\n#endif\n'
    with pytest.raises(CannotRunError, match=r"RTC failed: kernel\.c[:(]8.*it is mine"):
        compiler.compile(text)
    assert {"--gpu-architecture=sm_90", "--offload-arch=gfx90a:sramecc+:xnack-"} & {
        *compiler.toolchain.flags
    }
    with pytest.raises(
        CannotRunError, match=r"ModuleGetFunction failed with .*(NOT_FOUND|NotFound)"
    ):
        probe.launcher("another")


def arguments_arrive_as_they_were_given(probe):
    out, given = probe.holding([0] * 4), (-7, 0.5, 1e300, 2**40)
    kinds = (np.int32, np.float32, np.float64, np.int64)
    probe.launcher("echo", out, *(kind(n) for kind, n in zip(kinds, given, strict=True)))()
    assert probe.read(out, 4).tolist() == [*given]


def a_graph_runs_only_when_it_is_replayed_and_outlives_its_queue(probe):
    out = probe.holding([0] * 31)
    once = probe.launcher("count_blocks", out, blocks=(5, 3, 2))
    with pytest.raises(CannotRunError, match="LaunchKernel failed with"):
        probe.queue.capture([once, probe.launcher("count_blocks", out, threads=2048)])
    replay = probe.queue.capture([once, once])
    assert not probe.read(out, 31).any()
    del probe.queue, once
    for _ in range(3):
        replay()
    del replay
    assert probe.read(out, 31).tolist() == [6] * 30 + [0]


def queues_are_ordered_and_timed_by_events(probe):
    plain, urgent, out = probe.queue, probe.driver.queue(urgent=True), probe.holding([0])
    priorities = [probe.call("StreamGetPriority", queue._stream) for queue in (plain, urgent)]
    assert priorities == [0, -1]
    pinned, first = probe.driver.pinned(8).view(np.float64), plain.mark()
    probe.launcher("count_blocks", out)()
    urgent.follow(plain.mark())
    urgent.download(pinned, out.address)
    last = urgent.mark()
    began = time.perf_counter()
    plain.wait(first)
    time.sleep(0.01)
    urgent.wait(last)
    assert pinned[0] == 1
    assert 0.01 <= plain.seconds(first, last) <= time.perf_counter() - began


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("check", "refusals"),
    [
        (cards_are_described_and_chosen, 0),
        (memory_is_copied_in_turn_with_the_queues, 0),
        (pinned_memory_lasts_as_long_as_its_views, 1),
        (the_compiler_gets_its_flags_and_its_complaint_is_passed_on, 1),
        (arguments_arrive_as_they_were_given, 0),
        (a_graph_runs_only_when_it_is_replayed_and_outlives_its_queue, 1),
        (queues_are_ordered_and_timed_by_events, 0),
    ],
)
def test_a_driver(backend, check, refusals):
    """Refusals are counted, since nothing hears of those that a finaliser meets."""
    done = check_on(backend, check, env={"STAND_IN_CARDS": "2"})
    assert f" {refusals} refused" in done.stderr


def a_missing_amd_card_is_explained(probe):
    os.environ.update(STAND_IN_CARDS="0", HIP_VISIBLE_DEVICES="7")
    for has_driver, cause in ((False, "driver is not loaded"), (True, "HIP_VISIBLE_DEVICES=7")):
        kfd.has_driver = lambda answer=has_driver: answer
        with pytest.raises(CannotRunError, match=cause):
            probe.driver.cards(False)


@pytest.mark.parametrize("backend", HIP)
def test_a_missing_amd_card_is_explained(backend):
    check_on(backend, a_missing_amd_card_is_explained)


@pytest.mark.parametrize("backend", HIP)
@pytest.mark.parametrize("call", ["hip.HipDriver.cards(False)", "hip.hiprtc_for('gfx90a')"])
def test_a_library_that_does_not_load_is_explained(tmp_path, backend, call):
    (tmp_path / "lib").mkdir()
    for name in ("libamdhip64.so", "libhiprtc.so"):
        (tmp_path / "lib" / name).touch()
    script = f"from seisbench.backends.gpu.drivers import {backend}; {call}"
    result = launch([sys.executable, "-c", script], env={"ROCM_PATH": str(tmp_path)}, status=1)
    last = result.stderr.splitlines()[-1]
    assert all(part in last for part in ("CannotRunError", "file too short", "install ROCm"))
