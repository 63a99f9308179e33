"""Cells that take one time step. The loop over time is the user's own Python."""

from __future__ import annotations

from typing import Any

import numpy as np

from minigrad.core.arrays import as_array
from minigrad.engine.tensor import Tensor
from minigrad.limits import require_room
from minigrad.nn.arguments import misfit, one_array, size
from minigrad.nn.layers import affine
from minigrad.nn.module import Module, Parameter, heading
from minigrad.rules.activations import layer_relu
from minigrad.seeding import generator


class _Cell(Module):
    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        *,
        rng: np.random.Generator | int | None = None,
    ) -> None:
        self.input_size = size("input_size", input_size)
        self.hidden_size, self.bias = size("hidden_size", hidden_size), bias
        columns = self.input_size + self.hidden_size + 2 * bool(bias)
        name = f"{type(self).__name__}({input_size}, {hidden_size})"
        require_room(name, self._gates * self.hidden_size * columns)
        draw, bound = generator(rng).uniform, hidden_size**-0.5

        def parameter(name: str, *columns: int) -> Parameter:
            return Parameter(draw(-bound, bound, (self._gates * hidden_size, *columns)), name=name)

        self.weight_ih = parameter("weight_ih", input_size)
        self.weight_hh = parameter("weight_hh", hidden_size)
        self.bias_ih = parameter("bias_ih") if bias else None
        self.bias_hh = parameter("bias_hh") if bias else None

    def _state(self, state: Any, x: Any) -> Any:
        shape = *x.shape[:-1], self.hidden_size
        state = np.zeros(shape, self.weight_hh.dtype) if state is None else as_array(state)
        if state.shape != shape:
            raise misfit(self, shape, state, "a state")
        return state

    def _net_input(self, x: Any, h: Any) -> Tensor:
        x = one_array(self, x)
        if x.ndim not in (1, 2) or x.shape[-1] != self.input_size:
            raise misfit(self, f"(N, {self.input_size}), for one time step,", x)
        h = self._state(h, x)
        return affine(x, self.weight_ih, self.bias_ih) + affine(h, self.weight_hh, self.bias_hh)


class RNNCell(_Cell):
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
        rng: np.random.Generator | int | None = None,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}")
        super().__init__(input_size, hidden_size, bias, rng=rng)
        self.nonlinearity = nonlinearity

    def forward(self, x: Any, hx: Any = None) -> Tensor:
        net = self._net_input(x, hx)
        return net.tanh() if self.nonlinearity == "tanh" else layer_relu(net)


class LSTMCell(_Cell):
    """Maps x and (h, c) to the next (h, c). The weights' rows are the gates i, f, g and o.

    >>> h, c = LSTMCell(3, 5)(np.ones((2, 3)))
    >>> h.shape
    (2, 5)
    """

    _gates = 4

    def forward(self, x: Any, hx: tuple[Any, Any] | None = None) -> tuple[Tensor, Tensor]:
        if hx is not None and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError(f"{heading(self)} expects its state as a pair (h, c)")
        h, c = hx or (None, None)
        net, n = self._net_input(x, h), self.hidden_size
        i, f, g, o = (net[..., k * n : (k + 1) * n] for k in range(4))
        c = f.sigmoid() * self._state(c, net) + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c
