"""A digest of Python code and the values that it closes over, the same in every process.

Code that can be imported by name counts by its source files. Other code, such as a lambda or a class in a
notebook, counts by its bytecode and by the globals that it reads. Paths, line numbers and addresses never count.
"""

import copyreg
import dis
import hashlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from pydantic import BaseModel

VERSIONED = frozenset({"gymnasium", "numba", "numpy", "pydantic", "scipy", "torch"})
"""Libraries that count by their version. They are large, and nobody edits them."""
LARGE_FILE = 2**26
"""A data file of more bytes counts by its size and time, not by its content."""

_BOOKKEEPING = ("_abc_impl", "_np_random")


def fingerprint(*values: Any) -> str | None:
    """None where some part cannot be read, such as an open file or a socket, so that sameness cannot be known."""
    reader = _reading(values)
    return None if reader.obstacle else reader.digest.hexdigest()[:32]


def obstacle(*values: Any) -> str | None:
    """The type of the part that cannot be read."""
    return _reading(values).obstacle


def named_files(*values: Any) -> set[str]:
    """The texts among these values and their code that are paths of files."""
    return set(filter(os.path.isfile, _reading(values).texts))


def packages(*values: Any) -> set[str]:
    """The top-level packages and modules whose source files count in the fingerprint of these values."""
    return {key for key in _reading(values).code if isinstance(key, str)}


def _reading(values: Any) -> "_Reader":
    reader = _Reader()
    try:
        reader.read(values)
    except Exception:  # Any object's own __reduce__ may have run.
        reader.obstacle = f"{reader.last.__module__}.{reader.last.__qualname__}"
    return reader


def bindings(value: Any) -> tuple[str | None, str | None]:
    """Digests of the names and values that a callable holds, and of the names and bodies of its functions."""
    reader = _BindingReader()
    try:
        reader.read(value)
    except Exception:
        return None, None
    return reader.digest.hexdigest()[:32], fingerprint(reader.bodies)


class Module(str):
    """Stands for the module of this name, which is found without being imported."""


class _Reader:
    last: type
    obstacle: str | None = None

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.open: list[int] = []
        self.texts: set[str] = set()
        self.code: dict[Any, int] = {}
        """The functions, classes and modules that were read, by number."""

    def write(self, *words: object) -> None:
        self.digest.update(repr(words).encode())

    def read(self, value: Any) -> None:
        self.last = type(value)
        if isinstance(value, Module):
            self.module(value)
        elif isinstance(value, str | os.PathLike):
            self.write(os.fspath(value))
            self.texts.add(os.fspath(value))
        elif value is None or value is ... or type(value) in (bool, int, float, complex, bytes):
            self.write(value)
        elif isinstance(value, np.ndarray) and value.dtype != object:
            self.write(value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest())
        elif isinstance(value, ModuleType):
            self.module(value.__name__)
        elif isinstance(value, type | FunctionType):
            self.definition(value)
        elif id(value) in self.open:
            self.write("cycle", len(self.open) - self.open.index(id(value)))
        else:
            self.open.append(id(value))
            self.write(type(value).__qualname__)
            for part in _parts(value):
                self.read(part)
            self.write("end")
            self.open.pop()

    def is_new(self, key: Any) -> bool:
        new = key not in self.code
        self.write(self.code.setdefault(key, len(self.code)))
        return new

    def definition(self, value: Any) -> None:
        if not self.is_new(value):
            return
        self.write(value.__name__)
        if value.__module__ != "__main__" and "<" not in value.__qualname__:
            self.module(value.__module__)
            if isinstance(value, type):
                self.read(value.__bases__)
        elif isinstance(value, type):
            members = {name: member for name, member in vars(value).items() if _is_written(value, name)}
            self.read((value.__bases__, sorted(members.items())))
        else:
            imported = [Module(name) for name in _names(value.__code__, "IMPORT_NAME")]
            self.read((value.__code__, *_bound(value), imported))

    def module(self, name: str) -> None:
        """The whole of its top-level package and, unless that is installed, all that the package imports."""
        top = name.partition(".")[0]
        if not top or top == "__main__" or top in sys.stdlib_module_names or not self.is_new(top):
            return
        if top in VERSIONED:
            self.write(top, version(top))
            return
        for path in _source_files(top):
            source = path.read_bytes()
            self.write(hashlib.sha256(source).digest())
            if not (is_installed(path) or top in ("rlframe", "rlframe_plugins")):
                for imported in _imports(source):
                    self.imported(imported.partition(".")[0])

    def imported(self, top: str) -> None:
        """An installed library that is merely imported counts by its version."""
        if top and top not in sys.stdlib_module_names and any(map(is_installed, _locations(top))):
            self.write(top, version(top))
        else:
            self.module(top)


class _BindingReader(_Reader):
    """Code counts by its name, so that it may be edited. A lambda has none, so its body counts."""

    def __init__(self) -> None:
        super().__init__()
        self.bodies: list[Any] = []

    def module(self, name: str) -> None:
        self.write(name)

    def definition(self, value: Any) -> None:
        if not self.is_new(value):
            return
        self.write(value.__name__)
        self.bodies.append(value.__name__)
        if isinstance(value, FunctionType):
            self.bodies.append(code := value.__code__)
            *values, read = _bound(value)
            top, own = str(value.__module__).partition(".")[0], _names(code, "STORE_GLOBAL")
            if top == "rlframe" or top in sys.stdlib_module_names or is_installed(Path(code.co_filename)):
                read = {}
            read = {name: one for name, one in read.items() if not (name in own or isinstance(one, ModuleType))}
            self.read((code if value.__name__ == "<lambda>" else None, values, read))


def _bound(function: Any) -> tuple[Any, ...]:
    """Its defaults, its closure, and the globals that it reads."""
    scope, cells = function.__globals__, [cell.cell_contents for cell in function.__closure__ or ()]
    read = {name: scope[name] for name in _names(function.__code__, "LOAD_GLOBAL", "LOAD_NAME") if name in scope}
    return function.__defaults__, function.__kwdefaults__, cells, read


def _parts(value: Any) -> Any:
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names, value.co_varnames
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, value.args, sorted(value.keywords.items())
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return (value.func,)
    if isinstance(value, staticmethod | classmethod) or "__wrapped__" in getattr(value, "__dict__", ()):
        return (value.__wrapped__,)
    if type(value) in (list, tuple):
        return value
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value), key=str.lower)  # Raises on None.
    if isinstance(value, Mapping):
        return [item for item in value.items() if item[0] not in _BOOKKEEPING]
    if hasattr(value, "detach"):  # A torch tensor would reduce to the address of its storage.
        return (value.detach().cpu().numpy(),)
    if isinstance(value, np.ufunc):
        return (value.__name__,)
    reduce = copyreg.dispatch_table.get(type(value))
    reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    parts = (reduced,) if isinstance(reduced, str) else reduced
    return type(value), *(list(part) if isinstance(part, Iterator) else part for part in parts)


def _is_written(owner: type, name: str) -> bool:
    """Whether a class's author put it there, and not Python or pydantic."""
    if isinstance(vars(owner)[name], FunctionType):
        return True
    return not (name.startswith(("__", "model_") if issubclass(owner, BaseModel) else "__") or name in _BOOKKEEPING)


def _names(code: CodeType, *operations: str) -> list[str]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname in operations]
    for inner in code.co_consts:
        names += _names(inner, *operations) if isinstance(inner, CodeType) else []
    return list(dict.fromkeys(names))


@cache
def _imports(source: bytes) -> list[str]:
    try:
        return _names(compile(source, "", "exec", dont_inherit=True), "IMPORT_NAME")
    except SyntaxError:  # Nothing can import such a file either.
        return []


def _locations(top: str) -> list[Path]:
    module = sys.modules.get(top)
    spec = getattr(module, "__spec__", None) or (None if module else importlib.util.find_spec(top))
    places = (spec.submodule_search_locations or [spec.origin]) if spec else [getattr(module, "__file__", None)]
    return [Path(place) for place in places if place]


def _source_files(top: str) -> list[Path]:
    places = _locations(top)
    return [file for place in places for file in ([place] if place.is_file() else sorted(place.rglob("*.py")))]


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


@cache
def version(distribution: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(distribution)
    return None


def file_content(text: str) -> object:
    """A digest of the file at this path, or None if there is none."""
    if not os.path.isfile(text):  # noqa: PTH113 - Path.is_file raises on long text.
        return None
    status = Path(text).stat()
    if status.st_size > LARGE_FILE:
        return status.st_size, status.st_mtime_ns
    return hashlib.sha256(Path(text).read_bytes()).digest()
