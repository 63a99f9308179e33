"""A backward pass, and the more careful one that follows if a gradient is not finite."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from minigrad.core.arrays import array, plain
from minigrad.core.primitive import Boxed
from minigrad.engine.chain_rule import Gradients, propagate
from minigrad.engine.graph import Node, between, history
from minigrad.engine.masks import masked_share, reached_entries, rule_share
from minigrad.engine.nans import all_finite, find_fault, warn
from minigrad.engine.nested import Lift, Nested
from minigrad.engine.overflows import unfelt_overflows


@np.errstate(all="ignore")  # a NaN or an overflow gets a better warning than NumPy's
def sweep(
    root: Node,
    seed: Any,
    targets: Collection[Node] | None = None,
    lift: Lift | None = None,
    report: Callable[[str], None] = warn,
    paths: set[Node] | None = None,
) -> Gradients:
    """Return the gradient of `sum(seed * root)` at each target that `root` depends on.

    Without `targets`, those are the leaves, the scalars and the arrays that retain their gradient.
    `paths` saves the search for the nodes between the targets and `root`.
    """
    if targets is not None:
        paths = set(between(root, targets)) if paths is None else paths
        targets = dict.fromkeys(targets)
        if not paths:
            return {}
    if not lift:
        grads = propagate(root, seed, paths, targets)
        values = grads.values()
        if all_finite(*(map(plain, values) if isinstance(seed, Boxed) else values)):
            return grads

    # A NaN may be 0 × ∞ in an entry that never reaches the output: sweep without those. A lifted
    # sweep always does, since the ∞ may only come with the next derivative.
    paths = paths or set(history(root))
    live = np.ones(seed.shape, bool) if isinstance(seed, Boxed) else seed != 0
    live = array(live, root.value.dtype)[()]
    nested = Nested(root, paths, lift) if lift else None
    masks = propagate(root, live, paths, paths, reached_entries, nested and nested.plain_step)
    overflows = unfelt_overflows(root, paths)
    share = masked_share(masks, overflows, rule_share)
    if nested:
        masks |= {twin: masks[node] for node, twin in nested.twins.items()}
        pull = masked_share(masks, overflows, nested.pull)
        masked = propagate(root, seed, paths, paths, pull, nested.step)
    else:
        masked = propagate(root, seed, paths, paths, share)
    grads = {node: masked[node] for node in targets or grads if node in masked}
    ends = [node for node in grads if targets or not node.parents]
    is_fine = all_finite(*map(plain, grads.values()))
    if not is_fine and (fault := find_fault(paths, ends, masked, share)):
        report(fault)
    return grads
