"""What users of micrograd and PyTorch type by habit, and minigrad's spelling of it.

None of these names exists: each gives the usual type of error, with advice.
"""

import dis
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

C = TypeVar("C", bound=type)
# Since Python 3.12, a flag of LOAD_ATTR says what LOAD_METHOD did.
_FLAG = int(sys.version_info >= (3, 12))
_LOAD_METHOD = dis.opmap["LOAD_ATTR" if _FLAG else "LOAD_METHOD"]

_CPU = "leave it out, since all runs on the CPU"
_ALWAYS = "leave it out, since a graph can always be used again"
_FUNCTIONS = "use functions such as `mg.relu(t)`, `mg.softmax(t)` and `nn.cross_entropy(t, labels)`"
_OF_NUMPY = "sin cos sqrt abs pow sum mean max min std argmax matmul dot stack where allclose"

# Owner -> names, with spaces between -> advice, in which `{}` is the name and code is in backticks.
HABITS = {
    "keyword": {
        "label": 'write `name="a"`',
        "dim": "write `axis=1`",
        "keepdim": "write `keepdims=True`",
        "unbiased": "write `ddof=1`",
        "gradient": "write `t.backward(seed=np.ones(t.shape))`",
        "retain_graph": _ALWAYS,
        "create_graph": "nest transforms for higher orders, as in `mg.grad(mg.grad(f))`",
        "device": _CPU,
    },
    "Tensor": {
        "label": 'write `t.name = "a"`, or `t.named("a")`',
        "_prev _op _backward grad_fn": "see the graph with `mg.draw(loss)` or `mg.explain(loss)`",
        "size()": "write `t.shape[0]` or `t.shape`; `t.size` is the number of entries",
        "numel": "write `t.size`",
        "dim": "write `t.ndim`",
        "numpy": "write `t.data`",
        "view": "write `t.reshape(3, -1)`",
        "view_as": "write `t.reshape(u.shape)`",
        "unsqueeze": "write `np.expand_dims(t, 0)`",
        "permute": "write `t.transpose(1, 0)`",
        "t": "write `t.T`",
        "expand expand_as": "write `np.broadcast_to(t, u.shape)`",
        "split chunk": "write `np.split(t, 2)`, with the number of parts",
        "gather": "write `np.take_along_axis(t, labels[:, None], axis=1)`",
        "masked_fill": "write `np.where(t > 0, -np.inf, t)`",
        "clone contiguous": "write `t.copy()`",
        "to type float double int long": "write `t.astype(np.float32)` for another dtype",
        "cpu cuda device": _CPU,
        "pow": "write `t ** 2`",
        "square": "write `np.square(t)`",
        "mm matmul": "write `t @ u.T`",
        "eq": "write `t == u`",
        "clamp": "write `t.clip(0, 1)`",
        "norm": "write `np.linalg.norm(t)`",
        "requires_grad_": "write `t.requires_grad = True`",
        "zero_grad": "write `t.grad = None`",
        "zero_ fill_ copy_": "write `t.data[...] = 0`; to clear a gradient, `t.grad = None`",
        "add_ sub_ mul_ div_": "update a weight as in `t.data -= 0.1 * t.grad`",
    },
    "Module": {
        "to float double": "write `model.astype(np.float32)` for another dtype",
        "cpu cuda": _CPU,
        "children apply": "loop over `model.modules()`",
    },
    "minigrad": {
        "Value": 'write `mg.scalar(2.0, name="a")`',
        "draw_dot": "write `mg.draw(loss)`",
        "tensor as_tensor from_numpy FloatTensor": "write `mg.Tensor([1.0], requires_grad=True)`",
        "zeros ones eye arange": "write `mg.Tensor(np.{}(3))`",
        "linspace": "write `mg.Tensor(np.linspace(0, 1, 5))`",
        "zeros_like ones_like": "write `np.{}(t)`",
        "randn": "write `mg.Tensor(np.random.default_rng(0).normal(size=(2, 3)))`",
        "rand": "write `mg.Tensor(np.random.default_rng(0).random((2, 3)))`",
        "randint": "write `np.random.default_rng(0).integers(0, 9, size=5)`",
        "randperm": "write `np.random.default_rng(0).permutation(5)`",
        "manual_seed": "write `mg.seed(0)`",
        "cat": "write `np.concatenate([t, u])`",
        "mm": "write `t @ u.T`",
        "flatten": "write `t.reshape(len(t), -1)`",
        _OF_NUMPY: "write `np.{}`: NumPy's functions take tensors",
        "float32 float64 int64": "write `np.{}`",
        "float": "write `np.float32`",
        "long": "write `np.int64`",
        "inference_mode": "write `mg.no_grad()`",
        "device cuda": _CPU,
        "autograd": "use `mg.grad(f)`, or `mg.primitive` for an op of your own",
        "utils": "for batches, give `mg.fit` a batch_size",
    },
    "minigrad.nn": {
        "MLP": 'write `nn.BPNetwork([3, 4, 4, 1], hidden="relu", output="linear")`',
        "Neuron Layer": "write `nn.Sequential(nn.Linear(3, 1), nn.ReLU())`",
        "CrossEntropyLoss NLLLoss": "call the function `nn.cross_entropy(t, labels)` on logits",
        "MSELoss": "call the function `nn.mse_loss(t, u)`",
        "BCELoss BCEWithLogitsLoss": "call `nn.binary_cross_entropy_with_logits(t, u)` on logits",
        "L1Loss": "call the function `nn.l1_loss(t, u)`",
        "HuberLoss SmoothL1Loss": "call the function `nn.huber_loss(t, u)`",
        "functional": _FUNCTIONS,
        "relu sigmoid tanh softmax log_softmax": "write `mg.{}(t)`",
        "LogSoftmax": "write `mg.log_softmax`, which a Sequential takes as a layer",
        "ParameterList": "use a plain list, as in `[nn.Parameter(1.0), nn.Parameter(2.0)]`",
        "init": "assign to a weight's data, as in `model.weight.data[...] = 0.1`",
        "utils": "write `mg.optim.clip_grad_norm_(model.parameters(), 1.0)` to clip gradients",
    },
}
ADVICE = {
    owner: {name: text.format(name) for names, text in rows.items() for name in names.split()}
    for owner, rows in HABITS.items()
}

# `minigrad.numpy` runs NumPy's own source of these on tensors. None of them branches on values.
BORROWED = re.compile(
    r"full(_like)?|piecewise|logspace|_(fit|valnd|gridnd)"
    r"|(poly|cheb|leg|lag|herme?)((val|grid)([23]d)?|vander|fit|der)"
)


def _advised(problem: str, owner: str, *names: str) -> str:
    advice = [ADVICE[owner][name] for name in names if name in ADVICE[owner]]
    return f"{problem}. In minigrad, {', and '.join(advice)}" if advice else problem


def unexpected(function: str, keywords: Iterable[str]) -> TypeError:
    """Return the error for keywords that a function does not take."""
    problem = f"{function}() got an unexpected keyword argument {next(iter(keywords))!r}"
    return TypeError(_advised(problem, "keyword", *keywords))


def missing(module: str, name: str) -> NoReturn:
    """Raise the error for a name that a module lacks. This serves as its `__getattr__`."""
    error = AttributeError(_advised(f"module {module!r} has no attribute {name!r}", module, name))
    if name in ADVICE[module]:
        error.name = None  # or Python adds a guess of its own
    raise error


class _Absent:
    """An attribute that is not there, unless a subclass or an instance has its own.

    `__getattr__` would slow the reading of all the others.
    """

    def __init__(self, home: type, owner: str, name: str) -> None:
        self.home, self.name = home, name
        self.message = _advised(f"a {owner} has no attribute {name!r}", owner, name)

    def __get__(self, x: Any, kind: Any = None) -> Any:
        if self.name in getattr(x, "__dict__", ()):
            return vars(x)[self.name]
        later: Any = super(self.home, kind if x is None else x)  # a user's mixin may have it
        if hasattr(later, self.name):
            return getattr(later, self.name)
        raise AttributeError(self.message, name=None)

    def __set__(self, x: Any, value: Any) -> None:
        if not hasattr(x, "__dict__"):
            raise AttributeError(self.message, name=None)
        vars(x)[self.name] = value

    def __delete__(self, x: Any) -> None:
        if getattr(x, "__dict__", {}).pop(self.name, self) is self:
            raise AttributeError(self.message, name=None)


def advises(owner: str) -> Callable[[C], C]:
    """Return a class decorator that makes the owner's habits give their advice."""

    def listed(x: Any) -> list[str]:
        return [name for name in object.__dir__(x) if name not in ADVICE[owner] or hasattr(x, name)]

    def decorate(cls: C) -> C:
        for name in filter(str.isidentifier, ADVICE[owner]):
            setattr(cls, name, _Absent(cls, owner, name))
        cls.__dir__ = listed  # type: ignore[method-assign, assignment]
        return cls

    return decorate


def refuse_a_call_of_size() -> None:
    """Advise the code that is reading the property `size`, if it goes on to call the result.

    An int that can be called would be a subclass, which NumPy promotes as int64: dividing by it
    would turn float32 into float64. So this looks at the instruction that reads the property.
    """
    if frame := sys._getframe(1).f_back:
        code, at = frame.f_code.co_code, frame.f_lasti
        while not code[at]:  # Python 3.12 may point into the cache that follows an instruction
            at -= 2
        if code[at] == _LOAD_METHOD and code[at + 1] & _FLAG == _FLAG:
            raise TypeError(_advised("size is an int, not a method", "Tensor", "size()"))
