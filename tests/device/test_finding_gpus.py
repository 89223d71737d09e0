"""Finding cards and toolchains. NVIDIA's libraries are stand-ins that answer, and run nothing."""

import json
import sys
from pathlib import Path

import pytest
from helpers import cli, launch, patched_run
from offloading import clang, shared_library

from seisbench.backends.cards.finding import Card

pytestmark = pytest.mark.slow

DRIVER = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int first(void) { return getenv("OWN_CARD") ? atoi(getenv("PMI_RANK")) : 0; }
int cuInit(int flags) { return getenv("MISMATCH") ? 803 : atoi(getenv("CARDS")) ? 0 : 100; }
int cuDeviceGetCount(int *count) { *count = atoi(getenv("CARDS")); return 0; }
int cuDeviceGet(int *device, int number) { *device = first() + number; return 0; }
int cuDeviceGetName(char *name, int room, int device) { strcpy(name, "Stand-in H100"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 9 : 0; return 0; }
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, device + 1, 16); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 80000000000; return getenv("BROKEN") ? 999 : 0; }
int cuDeviceGetPCIBusId(char *id, int room, int device) { sprintf(id, "0000:0%d:00.0", device); return 0; }
/* cuda.bindings finds every other call through this one. */
int cuGetProcAddress_v2(const char *name, void **call, int version, long flags, void *status)
{
#define OFFER(wanted, function) if (!strcmp(name, #wanted)) *call = function;
  *call = NULL;
  OFFER(cuInit, cuInit) OFFER(cuDeviceGetCount, cuDeviceGetCount) OFFER(cuDeviceGet, cuDeviceGet)
  OFFER(cuDeviceGetName, cuDeviceGetName) OFFER(cuDeviceGetAttribute, cuDeviceGetAttribute)
  OFFER(cuDeviceTotalMem, cuDeviceTotalMem_v2) OFFER(cuDeviceGetPCIBusId, cuDeviceGetPCIBusId)
  OFFER(cuGetProcAddress, cuGetProcAddress_v2)
  if (version >= 11040)  /* the version that tells slices apart */
    OFFER(cuDeviceGetUuid, cuDeviceGetUuid)
  return *call ? 0 : 500;
}
"""  # noqa: E501
NVML = r"""
#include <string.h>
int nvmlInitWithFlags(int flags) { return 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, long *handle) { *handle = id[6] - '0' + 1; return 0; }
int nvmlSystemGetDriverVersion(char *version, int room) { strcpy(version, "580.1"); return 0; }
int nvmlDeviceGetMemoryInfo(long handle, long *bytes) { bytes[1] = 7000; bytes[2] = handle; return 0; }
int nvmlDeviceGetTotalEnergyConsumption(long handle, long *mj) { *mj = 2500; return handle == 2 ? 3 : 0; }
"""  # noqa: E501
# The stand-in cards, driven by the toolchain that offloads to the host.
TAKE_DEVICES = """
import json
from seisbench import Case
from seisbench.backends.offload import device, toolchains
from seisbench.machine.cores import place
from seisbench.machine.world import current_world
device.working_toolchain = lambda _card, *flags: toolchains.working_toolchain(toolchains.EMULATED, *flags)
world = current_world()
case = Case(problem="acoustic", device="gpu", compiler={compiler!r})
own = device.OffloadDevice(case, world, place(world, None))
sensors = own.sensors
facts = dict(bus=own.card.bus_id, warnings=own.own_warnings, room=own.room_bytes, driver=sensors.driver())
by_rank = world.gather(dict(facts, memory=sensors.memory(), energy=sensors.energy_j()))
if world.is_root:
    print(json.dumps(by_rank))
"""  # noqa: E501


@pytest.fixture
def nvidia(tmp_path):
    shared_library(tmp_path / "libcuda.so.1", DRIVER)
    shared_library(tmp_path / "libnvidia-ml.so.1", NVML)
    return {"LD_LIBRARY_PATH": str(tmp_path), "CARDS": "2"}


def refusal(flags, **options):
    result = cli(f"run -P acoustic -d 21 23 {flags}", status=3, **options)
    assert "Traceback" not in result.stderr
    assert not list(Path().glob("results/*"))
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("error: ")]
    return line


@pytest.mark.parametrize("ranks", [1, 2])
def test_no_gpu_is_never_a_silent_cpu_run(nvidia, ranks):
    line = refusal("--device gpu", ranks=ranks, env={**nvidia, "CARDS": "0"})
    assert "shows no GPU" in line
    assert "--device emulated" in line


def test_a_card_is_described_as_its_driver_answers(nvidia):
    script = "from seisbench.backends.cards.finding import *; print(repr(nvidia_cards()[1]))"
    wanted = Card("nvidia", "Stand-in H100", "sm_90", "02" * 16, 80 * 10**9, "0000:01:00.0")
    assert launch([sys.executable, "-c", script], env=nvidia).stdout.strip() == repr(wanted)


def test_a_failing_call_of_the_driver_is_named(nvidia):
    line = refusal("--device gpu", env={**nvidia, "BROKEN": "1"})
    assert "cuDeviceTotalMem with CUDA_ERROR_UNKNOWN; check nvidia-smi" in line


def test_a_driver_that_does_not_start_is_not_taken_for_no_gpu(nvidia):
    line = refusal("--device gpu", env={**nvidia, "MISMATCH": "1"})
    assert "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" in line and "no GPU" not in line


def test_nor_for_a_machine_of_another_vendor(nvidia):
    """A workstation may have Intel's graphics beside NVIDIA's card."""
    patch = "from seisbench.backends.cards import finding\n"
    patch += "finding._intel = lambda: [finding.Card('intel', 'Intel GPU', 'spir64', '')]"
    flags, env = "-P acoustic -d 21 23 --backend cuda", {**nvidia, "MISMATCH": "1"}
    assert "SYSTEM_DRIVER_MISMATCH" in patched_run(patch, flags, env=env, status=3).stderr


def test_a_driver_without_its_bindings_is_explained(nvidia):
    script = (
        "import sys; sys.modules['cuda'] = None; from seisbench.backends.cards.finding import *; "
        "print(nvidia_cards(), why_no_card())"
    )
    said = launch([sys.executable, "-c", script], env=nvidia).stdout
    assert said.startswith("() NVIDIA's driver is here, but cuda-bindings is not")


def test_a_variable_that_hides_the_gpus_is_named(nvidia):
    line = refusal("--device gpu", env={**nvidia, "CARDS": "0", "CUDA_VISIBLE_DEVICES": "7"})
    assert "CUDA_VISIBLE_DEVICES=7" in line


def test_a_card_that_no_compiler_reaches_gets_each_ones_mend(nvidia):
    line = refusal("--device gpu --opt noop", env=nvidia)  # which asks for offloaded loops
    assert "no compiler offloads to the Stand-in H100 (sm_90)" in line
    assert all(mend in line for mend in ("HPC SDK", "libomp-19-dev", "gcc-offload-nvptx"))


def test_a_compiler_that_falls_back_on_the_host_is_caught():
    clang()
    line = refusal(
        "--device emulated", env={"OMP_TARGET_OFFLOAD": "DISABLED", "DEVITO_LANGUAGE": "openmp"}
    )
    assert "its kernel does not run there" in line


def test_a_named_compiler_is_the_only_one_tried():
    assert "nvc-of-no-one was not found" in refusal("--device emulated --compiler nvc-of-no-one")
    line = refusal("--device emulated --compiler gcc", env={"DEVITO_LANGUAGE": "openmp"})
    assert "gcc with openmp cannot offload" in line


def take_devices(ranks, env, patch=""):
    script = patch + TAKE_DEVICES.format(compiler=clang())
    return json.loads(launch([sys.executable, "-c", script], ranks=ranks, env=env).stdout)


def test_ranks_take_the_cards_in_turn_and_hear_of_sharing(nvidia):
    ranks = take_devices(3, nvidia)
    assert [rank["bus"] for rank in ranks] == ["0000:00:00.0", "0000:01:00.0", "0000:00:00.0"]
    assert [rank["memory"] for rank in ranks] == [[1, 7000], [2, 7000], [1, 7000]]
    assert [rank["energy"] for rank in ranks] == [2.5, None, 2.5]
    assert (ranks[0]["driver"], ranks[0]["room"]) == ("580.1", 0.9 * 7000 / 2)
    sharing, staging = ranks[0]["warnings"]
    assert "2 ranks share one GPU" in sharing
    assert "is not GPU-aware, so halos go through the host" in staging


def test_ranks_that_slurm_shows_one_card_each_do_not_share(nvidia):
    ranks = take_devices(
        2, {**nvidia, "CARDS": "1", "OWN_CARD": "1", "SEISBENCH_GPU_AWARE_MPI": "1"}
    )
    assert [rank["bus"] for rank in ranks] == ["0000:00:00.0", "0000:01:00.0"]
    assert ranks[0]["warnings"] == []


@pytest.mark.parametrize("binding", [{"CARDS": "1", "OWN_CARD": "1"}, {}], ids=["bound", "unbound"])
def test_cray_mpich_gets_no_address_on_a_card_that_slurm_hides(nvidia, binding):
    cray = "from mpi4py import MPI; MPI.Get_library_version = lambda: 'CRAY MPICH version 8.1'"
    step = {"SLURM_GPUS_PER_TASK": "1", "MPICH_GPU_SUPPORT_ENABLED": "1"}
    warnings = take_devices(2, nvidia | step | binding, cray)[0]["warnings"]
    assert ["--gpu-bind=none" in each for each in warnings] == [True] * bool(binding)
