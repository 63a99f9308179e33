"""scipy.spatial.distance for tensors."""

from typing import Any

import numpy as np
import scipy.spatial.distance

from minigrad.core.arrays import as_array, plain
from minigrad.rules.special import wide
from minigrad.scipy.swap import passing_on, rearranged, refuse, swaps

__getattr__, __dir__ = passing_on(__name__)
_ORDERS = {"euclidean": 2, "sqeuclidean": 2, "cityblock": 1, "chebyshev": np.inf, "minkowski": 2}


def _points(name: str, *arrays: Any) -> list[Any]:
    shapes = [x.shape for x in wide(*arrays)]
    if any(len(shape) != 2 or shape[1:] != shapes[0][1:] for shape in shapes):
        raise ValueError(f"{name} takes points as rows of one length, not the shapes {shapes}")
    return wide(*arrays)


def _lengths(name: str, steps: Any, metric: Any, **options: Any) -> Any:
    order = options.pop("p", 2) if metric == "minkowski" else _ORDERS.get(metric)
    given = {key: x is not None for key, x in options.items()}
    refuse(f"spatial.distance.{name}", metric=order is None, **given)
    return (steps * steps).sum(-1) if metric == "sqeuclidean" else np.linalg.norm(steps, order, -1)


@swaps
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Any:
    a, b = _points("cdist", XA, XB)
    return _lengths("cdist", a[:, None] - b, metric, **options)


@swaps
def pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Any:
    [x] = _points("pdist", X)
    i, j = np.triu_indices(len(x), 1)
    return _lengths("pdist", x[i] - x[j], metric, **options)


@swaps
def squareform(X: Any, force: str = "no", checks: bool = True) -> Any:
    x = as_array(X)
    if checks and x.ndim == 2 and not np.all((x == x.T) & (plain(x).diagonal() == 0)):
        raise ValueError("squareform needs a symmetric matrix with zeros on its diagonal")
    return rearranged(scipy.spatial.distance.squareform, x, force=force, checks=False)
