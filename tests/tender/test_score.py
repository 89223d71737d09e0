"""The shipped sizes of the standard suite, and the layout that is chosen for a machine."""

from pathlib import Path

import pytest
from helpers import cli

from seisbench.analysis.tender.folder import SHIPPED, SIZES, open_tender, size_scored
from seisbench.record import System
from seisbench.studies.tender import launching
from seisbench.studies.tender.layout import with_layout


@pytest.mark.parametrize("size", SIZES)
def test_each_size_is_its_file_frozen_and_this_release_plans_the_same_work(size):
    shipped = open_tender(f"score-{size}")
    text = (SHIPPED / f"score-{size}.yaml").read_text()
    Path("t.yaml").write_text(text.replace("{version: 1}", "{version: 1, answers: off}"))
    cli("tender new t.yaml -o t")
    again = open_tender("t").terms.workloads
    assert [w.model_copy(update={"answers": {}}) for w in shipped.terms.workloads] == again
    assert size_scored(shipped) == size and shipped.terms.has_answers == (size == "small")


def test_a_tender_that_only_bears_the_name_has_no_score():
    Path("t.yaml").write_text((SHIPPED / "score-medium.yaml").read_text().replace("2200", "220"))
    cli("tender new t.yaml -o score-medium")
    assert size_scored(open_tender("score-medium")) is None


@pytest.mark.parametrize(
    ("size", "nodes", "node", "changes", "layout"),
    [
        ("medium", 1, {"cores": 96, "numa_domains": 6}, {"ranks_per_shot": 1}, (6, 16, 1)),
        ("small", 1, {"cores": 10, "numa_domains": 1}, {}, (1, 10, 1)),
        ("medium", 1, {"cores": 128, "numa_domains": 8, "free_bytes": 2e12}, {}, (8, 16, 1)),
        ("medium", 1, {"cores": 96, "numa_domains": 6}, {}, (6, 16, 3)),  # for the 8 shots
        ("medium", 1, {"cores": 128, "numa_domains": 8, "free_bytes": 3e10}, {}, (8, 16, 8)),
        (
            "medium",
            2,
            {"cores": 64, "numa_domains": 2, "gpus": "abcd"},
            {"device": "gpu"},
            (8, 16, 1),
        ),
    ],
)
def test_the_layout_has_a_rank_a_domain_in_the_smallest_groups_that_suit(
    size, nodes, node, changes, layout
):
    node = {"free_bytes": 2e12, **node, "gpus": [*node.get("gpus", "")]}
    tender = open_tender(f"score-{size}")
    given = [
        launching.own_settings(tender.folder, w, False) | changes for w in tender.terms.workloads
    ]
    for each in with_layout(given, System(nodes=nodes, **node)):
        assert (each["ranks"], each["threads"], each["ranks_per_shot"]) == layout


def test_the_shipped_sizes_keep_their_digests():
    """A stored score is known by its tender's digest, so any other needs a new version's name."""
    digests = [open_tender(f"score-{size}").digest[:12] for size in SIZES]
    assert digests == ["b0c9ec0cf390", "3d2a3acb2c0d", "818bcb5d871b"]
