"""Writes one function of LLVM's intermediate representation, from Python expressions on symbolic values."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

SIZES = {"float": 4, "i64": 8, "i32": 4, "i8": 1, "i1": 1}
"""The kinds of number, and their bytes in memory. ``i8`` is unsigned, and ``i1`` is a truth value."""


def _operator(for_floats: str, for_integers: str, *, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        x, y = self.alike(other)[:: -1 if reflected else 1]
        word = for_floats if x.kind == "float" else for_integers
        return x.code.value("i1" if "cmp" in word else x.kind, x.lanes, f"{word} {x}, {y.name}")

    return apply


class Value:
    """A number, an address (``ptr``), or with ``lanes`` a vector of them. Python numbers mix with it."""

    def __init__(self, code: "Code", kind: str, lanes: int, name: str) -> None:
        self.code, self.kind, self.lanes, self.name = code, kind, lanes, name
        self.type = _type(kind, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    __add__, __radd__ = _operator("fadd", "add"), _operator("fadd", "add")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __mul__, __rmul__ = _operator("fmul", "mul"), _operator("fmul", "mul")
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", reflected=True)
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr")
    __lt__, __le__ = _operator("fcmp olt", "icmp slt"), _operator("fcmp ole", "icmp sle")
    __gt__, __ge__ = _operator("fcmp ogt", "icmp sgt"), _operator("fcmp oge", "icmp sge")
    equals, differs = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")

    def __neg__(self) -> "Value":
        return self.code.value(self.kind, self.lanes, f"fneg {self}")

    def __invert__(self) -> "Value":
        return self ^ -1

    def __abs__(self) -> "Value":
        return self.intrinsic("fabs")

    def alike(self, other: Any) -> tuple["Value", "Value"]:
        return self, other if isinstance(other, Value) else self.code.constant(other, self.kind, self.lanes)

    def intrinsic(self, name: str, *others: Any) -> "Value":
        """One of LLVM's own functions, of arguments that are all of this type."""
        arguments = [self, *(self.alike(other)[1] for other in others)]
        return self.code.call(f"llvm.{name}.{_suffix(self.kind, self.lanes)}", self.kind, self.lanes, *arguments)

    def to(self, kind: str) -> "Value":
        """The same number. A float does not become an integer."""
        if kind == self.kind or kind == "i1":
            return self if kind == self.kind else self.differs(0)
        word = "uitofp" if self.kind in ("i1", "i8") else "sitofp"
        return self._cast(word if kind == "float" else "trunc" if SIZES[kind] < SIZES[self.kind] else "zext", kind)

    def bits_as(self, kind: str) -> "Value":
        return self._cast("bitcast", kind)

    def _cast(self, word: str, kind: str) -> "Value":
        return self.code.value(kind, self.lanes, f"{word} {self} to {_type(kind, self.lanes)}")

    def spread(self, lanes: int) -> "Value":
        """A number in every lane."""
        first = self.code.value(self.kind, 1, f"insertelement <1 x {self.kind}> poison, {self}, i32 0")
        return first.shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], other: "Value | None" = None) -> "Value":
        """Lanes of this vector, counting on into the other."""
        order = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        return self.code.value(self.kind, len(picks), f"shufflevector {self}, {other or self}, {order}")

    def moved(self, offset: "Value | int") -> "Value":
        """The address so many bytes further on."""
        by = offset if isinstance(offset, Value) else self.code.constant(offset)
        return self.code.value("ptr", self.lanes or by.lanes, f"getelementptr i8, {self}, {by}")

    def load(self, kind: str, lanes: int = 0, mask: "Value | None" = None) -> "Value":
        """From this address, or from each of a vector of them. Lanes outside the mask are 0, and are not read."""
        if kind == "i1":
            return self.load("i8", lanes, mask).to("i1")
        code = self.code
        if mask is None and not self.lanes:
            return code.value(kind, lanes, f"load {_type(kind, lanes)}, {self}, align {SIZES.get(kind, 8)}")
        name, arguments = self._masked("gather" if self.lanes else "load", kind, lanes, mask)
        return code.call(name, kind, lanes, *arguments, code.constant(0, kind, lanes))

    def store(self, value: "Value", mask: "Value | None" = None) -> None:
        value = value.to("i8") if value.kind == "i1" else value
        if mask is None and not self.lanes:
            self.code.lines.append(f"store {value}, {self}, align {SIZES[value.kind]}")
        else:
            name, arguments = self._masked("scatter" if self.lanes else "store", value.kind, value.lanes, mask)
            self.code.call(name, "void", 0, value, *arguments)

    def _masked(self, verb: str, kind: str, lanes: int, mask: "Value | None") -> tuple[str, list["Value"]]:
        name = f"llvm.masked.{verb}.{_suffix(kind, lanes)}.{_suffix('ptr', self.lanes)}"
        return name, [self, self.code.constant(SIZES[kind], "i32"), mask or self.code.constant(1, "i1", lanes)]


def where(condition: Value, x: Any, y: Any) -> Value:
    x, y = x.alike(y) if isinstance(x, Value) else y.alike(x)[::-1]
    return condition.code.value(x.kind, x.lanes, f"select {condition}, {x}, {y}")


class Code:
    """The function ``i64 kernel(ptr row)``, which returns 0 unless a ``require`` fails."""

    def __init__(self) -> None:
        self.lines, self.block = ["start:"], "start"
        self.row = Value(self, "ptr", 0, "%row")
        self._declared: dict[str, str] = {}
        self._taken = 0

    def __str__(self) -> str:
        head = *self._declared.values(), 'define i64 @kernel(ptr %row) nounwind "min-legal-vector-width"="512" {'
        return "\n".join([*head, *self.lines, "ret i64 0", "failed:", "ret i64 1", "}"])

    def argument(self, kind: str = "i64") -> Value:
        """The next number of the row."""
        self._taken += 1
        return self.row.moved(8 * (self._taken - 1)).load(kind)

    def value(self, kind: str, lanes: int, expression: str) -> Value:
        name = f"%v{len(self.lines)}"
        self.lines.append(expression if kind == "void" else f"{name} = {expression}")
        return Value(self, kind, lanes, name)

    def constant(self, number: float, kind: str = "i64", lanes: int = 0) -> Value:
        text = "0x" + struct.pack(">d", np.float32(number)).hex() if kind == "float" else str(number)
        return Value(self, kind, lanes, f"splat ({kind} {text})" if lanes else text)

    def counting(self, lanes: int, kind: str = "i64") -> Value:
        """0, 1, 2, ..."""
        return Value(self, kind, lanes, f"<{', '.join(f'{kind} {lane}' for lane in range(lanes))}>")

    def call(self, function: str | Value, kind: str, lanes: int, *arguments: Value) -> Value:
        """A function of LLVM's by its name, or any by its address."""
        returned = _type(kind, lanes)
        if isinstance(function, str):
            self._declared[function] = f"declare {returned} @{function}({', '.join(x.type for x in arguments)})"
        name = f"@{function}" if isinstance(function, str) else function.name
        return self.value(kind, lanes, f"call {returned} {name}({', '.join(map(str, arguments))})")

    def require(self, condition: Value) -> None:
        label = f"b{len(self.lines)}"
        self.lines += [f"br {condition}, label %{label}, label %failed", f"{label}:"]
        self.block = label

    def loop(self, end: Value, body: Callable[..., Any], *carried: Value, step: int = 1) -> list[Value]:
        """``carried = body(index, *carried)`` for each index in ``range(0, end, step)``, which must not be empty."""
        before, label = self.block, f"b{len(self.lines)}"
        self.lines += [f"br label %{label}", f"{label}:"]
        self.block, first, starts = label, len(self.lines), [self.constant(0), *carried]
        index, *current = (self.value(x.kind, x.lanes, "") for x in starts)
        results = body(index, *current)
        nexts = [index + step, *(results if carried else ())]
        for line, (start, following) in enumerate(zip(starts, nexts, strict=True), first):
            self.lines[line] += f"phi {start.type} [{start.name}, %{before}], [{following.name}, %{self.block}]"
        again = nexts[0] < end
        self.lines += [f"br {again}, label %{label}, label %{label}.end", f"{label}.end:"]
        self.block = f"{label}.end"
        return nexts[1:]


def _type(kind: str, lanes: int) -> str:
    return f"<{lanes} x {kind}>" if lanes else kind


def _suffix(kind: str, lanes: int) -> str:
    return (f"v{lanes}" if lanes else "") + {"float": "f32", "ptr": "p0"}.get(kind, kind)
