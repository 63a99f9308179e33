"""Finding a network's layers in its graph, whether it was built from modules or from numbers."""

from collections.abc import Sequence

from minigrad.core.kinds import Kind
from minigrad.engine.graph import Node
from minigrad.rules.activations import layer_relu, relu, sigmoid, softmax_op, softplus
from minigrad.rules.arithmetic import multiply
from minigrad.rules.elementary import tanh
from minigrad.rules.layers import linear
from minigrad.rules.products import matmul

ACTIVATIONS = {sigmoid, tanh, relu, layer_relu, softplus, softmax_op}
PRODUCTS = {linear, matmul}


def find_layers(nodes: Sequence[Node]) -> dict[Node, int]:
    """Number the layer of each node that has one. `nodes` come oldest first.

    A layer begins where a weight multiplies the layer before. The last one ends with its
    activation or its last weight; what follows is the loss.
    """
    ops = [node for node in nodes if node.parents]
    if not any(node.primitive in ACTIVATIONS or node.primitive is linear for node in ops):
        return {}
    weights = {node for node in nodes if not node.parents}
    layers: dict[Node, int] = {}
    for node in ops:
        if node.primitive.kind is Kind.VIEW and node.parents[0] in weights:
            weights.add(node)
            continue
        is_product = node.primitive in PRODUCTS or node.primitive is multiply
        begins = is_product and not weights.isdisjoint(node.parents)
        if layer := max(layers.get(parent, 0) for parent in node.parents) + begins:
            layers[node] = layer

    inside: dict[Node, int] = {}
    for node in reversed(ops):
        ends = node.primitive in ACTIVATIONS or not weights.isdisjoint(node.parents)
        if node in inside or (ends and node in layers):
            layer = inside[node] = layers.get(node) or inside[node]
            inside.update((parent, layer) for parent in node.parents if parent.tracked)
    return inside
