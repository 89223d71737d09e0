"""Stages on faces, folded into the loops of the whole grid."""

import pytest
from helpers import require_pocl, run_json
from plugins import plugin

from seisbench import Case
from seisbench.backends.lowered import graph_for
from seisbench.compiler.faces import with_faces_folded
from seisbench.compiler.schedule import asked_for
from seisbench.errors import InputError
from seisbench.planning.plan import plan_case


def folded(has_whole_rows):
    case = Case(problem=plugin("faces"), shape=(25, 43))
    return with_faces_folded(graph_for(plan_case(case)), has_whole_rows)


@pytest.mark.parametrize(
    ("has_whole_rows", "expected"), [(True, ["0", "12345", "6"]), (False, ["0", "1", "2345", "6"])]
)
def test_a_face_stays_apart_if_other_rows_need_it_or_it_needs_them(has_whole_rows, expected):
    stages = folded(has_whole_rows).stages
    assert ["".join(part.name[-1] for part in stage.parts) for stage in stages] == expected


def test_block_shapes_may_count_the_faces_or_not():
    graph, case = folded(True), Case(problem="acoustic", shape=(25, 43))
    names = [stage.name for stage in graph.stages]
    expected = {"forward0": (1, 8), "forward2": (3, 8), "forward6": (7, 8)}
    for keys in (
        {"block_shape": [(n, 8) for n in range(1, 8)]},
        {"block_shape": list(expected.values())},
        {"schedule": {**expected, "forward4": (5, 8)}},
    ):
        assert asked_for(case.replace(**keys), names, graph) == expected


def test_a_stored_survey_may_give_its_illumination_a_block():
    case = Case(problem="acoustic", task="rtm", block_shape=[(n, 8) for n in range(5)[1:]])
    found = asked_for(case, ["record0", "reverse0", "backward0"], None)
    assert found == {"record0": (1, 8), "reverse0": (2, 8), "backward0": (4, 8)}
    with pytest.raises(InputError, match="given 4 times"):
        asked_for(case, ["record0", "reverse0", "illumination"], None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        (1, "-d 25 5 43 -bs 3 2 8 --threads 2"),  # the blocks would cut the faces along z
        (2, "-d 25 43 --topology 2 1 --schedule time_tile=2"),
        (2, "-d 9 15 --topology 1 2 --mpi-mode overlap"),  # the ranks' border cuts them
        (1, "-d 25 5 43 --backend opencl --device emulated"),
        (1, "-d 25 43 --backend opencl --device emulated --schedule split=1"),
    ],
)
def test_folded_faces_do_what_numpy_does_stage_after_stage(ranks, flags):
    if "opencl" in flags:
        require_pocl()
    usual = "-n 0 --model constant --dtype float64 --steps 6 -a off --repeats 1"
    (record,) = run_json(f"-P {plugin('faces')} {usual} {flags}", ranks=ranks)
    assert record["status"] == "ok"
    assert 0 < record["certificate"]["error"] < 1e-13
