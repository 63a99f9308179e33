"""A model's layers in order, read from the graph that it records for one sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from minigrad.chain.layers import ACTIVATIONS, ENTRYWISE, parts
from minigrad.chain.steps import Step
from minigrad.chain.subject import Subject
from minigrad.core.arrays import plain
from minigrad.engine.recording import Recording
from minigrad.engine.tensor import Tensor, handle
from minigrad.rules.arithmetic import add, subtract
from minigrad.rules.products import matmul
from minigrad.rules.shapes import floats, raveled, reshaped


@dataclass
class Layer:
    """`a` is the activation of `z`. If the layer is dense, z = weight·(the `a` before) + bias."""

    name: str  # "input", "dense", or else that of its op or module
    z: Tensor
    a: Tensor
    activation: str = ""
    weight: Any = None  # an array of shape (units, inputs), however the model keeps it
    bias: Any = None
    parameters: tuple[Tensor, ...] = ()  # those that it trains; a dense layer's weight is first


def layers_of(model: Callable[[Any], Any], x: Any) -> list[Layer]:
    """Run `model` on one sample. The first layer is the input, and the last `a` is the output.

    >>> from minigrad import nn
    >>> [(x.name, x.activation, x.a.size) for x in layers_of(nn.BPNetwork([2, 3]), [0, 1])]
    [('input', '', 2), ('dense', 'sigmoid', 3)]
    """
    x = Tensor(floats(np.asarray(plain(x))), requires_grad=True)  # frozen layers are recorded too
    with Recording(True):
        try:
            out = model(x.copy())
        except TypeError as error:
            error.add_note("If a model takes indices or several inputs, draw its output instead.")
            raise
    layers = [Layer("input", x, x)]
    steps = Subject(out, None, None).all_steps
    start = next((step for step in steps if step.node is x.node), None)
    if start is None:
        raise ValueError("the model's output does not depend on x: no recorded path joins them")
    for source, part in parts(steps, start):
        last, end, inner = layers[-1], part[-1], {source, *part}
        others = [parent for step in part for parent in step.parents if parent not in inner]
        weights, ops = _weights(others), [step.op for step in part]
        # A product that was fused with its bias has no tensor. The bias comes next.
        value = handle(end.node) if end.node else Tensor(end.value)
        is_open = last.name != "input" and not last.activation
        if ops in ([reshaped], [raveled]):
            continue
        if ops == [matmul] and [x.value.size for x in others] == [source.value.size * value.size]:
            matrix = others[0].value if end.parents[1] is source else others[0].value.T
            matrix = matrix.reshape(value.size, -1)
            layers.append(Layer("dense", value, value, weight=matrix, parameters=weights))
        elif _adds_bias(source, part) and is_open and last.bias is None and last.name != "f":
            bias = np.broadcast_to(others[0].value, value.shape).ravel()
            last.bias = -bias if end.op is subtract else bias
            last.z, last.a, last.parameters = value, value, last.parameters + weights
        elif layers[1:] and not weights and _is_activation(source, part):
            is_one_function = is_open and not part[1:] and not others
            last.a, last.activation = value, end.op.name if is_one_function else "f"
        else:
            while layers[-1].name == "f":  # nameless steps, such as a LayerNorm's first ones
                weights = layers.pop().parameters + weights
            name = _owner(model, weights) or ("f" if part[1:] else end.op.name)
            layers.append(Layer(name, value, value, parameters=weights))
    layers[-1].a = out
    return layers


def _adds_bias(source: Step, part: Sequence[Step]) -> bool:
    step = part[0]
    is_sum = step.op is add or (step.op is subtract and step.parents[0] is source)
    is_once = not part[1:] and step.parents.count(source) == 1
    return is_sum and is_once and step.value.size == source.value.size


def _is_activation(source: Step, part: Sequence[Step]) -> bool:
    is_entrywise = all(step.op in ACTIVATIONS or step.op.kind in ENTRYWISE for step in part)
    return is_entrywise and bool(part[-1].value.size == source.value.size)


def _weights(steps: Sequence[Step]) -> tuple[Tensor, ...]:
    found = list(dict.fromkeys(steps))
    for step in found:
        found += [parent for parent in step.parents if parent not in found]
    return tuple(handle(step.node) for step in found if step.is_weight and step.node)


def _owner(model: Any, weights: Sequence[Tensor]) -> str:
    """Name the innermost module that holds all of these weights."""
    nodes = {weight.node for weight in weights}
    modules = model.modules()[:0:-1] if nodes and hasattr(model, "modules") else []
    owners = (x for x in modules if nodes <= {p.node for p in x.parameters()})
    return next((type(x).__name__ for x in owners), "")
