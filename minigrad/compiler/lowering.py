"""All that a back end needs to know of a program's ops: each becomes loops over flat buffers.

Where entries go is in index tables, which NumPy itself computes here by
running the op on the entries' numbers.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.errors import CompileError, Retrace
from minigrad.compiler.program import WEAK, Var, has_form, is_still, mapped, part_of
from minigrad.core.kinds import Kind
from minigrad.rules.indexing import scatter_add
from minigrad.rules.windows import fold

MOST_ENTRIES = 2_000_000  # in all buffers of a program
_CASTS = {"astype", "array", "asarray", "asanyarray", "float", "float64", "bool", "item", "copy"}
_FOLDS = {  # how each reduction combines entries, and what it starts from
    **dict.fromkeys(["sum", "mean"], ("add", 0.0)),
    **{"max": ("maximum", -math.inf), "min": ("minimum", math.inf), "prod": ("multiply", 1.0)},
    **{"any": ("logical_or", 0.0), "all": ("logical_and", 1.0)},
}


@dataclass(eq=False)
class Buffer:
    """Entries in C order. Constants have a `value`."""

    size: int
    dtype: Any
    value: Any = None


class At(NamedTuple):
    """The entry `table[i]` of a buffer, in turn i of a loop. Tables are buffers of integers."""

    buffer: Buffer
    table: Buffer


class Loop(NamedTuple):
    """For each i in turn: `out = function(*args)`. Functions have NumPy's names.

    Beside those there are "copy", "cast", "exponent" (as of `frexp`), "wrap" (of an index and its
    axis' length; it fails when out of range) and "require" (fails unless its arguments are equal).
    """

    function: str
    out: At
    args: Sequence[At]


class Product(NamedTuple):
    """`out` is a stack of (m, k) matrices times (k, n) ones. The tables tell where each starts."""

    out: Buffer
    a: At
    b: At
    sizes: tuple[int, int, int]


class Draw(NamedTuple):
    """Fill `out` as `generator.random(dtype=out.dtype)` does."""

    out: Buffer
    generator: Any


class Lowered:
    """`steps` compute the buffers `outputs` from the buffers `inputs`."""

    def __init__(
        self,
        inputs: Sequence[Var],
        ops: Sequence[Var],
        outputs: Sequence[Any],
        fixed: dict[Var, Any],
        functions: Collection[str],
    ) -> None:
        self.steps: list[Loop | Product | Draw] = []
        self._functions, self._fixed, self._entries = functions, dict(fixed), 0
        self._buffers = {var: self._new(var.shape, var.dtype) for var in inputs}
        self.inputs = [*self._buffers.values()]
        for op in _needed(ops, outputs):
            if op.has_effects or not all(x in self._fixed for x in op.operands):
                self._lower(op, *mapped(self._known, (op.args, op.params)))
            else:
                args, params = mapped(self._known, (op.args, op.params))
                self._fixed[op] = op.primitive.forward(*args, **params)
        self.outputs = [self._buffer(self._known(x)) for x in outputs]

    @property
    def work(self) -> int:
        """About how many operations one run takes."""
        return self._entries + sum(
            x.out.size * x.sizes[1] for x in self.steps if type(x) is Product
        )

    def _known(self, x: Any) -> Any:
        return self._fixed.get(x, x) if type(x) is Var else x

    def _new(self, shape: Sequence[int], dtype: Any = np.float64) -> Buffer:
        self._entries += math.prod(shape)
        if self._entries > MOST_ENTRIES:
            raise CompileError(f"it computes more than {MOST_ENTRIES:,} numbers for one sample")
        return Buffer(math.prod(shape), dtype)

    def _buffer(self, x: Any) -> Buffer:
        if type(x) is Buffer:
            return x
        if type(x) is Var:
            return self._buffers[x]
        return Buffer(np.size(x), np.asarray(x).dtype, np.ravel(x))

    def _at(self, x: Any, table: Any = None) -> At:
        buffer = self._buffer(x)
        return At(buffer, self._buffer(np.arange(buffer.size) if table is None else table))

    def _map(self, function: str, *args: At, dtype: Any = np.float64) -> At:
        out = self._at(self._new([args[0].table.size], dtype))
        self.steps.append(Loop(function, out, args))
        return out

    def _filled(self, size: int, value: Any, dtype: Any) -> Buffer:
        start = self._at(value, np.zeros(size, int))
        return self._map("copy", start, dtype=dtype).buffer

    def _lower(self, op: Var, args: Any, params: Any) -> None:
        kind, name = op.primitive.kind, op.primitive.name
        if kind is Kind.CHECK:
            return self._check(op, args)
        out = None
        if kind is Kind.RANDOM:
            out = self._draw(op, args)
        elif name == "frexp":  # a norm's rule scales by it
            out = self._map("exponent", self._at(args[0]), dtype=np.intc).buffer
        elif op.has_effects or op.dtype is None:
            pass
        elif op.primitive is part_of:
            out = self._buffers[args[0]] if args[1] == 1 else None
        elif name in _CASTS and type(args[0]) is Var:
            out = self._buffers[args[0]]
            if out.dtype != op.dtype:
                out = self._map("cast", self._at(out), dtype=op.dtype).buffer
        elif name == "ravel_multi_index":
            out = self._flat_index(op, *args)
        elif name in self._functions and not params:
            out = self._entrywise(op, args)
        elif name in _FOLDS or name in ("softmax", "log_softmax", "logsumexp", "norm"):
            out = self._along_axes(name, op, args, params)
        elif name == "matmul":
            out = self._product(op, *args)
        elif name == "one_hot_at":
            out = self._filled(math.prod(op.shape), 0, op.dtype)
            ones = self._at(1, np.zeros(args[0].shape, int))
            self.steps.append(Loop("copy", self._at(out, args[0]), [ones]))
        elif name in ("getitem", "take", "take_along_axis"):
            out = self._pick(op, args[0], (args[1:], params))
        elif kind is Kind.SCATTER:
            out = self._scatter(op, args, params)
        elif kind in (Kind.VIEW, Kind.COPY):
            out = self._gather(op, args, params)
        if out is None:
            raise CompileError(f"it cannot run the op {name}")
        self._buffers[op] = out

    def _check(self, op: Var, args: Any) -> None:
        if op.primitive is is_still:
            if args[2] is Retrace:
                raise CompileError(
                    f"Python takes a decision by the value of {_origin(op)}, which changes"
                )
            pair = self._at(args[0]), self._at(args[1])
            self._map("require", *pair)
        elif op.primitive is not has_form and op.primitive.name != "all_finite":
            raise CompileError(f"it cannot run the op {op.primitive.name}")

    def _draw(self, op: Var, args: Any) -> Buffer | None:
        if op.primitive.name != "random" or type(args[0].bit_generator) is not np.random.PCG64:
            return None
        self.steps.append(Draw(out := self._new(op.shape, op.dtype), args[0]))
        return out

    def _entrywise(self, op: Var, args: Any) -> Buffer:
        if any(getattr(x, "dtype", None) == np.float32 for x in args):
            args = [np.float32(x) if type(x) in WEAK else x for x in args]
        spread = [self._at(x, np.broadcast_to(_numbered(x), op.shape)) for x in args]
        return self._map(op.primitive.name, *spread, dtype=op.dtype).buffer

    def _along_axes(self, name: str, op: Var, args: Any, params: Any) -> Buffer | None:
        axis = params.get("axis", args[1] if args[1:] else None)
        others = params.keys() - {"axis", "keepdims", "dtype", "initial", "where", "p"}
        if others or params.get("where", True) is not True or params.get("p", 2) != 2:
            return None
        kept = _numbered(args[0]).sum(axis, keepdims=True)
        x, groups = self._at(args[0]), np.broadcast_to(_numbered(kept), args[0].shape)

        def folded(how: str, entries: At) -> At:
            function, start = _FOLDS[how]
            out = self._at(self._filled(kept.size, params.get("initial", start), op.dtype), groups)
            self.steps.append(Loop(function, out, [out, entries]))
            return out

        def each(function: str, *args: At) -> At:
            return self._map(function, *args, dtype=op.dtype)

        if name == "mean":
            count = self._at(groups.size // kept.size, np.zeros(kept.size, int))
            return each("divide", self._at(folded("sum", x).buffer), count).buffer
        if name == "norm":
            return each("sqrt", self._at(folded("sum", each("square", x)).buffer)).buffer
        if name in _FOLDS:
            return folded(name, x).buffer
        shifted = each("subtract", x, top := folded("max", x))
        total = folded("sum", powers := each("exp", shifted))
        if name == "logsumexp":
            return each("add", self._at(top.buffer), each("log", self._at(total.buffer))).buffer
        if name == "softmax":
            return each("divide", powers, total).buffer
        return each("subtract", shifted, each("log", total)).buffer

    def _product(self, op: Var, a: Any, b: Any) -> Buffer:
        left, right = np.atleast_2d(_numbered(a)), _numbered(b)
        right = right[:, None] if right.ndim == 1 else right
        starts = np.broadcast_arrays(left[..., 0, 0], right[..., 0, 0])
        out, sizes = self._new(op.shape, op.dtype), (*left.shape[-2:], right.shape[-1])
        self.steps.append(Product(out, self._at(a, starts[0]), self._at(b, starts[1]), sizes))
        return out

    def _pick(self, op: Var, x: Any, index: Any) -> Buffer:
        source = _numbered(x)
        table = self._table(lambda at: op.primitive.forward(source, *at[0], **at[1]), index)
        if np.array_equal(table.value, source.ravel()):
            return self._buffer(x)
        return self._map("copy", self._at(x, table), dtype=op.dtype).buffer

    def _gather(self, op: Var, args: Any, params: Any) -> Buffer | None:
        if _variables(params):
            return None
        sources = _variables(args)
        starts = dict(zip(sources, np.cumsum([0, *(_size(x) for x in sources)]), strict=False))

        def moved(shift: float) -> Any:
            given = mapped(
                lambda x: _numbered(x) + starts[x] + shift if type(x) is Var else x, args
            )
            return np.ravel(op.primitive.forward(*given, **params))

        # What is the same whatever the sources hold is a constant, such as padding.
        table = moved(0.0)
        is_moved = table != moved(1.0)
        if (
            len(sources) == 1
            and is_moved.all()
            and np.array_equal(table, _numbered(sources[0]).flat)
        ):
            return self._buffers[sources[0]]
        out, parts = self._new(op.shape, op.dtype), [(~is_moved, self._at(table[~is_moved]))]
        for x, start in starts.items():
            is_its = is_moved & (table >= start) & (table < start + _size(x))
            parts.append((is_its, self._at(x, table[is_its].astype(int) - start)))
        self.steps += [
            Loop("copy", self._at(out, np.flatnonzero(mask)), [part])
            for mask, part in parts
            if mask.any()
        ]
        return out

    def _scatter(self, op: Var, args: Any, params: Any) -> Buffer | None:
        out, places = self._filled(_size(op), 0, op.dtype), _numbered(op)
        for i, x in enumerate(args):
            if op.primitive is scatter_add:
                table = self._table(places.__getitem__, params["places"][i])
                to, piece = self._at(out, table), self._at(x)
            elif op.primitive is fold:  # its adjoint fetches from where it adds, and pads with 0
                ends = np.ravel(fold.pull(i, places + 1, None, [_numbered(x)], params))
                to, piece = self._at(out, ends[ends > 0] - 1), self._at(x, np.flatnonzero(ends))
            else:
                return None
            if piece.table.size != to.table.size:
                return None
            self.steps.append(Loop("add", to, [to, piece]))
        return out

    def _flat_index(self, op: Var, index: Any, shape: Any) -> Buffer:
        return self._table(np.arange(math.prod(shape)).reshape(shape).__getitem__, tuple(index))

    def _table(self, pick: Callable[[Any], Any], index: Any) -> Buffer:
        """Return `pick(index)`. Each variable in the index adds its value times a stride."""

        def probe(var: Var | None, value: Any) -> Any:
            def trial(x: Any) -> Any:
                return np.full(x.shape, value if x is var else 0) if type(x) is Var else x

            return np.ravel(pick(mapped(trial, index)))

        total = self._at(first := probe(None, 0))
        for var in _variables(index):
            reach = int(np.max(probe(var, -1) - first, initial=0))
            stride = int(np.max(probe(var, 1) - first)) if reach else 1
            which = np.zeros_like(first)  # the entry of `var` that each entry follows
            for bit in range((_size(var) - 1).bit_length() if reach else 0):
                which += (probe(var, _numbered(var) >> bit & 1) != first) << bit
            length, step = (self._at(n, 0 * first) for n in (reach // stride + 1, stride))
            place = self._map("wrap", self._at(var, which), length)
            total = self._map("add", total, self._map("multiply", place, step), dtype=np.intp)
        return total.buffer


def _needed(ops: Sequence[Var], outputs: Sequence[Any]) -> list[Var]:
    needed, kept = set(_variables(list(outputs))), []
    for op in reversed(ops):
        if op in needed or op.has_effects or op.primitive is is_still:
            kept.append(op)
            needed.update(op.operands)
    return kept[::-1]


def _variables(tree: Any) -> list[Var]:
    found: list[Any] = []
    mapped(found.append, tree)
    return [*dict.fromkeys(x for x in found if type(x) is Var)]


def _origin(var: Var) -> str:
    while var.operands:
        var = var.operands[0]
    return str(var.name)


def _shape(x: Any) -> tuple[int, ...]:
    return x.shape if type(x) is Var else np.shape(x)


def _size(x: Any) -> int:
    return math.prod(_shape(x))


def _numbered(x: Any) -> Any:
    return np.arange(_size(x)).reshape(_shape(x))
