"""Goes through a program: each op is lowered if it can be, and is otherwise left to NumPy."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from minigrad.compiler import loops
from minigrad.compiler.native import faults, matrices, moves, reductions  # noqa: F401 (for their forms)
from minigrad.compiler.native.lowering import Lowering
from minigrad.compiler.native.pauses import ByNumpy, Held
from minigrad.compiler.native.random import draw
from minigrad.compiler.native.registers import BOOL, INT
from minigrad.compiler.native.schedule import Jump, Label, Pause
from minigrad.compiler.native.values import Unsupported, Value, is_supported, order_of, strides_for
from minigrad.compiler.program import (
    WEAK,
    Program,
    Var,
    has_form,
    is_same,
    is_still,
    mapped,
    part_of,
)
from minigrad.core.kinds import Kind
from minigrad.engine.nans import all_finite

CYCLES_BETWEEN_PAUSES = 2e7  # so that Python can take a Ctrl-C
# A loop shows no progress, and a Ctrl-C undoes it. Slow passes gain too little to be worth that.
LONG_LOOP, SLOW_PASS = 5e9, 1e5  # cycles


def _follows_the_layout(op: Var) -> bool:
    """Native code lays arrays out in its own way, which would change such a result."""
    orders = (x.upper() for x in (*op.args, op.params.get("order")) if type(x) is str)
    return op.primitive.name in ("ravel", "flatten", "reshape") and bool({*orders} & {"A", "K"})


class Translation(Lowering):
    """`inputs` and `results` say where a program's are. `arguments` are its traced inputs."""

    def __init__(self, program: Program, arguments: Sequence[Any]) -> None:
        super().__init__()
        if any(map(_follows_the_layout, program.ops)):
            raise Unsupported
        self.inputs = {x: self._home(x, x) for x in program.inputs}
        self.generators: dict[Var, Value] = {}  # the address of each that native code draws from
        self._values: dict[Var, Any] = dict(self.inputs)
        self._unread: dict[Var, Value] = {}
        self._last_pause = 0.0  # in cycles
        self._loops: list[tuple[Any, int, float]] = []
        for end in (op for op in program.ops if op.primitive is loops.end):
            self._values |= {x: self._pinned(self.inputs[x]) for x in end.args[2]}

        uses, outputs = Counter(x for op in program.ops for x in op.operands), set(program.outputs)
        holds_infinity = faults.has_infinity(program.ops, arguments)
        checked, results = faults.must_be_finite(program.ops, holds_infinity), {}
        for op in program.ops:
            is_one_op = type(op.primitive.function) is np.ufunc or op.primitive.kind is Kind.REDUCE
            self.is_watched = op.can_fail and (holds_infinity or not is_one_op)
            x = self._values[op] = self._translated(op)
            for operand in op.operands:
                self._unread.pop(operand, None)
            if isinstance(x, Value):
                x = self._finite(x) if op in checked and x.dtype.kind == "f" else x
                x = x if x.is_weak == (op.type in WEAK) else x.but(is_weak=op.type in WEAK)
                if op in outputs:
                    x = results[op] = self._output(op, x)
                self._values[op] = self._unread[op] = x if uses[op] == 1 else self.ready(x)
            if self.cycles - self._last_pause > CYCLES_BETWEEN_PAUSES:
                self._last_pause = self.cycles
                self.steps.append(Pause(None))
        self.results = [results.get(x, self._values[x]) for x in program.outputs]
        if list in map(type, self.results):
            raise Unsupported

    def _home(self, var: Var, source: Var | None) -> Any:
        """Return a place for what Python supplies: an input, or the result of a pause."""
        is_plain = var.type in WEAK or var.type is np.ndarray or issubclass(var.type, np.generic)
        if not is_plain or not is_supported(var.dtype) or 0 in var.shape:
            self.slots.append(source)
            return Held(len(self.slots) - 1)
        if var.shape:
            return self.outside(source, var.shape, var.dtype, var.strides)
        return self.empty((), var.dtype).but(is_weak=var.type in WEAK)

    def _pinned(self, x: Any) -> Value:
        """Return a copy of `x` in memory that nothing else takes."""
        if type(x) is Held:
            raise Unsupported
        result = self.copy(x, order_of(x.steps) if x.buffer else None)
        result.buffer.is_pinned, result.is_weak = True, x.is_weak
        return result

    def _output(self, op: Var, x: Value) -> Value:
        """Put a result where Python finds it. An array gets NumPy's order of axes."""
        if not op.shape:
            return self._pinned(x)
        order = order_of(op.strides)
        is_own = x.is_ready and x.buffer and not (x.buffer.slot or x.buffer.is_pinned)
        if not (is_own and x.buffer.size == x.size > 1 and x.steps == strides_for(x.shape, order)):
            x = self.copy(x, order)
        x.buffer.slot = len(self.slots)
        self.slots.append(x)
        return x

    def _finite(self, x: Value) -> Value:
        checked = self.node("finite", x.dtype, x)
        if x.is_ready:
            self.check(checked)
        return x if x.is_ready else checked

    def _translated(self, op: Var) -> Any:
        def known(x: Any) -> Any:
            return self._values[x] if type(x) is Var else x

        primitive, args, params = op.primitive, mapped(known, op.args), mapped(known, op.params)
        if primitive in (loops.begin, loops.collect, loops.end):
            return getattr(self, f"_{primitive.name}")(*args)
        with suppress(Exception):  # what a form cannot do, it fails at in its own way
            if primitive.kind is Kind.RANDOM:
                return draw(self, self.generators.setdefault(op.args[0], self.empty((), INT)), op)
            if primitive.has_effects or any(type(self._values[x]) is Held for x in op.operands):
                raise Unsupported
            if primitive.kind is Kind.CHECK:
                return self._check(primitive, *args)
            x = args[0][args[1]] if primitive is part_of else self.lower(primitive, args, params)
            if isinstance(x, tuple | list) and op.dtype is None:
                return [self.ready(self.value(part)) for part in x]
            if ((x := self.value(x)).shape, x.dtype) == (op.shape, op.dtype) and x.size:
                return x
        return self._left_to_numpy(op)

    def _check(self, primitive: Any, *args: Any) -> Any:
        if primitive is all_finite:
            for x in map(self.value, args):
                self.check(self.node("finite", x.dtype, x))
        elif primitive is is_still and args[0].dtype.kind != "f":
            self.check(self.node("fail_if", BOOL, args[0] != args[1]))
        elif primitive is not has_form and (primitive is not is_same or args[0] is not args[1]):
            raise Unsupported
        elif isinstance(args[0], Value):  # which cannot change its form
            self.ready(args[0])

    def _left_to_numpy(self, op: Var) -> Any:
        places = {var: self._values[var] for var in op.operands}
        for var, x in places.items():
            if type(x) is list or op.primitive is is_same:
                raise Unsupported
            places[var] = x if type(x) is Held else self.laid(x, order_of(var.strides))
        result = self._home(op, None)
        used = [x for x in (*places.values(), result) if type(x) is not Held]
        self.steps.append(Pause(ByNumpy(op, places, result), used))
        return result

    # Loops. No expression is carried into one or out of one.

    def _flush(self) -> None:
        self.factored.clear()
        while self._unread:
            self.ready(self._unread.popitem()[1])

    def _begin(self, times: Any) -> Value:
        times, counter = self.ready(self.value(times)), self._pinned(self.value(0))
        self._flush()
        self._loops.append((times, top := len(self.steps), self.cycles))
        self._last_pause = self.cycles
        self.steps.append(Label(top))
        return counter

    def _collect(self, counter: Value, row: Any, most: int) -> Value:
        rows = self.empty((most, *row.shape), row.dtype)
        rows.buffer.is_pinned = True
        moves.write(self, moves.place(self, rows, (counter,)), row)
        return rows

    def _end(self, counter: Value, stop: Any, cells: list[Value], news: list[Value]) -> None:
        self._flush()
        times, top, cycles_before = self._loops.pop()
        self.steps.append(Jump(-1 - top, [self.ready((counter + 1 >= times) | stop)]))
        # A new value may be an old one, which must be read before any is overwritten.
        news = [self.copy(x) if x.buffer and x.buffer.is_pinned else x for x in news]
        for cell, new in zip([*cells, counter], [*news, counter + 1], strict=True):
            self.compute(new, cell)
        each = self.cycles - cycles_before
        if each > SLOW_PASS and each * (times.number or 0) > LONG_LOOP:
            raise Unsupported
        passes = 2 ** max(int(math.log2(CYCLES_BETWEEN_PAUSES / each)), 0)
        goes_on = self.ready(counter & (passes - 1) != 0)
        self.steps += [Jump(top, [goes_on]), Pause(None), Jump(top), Label(-1 - top)]
        self.cycles += each * (times.number or 1)
