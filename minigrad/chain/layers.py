"""Finding a network's layers in its graph, whether it was built from modules or from numbers."""

from collections.abc import Iterator, Sequence

import numpy as np

from minigrad.chain.steps import Step
from minigrad.core.kinds import Kind
from minigrad.engine.readings import caption
from minigrad.rules.activations import layer_relu, leaky_relu, relu, sigmoid, softmax_op, softplus
from minigrad.rules.arithmetic import add, multiply, subtract
from minigrad.rules.elementary import tanh
from minigrad.rules.normal import gelu, gelu_tanh
from minigrad.rules.products import matmul
from minigrad.rules.shapes import raveled, reshaped

conv = caption("conv")
ACTIVATIONS = {sigmoid, tanh, relu, layer_relu, leaky_relu, gelu, gelu_tanh, softplus, softmax_op}
PRODUCTS = {matmul, conv}
PRODUCTS |= {caption(name + part) for name in ("rnn", "lstm", "gru") for part in ("", "_h", "_c")}
ENTRYWISE = Kind.MAP, Kind.SELECT


def viewed(step: Step) -> Step:
    """Return the array that `step` is a view of, or else `step`."""
    while step.parents and step.op.kind is Kind.VIEW:
        step = step.parents[0]
    return step


def is_weights(step: Step) -> bool:
    return viewed(step).is_weight


def flattening(step: Step) -> str:
    """Name the two reshapes that a reader knows, if this is one of them."""
    before: tuple[int, ...] = np.shape(step.args[0]) if step.op in (reshaped, raveled) else ()
    if len(step.shape) == 2 < len(before) and step.shape[0] == before[0]:
        return "flatten"
    return "ravel" if len(step.shape) == 1 < len(before) else ""


def parts(steps: Sequence[Step], source: Step) -> Iterator[tuple[Step, list[Step]]]:
    """Cut at each value that every path from `source` passes. Yield a part's input and steps."""
    reached, part, open_links = {source}, [], len(source.users)
    for step in steps:
        if links := sum(parent in reached for parent in step.parents):
            reached.add(step)
            part.append(step)
            if open_links == links:
                yield source, part
                source, part = step, []
            open_links += len(step.users) - links


def net_inputs(steps: Sequence[Step]) -> set[Step]:
    """Return the z of each layer: what an activation takes, or else where W·x + b ends."""
    affine: set[Step] = set()
    for step in steps:
        if step.op in PRODUCTS and any(map(is_weights, step.parents)):
            affine.add(step)
        elif step.op in (add, subtract):
            rest = [x for x in step.parents if not is_weights(x)]
            if rest and affine.issuperset(rest):
                affine.add(step)
    taken = {step.parents[0] for step in steps if step.op in ACTIVATIONS and step.tracked}

    def goes_on(step: Step) -> bool:
        return all(x.op in (add, subtract) and (x in affine or x in taken) for x in step.users)

    return {x for x in taken if x.parents} | {x for x in affine if x.shape and not goes_on(x)}


def find_layers(steps: Sequence[Step]) -> dict[Step, int]:
    """Number the layer of each step that has one. `steps` are tracked, and come oldest first.

    A layer begins where a weight multiplies the layer before. The last one ends with its
    activation or its last weight; what follows is the loss.
    """
    ops = [step for step in steps if step.parents and not is_weights(step)]
    if not any(step.op in ACTIVATIONS or step.op in PRODUCTS for step in ops):
        return {}
    layers: dict[Step, int] = {}
    signals: set[Step] = set()  # unlike a penalty on the weights
    for step in ops:
        if step.op in ACTIVATIONS or step.op in PRODUCTS or not signals.isdisjoint(step.parents):
            signals.add(step)
        is_product = step.op in PRODUCTS or step.op is multiply
        begins = is_product and any(map(is_weights, step.parents))
        if layer := max(layers.get(parent, 0) for parent in step.parents) + begins:
            layers[step] = layer

    inside: dict[Step, int] = {}
    for step in reversed(steps):
        ends = step.op in ACTIVATIONS or any(map(is_weights, step.parents))
        if step in inside or (ends and step in layers and step in signals):
            # W·x of a later time step belongs to the sum that it joins.
            joins = (
                step in inside and step.op in (add, matmul, multiply) and step.users[0].op is add
            )
            layer = inside[step] = inside[step] if joins else layers.get(step) or inside[step]
            inside.update((parent, layer) for parent in step.parents if parent.tracked)
    return {step: inside[step] for step in reversed(steps) if step in inside}
