"""The record of one run of a step on stand-ins."""

from __future__ import annotations

import copy
import math
import operator
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, NoReturn

import numpy as np

from minigrad.compiler.errors import CompileError, Retrace, RunEagerly, minigrad_asks, users_line
from minigrad.compiler.program import Formula, Var, constant, mapped
from minigrad.compiler.tracer import Number, Tracer, value_of
from minigrad.engine.graph import Node, history, tick
from minigrad.engine.leaf import Leaf
from minigrad.engine.values import identical, seal
from minigrad.rules.primitive import plain
from minigrad.seeding import generator, uniform
from minigrad.tracing import current_trace

FINITE = Formula("", check=RunEagerly)  # source.py spells it, for any number of gradients
_MOST_NAMED = 500  # nodes; a larger graph's source is not for reading


class OuterLeaf(NamedTuple):
    """A leaf from outside the step: its fields as they were, and with their stand-ins."""

    code: str
    before: dict[str, Any]
    during: dict[str, Any]


class Trace:
    def __init__(self) -> None:
        self.start = tick()
        self.ops: list[Var] = []
        self.phase, self.is_sweeping = "forward", False
        self.problem: Exception | None = None  # kept, since the step or NumPy may swallow it
        self.leaves: dict[Leaf, OuterLeaf] = {}
        self.has_read_gradients = False
        self.overwritten: dict[Leaf, tuple[str, ...]] = {}  # fields whose old values play no part
        self.generators: list[Any] = []
        self.named: list[tuple[Node, Any, bool]] = []  # a node, its gradient, and if it is the root

    def stop(self, problem: Exception) -> NoReturn:
        self.problem = self.problem or problem
        raise problem

    def fail(self, action: str) -> NoReturn:
        self.stop(CompileError(f"the step cannot be compiled, since it {action}{users_line()}"))

    def give_up(self, reason: str) -> NoReturn:
        """Leave this one call to the engine."""
        self.stop(RunEagerly(reason))

    def input(self, value: Any, name: str, is_varying: bool) -> Tracer:
        var = Var(value)
        var.name, var.is_varying = name, is_varying
        value = seal(value.view()) if type(value) is np.ndarray else value
        return (Number if var.is_weak else Tracer)(self, var, value)

    def capture(self, x: Any) -> Any:
        """Return the variable for a stand-in or an array, and anything else as it is."""
        if isinstance(x, Tracer):
            if x._trace is not self or current_trace() is not self:
                raise CompileError("a traced value was kept after its step: return it instead")
            if x._base and x._base[0]._var is not x._base[1]:
                self.fail("uses a slice of an array that has been written to since")
            return x._var
        if type(x) is not np.ndarray:
            return x
        return constant(seal(x.copy("K"))) if x.ndim else x[()]

    def record(self, function: Any, args: Any, kwargs: Any = None, evaluate: Any = None) -> Any:
        """Call `function` on the real values, and return a stand-in for the result."""
        traced: list[Tracer] = []

        def real(x: Any) -> Any:
            if not isinstance(x, Tracer):
                return x
            traced.append(x)
            return x._value

        values, options = mapped(real, args), mapped(real, kwargs) if kwargs else {}
        if not traced:
            return function(*args, **options)
        args, kwargs = mapped(self.capture, args), kwargs and mapped(self.capture, kwargs)
        try:
            result = (evaluate or function)(*values, **options)
        except Exception as error:
            if not isinstance(error, TypeError):  # it may depend on values, and may be caught
                self.problem = self.problem or error
            raise
        if traced[0]._value is result and type(result) is np.ndarray:
            return traced[0]
        return self._result(result, function, args, kwargs, traced)

    def _result(
        self, result: Any, function: Any, args: Any, kwargs: Any, traced: list[Tracer]
    ) -> Any:
        var = self._add(Var(result, function, args, kwargs))
        var.is_varying = any(x._var.is_varying for x in traced)
        if isinstance(result, (tuple, list)):
            whole = Tracer(self, var, result)
            parts = [
                self._result(x, operator.getitem, (var, i), None, [whole, *traced])
                for i, x in enumerate(result)
            ]
            return type(result)(*parts) if hasattr(result, "_fields") else type(result)(parts)
        if var.dtype is None or var.dtype.kind not in "biufc":
            self.fail(
                f"gets a {type(result).__name__} from {getattr(function, '__name__', function)}"
            )
        if type(result) is np.ndarray and not result.ndim:  # the engine keeps no 0-d arrays
            return self._result(result[()], operator.getitem, (var, ()), None, traced)
        tracer = (Number if var.is_weak else Tracer)(self, var, seal(result))
        if var.shape and result.base is not None:
            for x in traced:
                if x._var.shape and np.may_share_memory(result, x._value):
                    tracer._base = x._base or (x, x._var)
        return tracer

    def _add(self, var: Var) -> Var:
        var.phase = self.phase
        self.ops.append(var)
        return var

    def settle(self, tracer: Tracer, action: str) -> Any:
        """Return the real value, and make each replay check that it is still the same."""
        var, value = self.capture(tracer), tracer._value
        if var.is_varying and not minigrad_asks():
            self.fail(action)
        test = Formula("{2}({0}, {1})", 9, (identical,)) if var.shape else Formula("{} == {}", 1)
        check = test._replace(check=RunEagerly if var.is_varying else Retrace)
        self._add(Var(None, check, (var, self.capture(value))))
        return value

    def require_form(self, x: Any) -> None:
        if isinstance(x, Tracer) and not x._var.is_weak:
            check = Formula("{0}.shape == {1} and {0}.dtype == {2}", check=RunEagerly)
            self._add(Var(None, check, (x._var, x.shape, x.dtype)))

    def draw(self, rng: np.random.Generator | None, shape: tuple[int, ...]) -> Tracer:
        """Record random numbers. Tracing leaves the generator as it was."""
        self.generators.append(rng)
        value = copy.deepcopy(generator(rng)).random(shape, np.float32)
        var = self._add(Var(seal(value), uniform, (rng, shape)))
        var.is_varying = True
        return Tracer(self, var, seal(value))

    def swept(
        self,
        root: Node,
        grads: dict[Node, Any],
        targets: Collection[Node] | None,
        gradients_at: Callable[[Any], dict[Node, Any]],
    ) -> None:
        """End a backward pass: a replay must find these gradients finite too."""
        ends = {node: plain(g) for node, g in grads.items() if targets or not node.parents}
        if any(type(x) is Leaf and x.order < self.start and x not in self.leaves for x in ends):
            self.fail("reaches a parameter by a way that cannot be watched: pass it as an argument")
        for g in map(value_of, ends.values()):
            if not math.isfinite(np.vdot(g, g)):
                self.stop(RunEagerly("a gradient was not finite"))
        self._add(Var(None, FINITE, tuple(g._var for g in ends.values() if isinstance(g, Tracer))))
        for leaf in () if targets or self.has_read_gradients else self.leaves.keys() & ends:
            was_cleared = leaf.grad is None and self.leaves[leaf].before["grad"] is not None
            self.overwritten.setdefault(leaf, ("_applied", *("grad", "stale") * was_cleared))
        nodes = history(root)
        found = gradients_at(set(nodes)) if len(nodes) <= _MOST_NAMED else ends
        self.named += [(node, plain(found.get(node)), node is root) for node in reversed(nodes)]
        self.phase, self.is_sweeping = "update", False
