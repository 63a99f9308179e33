"""Layers, losses and BP networks, all composed from the engine's ops."""

from typing import TYPE_CHECKING

from minigrad.habits import missing as _missing
from minigrad.migration.formats import publish as _publish
from minigrad.nn.attention import MultiheadAttention
from minigrad.nn.bp import BPNetwork, hidden_sizes
from minigrad.nn.convolution import AvgPool2d, Conv1d, Conv2d, MaxPool2d
from minigrad.nn.layers import (
    GELU,
    Dropout,
    Embedding,
    Flatten,
    LayerNorm,
    LeakyReLU,
    Linear,
    ModuleList,
    ReLU,
    Sequential,
    Sigmoid,
    Softmax,
    Tanh,
)
from minigrad.nn.losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    l1_loss,
    mse_loss,
    squared_error,
)
from minigrad.nn.module import Module, Parameter
from minigrad.nn.normalization import BatchNorm1d, BatchNorm2d
from minigrad.nn.recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from minigrad.nn.unrolling import Unrolled

if not TYPE_CHECKING:

    def __getattr__(name):
        _missing(__name__, name)


__all__ = [
    "GELU",
    "GRU",
    "LSTM",
    "RNN",
    "AvgPool2d",
    "BPNetwork",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "GRUCell",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MaxPool2d",
    "Module",
    "ModuleList",
    "MultiheadAttention",
    "Parameter",
    "RNNCell",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "Unrolled",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "hidden_sizes",
    "huber_loss",
    "l1_loss",
    "mse_loss",
    "squared_error",
]

_publish(__name__, (globals()[name] for name in __all__))
