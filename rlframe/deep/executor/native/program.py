"""A list of instructions and Python calls, made into as few calls as can be."""

import ctypes
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from rlframe.deep.executor.native import kernels
from rlframe.deep.executor.native.instructions import Instruction, Row
from rlframe.deep.executor.native.jit import address

Work = Instruction | Callable[[], Any]
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int)


class Freed(NamedTuple):
    """Says that nothing after this point reads what these blocks hold now."""

    blocks: set[int]


def fused(works: Iterable[Work | Freed]) -> list[Work]:
    """Neighbouring loops become one, which keeps in registers what only it reads. The given ones stay as they are."""
    kept: list[Work] = []
    last: Instruction | None = None
    for work in works:
        if isinstance(work, Freed):
            if last:
                last.stored = {x: None for x in last.stored if x.block not in work.blocks}
        elif not isinstance(work, Instruction):
            kept.append(work)
            last = None
        elif not (last and last.absorb(work)):
            kept.append(last := work.copy())
    return kept


class Program:
    """``run`` does the work in order. Each stretch of instructions is one call of the interpreter."""

    def __init__(self, works: Sequence[Work]) -> None:
        self._memory: list[Any] = [work.memory for work in works if isinstance(work, Instruction)]
        self._threads = torch.get_num_threads() if torch.get_num_threads() > 1 and _openmp() else 1
        self.calls: list[Callable[[], Any]] = []
        for native, stretch in groupby(works, lambda work: isinstance(work, Instruction)):
            given: list[Any] = list(stretch)
            if not native:
                self.calls += given
            elif rows := [self._row(loop) for loop in given if all(loop.shape)]:
                (table,) = self._placed([[len(rows), *self._entries(rows)]])
                self.calls.append(partial(_KERNEL(address(kernels.interpreter)), ctypes.c_void_p(table)))

    def run(self) -> None:
        for call in self.calls:
            if call() is _FAILED:
                raise IndexError("an index is out of bounds")

    def _row(self, instruction: Instruction) -> Row:
        parts = instruction.rows(self._threads)
        if len(parts) == 1:
            return parts[0]
        parallel, allowed, *queries = _openmp()
        share = [address(kernels.share), len(parts), *queries, *self._entries(parts)]
        return [address(kernels.fork), parallel, allowed, self._threads, *share]

    def _entries(self, rows: list[Row]) -> list[int]:
        """For each, the address of its kernel and that of the rest."""
        return [entry for row, start in zip(rows, self._placed(rows), strict=True) for entry in (row[0], start + 8)]

    def _placed(self, rows: list[Row]) -> list[int]:
        self._memory.append(table := np.array([number for row in rows for number in row], np.int64))
        return list(accumulate((8 * len(row) for row in rows[:-1]), initial=table.ctypes.data))


_FAILED = 1
"""What a kernel returns. The other calls return tensors or None."""


@cache
def _openmp() -> list[int]:
    """Of torch's own OpenMP library, so that two pools never fight. GNU's, LLVM's and Intel's have these functions."""
    names = "GOMP_parallel", "omp_get_max_threads", "omp_get_thread_num", "omp_get_num_threads"
    libraries = ThreadpoolController().select(user_api="openmp").lib_controllers
    for library in sorted(libraries, key=lambda library: "torch" not in library.filepath):
        if hasattr(library.dynlib, names[0]):
            return [ctypes.cast(getattr(library.dynlib, name), ctypes.c_void_p).value or 0 for name in names]
    return []
