"""Attention, with the batch as the first axis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.engine.tensor import Tensor
from minigrad.limits import require_room
from minigrad.nn.arguments import misfit, probability, size
from minigrad.nn.layers import Dropout, Linear, affine
from minigrad.nn.module import Module, Parameter
from minigrad.rules.activations import softmax
from minigrad.seeding import generator


class MultiheadAttention(Module):
    """softmax(Q Kᵀ / √d) V for each head, where Q, K and V are projections of the inputs.

    >>> x = np.ones((2, 5, 8))
    >>> out, weights = MultiheadAttention(8, num_heads=2)(x, x, x, is_causal=True)
    >>> out.shape, weights.data[0, 1].round(9)
    ((2, 5, 8), array([0.5, 0.5, 0. , 0. , 0. ]))
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = True,
        rng: np.random.Generator | int | None = None,
    ) -> None:
        self.embed_dim, self.num_heads = size("embed_dim", embed_dim), size("num_heads", num_heads)
        if embed_dim % num_heads:
            raise ValueError(
                f"embed_dim={embed_dim} cannot be split evenly among {num_heads} heads"
            )
        if not batch_first:
            raise ValueError("the batch is always the first axis here: use x.swapaxes(0, 1)")
        entries = 4 * self.embed_dim * (self.embed_dim + bool(bias))
        require_room(f"MultiheadAttention({embed_dim}, {num_heads})", entries)
        source, bound = generator(rng), math.sqrt(6 / (4 * embed_dim))
        weight = source.uniform(-bound, bound, (3 * embed_dim, embed_dim))
        self.in_proj_weight = Parameter(weight, name="in_proj_weight")
        self.in_proj_bias = (
            Parameter(np.zeros(3 * embed_dim), name="in_proj_bias") if bias else None
        )
        self.out_proj = Linear(embed_dim, embed_dim, bias, source)
        if self.out_proj.bias is not None:
            self.out_proj.bias.data = np.zeros(embed_dim)
        self.drop = Dropout(probability("dropout", dropout), rng=None if rng is None else source)

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Return the output (N, L, E) and the weights (N, L, S), for L queries and S keys.

        True in a mask forbids a key, and floats are added to the scores. A query that may see no
        key gets weights of 0.
        """
        query, key, value = map(as_array, (query, key, value))
        if query.ndim not in (2, 3) or query.shape[-1] != self.embed_dim:
            raise misfit(self, f"(N, L, {self.embed_dim})", query, "a query")
        *batch, queries, width = query.shape
        if key.ndim != query.ndim or key.shape != (*batch, key.shape[-2], width):
            raise misfit(self, f"({', '.join(map(str, [*batch, 'S', width]))})", key, "a key")
        if value.shape != key.shape:
            raise misfit(self, key.shape, value, "a value")

        keys = key.shape[-2]
        masks = [np.triu(np.ones((queries, keys), bool), 1)] if is_causal else []
        if attn_mask is not None:
            mask, each = as_array(attn_mask), (math.prod(batch) * self.num_heads, queries, keys)
            if mask.shape not in (each[1:], each):
                raise misfit(self, f"{each[1:]} or {each}", mask, "an attn_mask")
            masks.append(
                mask if mask.ndim == 2 else mask.reshape(*batch, self.num_heads, queries, keys)
            )
        if key_padding_mask is not None:
            if (mask := as_array(key_padding_mask)).shape != (*batch, keys):
                raise misfit(self, (*batch, keys), mask, "a key_padding_mask")
            masks.append(mask[..., None, None, :])
            # A weight of 0 would not silence padding that holds NaN or infinity.
            is_padding = _forbidden(mask, self.in_proj_weight.dtype)[..., None]
            key, value = np.where(is_padding, 0, key), np.where(is_padding, 0, value)

        q, k, v = (self._heads(x, part) for part, x in enumerate((query, key, value)))
        weights = self.drop(_masked_softmax(q * q.shape[-1] ** -0.5 @ k.mT, masks))
        out = self.out_proj((weights @ v).swapaxes(-2, -3).reshape(query.shape))
        return out, (
            weights.mean(-3) if average_attn_weights else weights
        ) if need_weights else None

    def _heads(self, x: Any, part: int) -> Tensor:
        """Project `x` by a third of the weights, and give each head its own matrix."""
        rows, bias = slice(part * self.embed_dim, (part + 1) * self.embed_dim), self.in_proj_bias
        x = affine(x, self.in_proj_weight[rows], None if bias is None else bias[rows])
        heads: Tensor = x.reshape(*x.shape[:-1], self.num_heads, self.embed_dim // self.num_heads)
        return heads.swapaxes(-2, -3)


def _forbidden(mask: Any, dtype: Any) -> Any:
    """Find the entries that are True, or that would be −∞ as a `dtype`."""
    if mask.dtype.kind not in "bf":
        raise TypeError(
            "MultiheadAttention expects a mask of booleans (True forbids) or floats, "
            f"but got {mask.dtype}"
        )
    return plain(mask if mask.dtype.kind == "b" else mask < np.finfo(dtype).min)


def _masked_softmax(scores: Any, masks: list[Any]) -> Any:
    if not masks:
        return softmax(scores)
    is_forbidden: Any = False
    for mask in masks:
        forbids = _forbidden(mask, scores.dtype)
        if mask.dtype.kind == "f":
            scores = scores + np.where(forbids, 0, mask).astype(scores.dtype)
        is_forbidden = is_forbidden | forbids
    # A row of −∞ alone would be 0/0. It gets a row of zeros instead, and then the weight 0.
    is_seeing = ~is_forbidden.all(-1, keepdims=True)
    floor = np.where(is_seeing, -np.inf, 0).astype(scores.dtype)
    return softmax(np.where(is_forbidden, floor, scores)) * is_seeing
