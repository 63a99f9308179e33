"""The layers of a BP network, and the general ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.engine.batches.batch import Levels
from minigrad.engine.tensor import Tensor
from minigrad.limits import require_room
from minigrad.nn.arguments import finite, misfit, one_array, one_of, probability, size
from minigrad.nn.module import Module, Parameter, heading, note_change
from minigrad.rules.activations import layer_relu, leaky_relu, sigmoid, softmax
from minigrad.rules.elementary import tanh
from minigrad.rules.layers import linear
from minigrad.rules.normal import gelu, gelu_tanh
from minigrad.rules.products import matmul
from minigrad.rules.shapes import floats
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
        self.in_features = size("in_features", in_features)
        self.out_features = size("out_features", out_features)
        require_room(
            f"Linear({in_features}, {out_features})",
            (self.in_features + bool(bias)) * self.out_features,
        )
        draw, bound = generator(rng).uniform, in_features**-0.5
        self.weight = Parameter(draw(-bound, bound, (out_features, in_features)), name="weight")
        self.bias = Parameter(draw(-bound, bound, out_features), name="bias") if bias else None

    def forward(self, x: Any) -> Tensor:
        x = x if type(x) is Tensor else one_array(self, x)
        if not (shape := x.shape) or shape[-1] != self.in_features:
            raise misfit(self, f"(..., {self.in_features})", x)
        return affine(x, self.weight, self.bias)


def affine(x: Any, weight: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return weight.apply(matmul, (x, weight.T), {})
    return weight.apply(linear, (x, weight, bias), {})


class Sigmoid(Module):
    """1 / (1 + exp(−x)), entry by entry."""

    def forward(self, x: Any) -> Any:
        return sigmoid(x)


class Tanh(Module):
    """tanh(x), entry by entry."""

    def forward(self, x: Any) -> Any:
        return tanh(x)


class ReLU(Module):
    """max(x, 0), entry by entry. Its slope at 0 is 0, as in PyTorch."""

    def forward(self, x: Any) -> Any:
        return layer_relu(x)


class LeakyReLU(Module):
    """x where it is positive, and `negative_slope`·x elsewhere."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = finite("negative_slope", negative_slope)

    def forward(self, x: Any) -> Any:
        return leaky_relu(floats(one_array(self, x)), slope=self.negative_slope)


class GELU(Module):
    """x·Φ(x), with the normal distribution function Φ, or its `approximate="tanh"` form.

    >>> GELU()([-1.0, 1.0]).round(4)
    array([-0.1587,  0.8413])
    """

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = one_of("approximate", approximate, "none", "tanh")

    def forward(self, x: Any) -> Any:
        x = floats(one_array(self, x))
        return gelu(x) if self.approximate == "none" else gelu_tanh(x)


class Softmax(Module):
    """exp(x) scaled to sum to 1 along the axis `dim`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: Any) -> Any:
        try:
            return softmax(x, self.dim)
        except np.exceptions.AxisError:
            raise misfit(self, f"(..., axis {self.dim}, ...)", as_array(x)) from None


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim` into one."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Any) -> Any:
        x, ends = one_array(self, x), (self.start_dim, self.end_dim)
        first, last = (k + x.ndim * (k < 0) for k in ends)
        if not 0 <= first <= last < x.ndim:
            raise misfit(self, f"(..., axis {ends[0]}, ..., axis {ends[1]}, ...)", x)
        return x.reshape(
            *x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :]
        )


class Dropout(Module):
    """In training, zeroes each entry with the probability `p`, and scales the rest by 1/(1 − p)."""

    def __init__(self, p: float = 0.5, *, rng: np.random.Generator | int | None = None) -> None:
        self.p = probability("p", p)
        self.rng = None if rng is None else generator(rng)

    def forward(self, x: Any) -> Any:
        x = floats(one_array(self, x))
        return dropped(x, self.p, self.rng) if self.training else x


def dropped(x: Any, p: float, rng: np.random.Generator | None) -> Any:
    if not p:
        return x
    is_kept = Levels().drawn(lambda shape: generator(rng).random(shape, np.float32), x.shape) >= p
    return np.where(is_kept, x / ((1 - p) or 1), 0)


class Embedding(Module):
    """Looks up a row of `weight` for each index. The row `padding_idx` starts at 0, and stays.

    >>> Embedding(10, 3)([[1, 2], [9, 1]]).shape
    (2, 2, 3)
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        rng: np.random.Generator | int | None = None,
    ) -> None:
        self.num_embeddings = size("num_embeddings", num_embeddings)
        self.embedding_dim = size("embedding_dim", embedding_dim)
        require_room(
            f"Embedding({num_embeddings}, {embedding_dim})",
            self.num_embeddings * self.embedding_dim,
        )
        weight = generator(rng).normal(size=(num_embeddings, embedding_dim))
        if padding_idx is not None:
            if padding_idx not in range(-num_embeddings, num_embeddings):
                raise ValueError(f"padding_idx={padding_idx} is none of the {num_embeddings} rows")
            weight[padding_idx := padding_idx % num_embeddings] = 0
        self.padding_idx, self.weight = padding_idx, Parameter(weight, name="weight")

    def forward(self, x: Any) -> Any:
        x = as_array(plain(x))
        if x.dtype.kind not in "iu":
            raise TypeError(f"{heading(self)} expects integer indices, but got {x.dtype}")
        if (is_outside := (x < 0) | (x >= self.num_embeddings)).any():
            raise IndexError(
                f"{heading(self)} expects indices from 0 to {self.num_embeddings - 1}, "
                f"but got {x.ravel()[is_outside.argmax()]}"
            )
        rows: Any = self.weight[x]
        if self.padding_idx is None:
            return rows
        return np.where((x == self.padding_idx)[..., None], rows.detach(), rows)


class LayerNorm(Module):
    """Scales the last axes to the mean 0 and the variance 1, then by `weight` and `bias`."""

    def __init__(
        self,
        normalized_shape: int | tuple[int, ...],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        shape = tuple(size("normalized_shape", n) for n in np.atleast_1d(normalized_shape).tolist())
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        require_room(
            f"LayerNorm({shape})", math.prod(shape) * bool(elementwise_affine) * (1 + bool(bias))
        )
        self.weight = Parameter(np.ones(shape), name="weight") if elementwise_affine else None
        self.bias = Parameter(np.zeros(shape), name="bias") if elementwise_affine and bias else None

    def forward(self, x: Any) -> Any:
        x, shape = one_array(self, x), self.normalized_shape
        if x.shape[-len(shape) :] != shape:
            raise misfit(self, f"(..., {', '.join(map(str, shape))})", x)
        axes = tuple(range(-len(shape), 0))
        x = x - x.mean(axes, keepdims=True)
        x = x * ((x**2).mean(axes, keepdims=True) + self.eps) ** -0.5
        x = x if self.weight is None else x * self.weight
        return x if self.bias is None else x + self.bias


class _Listed(Module):
    layers: list[Any]

    def _checked(self, layers: Iterable[Any]) -> list[Any]:
        for i, layer in enumerate(layers := list(layers)):
            if isinstance(layer, type):
                raise TypeError(f"layer {i} is a class: write {layer.__name__}(), with brackets")
            if not callable(layer):
                raise TypeError(
                    f"layer {i} is a {type(layer).__name__}, which cannot be called. "
                    "Pass the layers one by one, as in Sequential(*layers), or use a ModuleList."
                )
        return layers

    def members_by_path_step(self) -> Mapping[str, Any]:
        # PyTorch's paths: "0.weight", not "layers.0.weight".
        others = {key: x for key, x in super().members_by_path_step().items() if key != "layers"}
        return {str(i): layer for i, layer in enumerate(self.layers)} | others

    def insert(self, index: int, layer: Callable[[Any], Any]) -> Self:
        """Put `layer` before the one at `index`. Returns the module."""
        self.layers.insert(index, *self._checked([layer]))
        note_change(self, None, str(index))
        return self

    def append(self, layer: Callable[[Any], Any]) -> Self:
        """Add `layer` at the end. Returns the module."""
        return self.insert(len(self), layer)

    def extend(self, layers: Iterable[Callable[[Any], Any]]) -> Self:
        """Add each of `layers` at the end. Returns the module."""
        for layer in self._checked(layers):
            self.append(layer)
        return self

    __iadd__ = extend

    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self.layers[index]
        part = Sequential() if isinstance(self, Sequential) else ModuleList()
        part.layers = self.layers[index]
        return part

    def __setitem__(self, index: int, layer: Callable[[Any], Any]) -> None:
        if isinstance(index, int):
            note_change(self, self.layers[index], str(index % len(self.layers)))
        [self.layers[index]] = self._checked([layer])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)


class Sequential(_Listed):
    """Modules or functions, each applied to the result of the one before.

    >>> list(Sequential(Linear(4, 5), ReLU(), Linear(5, 3, bias=False)).state_dict())
    ['0.weight', '0.bias', '2.weight']
    """

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        self.layers = self._checked(layers)

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x


class ModuleList(_Listed):
    """A list of modules, for a `forward` of your own to call."""

    def __init__(self, modules: Iterable[Callable[[Any], Any]] | None = None) -> None:
        self.layers = self._checked(() if modules is None else modules)
