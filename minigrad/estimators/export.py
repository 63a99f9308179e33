"""A fitted model as the text of a module that needs NumPy alone."""

import base64
import inspect
import io
import operator
import re
import textwrap
from collections.abc import Callable
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np

from minigrad.compiler.errors import CompileError, RunEagerly
from minigrad.compiler.numpy_code.calls import with_quick_calls
from minigrad.compiler.numpy_code.source import Source, Spelled, tidied
from minigrad.compiler.optimise import live
from minigrad.compiler.program import Program, Var, is_still, mapped
from minigrad.compiler.stages import record
from minigrad.core.kinds import Kind
from minigrad.estimators import reading, standalone
from minigrad.rules.activations import sigmoid, softmax_op, softplus

# Their own functions are minigrad's, which the module cannot import.
_IN_NUMPY = {
    sigmoid: Spelled("{1}({2}({0}, 0)) / (1 + {1}(-abs({0})))", np.exp, np.minimum),
    softplus: Spelled("{1}(0, {0})", np.logaddexp),
    softmax_op: Spelled(
        "{2}({0} - {3}({0}, {1}, keepdims=True))", np.exp, np.logaddexp.reduce, kind=Kind.MIX
    ),
}
_MODULE = '''"""A model that minigrad has fitted. It needs NumPy alone.

`predict(table)` takes the raw table: a dict of columns, a list of rows or of row dicts, a
DataFrame, or an array. `MODEL.columns` lists its columns.
"""

{imports}


{runtime}


def _arithmetic(weights):
    """Return the function from {rows} rows of unscaled inputs to their outputs."""
    arrays = np.load(io.BytesIO(base64.b64decode(weights)))
{constants}

{function}
    return outputs


_WEIGHTS = """
{weights}"""

MODEL = Model(
{fields}
    arithmetic=_arithmetic(_WEIGHTS),
)
predict = MODEL.predict
'''
_NO_ARITHMETIC = "the model does more than plain arithmetic: fit it with another activation"
_IMPORTS = "import base64", "import io", "import operator", "from math import inf, nan"


def recorded(function: Callable[[Any], list[Any]], rows: np.ndarray) -> Program:
    """Return what `function` does to rows like these, with all else that it reads as constants."""
    try:
        recording = record(function, [rows], ([], []))
    except (CompileError, RunEagerly) as error:
        raise ValueError(_NO_ARITHMETIC) from error
    fixed, ops = dict(recording.fixed), []

    def value(x: Any) -> Any:
        return fixed.get(x, x) if type(x) is Var else x

    for op in recording.ops:
        op.take(mapped(value, op.args), mapped(value, dict(op.params)))
        op.can_fail, op.phase = False, ""
        if op.primitive.has_effects or (op.operands and op.primitive is is_still):
            raise ValueError(_NO_ARITHMETIC)
        if op.operands:
            ops.append(op)
        else:
            fixed[op] = op.primitive.forward(*op.args, **op.params)
    return live(Program(recording.inputs, ops, recording.results, minds_underflow=False))


def module_text(program: Program, fields: dict[str, Any]) -> str:
    """Return a module with the `standalone.Model` that has these fields and runs `program`."""
    program.inputs[0].name = "rows"
    for op in program.ops:
        op.name = None
        if op.primitive in _IN_NUMPY:
            op.primitive = _IN_NUMPY[op.primitive]
            op.take((*op.args, *op.params.values()), {})
    source, weights = Source("outputs", with_quick_calls(program)), io.BytesIO()
    arrays: Any = {k: x for k, x in source.namespace.items() if type(x) is np.ndarray}
    np.savez_compressed(weights, **arrays)
    constants = [
        f"    {name} = {f'arrays[{name!r}]' if name in arrays else _constant(name, x)}"
        for name, x in source.namespace.items()
    ]
    imports, runtime = _runtime()
    text = _MODULE.format(
        imports=imports,
        runtime=runtime,
        rows=standalone.BLOCK,
        constants="\n".join(constants),
        function=textwrap.indent(re.sub(r"(?m)^ *#.*\n", "", tidied(source.text)), "    "),
        weights=base64.encodebytes(weights.getvalue()).decode(),
        fields="\n".join(f"    {name}={_literal(x)}," for name, x in fields.items()),
    )
    return text + "predict_proba = MODEL.predict_proba\n" * bool(fields["classes"])


def _runtime() -> tuple[str, str]:
    """Return the imports, and the rest, of the code that reads a table and names the outputs."""
    imports, bodies = {*_IMPORTS, "from warnings import warn"}, []
    for module in reading, standalone:
        head, body = re.split(r"\nfrom minigrad.*\n", inspect.getsource(module))
        imports |= set(re.findall(r"(?m)^(?:import|from) .*", head))
        bodies.append(body.strip())
    return "\n".join(sorted(imports, key=lambda x: (x[0] == "f", x))), "\n\n\n".join(bodies)


def _constant(name: str, x: Any) -> str:
    if isinstance(x, np.dtype):
        return f"np.dtype({x.name!r})"
    if isinstance(x, np.generic):
        return f"np.{x.dtype.name}({x.item()!r})"
    if isinstance(x, float):
        return repr(x)
    title = getattr(x, "__name__", "")
    if isinstance(owner := getattr(x, "__self__", None), np.ufunc):
        return f"{_constant(name, owner)}.{title}"
    for prefix, home in ("np", np), ("operator", operator):
        if getattr(home, title, None) is x:
            return f"{prefix}.{title}"
    raise ValueError(f"the model uses {name}, which NumPy lacks: fit it with another activation")


def _literal(x: Any) -> str:
    """Return source for a value. Text is only ever written by `repr`."""
    if isinstance(x, np.ndarray):
        return f"np.array({_plain(x.tolist())!r}, {str(x.dtype)!r})"
    if is_dataclass(x) and not isinstance(x, type):
        fields = (f"{name}={_plain(value)!r}" for name, value in asdict(x).items())
        return f"{type(x).__name__}({', '.join(fields)})"
    if isinstance(x, list) and x:
        return "[\n" + "".join(f"        {_literal(item)},\n" for item in x) + "    ]"
    return repr(_plain(x))


def _plain(tree: Any) -> Any:
    """A name of any other type, such as a date, becomes its text, by which it is found too."""

    def simple(x: Any) -> Any:
        x = x.item() if isinstance(x, np.number | np.bool_) else x
        return x if type(x) in (bool, int, float, bytes, type(None)) else str(x)

    return mapped(simple, tree)
