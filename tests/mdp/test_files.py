import zipfile

import numpy as np
import pytest

from rlframe import FiniteMDP, InputError


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("<f8", (10**30,)), ("<f8", (10**5,) * 3), ("<f8", (0, 10**15)), ("<U0", (10**15,)), ("<f8", (-1,))],
)
def test_a_header_that_claims_more_than_the_file_holds_is_refused(dtype, shape):
    with zipfile.ZipFile("model.npz", "w") as archive, archive.open("transitions.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
    with pytest.raises(InputError, match=r"model\.npz"):
        FiniteMDP.load("model.npz")


def test_a_sparse_shape_past_any_index_is_refused():
    shape = np.array([1, 2**64 - 1], np.uint64)
    np.savez("model.npz", data=[1.0], indices=[0], indptr=[0, 1], shape=shape, rewards=[0])
    with pytest.raises(InputError, match=r"model\.npz"):
        FiniteMDP.load("model.npz")


def test_arrays_that_would_not_fit_in_memory_are_not_unpacked(monkeypatch):
    np.savez_compressed("model.npz", transitions=np.eye(1000, dtype=bool), rewards=np.zeros(1000))
    monkeypatch.setattr("rlframe.mdp.files.free_memory", lambda: (10**6, "here"))
    with pytest.raises(InputError, match="of memory"):
        FiniteMDP.load("model.npz")
