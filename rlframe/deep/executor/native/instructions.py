"""Loops over strided memory, as data: what they compute, when two can be fused, and their rows."""

import math
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlframe.deep.executor.native import kernels
from rlframe.deep.executor.native.ir import SIZES, Value
from rlframe.deep.executor.native.jit import LANES, REGISTERS, address
from rlframe.deep.executor.native.kernels import Body, Formula, Reduction, Span

KINDS = {torch.float32: "float", torch.int64: "i64", torch.uint8: "i8", torch.bool: "i1"}
_MAX_OPERANDS = 12
"""Of a fused loop. More would not have a register each."""
_WORK_OF_A_THREAD = 2**15
"""A thread repays its start with so many elements, or with 32 times as many multiplications in a product."""

Row = list[int]
"""The address of a kernel, and what that reads."""


def same(x: Value) -> Value:
    return x


_GATHERING_COPY = Body((("float", 1), ("float", -1)), ((same, 0, (1,)),), (0,))


class Operand(NamedTuple):
    start: int
    strides: tuple[int, ...]
    """In bytes, for each axis of the loop."""
    kind: str
    block: int
    """Operands of different blocks do not overlap."""

    def on(self, strides: Iterable[int], offset: int = 0) -> "Operand":
        return Operand(self.start + offset, tuple(strides), self.kind, self.block)


Step = tuple[Formula, Operand, tuple[Operand, ...]]


@dataclass
class Instruction:
    """At each place of ``shape``, which has no axis of length 1, the steps set operands to formulas of others."""

    shape: tuple[int, ...]
    steps: list[Step] = field(default_factory=list)
    operands: dict[Operand, bool] = field(default_factory=dict)
    """All of them, and whether each is written."""
    stored: dict[Operand, None] = field(default_factory=dict)
    """The written ones that are needed afterwards."""
    memory: list[Tensor] = field(default_factory=list)
    """Whoever holds the addresses must hold this."""

    def operand(self, x: Tensor | float, shape: Sequence[int], *, written: bool = False) -> Operand:
        """A tensor or a number, broadcast to the loop's shape as it was with its axes of length 1."""
        x = x if isinstance(x, Tensor) else torch.tensor(x, dtype=torch.float32, device="cpu")
        size = x.itemsize
        strides = [stride * size for stride, length in zip(x.expand(shape).stride(), shape, strict=True) if length != 1]
        operand = Operand(x.data_ptr(), tuple(strides), KINDS[x.dtype], x.untyped_storage().data_ptr())
        self.operands[operand] = written or self.operands.get(operand, False)
        if written:
            self.stored[operand] = None
        self.memory.append(x)
        return operand

    def copy(self) -> "Instruction":
        twin = copy(self)
        twin.steps, twin.memory = [*self.steps], [*self.memory]
        twin.operands, twin.stored = {**self.operands}, {**self.stored}
        return twin

    def absorb(self, other: "Instruction") -> bool:
        """Append a plain loop's steps, if doing both place by place gives what doing one after the other does."""
        if type(other) is not Instruction or other.shape != self.shape:
            return False
        if len(self.operands | other.operands) > _MAX_OPERANDS or any(
            mine.block == theirs.block and mine != theirs and (written or also) and self._overlap(mine, theirs)
            for mine, written in self.operands.items()
            for theirs, also in other.operands.items()
        ):
            return False
        self.steps += other.steps
        self.operands |= {x: written or self.operands.get(x, False) for x, written in other.operands.items()}
        self.stored |= other.stored
        self.memory += other.memory
        return True

    def _overlap(self, x: Operand, y: Operand) -> bool:
        first, second = sorted((x, y))
        extent = sum((length - 1) * stride for length, stride in zip(self.shape, first.strides, strict=True))
        return first.start + extent + SIZES[first.kind] > second.start

    def rows(self, threads: int) -> list[Row]:
        """One for each thread that has enough to do. The numbers that come out do not depend on how many."""
        shape, operands = self._axes()
        parts = max(min(threads, self._work() // _WORK_OF_A_THREAD, shape[0]), 1)
        if parts == 1:
            return [self._row(shape, operands)]
        unit = LANES if shape[0] >= LANES * parts else 1
        edges = [shape[0] * part // parts // unit * unit for part in range(parts)] + [shape[0]]
        return [
            self._row([end - start, *shape[1:]], [x.on(x.strides, start * x.strides[0]) for x in operands])
            for start, end in pairwise(edges)
        ]

    def _work(self) -> int:
        return math.prod(self.shape)

    def _axes(self) -> tuple[list[int], list[Operand]]:
        """In the order of the first operand's memory, and as few as can be."""
        first = next(iter(self.operands))
        return self._joined(sorted(range(len(self.shape)), key=lambda axis: -first.strides[axis]))

    def _joined(self, order: Iterable[int]) -> tuple[list[int], list[Operand]]:
        shape: list[int] = []
        columns: list[list[int]] = []
        for axis in order:
            length, strides = self.shape[axis], [x.strides[axis] for x in self.operands]
            if columns and columns[-1] == [length * stride for stride in strides]:
                length *= shape.pop()
                columns.pop()
            shape.append(length)
            columns.append(strides)
        return shape or [1], [
            x.on(s) for x, *s in zip(self.operands, *columns or [[0] * len(self.operands)], strict=True)
        ]

    def _body(self, operands: list[Operand]) -> Body:
        number = {operand: index for index, operand in enumerate(self.operands)}
        return Body(
            tuple((x.kind, {0: 0, SIZES[x.kind]: 1}.get(x.strides[-1], -1)) for x in operands[: len(number)]),
            tuple((formula, number[out], tuple(map(number.__getitem__, given))) for formula, out, given in self.steps),
            tuple(map(number.__getitem__, self.stored)),
        )

    def _row(self, shape: list[int], operands: list[Operand]) -> Row:
        body = self._body(operands)
        if body == _GATHERING_COPY and 4 in operands[1].strides:
            across, last = operands[1].strides.index(4), len(shape) - 1
            order = [axis for axis in range(last) if axis != across] + [across, last]
            if (side := min(shape[across], shape[last], LANES)) >= 4:
                turned = [x.on(x.strides[axis] for axis in order) for x in operands]
                kernel = address(kernels.transposition, body, len(shape), 1 << side.bit_length() - 1)
                return [kernel, *_numbers([shape[axis] for axis in order], turned)]
        return [
            address(kernels.elementwise, body, len(shape), Span.of(shape[-1], LANES), None),
            *_numbers(shape, operands),
        ]


def _numbers(shape: list[int], operands: list[Operand]) -> list[int]:
    return shape + [number for operand in operands for number in (operand.start, *operand.strides)]


def _squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


def each(formula: Formula, out: Tensor, *inputs: Tensor | float, loop: Instruction | None = None) -> Instruction:
    """out ← formula(*inputs), with broadcasting."""
    loop, shape = loop or Instruction(_squeezed(out.shape)), out.shape
    target = loop.operand(out, shape, written=True)
    loop.steps.append((formula, target, tuple(loop.operand(x, shape) for x in inputs)))
    return loop


class Lookup(Instruction):
    """A loop in which ``table`` is taken at ``index`` along the axis ``dim``. An index outside it is an error."""

    def __init__(self, table: Tensor, dim: int, index: Tensor) -> None:
        super().__init__(_squeezed(index.shape))
        strides = [0 if axis == dim else stride for axis, stride in enumerate(table.stride())]
        self.table = table.as_strided(index.shape, strides)
        """To be named in the steps."""
        self.operand(self.table, index.shape)
        self.operand(index, index.shape)
        self._index = len(self.operands) - 1  # It is the table's own number if a tensor is its own index.
        self._limits = [table.stride(dim) * table.itemsize, table.shape[dim]]

    def absorb(self, other: Instruction) -> bool:
        return False

    def rows(self, threads: int) -> list[Row]:
        shape, operands = self._joined(range(len(self.shape)))
        span = Span.of(shape[-1], LANES if operands[0].strides[-1] and not operands[self._index].strides[-1] else 1)
        kernel = address(kernels.elementwise, self._body(operands), len(shape), span, self._index)
        return [[kernel, *_numbers(shape, operands), *self._limits]]


class Reduce(Instruction):
    """out [...] ← the sum, the maximum or its place, of formula(*inputs) [...,length] along the last axis."""

    def __init__(self, kind: Reduction, formula: Formula, out: Tensor, length: int, *inputs: Tensor | float) -> None:
        super().__init__(_squeezed((*out.shape, length)))
        self._kind, self._length = kind, length
        each(formula, out[..., None].expand(*out.shape, length), *inputs, loop=self)

    def absorb(self, other: Instruction) -> bool:
        return False

    def _axes(self) -> tuple[list[int], list[Operand]]:
        reduces = self._length > 1
        shape, operands = self._joined(range(len(self.shape) - reduces))
        lasts = [x.strides[-1] if reduces else 0 for x in self.operands]
        return [*shape, self._length], [x.on((*x.strides, last)) for x, last in zip(operands, lasts, strict=True)]

    def _row(self, shape: list[int], operands: list[Operand]) -> Row:
        lanes = 1 if self._kind == "argmax" else LANES * (4 if self._length >= 16 * LANES else 1)  # Four sums at once.
        kernel = address(kernels.reduction, self._body(operands), len(shape), Span.of(self._length, lanes), self._kind)
        return [kernel, *_numbers(shape, operands)]


class Product(Instruction):
    """out [M,N] ← x [M,K] y [K,N], where each row of y is in one piece. It absorbs what is done to the result."""

    def __init__(self, out: Tensor, x: Tensor, y: Tensor) -> None:
        super().__init__(_squeezed(out.shape))
        self._sides, self._terms = list(out.shape), len(y)
        self.operand(out, out.shape, written=True)
        self._factors = [
            Operand(z.data_ptr(), tuple(4 * stride for stride in z.stride()), "float", z.untyped_storage().data_ptr())
            for z in (x, y)
        ]
        self.memory += [x, y]

    def absorb(self, other: Instruction) -> bool:
        factors = {x.block for x in self._factors}
        # A longer body would cost more to compile, once for each vector of a tile, than it could save.
        fits = len(self.steps) < 3 and next(iter(self.operands)) in other.operands
        return fits and not any(x.block in factors for x in other.stored) and super().absorb(other)

    def _work(self) -> int:
        return self._sides[0] * -(-self._sides[1] // LANES) * LANES * (1 + self._terms // 32)

    def _axes(self) -> tuple[list[int], list[Operand]]:
        """x comes last, so that it is cut into parts with the others."""
        rows, columns = (length > 1 for length in self._sides)
        operands = [x.on((x.strides[0] if rows else 0, x.strides[-1] if columns else 0)) for x in self.operands]
        return self._sides, [*operands, self._factors[0]]

    def _row(self, shape: list[int], operands: list[Operand]) -> Row:
        vectors = min(-(-shape[1] // LANES), REGISTERS // 8)
        tiles = -(-shape[0] // (6 if vectors > 1 else 8))
        options: Any = self._body(operands), Span.of(shape[1], LANES, vectors), -(-shape[0] // tiles), vectors
        factors = _numbers([self._terms], [operands[-1], self._factors[1]])
        return [address(kernels.product, *options), *_numbers(shape, operands[:-1]), *factors]
