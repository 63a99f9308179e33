"""Lays out the arena, and joins the steps into one function."""

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, islice
from typing import Any

import numpy as np

from minigrad.compiler.native import helpers
from minigrad.compiler.native.formulas import C_FUNCTIONS
from minigrad.compiler.native.kernels import function_text, write
from minigrad.compiler.native.registers import BOOL, INT, Code, Register
from minigrad.compiler.native.schedule import Jump, Label, Step
from minigrad.compiler.native.tiling import Call
from minigrad.compiler.native.values import Buffer, Value

LINE = 64  # bytes in a line of the cache
_TINY = 16  # entries
_LONGEST_STRETCH = 100  # calls; LLVM takes more than twice as long for twice that
MOST_WRITTEN_OUT = 1000  # steps. More become a table, which LLVM need not compile
# Where CPython keeps a list's items, and NumPy an array's entries.
_ITEMS, _DATA = list.__basicsize__ - 2 * ctypes.sizeof(ctypes.c_void_p), object.__basicsize__


def lay_out(steps: Sequence[Step], first: Sequence[Buffer]) -> int:
    """Place each buffer that has no slot, starting with the `first`. Return the bytes taken."""
    size, spans, tops = 0, dict[Buffer, list[int]](), dict[int, int]()
    for buffer in first:
        buffer.start, size = size, size + buffer.bytes
    for now, step in enumerate(steps):
        for x in step.places:
            if x.buffer.slot is None and x.buffer.start is None:
                spans.setdefault(x.buffer, [now, now])[1] = now
        if type(step) is Label:
            tops[step.number] = now
        elif type(step) is Jump and (top := tops.get(step.number)) is not None:
            for span in spans.values():  # what a loop reads from before it, it reads in every pass
                span[1] = now if span[0] < top <= span[1] else span[1]
    free: defaultdict[int, list[int]] = defaultdict(list)
    events = sorted(
        ((t, k, x) for x, span in spans.items() for k, t in enumerate(span)), key=lambda e: e[:2]
    )
    for now, is_end, buffer in events:
        if is_end:
            free[buffer.bytes] += [] if buffer.is_pinned else [buffer.start or 0]
        elif (old := buffer.copy_of) in spans and spans[old][1] == now and not old.is_pinned:
            buffer.start, old.is_pinned = old.start, True  # so that its end frees nothing
        elif free[buffer.bytes] and not buffer.is_pinned:
            buffer.start = free[buffer.bytes].pop()
        else:
            buffer.start = size + -size % min(LINE, 1 << (buffer.bytes - 1).bit_length())
            size = buffer.start + buffer.bytes
    return size


def module_text(steps: Sequence[Step]) -> str:
    """`run(table, at)` returns 0 at the end, −1 at a fault, and k + 1 at the pause `steps[k]`."""
    module, main, entries = _Module(), Code(), []
    is_long = len(steps) > MOST_WRITTEN_OUT
    length, join = (len(steps), module.listed) if is_long else (_LONGEST_STRETCH, module.stretch)
    for is_call, group in groupby(enumerate(steps), lambda pair: type(pair[1]) is Call):
        while stretch := list(islice(group, length if is_call else 1)):
            (k, step), main.known = stretch[0], {}
            if is_call:
                faults = main.value(
                    f"call i64 @{join([x for _, x in stretch])}(ptr %list, ptr null)"
                )
                is_fine = Register(main, faults, INT).equals(0)
                main.lines.append(f"br {is_fine}, label %after{k}, label %fault")
            elif type(step) is Jump:
                truth = main.load(_address(main, *step.places), BOOL) if step.places else "i1 true"
                main.lines.append(f"br {truth}, label %at{step.number}, label %after{k}")
            elif type(step) is Label:
                main.lines.append(f"br label %at{step.number}\nat{step.number}: br label %after{k}")
            else:
                main.lines.append(f"ret i64 {k + 1}")
                entries.append(f"i64 {k + 1}, label %after{k}")
            main.lines.append(f"after{k}:")
    if any(getattr(step, "parts", 1) > 1 for step in steps):
        module.texts.append(helpers.TEXT)
        main.lines.append("ret i64 0\nhelp: call void @help()")
        entries.append(f"i64 {helpers.HELP}, label %help")
    start = f"switch i64 %at, label %start [{' '.join(entries)}]\nfault: ret i64 -1"
    run = "define i64 @run(ptr %list, i64 %at) #0 {", start, *main.lines, "ret i64 0 }"
    return "\n".join([*module.texts, *run, "attributes #0 = { nounwind }"])


class _Module:
    def __init__(self) -> None:
        self._kernels: dict[Any, str] = {}
        self._readers: dict[Any, str] = {}  # these take their places from a row of a table
        self.texts = [
            f"declare double @{name}({', '.join(['double'] * ufunc.nin)})"
            for ufunc, name in (C_FUNCTIONS | {np.sin: "sin", np.cos: "cos"}).items()
        ]

    def _added(self, text: str) -> str:
        self.texts.append(text.replace("NAME", name := f"f{len(self.texts)}"))
        return name

    def stretch(self, calls: Iterable[Any]) -> str:
        """A tiny kernel is written out. Any other is a function, which may serve again."""
        code = Code()
        for call in calls:
            pointers = [_address(code, x) for x in call.places]
            known = dict(code.known)  # addresses stay valid, but not what has been read from them
            if call.parts > 1:
                share = f"call i64 @share(ptr @{self._part(call)}, ptr %list, i64 {call.parts})"
                code.faults |= code.faults.result(share)
            elif isinstance(call.kernel, str) or math.prod(call.kernel.sizes) > _TINY:
                self._call(code, call.kernel, pointers)
            else:
                write(code, call.kernel, pointers)
            code.known = known
        return self._added(code.text("ptr %list, ptr %row"))

    def listed(self, calls: Sequence[Any]) -> str:
        """Go through a table. A row has a function, its own length, and where the places are."""
        table = []
        for call in calls:
            if call.parts > 1:
                name = self.stretch([call])
            elif not (name := self._readers.get(call.kernel, "")):
                name = self._readers[call.kernel] = self._reader(call)
            places = [n for x in call.places for n in _whereabouts(x)]
            table += [f"ptrtoint (ptr @{name} to i64)", 8 * (2 + len(places)), *places]
        entries, code = ", ".join(f"i64 {x}" for x in table), Code()
        name = self._added(f"@NAME = internal constant [{len(table)} x i64] [{entries}]")

        def next_row(_: Any, state: list[Register]) -> list[Register]:
            row = code.moved(f"@{name}", *state)
            function = code.value(f"load ptr, ptr {row}")
            code.faults |= code.faults.result(f"call i64 {function}(ptr %list, ptr {row})")
            return [state[0] + code.load(code.moved(row, 8), INT)]

        code.fold(len(calls), [code.constant(0, INT)], next_row)
        return self._added(code.text("ptr %list, ptr %row"))

    def _reader(self, call: Call) -> str:
        code, count = Code(), len(call.places)
        numbers = [code.load(code.moved("%row", 8 * k), INT) for k in range(2, 2 + 2 * count)]
        pointers = [_pointer(code, *numbers[2 * k : 2 * k + 2]) for k in range(count)]
        if isinstance(call.kernel, str):
            self._call(code, call.kernel, pointers)
        else:
            write(code, call.kernel, pointers)
        return self._added(code.text("ptr %list, ptr %row"))

    def _part(self, call: Call) -> str:
        part = Register(code := Code(), "%part", INT)
        jumps = (
            part * (n * x.dtype.itemsize) for x, n in zip(call.places, call.steps, strict=True)
        )
        pointers = list(map(code.moved, (_address(code, x) for x in call.places), jumps))
        self._call(code, call.kernel, pointers)
        return self._added(code.text("ptr %list, i64 %part"))

    def _call(self, code: Code, kernel: Any, pointers: Sequence[str]) -> None:
        if kernel not in self._kernels:
            text = kernel if isinstance(kernel, str) else function_text(kernel, len(pointers))
            self._kernels[kernel] = self._added(text)
        arguments = ", ".join(f"ptr {x}" for x in pointers)
        code.faults |= code.faults.result(f"call i64 @{self._kernels[kernel]}({arguments})")


def _whereabouts(x: Value) -> tuple[int, int]:
    """Return the bytes to its array in the list, and to its first entry in that."""
    item = (x.buffer.slot or 0) * ctypes.sizeof(ctypes.c_void_p)
    return item, (x.buffer.start or 0) + x.offset * x.dtype.itemsize


def _pointer(code: Code, item: Any, start: Any) -> str:
    pointer = "%list"
    for offset in _ITEMS, item, _DATA:
        pointer = code.value(f"load ptr, ptr {code.moved(pointer, offset)}")
    return code.moved(pointer, start)


def _address(code: Code, x: Value) -> str:
    return _pointer(code, *_whereabouts(x))
