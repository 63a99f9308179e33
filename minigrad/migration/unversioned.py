"""The pickles of minigrad 0.1.0, which have no version, and name private modules and attributes."""

from pkgutil import resolve_name
from typing import Any

_HERE = __name__
_ESTIMATORS = "minigrad.migration.estimators"


def _in(package: str, names: str) -> dict[str, str]:
    return {name: f"{package}:{name}" for name in names.split()}


# For each module of that version, its names that a pickle may hold, and where each is now.
NAMES = {
    "minigrad.compiler.compile": {"Compiled": "minigrad:compile"},
    "minigrad.engine.custom": {"Custom": f"{_HERE}:custom"},
    "minigrad.engine.leaf": {"Leaf": f"{_HERE}:Dropped"},
    "minigrad.engine.tensor": _in("minigrad", "Tensor scalar"),
    "minigrad.engine.transforms": _in("minigrad", "grad hessian jacobian jvp value_and_grad vjp"),
    "minigrad.estimators.inputs": dict.fromkeys(
        ["Inputs", "_Tails", "_category_name"], f"{_ESTIMATORS}:Record"
    ),
    "minigrad.estimators.models": _in("minigrad.estimators", "BPClassifier BPRegressor"),
    "minigrad.estimators.targets": _in("minigrad.estimators", "Heads")
    | dict.fromkeys(["Classes", "Quantities"], f"{_ESTIMATORS}:Record"),
    "minigrad.nn.attention": _in("minigrad.nn", "MultiheadAttention"),
    "minigrad.nn.bp": _in("minigrad.nn", "BPNetwork") | {"_linear": "minigrad.nn.bp:_identity"},
    "minigrad.nn.convolution": _in("minigrad.nn", "AvgPool2d Conv2d MaxPool2d"),
    "minigrad.nn.layers": _in(
        "minigrad.nn",
        "Dropout Embedding Flatten LayerNorm Linear ReLU Sequential Sigmoid Softmax Tanh",
    ),
    "minigrad.nn.losses": _in(
        "minigrad.nn", "binary_cross_entropy_with_logits cross_entropy mse_loss squared_error"
    ),
    "minigrad.nn.module": _in("minigrad.nn", "Module Parameter"),
    "minigrad.nn.recurrent": _in("minigrad.nn", "LSTMCell RNNCell"),
    "minigrad.nn.unrolling": _in("minigrad.nn", "Unrolled"),
    "minigrad.rules.activations": _in(
        "minigrad", "log_softmax logsumexp relu sigmoid softmax softplus"
    ),
    "minigrad.rules.elementary": _in("minigrad", "exp log tanh"),
    "minigrad.training.history": _in("minigrad", "History"),
}

# For each public class whose state has changed, the function that converts it.
STATES = {
    "minigrad.Tensor": f"{_HERE}:tensor",
    "minigrad.estimators.BPClassifier": f"{_ESTIMATORS}:estimator",
    "minigrad.estimators.BPRegressor": f"{_ESTIMATORS}:estimator",
    "minigrad.nn.BPNetwork": f"{_HERE}:network",
    "minigrad.optim.Optimizer": f"{_HERE}:optimizer",
}


class Dropped:
    """Stands for an object that nothing needs any more."""

    def __setstate__(self, state: Any) -> None:
        pass


def custom(forward: Any, rules: Any, name: str, entrywise: bool) -> Any:
    return resolve_name("minigrad:primitive")(forward, *rules, name=name, entrywise=entrywise)


def tensor(state: tuple[Any, ...]) -> dict[str, Any]:
    keys = "data", "requires_grad", "name", "grad", "trainable", "stale", "spent"
    fields = dict(zip(keys, state, strict=True))
    return fields | {"applied": fields["stale"]}  # it was not stored, and a step is the usual cause


def network(state: dict[str, Any]) -> dict[str, Any]:
    relu = resolve_name("minigrad:relu")  # it then had the slope 0 at 0, as "relu" still has
    return state | {"activations": ["relu" if f is relu else f for f in state["activations"]]}


def optimizer(state: dict[str, Any]) -> dict[str, Any]:
    # `_leaves` held second copies of the parameters, which were trained in their place.
    return {"lr" if key == "_lr" else key: x for key, x in state.items() if key != "_leaves"}
