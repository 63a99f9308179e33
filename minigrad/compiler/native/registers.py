"""Writing LLVM's text: registers that hold a vector of numbers, and loops."""

import struct
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np

BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)


def type_of(dtype: np.dtype[Any], width: int = 1) -> str:
    name = f"i{1 if dtype == BOOL else 8 * dtype.itemsize}"
    name = name if dtype.kind != "f" else "double" if dtype == FLOAT else "float"
    return name if width == 1 else f"<{width} x {name}>"


def _operator(floats: str, whole: str, is_swapped: bool = False) -> Callable[..., "Register"]:
    def method(x: "Register", other: Any) -> "Register":
        a, b = (x.like(other), x) if is_swapped else (x, x.like(other))
        instruction = floats if x.dtype.kind == "f" else whole
        return x.result(f"{instruction} {a}, {b.name}", BOOL if "cmp" in instruction else x.dtype)

    return method


class Register:
    """Prints as its type and its name. Its operators write instructions."""

    def __init__(self, code: "Code", name: str, dtype: np.dtype[Any], width: int = 1) -> None:
        self.code, self.name, self.dtype, self.width = code, name, dtype, width
        self.type = type_of(dtype, width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, x: Any) -> "Register":
        return x if isinstance(x, Register) else self.code.constant(x, self.dtype, self.width)

    def result(self, instruction: str, dtype: Any = None, width: int = 0) -> "Register":
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        return Register(self.code, self.code.value(instruction), dtype, width or self.width)

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", True)
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr")
    __lt__, __le__ = _operator("fcmp olt", "icmp slt"), _operator("fcmp ole", "icmp sle")
    __gt__, __ge__ = _operator("fcmp ogt", "icmp sgt"), _operator("fcmp oge", "icmp sge")
    equals, differs = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")

    def __neg__(self) -> "Register":
        return self.result(f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> "Register":
        return self ^ -1

    def __abs__(self) -> "Register":
        return self.call("fabs") if self.dtype.kind == "f" else self.unless(self < 0, -self)

    def unless(self, condition: "Register", other: Any) -> "Register":
        return self.result(f"select {condition}, {self.like(other)}, {self}")

    def call(self, intrinsic: str, *others: Any) -> "Register":
        operands = ", ".join(str(self.like(x)) for x in (self, *others))
        return self.result(f"call {self.type} @llvm.{intrinsic}({operands})")

    def to(self, dtype: Any, how: str = "") -> "Register":
        """Convert the numbers as NumPy does, but never a float to an integer."""
        old, new = self.dtype, np.dtype(dtype)
        if old == new or new == BOOL:
            return self if old == new else self.differs(0)
        if new.kind == "f":
            between_floats = "fpext" if new == FLOAT else "fptrunc"
            how = how or {"b": "uitofp", "i": "sitofp", "f": between_floats}[old.kind]
        how = how or ("zext" if old == BOOL else "sext" if new.itemsize > old.itemsize else "trunc")
        return self.result(f"{how} {self} to {type_of(new, self.width)}", new)

    def bits(self) -> "Register":
        """Return truths as the bits of one number."""
        name = self.code.value(f"bitcast {self} to i{self.width}") if self.width > 1 else self.name
        return self.result(f"zext i{self.width} {name} to i64", INT, 1)

    def lane(self, k: int) -> "Register":
        return self.result(f"extractelement {self}, i32 {k}", width=1) if self.width > 1 else self

    def lanes(self, places: Sequence[int], fill: Any = 0) -> "Register":
        """Pick lanes by number. A number past the last one gives `fill`."""
        if len(places) == 1:
            return self.lane(places[0])
        mask = ", ".join(f"i32 {min(k, self.width)}" for k in places)
        instruction = f"shufflevector {self}, {self.like(fill)}, <{len(places)} x i32> <{mask}>"
        return self.result(instruction, width=len(places))


def joined(lanes: Sequence[Register], width: int = 0) -> Register:
    """Make a vector of single numbers, or with `width` of copies of one."""
    first, width = lanes[0], width or len(lanes)
    if width == 1:
        return first
    vector = Register(first.code, "poison", first.dtype, width)
    for k, lane in enumerate(lanes):
        vector = vector.result(f"insertelement {vector}, {lane}, i32 {k}")
    return vector if len(lanes) == width else vector.lanes([0] * width)


class Code:
    """The body of a function that returns `faults`, which is 0 unless a check has failed."""

    def __init__(self) -> None:
        self.lines, self._numbers, self._block = ["start:"], count(), "start"
        self.known: dict[str, str] = {}  # an instruction that is repeated gives the same register
        self.faults = self.constant(0, INT)

    def text(self, parameters: str) -> str:
        head = f"define internal i64 @NAME({parameters}) #0 {{"
        return "\n".join([head, *self.lines, f"ret {self.faults}", "}"])

    def value(self, instruction: str) -> str:
        if instruction not in self.known:
            self.known[instruction] = f"%v{next(self._numbers)}"
            self.lines.append(f"{self.known[instruction]} = {instruction}")
        return self.known[instruction]

    def constant(self, number: Any, dtype: np.dtype[Any], width: int = 1) -> Register:
        if dtype.kind == "f":
            text = "0x" + struct.pack(">d", dtype.type(number)).hex()
        else:
            text = str(int(bool(number) if dtype == BOOL else number))
        return Register(
            self, text if width == 1 else f"splat ({type_of(dtype)} {text})", dtype, width
        )

    def load(self, pointer: str, dtype: np.dtype[Any], width: int = 1) -> Register:
        stored = np.dtype(np.int8) if dtype == BOOL else dtype
        name = self.value(f"load {type_of(stored, width)}, ptr {pointer}, align 1")
        return Register(self, name, stored, width).to(dtype)

    def store(self, pointer: str, x: Register) -> None:
        self.lines.append(
            f"store {x.to(np.int8) if x.dtype == BOOL else x}, ptr {pointer}, align 1"
        )

    def moved(self, pointer: str, size: Any) -> str:
        """Return the address that lies `size` bytes further on."""
        return (
            self.value(f"getelementptr i8, ptr {pointer}, {self.faults.like(size)}")
            if size
            else pointer
        )

    def fail_if(self, condition: Register) -> None:
        self.faults |= condition.bits()

    def fold(
        self, stop: Any, state: list[Register], body: Callable[..., list[Register]], first: Any = 0
    ) -> list[Register]:
        """Write a loop that passes `state` through `body(counter, state)`.

        `stop` is a count of at least 1, or else a register. Only then may there be a `first`.
        """
        if stop == 1:
            return body(None, state)
        before, known, top = self._block, dict(self.known), f"b{next(self._numbers)}"
        starts = [self.faults.like(first), self.faults, *state]
        current = [Register(self, f"%v{next(self._numbers)}", x.dtype, x.width) for x in starts]
        self.lines += [f"br label %{top}", f"{top}:", ""]
        self._block, self.faults, place = top, current[1], len(self.lines) - 1
        if may_be_empty := isinstance(stop, Register):
            self._block = f"{top}.body"
            self.lines.append(f"br {current[0] < stop}, label %{top}.body, label %{top}.end")
            self.lines.append(f"{top}.body:")
        state = body(current[0], current[2:])
        last = [current[0] + 1, self.faults, *state]
        self.lines[place] = "\n".join(
            f"{x.name} = phi {x.type} [{a.name}, %{before}], [{b.name}, %{self._block}]"
            for x, a, b in zip(current, starts, last, strict=True)
        )
        if may_be_empty:
            self.lines.append(f"br label %{top}")
            _, self.faults, *state = current
        else:
            self.lines.append(f"br {last[0] < stop}, label %{top}, label %{top}.end")
        self.lines.append(f"{top}.end:")
        self._block, self.known = f"{top}.end", known
        return state
