"""The loops. Each function writes a kernel, which reads its sizes, addresses and strides (in bytes) from its row.

No two operations are contracted into one, so a fused loop gives the very bits that its parts would.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from rlframe.deep.executor.native.functions import fma, maximum
from rlframe.deep.executor.native.ir import SIZES, Code, Value, where

Formula = Callable[..., Value]
Reduction = Literal["sum", "max", "argmax"]


class Body(NamedTuple):
    """What happens at each place of a loop. Operands go by their numbers."""

    operands: tuple[tuple[str, int], ...]
    """Each one's kind of number, and its stride along the last axis in elements: 0, 1, or -1 for any other."""
    steps: tuple[tuple[Formula, int, tuple[int, ...]], ...]
    """A formula, the operand that gets its value, and its arguments."""
    stored: tuple[int, ...]
    """The operands whose values go to memory."""


class Span(NamedTuple):
    """How the last axis is cut into vectors."""

    lanes: int
    whole: bool
    """Whether there is at least one full piece."""
    ragged: bool
    """Whether a shorter one follows."""

    @classmethod
    def of(cls, length: int, lanes: int, vectors: int = 1) -> "Span":
        """For pieces of so many vectors. A short axis gets short vectors."""
        lanes = min(lanes, 1 << (length - 1).bit_length())
        return cls(lanes, length >= lanes * vectors, length % (lanes * vectors) > 0)

    def along(
        self, length: Value, visit: Callable[..., list[Value] | None], *carried: Value, vectors: int = 1
    ) -> list[Value]:
        """``carried = visit(start, masks, *carried)`` for each piece. The masks of a full piece are None."""
        code, width, values = length.code, self.lanes * vectors, list(carried)
        end = length - code.value("i64", 0, f"urem {length}, {width}")
        if self.whole:
            values = code.loop(end, lambda start, *held: visit(start, [None] * vectors, *held), *values, step=width)
        if self.ragged:
            left, lanes = (length - end).to("i32").spread(self.lanes), code.counting(self.lanes, "i32")
            values = visit(end, [lanes + self.lanes * vector < left for vector in range(vectors)], *values) or []
        return values


class _Operands:
    """The row holds the shape, and then each operand's address and strides."""

    def __init__(self, code: Code, body: Body, axes: int, lanes: int) -> None:
        self.code, self.body, self.lanes = code, body, lanes
        self.shape = [code.argument() for _ in range(axes)]
        given = [(code.argument("ptr"), [code.argument() for _ in range(axes)]) for _ in body.operands]
        self.starts, self.strides = [start for start, _ in given], [strides for _, strides in given]

    def moved(self, starts: list[Value], axis: int, index: Value) -> list[Value]:
        return [start.moved(index * strides[axis]) for start, strides in zip(starts, self.strides, strict=True)]

    def outer(self, visit: Callable[[list[Value]], object], inner: int = 1) -> None:
        """Loop over all but the last ``inner`` axes, and visit the operands' addresses there."""

        def descend(starts: list[Value], axis: int) -> None:
            if axis == len(self.shape) - inner:
                visit(starts)
            else:
                self.code.loop(self.shape[axis], lambda index: descend(self.moved(starts, axis, index), axis + 1))

        descend(self.starts, 0)

    def at(self, starts: list[Value], column: Value) -> list[Value]:
        """Each operand's address, or the addresses of its lanes where those are not neighbours."""
        places = []
        for start, (kind, step), strides in zip(starts, self.body.operands, self.strides, strict=True):
            if step < 0 and self.lanes > 1:
                offsets = self.code.counting(self.lanes) * strides[-1].spread(self.lanes)
                places.append(start.moved(column * strides[-1]).moved(offsets))
            else:
                places.append(start.moved(column * (strides[-1] if step < 0 else step * SIZES[kind])))
        return places

    def compute(self, places: list[Value], mask: Value | None, values: dict[int, Value]) -> dict[int, Value]:
        """Take the steps, loading what is not among the ``values`` yet, and store."""
        for formula, target, arguments in self.body.steps:
            for number in arguments:
                if number not in values:
                    (kind, step), place = self.body.operands[number], places[number]
                    values[number] = place.load(kind, self.lanes, mask) if step else place.load(kind).spread(self.lanes)
            values[target] = formula(*(values[number] for number in arguments)).to(self.body.operands[target][0])
        for number in self.body.stored:
            places[number].store(values[number], mask)
        return values


def elementwise(code: Code, body: Body, axes: int, span: Span, lookup: int | None) -> None:
    """With ``lookup``, operand 0 lies further on by the operand of that number, an index, times a stride.

    The row then ends in that stride and the number of valid indices. All lanes of a vector have one index.
    """
    operands = _Operands(code, body, axes, span.lanes)
    stride, count = (code.argument(), code.argument()) if lookup is not None else (None, None)

    def visit(starts: list[Value], column: Value, masks: list[Value | None]) -> None:
        places = operands.at(starts, column)
        if lookup is not None:
            index = places[lookup].load("i64")
            code.require((index >= 0) & (index < count))
            places[0] = places[0].moved(index * stride)
        operands.compute(places, masks[0], {})

    operands.outer(lambda starts: span.along(operands.shape[-1], partial(visit, starts)))


def reduction(code: Code, body: Body, axes: int, span: Span, kind: Reduction) -> None:
    """Of the body's one formula along the last axis, into operand 0. ``argmax`` takes one lane, and the first NaN."""
    computed = body._replace(operands=(("float", 0), *body.operands[1:]), stored=())
    operands = _Operands(code, computed, axes, span.lanes)
    combine, neutral = (operator.add, 0.0) if kind == "sum" else (maximum, -math.inf)

    def visit(starts: list[Value], column: Value, masks: list[Value | None], total: Value, *best: Value) -> list[Value]:
        term = operands.compute(operands.at(starts, column), masks[0], {})[0]
        if best:
            best = (where(~(term <= total) & total.equals(total), column.spread(1), best[0]),)
        return [combine(total, where(masks[0], term, neutral) if masks[0] else term), *best]

    def reduce_row(starts: list[Value]) -> None:
        first = [code.constant(neutral, "float", span.lanes)] + [code.constant(0, "i64", 1)] * (kind == "argmax")
        total = span.along(operands.shape[-1], partial(visit, starts), *first)[-1]
        while half := total.lanes // 2:
            total = combine(total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
        starts[0].store(total)

    operands.outer(reduce_row)


def product(code: Code, body: Body, span: Span, height: int, vectors: int) -> None:
    """Operand 0 starts as xy, and the body goes on from there while that is in the nearest cache.

    The row ends in the number of terms, and the addresses and strides of x and y. A row of y is in one piece.
    A tile of ``height`` rows by so many ``vectors`` is summed in registers.
    """
    lanes, size = span.lanes, 4 * span.lanes
    tile = code.value("ptr", 0, f"alloca i8, i32 {height * vectors * size}, align 64")
    operands = _Operands(code, body, 2, lanes)
    rows, columns = operands.shape
    terms, x, x_row, x_term, y, y_term, _ = (code.argument(kind) for kind in ["i64"] + ["ptr", "i64", "i64"] * 2)

    def fill_tile(column: Value, masks: list[Value | None], top: Value) -> None:
        lefts = [x.moved((top + row).intrinsic("smin", rows - 1) * x_row) for row in range(height)]
        panel = y.moved(column * 4)

        def add_term(term: Value, *sums: Value) -> list[Value]:
            right, offset = panel.moved(term * y_term), term * x_term
            rights = [right.moved(size * vector).load("float", lanes, mask) for vector, mask in enumerate(masks)]
            factors = (left.moved(offset).load("float").spread(lanes) for left in lefts)
            pairs = ((factor, right) for factor in factors for right in rights)
            return [fma(*pair, total) for pair, total in zip(pairs, sums, strict=True)]

        def finish(row: Value) -> None:
            starts, sums = operands.moved(operands.starts, 0, top + row), tile.moved(row * (vectors * size))
            for vector, mask in enumerate(masks):
                total = sums.moved(size * vector).load("float", lanes)
                operands.compute(operands.at(starts, column + lanes * vector), mask, {0: total})

        for number, total in enumerate(
            code.loop(terms, add_term, *[code.constant(0, "float", lanes)] * (height * vectors))
        ):
            tile.moved(size * number).store(total)
        code.loop((rows - top).intrinsic("smin", height), finish)

    span.along(columns, lambda *piece: code.loop(rows, partial(fill_tile, *piece), step=height), vectors=vectors)


def transposition(code: Code, body: Body, axes: int, lanes: int) -> None:
    """Copies operand 1, which is in one piece along the last axis but one, to operand 0, which is along the last.

    Both axes have at least ``lanes`` elements. The last square of either overlaps the one before.
    """
    operands = _Operands(code, body, axes, lanes)
    rows, columns = operands.shape[-2:]
    halves = [[lane // 2 + lanes * (lane % 2) + start for lane in range(lanes)] for start in (0, lanes // 2)]

    def copy_square(starts: list[Value], left: Value) -> None:
        target, source = operands.moved(starts, -1, left.intrinsic("smin", columns - lanes))
        square = [source.moved(operands.strides[1][-1] * line).load("float", lanes) for line in range(lanes)]
        for _ in range(lanes.bit_length() - 1):  # So many perfect shuffles transpose it.
            square = [x.shuffle(half, y) for x, y in zip(square, square[lanes // 2 :], strict=False) for half in halves]
        for line, vector in enumerate(square):
            target.moved(operands.strides[0][-2] * line).store(vector)

    def copy_rows(starts: list[Value], top: Value) -> None:
        starts = operands.moved(starts, -2, top.intrinsic("smin", rows - lanes))
        code.loop(columns, partial(copy_square, starts), step=lanes)

    operands.outer(lambda starts: code.loop(rows, partial(copy_rows, starts), step=lanes), inner=2)


def interpreter(code: Code) -> None:
    """Its row is the number of instructions, and then for each the addresses of its kernel and of its row."""

    def execute(index: Value) -> None:
        entry = code.row.moved(index * 16)
        code.require(code.call(entry.moved(8).load("ptr"), "i64", 0, entry.moved(16).load("ptr")).equals(0))

    code.loop(code.argument(), execute)


def fork(code: Code) -> None:
    """Has OpenMP's threads each run ``share``.

    Its row is GOMP_parallel, omp_get_max_threads, the most threads to use, ``share``, and then the row of that.
    The team is as large as torch's is now, whatever the work: GNU's library ends the threads that a team leaves out,
    and hangs in a forked child unless that has gone back to one thread.
    """
    parallel, allowed = code.argument("ptr"), code.call(code.argument("ptr"), "i32", 0)
    team = allowed.intrinsic("smin", code.argument().to("i32"))
    code.call(parallel, "void", 0, code.argument("ptr"), code.row.moved(32), team, code.constant(0, "i32"))


def share(code: Code) -> None:
    """Its row is the number of parts, omp_get_thread_num, omp_get_num_threads, and each part's kernel and row."""
    parts = code.argument()
    thread, threads = (code.call(code.argument("ptr"), "i32", 0).to("i64") for _ in range(2))
    code.require(thread < parts)  # The others have nothing to do.

    def execute(turn: Value) -> None:
        entry = code.row.moved((thread + turn * threads) * 16)
        code.call(entry.moved(24).load("ptr"), "i64", 0, entry.moved(32).load("ptr"))

    code.loop(code.value("i64", 0, f"udiv {parts - thread + threads - 1}, {threads.name}"), execute)
