"""Which runs are one simulation, and which only look like one."""

from pathlib import Path

import numpy as np
import pytest

import seisbench
from seisbench import identity
from seisbench.errors import InputError
from seisbench.gathers import open_gathers
from seisbench.record import Record
from seisbench.results.store import open_output

CASE = seisbench.Case(problem="acoustic", space_order=4, dtype="float64", autotune="off")
CASE = CASE.replace(
    dt=2, steps=40, repeats=1, certify=False, field={"vp": "a.npy"}, receivers="line.txt"
)
CASE = CASE.replace(boundary="sponge", nbl=10)
LINE = [[300, 50], [400, 50]]


@pytest.fixture(autouse=True)
def files(work_in_a_scratch_folder):
    np.save("a.npy", np.full((60, 40), 3900.0))
    np.savetxt("line.txt", LINE)


def ran(output=None, **keys):
    return seisbench.run(CASE.replace(**keys), output)


def without_fingerprints(record):
    inputs = {n: file.model_copy(update={"fingerprint": ""}) for n, file in record.inputs.items()}
    return record.model_copy(update={"inputs": inputs})


def simulations(*records):
    return len(set(map(identity.simulation, identity.linked(records))))


def test_a_fingerprint_follows_shapes_and_values_alone():
    values = np.arange(300_000).reshape(500, 600)
    alike = [values, values.astype(">f4"), np.asfortranarray(values), -1.0 * -values]
    assert len({identity.fingerprint([each]) for each in alike}) == 1
    unlike = [values, values.T, values.reshape(600, 500), values + (values == 299_999)]
    assert len({identity.fingerprint([each]) for each in unlike}) == len(unlike)


def test_one_file_in_two_units_is_two_simulations():
    metres, feet = (
        ran("all.h5", save_traces=True),
        ran("all.h5", save_traces=True, field={"vp": "a.npy:ft/s"}),
    )
    assert not seisbench.compare([metres], [feet]).pairs
    assert simulations(*map(without_fingerprints, (metres, feet))) == 2
    with pytest.raises(InputError, match="2 simulations"):
        open_gathers("all.h5")


def test_the_same_numbers_in_other_formats_are_one_simulation():
    np.save("line.npy", np.array(LINE, "f4"))
    np.savez("b.npz", vp=np.load("a.npy").astype(">f4"))
    assert seisbench.compare([ran()], [ran(receivers="line.npy", field={"vp": "b.npz"})]).pairs


def test_a_run_without_fingerprints_joins_only_those_that_read_its_files_alike():
    new, feet = ran(), ran(field={"vp": "a.npy:ft/s"})
    old = without_fingerprints(new)
    assert simulations(old, new) == 1 and simulations(old, feet) == 2
    assert identity.linked([old, new])[0].model_dump() == old.model_dump()
    np.savetxt("line.txt", LINE[::-1])
    assert simulations(old, ran()) == 2


def test_a_history_goes_on_from_runs_that_were_stored_without_fingerprints():
    open_output("old.h5").add(without_fingerprints(ran()))
    ran("new.h5")
    assert seisbench.compare("old.h5", "new.h5").pairs
    assert seisbench.compare(["old.h5", "new.h5"], "old.h5").pairs
    assert len(seisbench.history("old.h5", "new.h5")) == 1


def test_stored_traces_keep_their_receivers_until_these_move():
    ran("all.h5", save_traces=True)
    Path("line.txt").write_text("x,z\n300,50\n400,50\n")
    assert open_gathers("all.h5").receivers(0).tolist() == LINE
    np.savetxt("line.txt", LINE[::-1])
    with pytest.raises(InputError, match="has changed since"):
        open_gathers("all.h5")


def test_a_new_key_at_its_default_changes_no_simulation(monkeypatch):
    case = seisbench.Case(problem="acoustic", space_order=8).to_mapping()
    record = Record(status="skipped", case=case)
    now = identity.simulation(record)
    earlier = tuple(key for key in identity.SIMULATION if key not in ("compress", "free_surface"))
    monkeypatch.setattr(identity, "SIMULATION", earlier)
    assert identity.simulation(record) == now
    assert identity.simulation(Record(status="skipped", case=case | {"space_order": 4})) != now
