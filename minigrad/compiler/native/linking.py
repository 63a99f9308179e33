"""Lays out the arena, and joins the steps into one function."""

import ctypes
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, islice
from typing import Any

from minigrad.compiler.native.formulas import C_FUNCTIONS
from minigrad.compiler.native.kernels import function_text, write
from minigrad.compiler.native.registers import BOOL, INT, Code, Register
from minigrad.compiler.native.schedule import Call, Jump, Label, Step
from minigrad.compiler.native.values import Buffer, Value

LINE = 64  # bytes in a line of the cache
_LONGEST_STRETCH = 100  # calls; LLVM takes more than twice as long for twice that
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
    for _, is_end, buffer in events:
        if is_end:
            free[buffer.bytes] += [] if buffer.is_pinned else [buffer.start or 0]
        elif free[buffer.bytes] and not buffer.is_pinned:
            buffer.start = free[buffer.bytes].pop()
        else:
            buffer.start = size + -size % min(LINE, 1 << (buffer.bytes - 1).bit_length())
            size = buffer.start + buffer.bytes
    return size


def module_text(steps: Sequence[Step]) -> str:
    """`run(table, at)` returns 0 at the end, −1 at a fault, and k + 1 at the pause `steps[k]`."""
    kernels: dict[Any, str] = {}
    functions = [
        f"declare double @{name}({', '.join(['double'] * f.nin)})"
        for f, name in C_FUNCTIONS.items()
    ]
    main, pauses = Code(), []
    main.lines = []
    for is_call, group in groupby(enumerate(steps), lambda pair: type(pair[1]) is Call):
        while stretch := list(islice(group, _LONGEST_STRETCH if is_call else 1)):
            (k, step), main.known = stretch[0], {}
            if is_call:
                functions.append(_stretch(stretch, kernels).text(f"s{k}", ["%list"]))
                faults = Register(main, main.value(f"call i64 @s{k}(ptr %list)"), INT)
                main.lines.append(f"br {faults.equals(0)}, label %after{k}, label %fault")
            elif type(step) is Jump:
                truth = (
                    main.load(_address(main, step.places[0]), BOOL) if step.places else "i1 true"
                )
                main.lines.append(f"br {truth}, label %label{step.number}, label %after{k}")
            elif type(step) is Label:
                main.lines += [
                    f"br label %label{step.number}",
                    f"label{step.number}:",
                    f"br label %after{k}",
                ]
            else:
                main.lines.append(f"ret i64 {k + 1}")
                pauses.append(f"i64 {k + 1}, label %after{k}")
            main.lines.append(f"after{k}:")
    for (kernel, count), name in kernels.items():
        text = kernel if isinstance(kernel, str) else function_text(kernel, count)
        functions.append(text.replace("NAME", name))
    return "\n".join(
        [
            *functions,
            "define i64 @run(ptr %list, i64 %at) #0 {",
            f"switch i64 %at, label %first [{' '.join(pauses)}]",
            *("fault:", "ret i64 -1", "first:", *main.lines, "ret i64 0", "}"),
            "attributes #0 = { nounwind }",
        ]
    )


def _stretch(calls: Sequence[tuple[int, Any]], kernels: dict[Any, str]) -> Code:
    """Work on single numbers is written out. Any other kernel is a function, to be used again."""
    code = Code()
    for _, (kernel, places) in calls:
        pointers = [_address(code, x) for x in places]
        known = dict(code.known)  # addresses stay valid, but not what has been read from them
        if isinstance(kernel, str) or kernel.sizes:
            name = kernels.setdefault((kernel, len(places)), f"k{len(kernels)}")
            arguments = ", ".join(f"ptr {x}" for x in pointers)
            code.faults |= code.faults.result(f"call i64 @{name}({arguments})")
        else:
            write(code, kernel, pointers)
        code.known = known
    return code


def _address(code: Code, x: Value) -> str:
    pointer = "%list"
    for offset in _ITEMS, (x.buffer.slot or 0) * ctypes.sizeof(ctypes.c_void_p), _DATA:
        pointer = code.value(f"load ptr, ptr {code.moved(pointer, offset)}")
    return code.moved(pointer, (x.buffer.start or 0) + x.offset * x.dtype.itemsize)
