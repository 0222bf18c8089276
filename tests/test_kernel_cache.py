import importlib
import pkgutil
import sys
from pathlib import Path

import numba
import pytest

import rlframe
import rlframe_plugins
from rlframe import FiniteMDP, kernel, solve
from rlframe.kernel_cache import _function
from rlframe.kernels import _Kernel
from runs import python

CALLEE = """
import numba
import numpy as np
from rlframe import kernel

SCALE, SHIFT, TABLE = 2, 0.0, np.array([0.0])

@numba.njit
def inner(x):
    return x + 0

@kernel
def callee(x, extra=0):
    return SCALE * inner(x) + extra + sum([TABLE[i] for i in range(1)])
"""
CALLER = """
import kernel_callee
from kernel_callee import callee
from rlframe import kernel

@kernel
def caller(x):
    return callee(x) + kernel_callee.SHIFT
"""


@pytest.fixture
def anew(tmp_path, monkeypatch):
    """Imports the two files as a new process would. Returns the result, and whether it was compiled for it."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    Path("kernel_callee.py").write_text(CALLEE)
    Path("kernel_caller.py").write_text(CALLER)

    def call():
        caller = importlib.import_module("kernel_caller").caller
        result = caller(3.0)
        del sys.modules["kernel_caller"], sys.modules["kernel_callee"]
        return result, bool(caller._compiled.stats.cache_misses)

    return call


def test_a_change_in_another_file_gives_the_new_code(anew):
    assert [anew(), anew()] == [(6, True), (6, False)]
    source = CALLEE
    for old, new, result in [
        ("= 2,", "= 3,", 9),
        ("x + 0", "x + 1", 12),
        ("0.0, np", "0.5, np", 12.5),
        ("[0.0]", "[1.0]", 13.5),
        ("extra=0", "extra=1", 14.5),
    ]:
        Path("kernel_callee.py").write_text(source := source.replace(old, new))
        assert anew() == (result, True)


@pytest.mark.parametrize(
    "damage",
    [lambda whole: b"", lambda whole: whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:]],
    ids=["emptied", "one bit"],
)
def test_a_damaged_cache_is_made_again(anew, damage):
    anew()
    for file in Path("__pycache__").iterdir():
        file.write_bytes(damage(file.read_bytes()))
    assert [anew(), anew()] == [(6, True), (6, False)]


def test_kernels_run_where_nothing_can_be_written(anew, monkeypatch):
    Path("__pycache__").touch()  # A file where the folder should be stops the superuser too.
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(Path("__pycache__", "home").absolute()))
    assert anew() == (6, True)


def test_a_kernel_with_a_part_that_cannot_be_read_is_never_kept(anew):
    Path("kernel_callee.py").write_text(CALLEE.replace("numba.njit", "numba.extending.register_jitable"))
    assert [anew(), anew()] == [(6, True), (6, True)]


def test_a_kernel_needs_no_file():
    assert kernel(eval("lambda x: x + 1"))(1) == 2


def test_every_built_in_kernel_can_be_kept():
    kernels = [
        value
        for package in (rlframe, rlframe_plugins)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, _Kernel)
    ]
    assert len(kernels) > 50
    assert all(_function(one.py_func, []) for one in kernels)


def test_a_toy_problem_compiles_nothing_after_its_first_use():
    solve(FiniteMDP([[0, 1], [1, 0]], [1, 0]))
    script = """
import rlframe
from numba.core.event import install_recorder
with install_recorder("numba:compile") as compiled:
    rlframe.solve(rlframe.FiniteMDP([[0, 1], [1, 0]], [1, 0]))
print(len(compiled.buffer))
"""
    assert python("-c", script).stdout == "0\n"
