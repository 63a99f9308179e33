"""A sweep without the entries that never reach the output, where 0 × ∞ would give NaN."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from minigrad.core.arrays import array, plain
from minigrad.core.primitive import Boxed
from minigrad.engine.chain_rule import Gradients, Pull, Step, propagate
from minigrad.engine.graph import Node
from minigrad.engine.masks import masked_share, reached_entries, rule_share
from minigrad.engine.nans import all_finite, find_fault
from minigrad.engine.nearby import Nearby
from minigrad.engine.nested import Lift, Nested
from minigrad.engine.overflows import unfelt_overflows
from minigrad.engine.walks import between, history


def lifted_sweep(
    root: Node, seed: Any, targets: Iterable[Node], paths: Any, lift: Lift, report: Any
) -> Gradients:
    """Return gradients that can be differentiated again. An ∞ may only come with that."""
    if (untied := Nearby(root).without_ties(paths)) is root:
        return careful_sweep(root, seed, targets, paths, lift, report)
    # Three entries that tie still share the gradient evenly, though only two sides are tried.
    sided = careful_sweep(untied, seed, targets, set(between(untied, targets)), lift, report)
    even = careful_sweep(root, plain(seed), targets, paths, None, lambda fault: None)
    return {x: g + (even[x] - plain(g)) for x, g in sided.items()}


def careful_sweep(
    root: Node,
    seed: Any,
    wanted: Iterable[Node],
    paths: set[Node] | None,
    lift: Lift | None,
    report: Callable[[str], None],
) -> Gradients:
    """Return the `wanted` gradients, and report a fault. With no `paths`, only one in a leaf."""
    nodes = paths or set(history(root))

    def everywhere(seed: Any, pull: Pull, step: Step | None = None) -> Gradients:
        inner, leaves = propagate(root, seed, nodes, nodes, pull, step)
        return inner | leaves

    live = np.ones(seed.shape, bool) if isinstance(seed, Boxed) else seed != 0
    live = array(live, root.value.dtype)[()]
    nested = Nested(root, nodes, lift) if lift else None
    masks = everywhere(live, reached_entries, nested.plain_step if nested else None)
    overflows = unfelt_overflows(root, nodes)
    share = masked_share(masks, overflows, rule_share)
    if nested:
        masks |= {twin: masks[node] for node, twin in nested.twins.items()}
        masked = everywhere(seed, masked_share(masks, overflows, nested.pull), nested.step)
    else:
        masked = everywhere(seed, share)
    grads = {node: masked[node] for node in wanted if node in masked}
    ends = [node for node in grads if paths or not node.parents]
    is_fine = all_finite(*(plain(grads[node]) for node in ends))
    if not is_fine and (fault := find_fault(nodes, ends, masked, share)):
        report(fault)
    return grads
