"""What `backend` assumes of Devito's private parts. A new Devito must pass these."""

import ctypes

import numpy as np
import pytest
from devito import Function, Grid
from devito.mpi.routines import MPIMsg, MPIMsgEnriched, mpi_registry

from seisbench.backend.domain import directions
from seisbench.backend.memory import DataObject, describe
from seisbench.backend.messages import message_type
from seisbench.case import MPI_MODES
from seisbench.planning.layout import Layout


def shape_of(fields):
    return [(name, ctypes.sizeof(kind)) for name, kind in fields]


def test_dataobj_has_devitos_fields():
    assert shape_of(DataObject._fields_) == shape_of(Function._C_ctype._type_._fields_)


def test_dataobj_has_devitos_offsets():
    function = Function(name="f", grid=Grid((5, 6, 7)), space_order=(4, 2, 2))
    theirs = function._C_make_dataobj(f=function._data_allocated)._obj
    ours = describe(np.zeros(function.shape_allocated, np.float32), Layout((5, 6, 7), 2, 4), 0)
    for name, count in {
        "size": 3,
        "npsize": 3,
        "dsize": 3,
        "hsize": 6,
        "hofs": 6,
        "oofs": 6,
    }.items():
        assert getattr(ours, name)[:count] == getattr(theirs, name)[:count], name


@pytest.mark.parametrize(("mode", "kind"), [("overlap", MPIMsg), ("diag2", MPIMsgEnriched)])
def test_messages_have_devitos_fields(mode, kind):
    assert shape_of(message_type(mode)._fields_) == shape_of(kind.fields)


def test_the_halo_modes_are_devitos():
    assert set(MPI_MODES) == set(mpi_registry)


def test_neighbours_are_in_devitos_order():
    from devito import switchconfig

    from seisbench.runtime.world import mpi

    with switchconfig(mpi="basic"):
        theirs = Grid((8, 8, 8), comm=mpi().COMM_SELF).distributor._obj_neighborhood.fields
    assert list(theirs) == ["".join("lcr"[side + 1] for side in way) for way in directions(3)]
