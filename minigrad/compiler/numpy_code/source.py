"""Writes a program as a Python function. Users' text only ever becomes an identifier."""

import ast
import builtins
import keyword
import math
import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from minigrad.compiler.errors import RunEagerly
from minigrad.compiler.numpy_code.memory import can_overwrite, reusable
from minigrad.compiler.program import Method, Program, Var, has_form, is_still, key, part_of
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.engine.nans import all_finite
from minigrad.rules.aliasing import assigned
from minigrad.rules.indexing import getitem


class Spelled(Primitive):
    """Python source with a {} for each input, then one for each function that it `uses`."""

    def __init__(self, text: str, *uses: Any, kind: Kind = Kind.MAP) -> None:
        super().__init__(text.format, kind=kind)
        self.text, self.uses = text, uses


_SIGNS = (
    "== equal, != not_equal, < less, <= less_equal, > greater, >= greater_equal, | bitwise_or, "
    "^ bitwise_xor, & bitwise_and, + add, - subtract, * multiply, / divide, // floor_divide, "
    "% remainder, @ matmul, - negative, + positive, ~ invert, ** power"
)
OPERATORS: dict[Any, Spelled] = {
    (ufunc := getattr(np, name)): Spelled(f"{sign}{{}}" if ufunc.nin == 1 else f"{{}} {sign} {{}}")
    for sign, name in map(str.split, _SIGNS.split(","))
}
_LONGEST = 5  # steps in one line
_WORDS = {0: "zero", 1: "one", 2: "two", 0.5: "half"}


class Source:
    """`text` defines a function from the program's inputs to a tuple of its outputs."""

    def __init__(self, title: str, program: Program) -> None:
        self.namespace: dict[str, Any] = {}
        self._taken, self._objects = Counter[str](), dict[Any, str]()
        self._texts: dict[Var, str] = {}
        self._spare: list[str] = []
        self._name = self._identifier(title)
        head = f"def {self._name}({', '.join(map(self._define, program.inputs))}):"
        body = self._statements(program)
        results = f"    return {self._spell(tuple(program.outputs))}"
        self.text = "\n".join([*self._legend(), head, *body, results, ""])

    def function(self) -> Any:
        exec(compile(self.text, "<compiled step>", "exec"), self.namespace)
        return self.namespace[self._name]

    def _statements(self, program: Program) -> list[str]:
        nested, time = _nesting(program)
        last: dict[Var, int] = {}
        for op in program.ops:
            for x in op.operands:
                last[x] = max(last.get(x, 0), time[op])
        last |= dict.fromkeys(program.outputs, len(program.ops))
        buffers = reusable(program.ops, time, last)
        for op, x in reversed(buffers.items()):
            x.name = x.name or op.name
        ending: dict[int, list[Var]] = {}
        for var, when in last.items():
            if var.primitive and not var.name and var not in nested:
                ending.setdefault(when, []).append(var)

        lines, phase = list[str](), None
        for now, op in enumerate(program.ops):
            if op in nested:
                self._texts[op] = self._expression(op, is_nested=True)
                continue
            if op.phase != phase:
                lines += [""] * bool(lines) + [f"    # {(phase := op.phase)}"]
            buffer = buffers.get(op)
            self._spare += [self._texts[x] for x in ending.get(now, ()) if x is not buffer]
            if op.primitive.kind is Kind.CHECK:
                lines += [f"    {line}" for line in self._check(op)]
                continue
            text = self._overwrite(op, buffer) if buffer else self._expression(op)
            if op in self._texts:
                lines.append(f"    {text}")
            elif (name := self._define(op)) != text:
                lines.append(f"    {name} = {text}")
        return lines

    def _check(self, op: Var) -> list[str]:
        error = self._global(op.args[2] if op.primitive in (is_still, has_form) else RunEagerly)
        if op.primitive is is_still and not op.args[0].shape and op.args[0].dtype.kind in "biu":
            x, value = self._texts[op.args[0]], np.asarray(op.args[1]).item()
            test = f"not {x}" if value is True else x if value is False else f"{x} != {value}"
            return [f"if {test}: raise {error}"]
        if op.primitive is not all_finite:
            return [f"if not {self._expression(op)}: raise {error}"]
        # A sum is finite only if each term is. Sums of squares are the quickest to get.
        terms = [self._square(x) if x.shape else self._spell(x) for x in op.operands]
        sums = [" + ".join(terms[k : k + 12]) for k in range(0, len(terms), 12)]
        return [f"if not {self._global(math.isfinite)}({total}): raise {error}" for total in sums]

    def _overwrite(self, op: Var, buffer: Var) -> str:
        function, target = op.primitive.function, self._texts[buffer]
        others = [x for x in op.args if x is not buffer]
        if op.name == buffer.name or op.primitive is assigned:
            self._texts[op] = target
        if op.primitive is assigned:
            return f"{target}[{self._index(op.params['index'])}] = {self._spell(op.args[1])}"
        signs = (np.add, np.multiply, *(np.subtract, np.divide) * (op.args[0] is buffer))
        if op in self._texts and len(others) == 1 and function in signs:
            return f"{target} {OPERATORS[function].text.split()[1]}= {self._spell(others[0])}"
        return self._call(function, op.args, {"out": buffer})

    def _square(self, x: Var) -> str:
        name = self._spell(x)
        return f"{name}.dot({name})" if len(x.shape) == 1 else self._call(np.vdot, (x, x))

    def _define(self, var: Var) -> str:
        if var.name:
            name = self._identifier(var.name)
        else:
            name = self._spare.pop() if self._spare else self._unused("t")
        self._texts[var] = name
        return name

    def _expression(self, op: Var, is_nested: bool = False) -> str:
        primitive, args = op.primitive, op.args
        if primitive.function in OPERATORS and not op.params:
            is_operator = primitive.forward is not primitive.function  # or else the same as one
            if is_operator or (op.shape and list not in map(type, args)):
                primitive = OPERATORS[primitive.function]
        if isinstance(primitive, Spelled):
            parts = *map(self._spell, args), *map(self._global, primitive.uses)
            return (f"({primitive.text})" if is_nested else primitive.text).format(*parts)
        if primitive in (getitem, part_of):
            tail = f"[{self._index(op.params.get('index', args[-1]))}]"
        elif type(primitive) is Method:
            tail = f".{primitive.name}({self._arguments(args[1:], op.params)})"
        else:
            return self._call(primitive.forward, args, op.params, primitive.name)
        return self._spell(args[0]) + tail

    def _call(self, function: Any, args: Any, kwargs: Any = None, title: str = "") -> str:
        return f"{self._global(function, title)}({self._arguments(args, kwargs or {})})"

    def _arguments(self, args: Any, kwargs: Any) -> str:
        named = [
            f"{k}={self._spell(x)}" if _is_identifier(k) else f"**{self._spell({k: x})}"
            for k, x in kwargs.items()
        ]
        return ", ".join([*(self._spell(x) for x in args), *named])

    def _index(self, index: Any) -> str:
        if type(index) is tuple and index:
            return ", ".join(map(self._index, index))
        if type(index) is not slice:
            return self._spell(index)
        bounds = [
            "" if x is None else self._spell(x) for x in (index.start, index.stop, index.step)
        ]
        return ":".join(bounds if bounds[2] else bounds[:2])

    def _spell(self, x: Any) -> str:
        kind = type(x)
        if kind is Var:
            return self._texts[x]
        if x is None or x is ... or kind in (bool, int) or (kind is float and math.isfinite(x)):
            return "..." if x is ... else f"({x!r})" if repr(x).startswith("-") else repr(x)
        if kind is str and x.isascii() and x.isalnum():
            return repr(x)
        if kind in (tuple, list):
            items = ", ".join(self._spell(item) for item in x)
            return f"[{items}]" if kind is list else f"({items}{',' * (len(x) == 1)})"
        if kind is dict:
            pairs = (f"{self._spell(k)}: {self._spell(item)}" for k, item in x.items())
            return f"{{{', '.join(pairs)}}}"
        return self._global(x)

    def _global(self, x: Any, title: str = "") -> str:
        which = key(x) if type(x) is np.ndarray else x if callable(x) else id(x)
        if which not in self._objects:
            title = _title(x) if not title or hasattr(x, "__self__") else title
            name = self._objects[which] = self._identifier(title, getattr(builtins, title, 0) is x)
            self.namespace[name] = x
        return self._objects[which]

    def _identifier(self, text: str, is_builtin: bool = False) -> str:
        """Return a new, harmless name that resembles `text`."""
        text = re.sub(r"\b(self|step|layers)\b(?=[.[])", "", unicodedata.normalize("NFKC", text))
        stem = re.sub(r"[\W_]+", "_", text).strip("_")[-40:]
        stem = stem if stem.isidentifier() else "v" + re.sub(r"[^0-9A-Za-z_]", "", stem)
        return self._unused(stem, is_builtin)

    def _unused(self, stem: str, is_builtin: bool = False) -> str:
        name = stem
        while name == "t" or name in self._taken or not (is_builtin or _is_identifier(name, True)):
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


def tidied(text: str) -> str:
    """Return a source's text without the brackets that it does not need."""

    def tidy(statement: re.Match[str]) -> str:
        return ast.unparse(ast.parse(statement[0])).replace("\n   ", "")

    return re.sub(r"(?<=\n    )[^#].*", tidy, text)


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


def _nesting(program: Program) -> tuple[set[Var], dict[Var, int]]:
    """Choose the steps to write inside their only user. Also return when each step then runs."""
    results = Var(None, None, tuple(program.outputs))
    named = (x for x in program.outputs if getattr(x.primitive, "text", "") != "{}")
    user: dict[Var, Any] = dict.fromkeys(named)  # None where a variable needs a name
    for op in *program.ops, results:
        # Python skips a branch that it does not take, and with it any fault.
        text = getattr(op.primitive, "text", "")
        is_repeated = op.primitive is all_finite or text.count("{0}") > 1 or text.count("{1}") > 1
        for x in op.operands:
            is_kept = is_repeated or x in user or (x.can_fail and " if " in text)
            user[x] = None if is_kept else op
    nested, inside = set(), dict[Var, int]()  # the number of steps that are written in each
    for op in program.ops:
        n, outer = 1 + inside.pop(op, 0), user.get(op)
        if outer and n < _LONGEST and (outer.phase == op.phase or n == 1):
            is_buffer = op.shape and op.is_fresh and (can_overwrite(op) or can_overwrite(outer))
            if not (op.name or op.has_effects or is_buffer):
                nested.add(op)
                inside[outer] = inside.get(outer, 0) + n
    time = {results: len(program.ops)}
    for now, op in reversed(list(enumerate(program.ops))):
        time[op] = time[user[op]] if op in nested else now
    return nested, time
