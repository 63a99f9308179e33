"""A backward pass. If a gradient is not finite, a more careful one follows."""

from collections.abc import Collection
from typing import Any

from minigrad.alerts import warn
from minigrad.core.arrays import plain
from minigrad.core.primitive import Boxed
from minigrad.core.shared import ERRSTATE, QUIET
from minigrad.engine.careful import Lift, careful_sweep
from minigrad.engine.chain_rule import Gradients, propagate
from minigrad.engine.graph import Node
from minigrad.engine.nans import Report, all_finite, seem_finite
from minigrad.engine.nested import lifted_sweep
from minigrad.engine.walks import between


def sweep(
    root: Node,
    seed: Any,
    targets: Collection[Node] | None = None,
    lift: Lift | None = None,
    report: Report = warn,
    paths: set[Node] | None = None,
) -> Gradients:
    """Return the gradient of `sum(seed * root)` at each target that `root` depends on.

    Without `targets`, those are the leaves, the scalars and the arrays that retain their gradient.
    With `lift`, the rules run on tensors, so that the result can be differentiated again.
    `paths` saves the search for the nodes between the targets and `root`.
    """
    if targets is not None:
        paths = set(between(root, targets)) if paths is None else paths
        targets = dict.fromkeys(targets)
        if not paths:
            return {}
    token = ERRSTATE.set(QUIET)  # a NaN or an overflow gets a better warning than NumPy's
    try:
        if lift:
            return lifted_sweep(root, seed, targets or (), paths, lift, report)
        inner, leaves = propagate(root, seed, paths, targets, None)
        grads = inner | leaves
        results = [*(grads if targets else leaves).values()]
        is_fine = all_finite(*(plain(results) if isinstance(seed, Boxed) else results))
        if is_fine and (targets or seem_finite(inner.values())):
            return grads
        return careful_sweep(root, seed, grads, paths, report)
    finally:
        ERRSTATE.reset(token)
