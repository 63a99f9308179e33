"""How a model's outputs respond to each column of a table."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.engine.jacobians import vjp
from minigrad.estimators.inputs import Inputs
from minigrad.estimators.reading import OneHot, Scaled


def responses(
    model: Callable[[Any], Any], inputs: Inputs, unscaled: np.ndarray, reach: float
) -> np.ndarray:
    """Return the sensitivities of `model` at the rows `unscaled`, by row, output and column."""
    outputs, pull = vjp(model, unscaled)
    found = np.zeros((*outputs.shape, len(inputs.columns)))
    places = {key: k for k, key in enumerate(inputs.columns)}
    numeric = [places[x.key] for x in inputs.encoders if isinstance(x, Scaled)]
    for k, seed in enumerate(np.eye(outputs.shape[1]) if numeric and not reach else ()):
        [slopes] = pull(np.broadcast_to(seed, outputs.shape))  # no row depends on another
        found[:, k, numeric] = slopes[:, : len(numeric)]
    for k, encoder in enumerate(inputs.encoders):
        if isinstance(encoder, Scaled) and reach:
            step = reach * encoder.spread * (inputs.sources == k)
            rise = model(unscaled + step) - model(unscaled - step)
            found[..., places[encoder.key]] = rise / (2 * step.sum())
        elif isinstance(encoder, OneHot):
            changed, own = unscaled.copy(), inputs.sources == k
            shares = encoder.shares or [1 / len(encoder.names)] * len(encoder.names)
            for share, category in zip(shares, np.eye(len(shares)), strict=True):
                changed[:, own] = category
                found[..., places[encoder.key]] += share * (outputs - model(changed))
    return found
