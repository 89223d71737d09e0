"""Each rank's sections and messages in the record, against the geometry of its subdomain."""

import json

import pytest
from helpers import cli, python, require_pocl, run_json

pytestmark = pytest.mark.slow

PLAIN = "-P acoustic -d 41 30 -n 2 -so 4 --steps 12 -a off --repeats 1"
FACE_BYTES = 2 * 34 * 4  # two layers of a padded row, in float32

# Rank 1 is stopped for nine tenths of the time while it is timed.
STOPPING = """
import os, subprocess, sys
from seisbench.cli import main
from seisbench.measure.samples import Samples

def take(self, workload, world, take=Samples.take):
    loop = f"while :; do kill -STOP {os.getpid()}; sleep .027; kill -CONT {os.getpid()}; sleep .002; done"
    if world.rank != 1:
        return take(self, workload, world)
    with subprocess.Popen(["bash", "-c", f"trap 'kill -CONT {os.getpid()}; exit' TERM; {loop}"]) as stopper:
        take(self, workload, world)
        stopper.terminate()

Samples.take = take
main()
"""  # noqa: E501


@pytest.mark.parametrize("device", ["", "--device emulated --backend opencl"])
def test_each_rank_sends_a_face_a_step_to_each_neighbour(device):
    if device:
        require_pocl()
    (run,) = run_json(f"{PLAIN} --topology 3 1 {device}", ranks=3, timeout=120)
    ranks = run["ranks"]
    assert [rank["messages"] for rank in ranks] == [12, 24, 12]
    assert [rank["bytes"] for rank in ranks] == [n * FACE_BYTES for n in (12, 24, 12)]
    assert [(rank["points"], rank["halo_points"]) for rank in ranks] == [
        (15 * 34, faces * 2 * 34) for faces in (1, 2, 1)
    ]
    assert not any(rank["bytes_off_node"] for rank in ranks)
    assert run["sections_s"] in run["ranks_s"]
    for rank, sections in zip(ranks, run["ranks_s"], strict=True):
        parts = rank["pack_s"] + rank["wait_s"] + rank["unpack_s"]
        assert parts == pytest.approx(sections["halo"]) and rank["messages_s"] > 0


def test_a_time_tile_sends_once_a_tile_and_a_gradient_counts_its_way_back():
    (tiled,) = run_json(f"{PLAIN} --schedule time_tile=4", ranks=2, timeout=120)
    assert [rank["messages"] for rank in tiled["ranks"]] == [2 * 12 // 4] * 2  # two time levels
    (gradient,) = run_json(f"{PLAIN} -op jacobian_adjoint", ranks=2, timeout=120)
    assert [rank["bytes"] for rank in gradient["ranks"]] == [12 * FACE_BYTES] * 2


def test_a_rank_that_is_held_up_is_blamed():
    """Its steps are long and many, so that few of the stops fall on its exchanges."""
    flags = "run -P acoustic -d 4000 4000 -n 2 -so 4 --steps 96 -a off --repeats 1 -o out"
    python("-c", STOPPING, *flags.split(), ranks=2, timeout=120)
    assert "because rank 1 on " in cli("show out --details").stdout


def test_variants_on_different_topologies_are_still_compared():
    """As when tune has remembered a topology for one of them."""
    code = """
from seisbench.cli import main, options
from seisbench.measure import pairing
cases = options.cases_from
shapes = {"tuned": (1, 2), "reference": (2, 1)}
options.cases_from = lambda *given: [c.replace(topology=shapes[c.variant]) for c in cases(*given)]
pairing.groupby = lambda cases, _key: [(None, cases)]
main()
"""
    flags = f"run {PLAIN} --variant tuned --variant reference --json"
    output = python("-c", code, *flags.split(), ranks=2, timeout=200).stdout
    reference, tuned = json.loads(output)
    assert (reference["case"]["topology"], tuned["case"]["topology"]) == ([2, 1], [1, 2])
    assert tuned["metrics"]["speedup"] and tuned["metrics"]["field_error"] < 1e-4
    assert len(reference["ranks_s"]) == 2 and reference["ranks"][0]["messages"] is None
