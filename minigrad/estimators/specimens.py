"""Finds the rows that are copies of one another, or measurements of one specimen."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

PROBES = 256  # rows that tell whether all are worth comparing
FEWEST = 8  # specimens
FEW_VALUES = 10  # a column with more can tell specimens apart; one with these may count the repeats
MOST_REPEATS = 12  # a larger group that is not very tight is a natural cluster
MOST_CELLS = 50  # of a designed experiment
NEAR, TIGHT = 0.65, 0.15  # a group's reach, as a share of the distance to the next row


class _Grouping(NamedTuple):
    share: float  # of groups, to rows
    points: np.ndarray
    gap: float
    most: int


def specimens(X: np.ndarray, sources: np.ndarray, classes: int) -> np.ndarray:
    """Return a number for each row, which the rows of one specimen share.

    `sources` numbers the table's column that each input comes from. Rows belong together if they
    are much closer to each other than to any other, and only if that is far commoner than with each
    column shuffled: in a table of a few categories or doses, equal rows are independent samples.
    """
    rows, widths = len(X), np.bincount(sources)
    alone = np.arange(rows)
    if rows < 2 * FEWEST:
        return alone
    values = np.array([len(np.unique(column)) for column in X.T])
    fine, largest = values > FEW_VALUES, min(rows // FEWEST, 2 * math.isqrt(rows))
    views = [
        (widths[sources] <= FEW_VALUES, largest),
        (fine, MOST_REPEATS),  # without the number of the repeat, or its operator
        (fine & (values < 0.7 * rows), MOST_REPEATS),  # without what was measured anew
    ]
    found: list[_Grouping] = []
    for k, (kept, most) in enumerate(views):
        if kept.any() and not any(np.array_equal(kept, seen) for seen, _ in views[:k]):
            is_lone = len(fine) == 1 and fine[0]
            found += _surprising(X[:, kept], sources[kept], min(most, largest), is_lone)
    if not found:
        return alone
    groups = _link(min(found, key=lambda grouping: grouping.share))
    count = groups.max() + 1
    # Groups that are the classes are there to be learnt. So are well-filled ones that are a
    # column's categories, or the few cells of a designed experiment.
    is_cell = widths.max() > 0.6 * count or (count < MOST_CELLS and not fine.any())
    is_learnt = classes > 0.6 * count or (is_cell and rows > 5 * count)
    return alone if count < FEWEST or is_learnt else groups


def _surprising(
    points: np.ndarray, sources: np.ndarray, most: int, is_lone: bool
) -> Iterator[_Grouping]:
    rng = np.random.default_rng(0)
    if is_lone:  # shuffling would leave one column as it is, and on a line, gaps come by chance
        chance, gaps = rng.normal(size=points.shape), {TIGHT: most}
    else:
        chance = np.hstack([rng.permutation(points[:, sources == k]) for k in np.unique(sources)])
        gaps = {NEAR: min(most, MOST_REPEATS), TIGHT: most}
    probed = [_nearest(x, x[:: math.ceil(len(x) / PROBES)], most)[0] for x in (points, chance)]
    for gap, size in gaps.items():
        share, usual = (float(np.mean(1 / _sizes(d[:, : size + 1], gap))) for d in probed)
        if share < (1 - gap / 3) * usual:  # the wider the gap, the rarer it is by chance
            yield _Grouping(share, points, gap, size)


def _nearest(points: np.ndarray, asked: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    index = NearestNeighbors(n_neighbors=most + 1, algorithm="brute").fit(points)
    distances, neighbours = index.kneighbors(asked)
    return distances + 1e-5, neighbours  # above rounding


def _sizes(distances: np.ndarray, gap: float) -> np.ndarray:
    """Count the rows, each row itself included, that come before the last gap in its distances."""
    is_gap = distances[:, :-1] < gap * distances[:, 1:]
    return np.asarray((is_gap * np.arange(1, distances.shape[1])).max(axis=1, initial=1))


def _link(grouping: _Grouping) -> np.ndarray:
    _, points, gap, most = grouping
    distances, neighbours = _nearest(points, points, most)
    rows, places = np.nonzero(np.arange(most + 1) < _sizes(distances, gap)[:, None])
    links = coo_array((np.ones(len(rows)), (rows, neighbours[rows, places])), (len(points),) * 2)
    return np.asarray(connected_components(links, directed=False)[1])
