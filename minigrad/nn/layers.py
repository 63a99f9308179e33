"""The layers of a BP network."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from minigrad.engine.tensor import Tensor
from minigrad.nn.module import Module, Parameter
from minigrad.rules.activations import relu, sigmoid, softmax
from minigrad.rules.elementary import tanh
from minigrad.rules.layers import linear
from minigrad.rules.primitive import as_array
from minigrad.rules.products import matmul
from minigrad.seeding import generator


class Linear(Module):
    """`x @ weight.T + bias`, with `weight` of shape (out, in). Both start uniform in ±1/√in.

    >>> Linear(4, 3)(np.ones((10, 4))).shape
    (10, 3)
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        rng: np.random.Generator | int | None = None,
    ) -> None:
        for size in (in_features, out_features):
            if not isinstance(size, Integral) or size < 1:
                raise ValueError(f"a layer's size must be a whole number, at least 1, not {size!r}")
        self.in_features, self.out_features = int(in_features), int(out_features)
        uniform, bound = generator(rng).uniform, in_features**-0.5
        self.weight = Parameter(uniform(-bound, bound, (out_features, in_features)), name="weight")
        self.bias = Parameter(uniform(-bound, bound, out_features), name="bias") if bias else None

    def forward(self, x: Any) -> Tensor:
        x = as_array(x)
        if x.shape[-1:] != (self.in_features,):
            raise ValueError(
                f"Linear({self.in_features}, {self.out_features}) expects an input of shape "
                f"(..., {self.in_features}), but got {x.shape}"
            )
        if self.bias is None:
            return self.weight._apply(matmul, (x, self.weight.T), {})
        return self.weight._apply(linear, (x, self.weight, self.bias), {})


class Sigmoid(Module):
    """1 / (1 + exp(−x)), entry by entry."""

    def forward(self, x: Any) -> Any:
        return sigmoid(x)


class Tanh(Module):
    """tanh(x), entry by entry."""

    def forward(self, x: Any) -> Any:
        return tanh(x)


class ReLU(Module):
    """max(x, 0), entry by entry."""

    def forward(self, x: Any) -> Any:
        return relu(x)


class Softmax(Module):
    """exp(x) scaled to sum to 1 along the axis `dim`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: Any) -> Any:
        return softmax(x, self.dim)


class Sequential(Module):
    """Modules or functions, each applied to the result of the one before.

    >>> list(Sequential(Linear(4, 5), ReLU(), Linear(5, 3, bias=False)).state_dict())
    ['0.weight', '0.bias', '2.weight']
    """

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        for i, layer in enumerate(layers):
            if isinstance(layer, type):
                raise TypeError(f"layer {i} is a class: write {layer.__name__}(), with brackets")
            if not callable(layer):
                raise TypeError(
                    f"layer {i} is a {type(layer).__name__}, which cannot be called. "
                    "Pass the layers one by one, as in Sequential(*layers)."
                )
        self.layers = list(layers)

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def _members(self) -> Mapping[str, Any]:
        # PyTorch's paths: "0.weight", not "layers.0.weight".
        others = {key: x for key, x in vars(self).items() if key != "layers"}
        return {str(i): layer for i, layer in enumerate(self.layers)} | others

    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)
