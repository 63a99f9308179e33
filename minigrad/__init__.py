"""A small reverse-mode autodiff engine on NumPy."""

from importlib import import_module
from typing import TYPE_CHECKING

from minigrad.engine.batches.vmap import vmap
from minigrad.engine.custom import primitive
from minigrad.engine.jacobians import hessian, jacobian, jvp, vjp
from minigrad.engine.recording import no_grad
from minigrad.engine.scalars import scalar
from minigrad.engine.tensor import Tensor
from minigrad.engine.transforms import grad, value_and_grad
from minigrad.habits import missing as _missing
from minigrad.migration import aliases as _aliases
from minigrad.migration.formats import publish as _publish
from minigrad.rules.activations import log_softmax, logsumexp, relu, sigmoid, softmax, softplus
from minigrad.rules.elementary import exp, log, tanh
from minigrad.seeding import seed

# These load on first use, so that a program that only computes starts about as fast as NumPy.
_LAZY = {
    "metrics": "metrics",
    "nn": "nn",
    "optim": "optim",
    "compile": "compiler.compile",
    "CompileError": "compiler.errors",
    "draw": "chain.draw",
    "explain": "chain.explain",
    "fit": "training.fit",
    "History": "training.history",
    "playground": "live.playground",
    "load": "training.checkpoints",
    "save": "training.checkpoints",
    "gradcheck": "check.gradcheck",
    "GradientError": "check.report",
}

if TYPE_CHECKING:
    from minigrad import metrics, nn, optim
    from minigrad.chain.draw import draw
    from minigrad.chain.explain import explain
    from minigrad.check.gradcheck import gradcheck
    from minigrad.check.report import GradientError
    from minigrad.compiler.compile import compile
    from minigrad.compiler.errors import CompileError
    from minigrad.live.playground import playground
    from minigrad.training.checkpoints import load, save
    from minigrad.training.fit import fit
    from minigrad.training.history import History
else:

    def __getattr__(name):
        if name not in _LAZY:
            _missing(__name__, name)
        home = import_module(f"minigrad.{_LAZY[name]}")
        found = home if _LAZY[name] == name else getattr(home, name)
        _publish(__name__, [found])
        return found

    def __dir__():
        return __all__


__all__ = [
    "CompileError",
    "GradientError",
    "History",
    "Tensor",
    "compile",
    "draw",
    "exp",
    "explain",
    "fit",
    "grad",
    "gradcheck",
    "hessian",
    "jacobian",
    "jvp",
    "load",
    "log",
    "log_softmax",
    "logsumexp",
    "metrics",
    "nn",
    "no_grad",
    "optim",
    "playground",
    "primitive",
    "relu",
    "save",
    "scalar",
    "seed",
    "sigmoid",
    "softmax",
    "softplus",
    "tanh",
    "value_and_grad",
    "vjp",
    "vmap",
]

_publish(__name__, (globals()[name] for name in __all__ if name not in _LAZY))
_aliases.install()
