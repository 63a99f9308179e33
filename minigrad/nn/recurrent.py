"""Cells that take one time step, and layers that run such steps over whole sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from minigrad.alerts import warn
from minigrad.core.arrays import as_array
from minigrad.engine.readings import read_as
from minigrad.limits import MOST_LAYERS, require_room
from minigrad.nn.arguments import misfit, one_array, one_of, probability, size
from minigrad.nn.layers import affine, dropped
from minigrad.nn.module import Module, Parameter, heading
from minigrad.rules.activations import layer_relu
from minigrad.seeding import generator

Rng: TypeAlias = "np.random.Generator | int | None"
State = tuple[Any, ...]  # (h,), or an LSTM's (h, c)
_WEIGHTS = "weight_ih", "weight_hh", "bias_ih", "bias_hh"


class _Recurrent(Module):
    _name: str
    _gates, _parts = 1, 1  # of the weights' rows, and of the state

    def _step(self, from_x: Any, from_h: Any, *state: Any) -> State:
        """Return the next state, given W_ih x + b_ih and W_hh h + b_hh."""
        raise NotImplementedError

    def _build(
        self, input_size: int, hidden_size: int, bias: bool, rng: Rng, layers: list[list[str]]
    ) -> None:
        """Draw the weights. `layers` has the suffixes of their names, one for each direction."""
        self.input_size = size("input_size", input_size)
        self.hidden_size, self.bias = size("hidden_size", hidden_size), bias
        n, rows = self.hidden_size, self._gates * self.hidden_size
        widths = [self.input_size, *(n * len(layer) for layer in layers[:-1])]
        columns = len(layers[0]) * sum(width + n + 2 * bool(bias) for width in widths)
        require_room(f"{type(self).__name__}({input_size}, {hidden_size})", rows * columns)
        draw, bound = generator(rng).uniform, n**-0.5
        for layer, width in zip(layers, widths, strict=True):
            shapes = (rows, width), (rows, n), *[(rows,) if bias else None] * 2
            for suffix in layer:
                for name, shape in zip(_WEIGHTS, shapes, strict=True):
                    weight = shape and Parameter(draw(-bound, bound, shape), name=name + suffix)
                    setattr(self, name + suffix, weight)

    def _start(self, hx: Any, shape: tuple[int, ...], dtype: Any) -> State:
        parts = [None] * self._parts if hx is None else [hx] if self._parts == 1 else hx
        if not isinstance(parts, tuple | list) or len(parts) != self._parts:
            raise TypeError(f"{heading(self)} expects its state as a pair (h, c)")
        state = tuple(np.zeros(shape, dtype) if x is None else as_array(x) for x in parts)
        for part in state:
            if part.shape != shape:
                raise misfit(self, shape, part, "a state")
        return state

    def _split(self, net: Any, order: Sequence[int] = (0, 1, 2)) -> list[Any]:
        n = self.hidden_size
        return [net[..., k * n : (k + 1) * n] for k in order]


class _Plain(_Recurrent):
    _name = "rnn"
    nonlinearity: str

    def _step(self, from_x: Any, from_h: Any, *state: Any) -> State:
        net = from_x + from_h
        return (net.tanh() if self.nonlinearity == "tanh" else layer_relu(net),)


class _LongShortTerm(_Recurrent):
    _name, _gates, _parts = "lstm", 4, 2

    def _step(self, from_x: Any, from_h: Any, *state: Any) -> State:
        # Native code lays the gates' gradient out like that of the last slice, and g's is best.
        i, f, o, g = self._split(from_x + from_h, (0, 1, 3, 2))
        c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c


class _Gated(_Recurrent):
    _name, _gates = "gru", 3

    def _step(self, from_x: Any, from_h: Any, *state: Any) -> State:
        (x_r, x_z, x_n), (h_r, h_z, h_n) = self._split(from_x), self._split(from_h)
        reset, update = (x_r + h_r).sigmoid(), (x_z + h_z).sigmoid()
        new = (x_n + reset * h_n).tanh()
        return (new + update * (state[0] - new),)


class _Cell(_Recurrent):
    weight_ih: Parameter
    weight_hh: Parameter
    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, *, rng: Rng = None
    ) -> None:
        self._build(input_size, hidden_size, bias, rng, [[""]])

    def forward(self, x: Any, hx: Any = None) -> Any:
        x = one_array(self, x)
        if x.ndim not in (1, 2) or x.shape[-1] != self.input_size:
            raise misfit(self, f"(N, {self.input_size}), for one time step,", x)
        state = self._start(hx, (*x.shape[:-1], self.hidden_size), self.weight_hh.dtype)
        from_x = affine(x, self.weight_ih, self.bias_ih)
        state = self._step(from_x, affine(state[0], self.weight_hh, self.bias_hh), *state)
        return state if self._parts > 1 else state[0]


class RNNCell(_Plain, _Cell):
    """h′ = tanh(W_ih x + b_ih + W_hh h + b_hh), or the same with relu. The state starts at 0.

    >>> RNNCell(3, 5)(np.ones((2, 3))).shape
    (2, 5)
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        *,
        rng: Rng = None,
    ) -> None:
        self.nonlinearity = one_of("nonlinearity", nonlinearity, "tanh", "relu")
        super().__init__(input_size, hidden_size, bias, rng=rng)


class LSTMCell(_LongShortTerm, _Cell):
    """Maps x and (h, c) to the next (h, c). The weights' rows are the gates i, f, g and o.

    >>> h, c = LSTMCell(3, 5)(np.ones((2, 3)))
    >>> h.shape
    (2, 5)
    """


class GRUCell(_Gated, _Cell):
    """Maps x and h to the next h. The weights' rows are the gates r, z and n."""


class _Sequence(_Recurrent):
    weight_hh_l0: Parameter

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        rng: Rng = None,
    ) -> None:
        self.num_layers = size("num_layers", num_layers)
        if num_layers > MOST_LAYERS:
            raise ValueError(f"num_layers is {num_layers:,}, and the limit is {MOST_LAYERS:,}")
        self.batch_first, self.bidirectional = batch_first, bidirectional
        self.dropout = probability("dropout", dropout)
        if dropout and num_layers == 1:
            warn(f"dropout={dropout} acts between layers, so with num_layers=1 it does nothing")
        self.rng = None if rng is None else generator(rng)
        self._build(input_size, hidden_size, bias, self.rng, self._suffixes())

    def _suffixes(self) -> list[list[str]]:
        directions = ("", "_reverse") if self.bidirectional else ("",)
        return [[f"_l{k}{direction}" for direction in directions] for k in range(self.num_layers)]

    def forward(self, x: Any, hx: Any = None) -> tuple[Any, Any]:
        """Return the top layer's h at each time, and the last state of each layer and direction."""
        x, layers = one_array(self, x), self._suffixes()
        time = int(self.batch_first and x.ndim == 3)
        if x.ndim not in (2, 3) or x.shape[-1] != self.input_size or not x.shape[time]:
            axes, n = "N, L" if self.batch_first else "L, N", self.input_size
            raise misfit(self, f"({axes}, {n}) or (L, {n}), for L ≥ 1 time steps,", x)
        given, x = x, x.swapaxes(0, 1) if time else x
        shape = len(layers) * len(layers[0]), *x.shape[1:-1], self.hidden_size
        start, ends = self._start(hx, shape, self.weight_hh_l0.dtype), list[State]()
        for layer in layers:
            x = dropped(x, self.dropout, self.rng) if ends and self.training else x
            outputs = []
            for suffix in layer:
                output, end = self._run(x, suffix, tuple(part[len(ends)] for part in start))
                outputs.append(output)
                ends.append(end)
            x = np.concatenate(outputs, -1) if self.bidirectional else outputs[0]
        results = x.swapaxes(0, 1) if time else x, *map(np.stack, zip(*ends, strict=True))
        # Derivations and pictures show each result as one op.
        weights = [w for layer in layers for suffix in layer for w in self._weights(suffix)]
        inputs = [x for x in (given, *weights, *(() if hx is None else start)) if x is not None]
        out, *last = (
            read_as(result, self._name + part, *inputs)
            for result, part in zip(results, ("", "_h", "_c"), strict=False)
        )
        return out, tuple(last) if self._parts > 1 else last[0]

    def _weights(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix) for name in _WEIGHTS]

    def _run(self, x: Any, suffix: str, state: State) -> tuple[Any, State]:
        weight_ih, weight_hh, bias_ih, bias_hh = self._weights(suffix)
        direction, outputs = -1 if suffix.endswith("_reverse") else 1, []
        from_x = affine(x, weight_ih, bias_ih)  # one product for all the times
        for t in range(len(x))[::direction]:
            state = self._step(from_x[t], affine(state[0], weight_hh, bias_hh), *state)
            outputs.append(state[0])
        return np.stack(outputs[::direction]), state


class RNN(_Plain, _Sequence):
    """`RNNCell`s over a sequence of shape (L, N, input_size). Returns the outputs and h."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        rng: Rng = None,
    ) -> None:
        self.nonlinearity = one_of("nonlinearity", nonlinearity, "tanh", "relu")
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional, rng=rng
        )


class LSTM(_LongShortTerm, _Sequence):
    """`LSTMCell`s over a sequence of shape (L, N, input_size). Returns the outputs and (h, c).

    >>> outputs, (h, c) = LSTM(3, 5, num_layers=2, bidirectional=True)(np.ones((7, 2, 3)))
    >>> outputs.shape, h.shape
    ((7, 2, 10), (4, 2, 5))
    """


class GRU(_Gated, _Sequence):
    """`GRUCell`s over a sequence of shape (L, N, input_size). Returns the outputs and h."""
