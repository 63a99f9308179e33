"""Writes a program as a Python function. Users' text only ever becomes an identifier."""

import builtins
import keyword
import math
import operator
import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from minigrad.compiler.memory import is_fresh, is_large, reusable
from minigrad.compiler.optimise import has_effect
from minigrad.compiler.program import Formula, Member, Var
from minigrad.compiler.trace import FINITE

_LEVELS: dict[int, dict[str, Any]] = {
    1: {
        "==": np.equal,
        "!=": np.not_equal,
        "<": np.less,
        "<=": np.less_equal,
        ">": np.greater,
        ">=": np.greater_equal,
    },
    2: {"|": np.bitwise_or},
    3: {"^": np.bitwise_xor},
    4: {"&": np.bitwise_and},
    5: {"+": np.add, "-": np.subtract},
    6: {"*": np.multiply, "/": np.divide, "//": np.floor_divide, "%": np.remainder, "@": np.matmul},
    8: {"**": np.power},
}
OPERATORS: dict[Any, Formula] = {
    **{
        f: Formula(f"{{}} {sign} {{}}", n)
        for n, level in _LEVELS.items()
        for sign, f in level.items()
    },
    **{
        np.negative: Formula("-{}", 7),
        np.positive: Formula("+{}", 7),
        np.invert: Formula("~{}", 7),
    },
}
_ATOM = 9  # the binding of a name, a call or a subscript
_LONGEST = 5  # steps in one line
_WORDS = {0: "zero", 1: "one", 2: "two", 0.5: "half"}
Text = tuple[str, int]


class Source:
    """`text` defines the function `name`, which needs `namespace` as its globals."""

    def __init__(self, title: str, inputs: list[Var], ops: list[Var], outputs: list[Var]) -> None:
        self.namespace: dict[str, Any] = {}
        self._taken, self._objects = Counter[str](), dict[Any, str]()
        self._texts: dict[Var, Text] = {}
        self._spare: list[str] = []
        self.name = self._identifier(title)
        arguments = [self._define(var) for var in inputs]
        body = self._statements(ops, outputs)
        results = ", ".join(self._spell(var)[0] for var in outputs)
        lines = [
            f"def {self.name}({', '.join(arguments)}):",
            *body,
            f"    return ({results}{',' * (len(outputs) == 1)})",
        ]
        self.text = "\n".join([*self._legend(), *lines, ""])

    def _statements(self, ops: list[Var], outputs: list[Var]) -> list[str]:
        operands = {op: op.operands() for op in ops}
        nested, time = _nesting(ops, operands, outputs)
        buffers = reusable(ops, outputs, time)
        for op, x in reversed(buffers.items()):
            x.name = x.name or op.name
        last: dict[Var, int] = {}
        for op in ops:
            for x in operands[op]:
                last[x] = max(last.get(x, 0), time[op])
        last |= dict.fromkeys(outputs, len(ops))
        ending: dict[int, list[Var]] = {}
        for var, when in last.items():
            if var.function and not var.name and var not in nested:
                ending.setdefault(when, []).append(var)

        lines, phase = list[str](), None
        for now, op in enumerate(ops):
            if op in nested:
                self._texts[op] = self._expression(op)
                continue
            if op.phase != phase:
                lines += [""] * bool(lines) + [f"    # {(phase := op.phase)}"]
            done = [x for x in ending.get(now, ()) if x is not buffers.get(op)]
            lines.append(f"    {self._statement(op, buffers.get(op), done)}")
        return lines

    def _statement(self, op: Var, buffer: Var | None, done: list[Var]) -> str:
        if op.function is FINITE:
            isfinite, error = self._global(math.isfinite), self._global(FINITE.check)
            # A sum is finite only if each term is. Sums of squares are the quickest to get.
            terms = [self._square(x) if x.shape else self._within(x, 6) for x in op.args]
            sums = [" + ".join(terms[k : k + 12]) for k in range(0, len(terms), 12)]
            return "\n    ".join(f"if not {isfinite}({total}): raise {error}" for total in sums)
        if type(op.function) is Formula and op.function.check:
            text, binding = self._expression(op)
            text = text if binding else f"({text})"
            return f"if not {text}: raise {self._global(op.function.check)}"
        if buffer is None:
            text = self._expression(op)[0]
            self._spare += [self._texts[x][0] for x in done]
            return f"{self._define(op)} = {text}"
        target, others = self._texts[buffer][0], [x for x in op.args if x is not buffer]
        self._spare += [self._texts[x][0] for x in done]
        if op.name != buffer.name:
            return f"{self._define(op)} = {self._call(op.function, op.args, {'out': buffer})}"
        self._texts[op] = target, _ATOM
        is_left = op.args[0] is buffer or op.function in (np.add, np.multiply)
        if (
            is_left
            and len(others) == 1
            and op.function in (np.add, np.subtract, np.multiply, np.divide)
        ):
            return f"{target} {OPERATORS[op.function].text.split()[1]}= {self._spell(others[0])[0]}"
        return self._call(op.function, op.args, {"out": buffer})

    def _square(self, x: Var) -> str:
        name = self._within(x, _ATOM)
        return f"{name}.dot({name})" if len(x.shape) == 1 else self._call(np.vdot, (x, x))

    def _define(self, var: Var) -> str:
        name = (
            self._spare.pop() if self._spare and not var.name else self._identifier(var.name or "t")
        )
        self._texts[var] = name, _ATOM
        return name

    def _expression(self, op: Var) -> Text:
        function, args = op.function, op.args
        is_numpy = any(not x.is_weak if type(x) is Var else isinstance(x, np.generic) for x in args)
        if function in OPERATORS and not op.kwargs and (is_numpy or op.is_weak):
            function = OPERATORS[function]
        if type(function) is Formula:
            if function.binding == _ATOM and function.uses:
                parts = [self._spell(x)[0] for x in args]
            else:  # a - (b - c) needs its brackets, and (a - b) - c does not
                binding = 7 if function.uses else function.binding
                is_chain = binding in (2, 3, 4, 5, 6)
                parts = [
                    self._within(x, min(_ATOM, binding + (i > 0 or not is_chain)))
                    for i, x in enumerate(args)
                ]
            return function.text.format(*parts, *map(self._global, function.uses)), function.binding
        if function is operator.getitem:
            return f"{self._within(args[0], _ATOM)}[{self._index(args[1])}]", _ATOM
        if type(function) is Member:
            arguments = f"({self._arguments(args[1:], op.kwargs)})" * function.is_method
            return f"{self._within(args[0], _ATOM)}.{function.name}{arguments}", _ATOM
        return self._call(function, args, op.kwargs), _ATOM

    def _call(self, function: Any, args: Any, kwargs: Any = None) -> str:
        return f"{self._global(function)}({self._arguments(args, kwargs or {})})"

    def _arguments(self, args: Any, kwargs: Any) -> str:
        named = [
            f"{key}={self._spell(x)[0]}" if _is_identifier(key) else f"**{self._spell({key: x})[0]}"
            for key, x in kwargs.items()
        ]
        return ", ".join([*(self._spell(x)[0] for x in args), *named])

    def _index(self, index: Any) -> str:
        if type(index) is tuple and index:
            return ", ".join(
                self._spell(x)[0] if type(x) is tuple else self._index(x) for x in index
            ) + "," * (len(index) == 1)
        if type(index) is not slice:
            return self._spell(index)[0]
        bounds = [
            "" if x is None else self._spell(x)[0] for x in (index.start, index.stop, index.step)
        ]
        return ":".join(bounds if bounds[2] else bounds[:2])

    def _within(self, x: Any, binding: int) -> str:
        text, own = self._spell(x)
        return text if own >= binding else f"({text})"

    def _spell(self, x: Any) -> Text:
        kind = type(x)
        if kind is Var:
            return self._texts[x] if x.value is None else (self._global(x.value), _ATOM)
        if x is None or x is ... or kind in (bool, int) or (kind is float and math.isfinite(x)):
            return "..." if x is ... else repr(x), 7 if repr(x).startswith("-") else _ATOM
        if kind is str and x.isascii() and x.isalnum():
            return repr(x), _ATOM
        if kind in (tuple, list):
            items = ", ".join(self._spell(item)[0] for item in x)
            return f"[{items}]" if kind is list else f"({items}{',' * (len(x) == 1)})", _ATOM
        if kind is dict:
            pairs = (f"{self._spell(key)[0]}: {self._spell(item)[0]}" for key, item in x.items())
            return f"{{{', '.join(pairs)}}}", _ATOM
        if kind is slice and any(type(bound) is Var for bound in (x.start, x.stop, x.step)):
            return self._call(slice, (x.start, x.stop, x.step)), _ATOM
        return self._global(x), _ATOM

    def _global(self, x: Any) -> str:
        is_array = type(x) is np.ndarray
        which = (x.dtype, x.shape, x.tobytes()) if is_array else x if callable(x) else id(x)
        if which not in self._objects:
            name = self._objects[which] = self._identifier(
                _title(x), getattr(builtins, _title(x), None) is x
            )
            self.namespace[name] = x
        return self._objects[which]

    def _identifier(self, text: str, is_builtin: bool = False) -> str:
        """Return a new, harmless name that resembles `text`."""
        text = re.sub(r"\b(self|step|layers)\b(?=[.[])", "", unicodedata.normalize("NFKC", text))
        stem = re.sub(r"[\W_]+", "_", text).strip("_")[-40:]
        stem = stem if stem.isidentifier() else "v" + re.sub(r"[^0-9A-Za-z_]", "", stem)
        name = stem
        while name in self._taken or not (is_builtin or _is_identifier(name, True)) or name == "t":
            self._taken[stem] += 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{self._taken[stem]}"
        self._taken[name] += 1
        return name

    def _legend(self) -> list[str]:
        """Say what the constants are."""
        lines = []
        for name, x in self.namespace.items():
            if isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind in "biuf":
                values = np.array2string(np.asarray(x), threshold=8, edgeitems=2, precision=6)
                lines.append(f"# {name}: {x.dtype} {' '.join(values.split())}")
        return lines[:40]


def _is_identifier(name: str, is_new: bool = False) -> bool:
    is_reserved = keyword.iskeyword(name) or (is_new and name in ("float", "abs", "round", "slice"))
    return name.isidentifier() and not is_reserved and (is_new or name.isascii())


def _title(x: Any) -> str:
    if isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind in "biuf":
        return (
            "ones" if x.shape and np.all(x == 1) else "c" if x.shape else _WORDS.get(x.item(), "c")
        )
    if isinstance(owner := getattr(x, "__self__", None), np.ufunc):
        return f"{owner.__name__}_{x.__name__}"
    return (
        x.name if isinstance(x, np.dtype) else str(getattr(x, "__name__", type(x).__name__.lower()))
    )


def _nesting(
    ops: list[Var], operands: dict[Var, list[Var]], outputs: list[Var]
) -> tuple[set[Var], dict[Var, int]]:
    """Choose the steps to write inside their only user. Also return when each step then runs."""
    uses, user = Counter(outputs * 2), dict[Var, Var]()
    for op in ops:
        is_repeated = type(op.function) is Formula and (
            op.function is FINITE or op.function.text.count("{0}") > 1
        )
        for x in operands[op]:
            uses[x], user[x] = uses[x] + 1 + is_repeated, op
    nested, size = set(), dict[Var, int]()
    for op in ops:
        size[op] = 1 + sum(size[x] for x in operands[op] if x in nested)
        is_minor = (
            not (op.name or has_effect(op) or (is_large(op) and is_fresh(op)))
            and size[op] < _LONGEST
        )
        if is_minor and uses[op] == 1 and (user[op].phase == op.phase or size[op] == 1):
            nested.add(op)
    time: dict[Var, int] = {}
    for now, op in reversed(list(enumerate(ops))):
        time[op] = time[user[op]] if op in nested else now
    return nested, time
