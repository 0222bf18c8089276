"""Compiles a kernel for this processor, keeps it on disk, and loads it."""

import hashlib
import os
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from rlframe.checked_files import read_checked, write_checked
from rlframe.deep.executor.native.ir import Code

_PROCESSOR = "generic", ""
with suppress(RuntimeError):  # LLVM cannot tell on every platform.
    _PROCESSOR = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
_FEATURES = _PROCESSOR[1].split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
"""The floats in a vector register."""
REGISTERS = 16 if "+sse" in _FEATURES and LANES < 16 else 32
_lock = Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@cache
def address(write: Callable[..., None], *options: Hashable) -> int:
    """Of the kernel that ``write(code, *options)`` gives. On disk it goes by its text, so no entry is ever stale."""
    write(code := Code(), *options)
    name = "k" + hashlib.sha256(repr((str(code), llvmlite.__version__, _PROCESSOR)).encode()).hexdigest()[:32]
    paths = [folder / f"{name}.o" for folder in _folders()]
    with _lock:
        machine, engine = _compiler()
        compiled = next(filter(None, (read_checked(path, name) for path in paths)), None)
        if compiled is None:
            module = llvm.parse_assembly(str(code).replace("@kernel", f"@{name}"), llvm.create_context())
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            compiled = machine.emit_object(module)
            any(write_checked(path, name, compiled) for path in paths)
        engine.add_object_file(llvm.ObjectFileRef.from_data(compiled))
        engine.finalize_object()
        return int(engine.get_function_address(name))


def _folders() -> list[Path]:
    """Where Numba would keep its own, in the order that it tries."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "rlframe")]
    folders = [Path(__file__).parent / "__pycache__"]
    with suppress(RuntimeError):  # There is no home folder.
        folders.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "numba", "rlframe"))
    return folders


@cache
def _compiler() -> tuple[Any, Any]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(*_PROCESSOR, opt=2, codemodel="jitdefault", jit=True)
    return machine, llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
