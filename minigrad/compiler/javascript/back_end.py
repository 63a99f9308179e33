"""Spells a lowered program in JavaScript. It knows no derivative."""

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from minigrad.compiler.lowering import At, Buffer, Draw, Loop, Lowered, Product
from minigrad.compiler.stages import Recording

_MATH = "exp expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh floor ceil trunc sign"
_OPERATORS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/"},
    **{"equal": "===", "not_equal": "!==", "less": "<", "less_equal": "<="},
    **{"greater": ">", "greater_equal": ">=", "bitwise_and": "&", "bitwise_or": "|"},
}
FUNCTIONS = {
    **{name: f"Math.{name}({{}})" for name in _MATH.split()},
    **{f"arc{name}": f"Math.a{name}({{}})" for name in "sin cos tan sinh cosh tanh".split()},  # noqa: SIM905
    **{name: f"{{}} {sign} {{}}" for name, sign in _OPERATORS.items()},
    **{name: f"{name}({{}}, {{}})" for name in ("power", "remainder", "logaddexp")},
    **dict.fromkeys(["absolute", "fabs", "abs"], "Math.abs({})"),
    **dict.fromkeys(["positive", "conjugate"], "{}"),
    **{"maximum": "Math.max({}, {})", "minimum": "Math.min({}, {})", "where": "{} ? {} : {}"},
    **{"hypot": "Math.hypot({}, {})", "arctan2": "Math.atan2({}, {})", "negative": "-{}"},
    **{"square": "{0} * {0}", "reciprocal": "1 / {}", "floor_divide": "Math.floor({} / {})"},
    **{"isfinite": "isFinite({})", "isnan": "isNaN({})", "isinf": "Math.abs({}) === Infinity"},
    **{"logical_and": "!!({} && {})", "logical_or": "!!({} || {})", "logical_not": "!{}"},
    **{"sigmoid": "1 / (1 + Math.exp(-{}))", "softplus": "logaddexp(0, {})", "invert": "-1 - {}"},
    **{"clip": "Math.min(Math.max({}, {}), {})", "rounded": "{1}", "ldexp": "{} * 2 ** {}"},
}
_SPELLINGS = FUNCTIONS | {
    "copy": "{}",
    "exponent": "exponent({})",
    "wrap": "wrap({}, {})",
    "require": "demand({} === {})",
}


class Script:
    """Programs that share their constants and their random generators."""

    def __init__(self) -> None:
        self._constants: dict[str, str] = {}  # names, by source
        self._generators: list[Any] = []
        self._names: dict[Buffer, str] = {}
        self.work = 0  # of the last function

    def function(self, recording: Recording, outputs: Sequence[Any]) -> str:
        """Return an expression for `(inputs, generators) => outputs`, all of them flat arrays."""
        program = Lowered(recording.inputs, recording.ops, outputs, recording.fixed, FUNCTIONS)
        self._names, self.work = {}, program.work
        steps = "".join(f"    {self._step(step)},\n" for step in program.steps)
        ends = [", ".join(map(self._name, side)) for side in (program.inputs, program.outputs)]
        buffers = "".join(
            f"  const {name} = new Float{32 if x.dtype == np.float32 else 64}Array({x.size});\n"
            for x, name in self._names.items()
        )
        return (
            f"(() => {{\n{buffers}  return program([{ends[0]}], [\n{steps}  ], [{ends[1]}]);\n}})()"
        )

    def preamble(self) -> str:
        """Return what the functions need, and `seeds`: their generators' present states."""
        states = [x.bit_generator.state for x in self._generators]
        seeds = ", ".join(
            f"{{ state: {x['state']['state']}n, step: {x['state']['inc']}n, "
            f"spare: {x['uinteger'] if x['has_uint32'] else 'null'} }}"
            for x in states
        )
        constants = "".join(f"const {name} = {text};\n" for text, name in self._constants.items())
        runtime = files(__package__).joinpath("runtime.js").read_text("utf-8")
        return f"{runtime}\nconst seeds = [{seeds}];\n{constants}"

    def _name(self, x: Buffer) -> str:
        if x.value is None:
            return self._names.setdefault(x, f"v{len(self._names)}")
        text = f"Float64Array.from({_literal(x.value)})"
        if x.dtype.kind in "iu" and np.all(abs(x.value) < 2**31):
            text = text.replace("Float64", "Int32")
        return self._constants.setdefault(text, f"c{len(self._constants)}")

    def _entry(self, x: At) -> str:
        table = x.table.value
        if table is None or not table.size:
            place = f"{self._name(x.table)}[i]"
        elif (table == table[0]).all():
            if x.buffer.value is not None:
                return f"({_literal(x.buffer.value[table[0]])})"
            place = str(table[0])
        elif (np.diff(table) == 1).all():
            place = f"i + {table[0]}" if table[0] else "i"
        else:
            place = f"{self._name(x.table)}[i]"
        return f"{self._name(x.buffer)}[{place}]"

    def _step(self, step: Loop | Product | Draw) -> str:
        if isinstance(step, Product):
            parts = ", ".join(map(self._name, [step.out, *step.a, *step.b]))
            return f"() => matmul({parts}, {', '.join(map(str, step.sizes))})"
        if isinstance(step, Draw):
            if step.generator not in self._generators:
                self._generators.append(step.generator)
            which = self._generators.index(step.generator)
            return f"generators => draw({self._name(step.out)}, generators[{which}])"
        kind = np.dtype(step.out.buffer.dtype).kind
        if step.function == "cast":
            form = {"b": "{} !== 0", "f": "{}"}.get(kind, "Math.trunc({})")
        else:
            form = "!{}" if (step.function, kind) == ("invert", "b") else _SPELLINGS[step.function]
        value = form.format(*map(self._entry, step.args))
        value = f"!!({value})" if kind == "b" else value  # True + True is True
        loop = f"for (let i = 0; i < {step.out.table.size}; i++)"
        return f"() => {{ {loop} {self._entry(step.out)} = {value}; }}"


def _literal(x: Any) -> str:
    return json.dumps((x * 1).tolist(), separators=(",", ":"))  # NaN and Infinity are spelt alike
