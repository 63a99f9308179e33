"""The lowest level while a step is traced: it computes each primitive, and notes it down."""

import operator
from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from copy import copy
from enum import Enum
from functools import lru_cache, partial
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from minigrad.compiler.errors import (
    Abandon,
    CompileError,
    Retrace,
    RunEagerly,
    minigrad_asks,
    users_line,
)
from minigrad.compiler.names import Observer
from minigrad.compiler.optimise import simplified
from minigrad.compiler.program import (
    WEAK,
    Program,
    Var,
    form_of,
    has_form,
    is_same,
    is_still,
    mapped,
    part_of,
)
from minigrad.compiler.tracer import Tracer, is_varying, settled_count
from minigrad.core.arrays import array, unnest
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Boxed, Params, Primitive
from minigrad.core.shared import ERRSTATE, context_with
from minigrad.engine.nans import all_finite
from minigrad.engine.saved import outer_state
from minigrad.engine.tensor import is_tracked
from minigrad.engine.values import identical
from minigrad.rules.indexing import getitem

# In this context any floating-point fault raises, so that the engine can deal with it instead.
STRICT = context_with(all="raise", under="ignore")


def strict_contexts(program: Program) -> Callable[[], Context]:
    """Return what makes a context to run a program in. A user's op may read the caller's."""
    strict = context_with(all="raise") if program.minds_underflow else STRICT

    def here() -> Context:
        (context := copy_context()).run(ERRSTATE.set, strict[ERRSTATE])
        return context

    return here if any(op.primitive.has_effects for op in program.ops) else strict.copy


@lru_cache(64)
def faults_watched(errstate: Any) -> frozenset[str]:
    """Return the faults that NumPy does not ignore. `errstate` is the present value of ERRSTATE."""
    return frozenset(fault for fault, mode in np.geterr().items() if mode != "ignore")


_IS_VARYING = operator.attrgetter("is_varying")
_PLAIN = {*WEAK, type(None), str, type(...), np.float64}
_FIXED = np.generic, np.dtype, type, Primitive, np.ufunc, range, complex
_MOVES = Kind.VIEW, Kind.COPY
_RAISING = Kind.CHECK, Kind.OPAQUE, Kind.MATRIX  # whatever faults NumPy ignores
_READ_ONLY = "broadcast_to", "diagonal", "diag", "sliding_window_view"  # as views
_POSITIONS = "index", "places", "route"  # in any other parameter, an integer may decide a shape


class Trace:
    replaced: dict[int, Any]  # the sandbox's forms of NumPy's functions, for `minigrad.numpy`

    def __init__(self, sandbox: Any) -> None:
        self.ops: list[Var] = []
        self._earlier: dict[Any, Var] = {}
        self.sandbox, self.observer = sandbox, Observer()
        self.original, self.twin = sandbox.original, sandbox.twin
        self.lent: list[np.ndarray] = []  # read-only forms of writable arrays, given to plain code
        self.problem: Exception | None = None  # kept, since the step or NumPy may swallow it
        self.line = ""  # to blame once the step has returned
        self.first_writes: dict[Var | None, str] = {}  # the lines, by input
        self.is_closed = False
        self.is_busy = False  # with computing a real value
        self.uses_layouts = self.minds_underflow = False
        self.tests_identity = False  # then a computed truth must be the real True or False
        lost = "writes to a view that np.einsum or the like has made, or to its base"
        self.lost_way = Primitive(lambda x: self.fail(lost), fused=True), dict[str, Any]()

    def stop(self, problem: Exception) -> NoReturn:
        self.problem = self.problem or problem
        raise Abandon

    def fail(self, action: str, written: Var | None = None) -> NoReturn:
        line = self.first_writes.get(written) or self.line or users_line()
        self.stop(CompileError(f"the step cannot be compiled, since it {action}{line}"))

    def give_up(self, reason: str) -> NoReturn:
        """Leave this one call to the engine."""
        self.stop(RunEagerly(reason + users_line()))

    def close(self) -> None:
        self.is_closed, self.observer = True, Observer()
        self._earlier.clear()

    def input(self, value: Any, name: str, is_varying: bool) -> Tracer:
        var = Var(value)
        var.name, var.is_varying = name, is_varying
        if type(value) is not np.ndarray:
            return Tracer(self, var, value)
        tracer = Tracer(self, var, _sealed(value))
        tracer.is_writable = value.flags.writeable
        return tracer

    def __call__(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        if self.is_busy or primitive.is_fused:
            return primitive.forward(*args, **params)
        args, params = tuple(args), params and self._with_fixed_shape(primitive, params)
        tracers: list[Tracer] = []
        real = partial(self._real, primitive, tracers)
        values, options = mapped(real, args), params and mapped(real, params)
        self.is_busy = True
        try:
            result = primitive.forward(*values, **options)
        except Exception as error:
            if tracers and not isinstance(error, TypeError):  # the step may catch it
                self.problem = self.problem or error
            raise
        finally:
            self.is_busy = False
        if primitive.kind is Kind.CHECK and not result:
            is_nan = primitive is all_finite
            self.give_up("a gradient is not finite" if is_nan else f"{primitive.name} is false")
        if not (tracers or primitive is array or primitive.has_effects):
            return result
        if primitive is identical and len({id(x.variable) for x in tracers}) < len(tracers):
            return True
        held = partial(self._held, primitive)
        var = Var(result, primitive, mapped(held, args), params and mapped(held, params))
        for x in tracers if type(result) is np.ndarray else ():
            if x.known is result:
                if primitive.kind is Kind.OPAQUE and var.operands:  # values may have decided that
                    self._add(Var(True, is_same, (self._add(var), x.variable)))
                return x
        return self._result(result, var, tracers, params)

    def _with_fixed_shape(self, primitive: Primitive, params: Params) -> Params:
        if primitive is getitem:
            masks = [x for x in params["index"] if type(x) is Tracer and x.dtype == bool]
            return {"index": mapped(self.shaping, params["index"])} if masks else params
        if primitive.has_effects:
            return params
        return {k: x if k in _POSITIONS else mapped(settled_count, x) for k, x in params.items()}

    def _real(self, primitive: Primitive, tracers: list[Tracer], x: Any) -> Any:
        if type(x) is Tracer:
            tracers.append(x)
            return x.known
        if type(x) in _PLAIN:
            return x
        if issubclass(type(x), Boxed):  # NumPy would take it for an array, or be refused
            return np.asarray(x) if is_tracked(x) else self._real(primitive, tracers, x.plain())
        return self.original(x) if primitive.has_effects else x

    def _held(self, primitive: Primitive, x: Any) -> Any:
        """Return `x` as a program holds it."""
        kind = type(x)
        if kind is Tracer:
            return x.variable
        if kind in _PLAIN or issubclass(kind, _FIXED):
            return x
        if issubclass(kind, Enum):
            return self.original(x)
        if kind is np.ndarray:
            return _sealed(x.copy("K")) if x.flags.writeable else x
        if issubclass(kind, Boxed):
            return self._held(primitive, x.plain())
        is_record = issubclass(kind, tuple) and Tracer not in map(type, unnest(x))
        is_pure = kind is FunctionType and not outer_state([self.original(x)])
        if not (is_record or is_pure or primitive.has_effects):
            self.fail(f"passes a {x.__class__.__name__} to {primitive.name}")
        return self.original(x)

    def _result(self, result: Any, var: Var, tracers: list[Tracer], params: Params) -> Any:
        primitive, kind = var.primitive, var.primitive.kind
        is_computed = bool(var.operands) or primitive.has_effects
        may_change_form = is_computed and _may_change_form(var)
        var = self._add(var) if is_computed else var
        if kind is Kind.CHECK:
            return True
        if may_change_form:
            error = RunEagerly if var.shape else Retrace  # a number has few forms, as in min(1, x)
            self._add(Var(True, has_form, (var, form_of(result), error)))
        if isinstance(result, tuple | list):
            whole = var if is_computed else result
            parts = [
                self._result(x, Var(x, part_of, (whole, i)), tracers, {})
                for i, x in enumerate(result)
            ]
            return type(result)(*parts) if hasattr(result, "_fields") else type(result)(parts)
        if (
            var.dtype is None
            or var.dtype.kind not in "biufc"
            or (var.shape and var.type is not np.ndarray)
        ):
            self.fail(f"gets a {type(result).__name__} from {primitive.name}")
        if var.type is not np.ndarray:
            number = Tracer(self, var, result) if is_computed else result
            is_truth = is_computed and self.tests_identity and var.dtype == bool
            if is_truth and (var.type is bool or not minigrad_asks()):
                return self.settle(number, "")
            return number
        tracer = Tracer(self, var if is_computed else _sealed(result), _sealed(result))
        for x in tracers if result.base is not None and kind in (Kind.VIEW, Kind.OPAQUE) else ():
            if np.may_share_memory(result, x.known):
                is_known = kind is Kind.VIEW and primitive is not part_of
                tracer.source = x.root, x, (primitive, params) if is_known else self.lost_way
                tracer.is_writable = x.is_writable and primitive.name not in _READ_ONLY
                tracer.watch()
                break
        return tracer

    def _add(self, var: Var) -> Var:
        faults, kind = faults_watched(ERRSTATE.get(None)), var.primitive.kind
        self.minds_underflow |= "under" in faults
        var.phase = self.observer.look()
        var.is_varying = kind is Kind.RANDOM or any(map(_IS_VARYING, var.operands))
        if kind in _MOVES:  # with more operands there is an index, or a value to convert
            is_converted = bool(faults) and var.dtype != var.operands[0].dtype
            var.can_fail = len(var.operands) > 1 or is_converted
        else:
            may_raise = kind in _RAISING or var.type in (int, float)
            var.can_fail = may_raise or (bool(faults) and kind is not Kind.SELECT)
        if (same := simplified(var, self._earlier)) is var:
            self.ops.append(var)
        return same

    def settle(self, x: Tracer, action: str) -> Any:
        """Return the real value, and make each replay check that it is still the same.

        If that is unlikely, and the step's own code asks for it, that `action` ends the trace.
        """
        var, value = x.variable, x.known
        if x.is_writable and not x.is_number():
            self.lent.append(value)
        if type(var) is not Var:
            return value
        if self.is_busy or (var.is_varying and action and not minigrad_asks()):
            self.fail(action or "uses a traced value in a function that NumPy calls back")
        error = RunEagerly if var.is_varying else Retrace
        check = Var(True, is_still, (var, copy(value), error))
        if self._add(check) is check and not var.is_varying:
            while var.operands:
                var = var.operands[0]
            self.sandbox.assume(f"the value of {var.name}", hash(np.asarray(value).tobytes()))
        return value

    def shaping(self, x: Any) -> Any:
        if is_varying(x):
            self.fail("makes an array whose shape depends on traced values: use np.where")
        return self.settle(x, "") if type(x) is Tracer else x

    def share_memory(self, a: Any, b: Any) -> bool:
        if type(a) is not Tracer or type(b) is not Tracer:
            return False
        if a.root is not b.root and not minigrad_asks():
            self.fail("asks whether two arrays share memory")
        return a.root is b.root and bool(np.may_share_memory(a.known, b.known))


def _may_change_form(var: Var) -> bool:
    primitive = var.primitive
    if var.type in WEAK and primitive.name == "power":  # (-1) ** 0.5, and 2 ** -1
        return True
    is_counted = primitive.kind is Kind.VIEW and primitive is not getitem and len(var.operands) > 1
    return is_counted or primitive.kind in (Kind.OPAQUE, Kind.RANDOM) or primitive.has_effects


def _sealed(x: np.ndarray) -> np.ndarray:
    (view := x.view()).flags.writeable = False
    return view
