"""The layers of a traced forward pass, found in a plain copy of its graph."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from minigrad.chain.network import layers_of
from minigrad.compiler.program import mapped
from minigrad.compiler.tracer import Tracer, value_of
from minigrad.core.kinds import Kind
from minigrad.engine.graph import LITERAL, Node
from minigrad.engine.readings import caption
from minigrad.engine.tensor import Tensor, handle
from minigrad.engine.walks import history
from minigrad.nn.module import Module
from minigrad.rules.arithmetic import add
from minigrad.rules.indexing import getitem

# In the copy, a weight's value is this plus its number. So a dense layer's matrix tells which
# weight is where, however the model keeps it.
_FIRST = 2.0**40


def outline(
    x: Tensor, out: Tensor, twins: Sequence[Tensor], weights: Sequence[Tensor], model: Module
) -> list[dict[str, Any]]:
    """Describe each layer after the input. `z` and `a` are places in the history of `out`."""
    nodes, copies, start = history(out.node), dict[Node, Node](), _FIRST
    for twin, p in zip(twins, weights, strict=True):
        copies[twin.node] = Tensor(start + np.arange(p.size).reshape(p.shape), True).node
        start += p.size
    numbers = {node: i for i, node in enumerate(copies.values())}

    def forward(given: Tensor) -> Tensor:
        copies[x.node] = given.node
        for node in reversed(nodes):
            copy = copies[node] = copies.get(node) or _copy(node, copies)
            if node.primitive is getitem and Tracer in map(type, node.params["index"]):
                # An embedding depends on its indices, though no gradient flows there.
                parents, args = [given.node, *copy.parents], [given.plain(), *copy.args]
                copies[node] = Node(caption("lookup"), parents, args, {}, copy.value)
        return handle(copies[out.node])

    layers = layers_of(forward, value_of(x.plain()))
    places = {copies[node]: i for i, node in enumerate(nodes)}
    found = []
    for before, layer in pairwise(layers):
        if layer.z.node not in places or (layer.name, before.a.size) == ("getitem", 1):
            continue  # as `out[:, 0]`, which only drops an axis
        own = [numbers[p.node] for p in layer.parameters if p.node in numbers]
        name = layer.name if layer.name == "dense" else _owner(model, [weights[i] for i in own])
        if own and _adds_its_input(layer.z.node, before.a.node):
            name += " + skip"
        bias = layer.bias if name == "dense" else None
        found.append(
            {
                **{"name": name or layer.name or "f", "activation": layer.activation},
                **{"z": places[layer.z.node], "a": places[layer.a.node], "shape": layer.z.shape},
                "weight": _numbers(layer.weight),
                "bias": _numbers(abs(bias)) if bias is not None else None,
                "hasThreshold": bias is not None and bool(bias[0] < 0),
                "parameters": own,
            }
        )
    return found


def _adds_its_input(node: Node, source: Node) -> bool:
    terms = list(node.parents) if node.primitive is add else []
    for term in terms:  # the model gets a copy of its input
        terms += term.parents if len(term.parents) == 1 and term.primitive.kind is Kind.COPY else []
    return source in terms


def _copy(node: Node, copies: dict[Node, Node]) -> Node:
    if not node.parents:
        return Tensor(value_of(node.value), requires_grad=True).node
    parents = [copies.get(parent, LITERAL) for parent in node.parents]
    args, params, value = mapped(value_of, (tuple(node.args), node.params, node.value))
    args = [
        x if x_from is LITERAL else x_from.value for x, x_from in zip(args, parents, strict=True)
    ]
    if node.primitive.kind in (Kind.VIEW, Kind.COPY):
        value = node.primitive.forward(*args, **params)
    copy = Node(node.primitive, parents, args, params, value)
    if reading := getattr(node, "reading", None):
        copy.reading = _copy(reading, copies)
    return copy


def _numbers(values: Any) -> Any:
    is_weights = values is not None and (values >= _FIRST).all()
    return (values - _FIRST).astype(int) if is_weights else None


def _owner(model: Module, weights: list[Tensor]) -> str:
    """Name the innermost module that holds all of these weights, or else the largest of them."""
    for wanted, more in ({*weights}, ""), ({*sorted(weights, key=lambda p: p.size)[-1:]}, " …"):
        for module in model.modules()[:0:-1] if weights else ():
            if wanted <= {*module.parameters()}:
                return type(module).__name__ + more
    return type(model).__name__ if weights else ""
