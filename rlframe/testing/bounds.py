"""Kernels that do check their indices, for the conformance checks."""

import sys
from functools import cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba

_copies: dict[Any, Any] = {}


def with_bounds_checks(function: Any) -> Any:
    """``function`` compiled anew, as is every kernel that it calls, so that an index out of range raises IndexError."""
    if function not in _copies:
        scope, names = dict(function.__globals__), _names(function.__code__)
        cells = tuple(CellType(cell.cell_contents) for cell in function.__closure__ or ())
        copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        copy.__qualname__ += ".checked"  # Numba names machine code after it.
        _copies[function] = numba.njit(boundscheck=True)(copy)  # First, since a kernel may call itself.
        _replace_kernels(scope, names)
        for cell in cells:
            if hasattr(cell.cell_contents, "py_func"):
                cell.cell_contents = with_bounds_checks(cell.cell_contents.py_func)
    return _copies[function]


def _replace_kernels(scope: dict[str, Any], names: frozenset[str]) -> None:
    """Also in copies of modules, for a kernel that is called as ``helpers.paint``."""
    for name in names & scope.keys():
        if isinstance(value := scope[name], ModuleType):
            if value.__name__.partition(".")[0] not in ("numba", "numpy", *sys.stdlib_module_names):
                scope[name] = ModuleType(value.__name__)
                vars(scope[name]).update({key: getattr(value, key) for key in names.intersection(dir(value))})
                _replace_kernels(vars(scope[name]), names - {name})
        elif hasattr(value, "py_func"):
            scope[name] = with_bounds_checks(value.py_func)


@cache
def _names(code: CodeType) -> frozenset[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return frozenset(code.co_names).union(*inner)
