"""The committee's inputs: the plain ones, gently clipped, and a ramp across each quantile bin."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from minigrad.estimators.solvers import BLOCK
from minigrad.limits import require_room

BINS = 8  # of one column
MOST_BINS = 512  # of all; the columns of a wide table get fewer each
REACH = 10  # deviations; no input gets beyond


@dataclass
class Features:
    """A ramp rises from 0 to 1 between two quantiles, so a sum of them bends as trees do."""

    sources: np.ndarray  # each ramp's plain input
    starts: np.ndarray
    widths: np.ndarray
    means: np.ndarray  # of all features, which are centred
    kind: str = "bins"

    @classmethod
    def learn(cls, X: np.ndarray) -> Self:
        is_graded = ((X.min(axis=0) != X) & (X.max(axis=0) != X)).any(axis=0)
        bins = min(BINS, MOST_BINS // max(1, is_graded.sum()))
        quantiles = np.quantile(X[:, is_graded], np.linspace(0, 1, bins + 1), axis=0).T
        ramps = [
            (source, low, high - low)
            for source, cuts in zip(np.flatnonzero(is_graded), quantiles, strict=True)
            # Edges stay exact: a row on one then gets the mean of the slopes to either side.
            if len(edges := cuts[np.unique(cuts.round(6), return_index=True)[1]]) > 2
            for low, high in pairwise(edges)
        ]
        sources, starts, widths = np.reshape(ramps, (-1, 3)).T
        features = cls(sources.astype(int), starts, widths, np.zeros(1))
        features.means = features(X[:: len(X) // 1000 + 1]).mean(axis=0)
        return features

    def __call__(self, x: Any) -> Any:
        ramps = np.clip((x[:, self.sources] - self.starts) / self.widths, 0, 1)
        return np.concatenate([REACH * np.tanh(x / REACH), ramps], 1) - self.means

    def padded(self, X: np.ndarray) -> np.ndarray:
        """Return the features in float32. Zeros fill the width up, so like tables compile alike."""
        width = len(self.means)
        require_room(f"{len(X):,} rows of {width:,} inputs", len(X) * width, "take fewer rows")
        wide = np.zeros((len(X), width + -width % 16), np.float32)
        for start in range(0, len(X), BLOCK):
            wide[start : start + BLOCK, :width] = self(X[start : start + BLOCK])
        return wide

    def names(self, plain: list[str]) -> list[str]:
        numbers = np.arange(len(self.sources)) - np.searchsorted(self.sources, self.sources) + 1
        return plain + [f"{plain[x]} bin {k}" for x, k in zip(self.sources, numbers, strict=True)]
