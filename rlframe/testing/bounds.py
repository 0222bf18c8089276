"""Kernels that do check their indices, for the conformance checks."""

import sys
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba

_copies: dict[Any, Any] = {}


def with_bounds_checks(function: Any) -> Any:
    """``function`` compiled anew, as is every kernel that it calls, so that an index out of range raises IndexError."""
    scope, cells = dict(function.__globals__), tuple(CellType(one.cell_contents) for one in function.__closure__ or ())
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
    copy.__qualname__ += ".checked"  # Numba names machine code after it.
    compiled = _copies[function] = numba.njit(boundscheck=True)(copy)  # First, since a kernel may call itself.
    names = _names(function.__code__)
    scope.update({name: _checked(scope[name], names) for name in names & scope.keys()})
    for cell in cells:
        cell.cell_contents = _checked(cell.cell_contents, names)
    return compiled


def _checked(value: Any, names: set[str]) -> Any:
    """A module is copied too, for a kernel that is called as ``helpers.paint``."""
    if not isinstance(value, ModuleType):
        function = getattr(value, "py_func", None)
        return value if function is None else _copies.get(function) or with_bounds_checks(function)
    if value.__name__.partition(".")[0] in ("numba", "numpy", *sys.stdlib_module_names):
        return value
    module = ModuleType(value.__name__)
    vars(module).update({name: _checked(getattr(value, name), names - {name}) for name in names & set(dir(value))})
    return module


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
