"""Layers, losses and BP networks, all composed from the engine's ops."""

from minigrad.nn.bp import BPNetwork, hidden_sizes
from minigrad.nn.layers import Linear, ReLU, Sequential, Sigmoid, Softmax, Tanh
from minigrad.nn.losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    mse_loss,
    squared_error,
)
from minigrad.nn.module import Module, Parameter

__all__ = [
    "BPNetwork",
    "Linear",
    "Module",
    "Parameter",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "hidden_sizes",
    "mse_loss",
    "squared_error",
]
