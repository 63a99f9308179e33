"""Deals the training rows into folds, so that each can be held out from some network."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from minigrad.estimators.specimens import specimens
from minigrad.training.samples import Samples

FOLDS = 8
MOST_ROWS = 10_000  # a larger table is sampled


@dataclass
class Folds:
    numbers: np.ndarray  # each row's fold
    sample: np.ndarray  # the rows that stand for a large table
    specimens: int  # in that sample
    copies: float  # of a specimen, on average in the sample
    growth: float  # how many times as many the whole table has
    repeats: float  # the rows of a row's specimen, on average in the whole table

    @classmethod
    def deal(
        cls, samples: Samples, sources: np.ndarray, classes: int, rng: np.random.Generator
    ) -> Self:
        order = rng.permutation(len(samples))
        # Sorted by target, so that each fold gets all kinds.
        sample, rest = (
            rows[np.argsort(samples.y[rows, 0], kind="stable")]
            for rows in (order[:MOST_ROWS], order[MOST_ROWS:])
        )
        # A copy of a held-out row among the training rows would reward learning by heart.
        groups, _ = pd.factorize(specimens(samples.X[sample], sources, classes))
        sizes, numbers = np.bincount(groups), np.empty(len(samples), int)
        numbers[sample], numbers[rest] = groups % FOLDS, np.arange(len(rest)) % FOLDS
        others = float(sizes[groups].mean()) - 1
        if others and len(rest):
            index = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(samples.X[sample])
            numbers[rest] = numbers[sample[index.kneighbors(samples.X[rest])[1][:, 0]]]
        repeats = 1 + others * len(samples) / len(sample)
        growth = repeats / (1 + others)
        return cls(numbers, sample, len(sizes), float(sizes.mean()), growth, repeats)

    def quarters(self, enough: int) -> np.ndarray:
        """Return a mask of the rows for as many quarters as hold `enough` specimens, or for all."""
        count = min(4, -(-4 * enough // self.specimens))
        return np.asarray(self.numbers % 4 == np.arange(count)[:, None])
