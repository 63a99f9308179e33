"""A small reverse-mode autodiff engine on NumPy."""

from minigrad import nn, optim
from minigrad.engine.recording import no_grad
from minigrad.engine.tensor import Tensor, scalar
from minigrad.rules.activations import log_softmax, logsumexp, relu, sigmoid, softmax, softplus
from minigrad.rules.elementary import exp, log, tanh
from minigrad.seeding import seed

__all__ = [
    "Tensor",
    "exp",
    "log",
    "log_softmax",
    "logsumexp",
    "nn",
    "no_grad",
    "optim",
    "relu",
    "scalar",
    "seed",
    "sigmoid",
    "softmax",
    "softplus",
    "tanh",
]
