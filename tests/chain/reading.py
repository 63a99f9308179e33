"""Reads printed formulas and pictures back, sharing no code with what wrote them."""

import re
from xml.etree import ElementTree

import numpy as np
import scipy.special

HARD_NAMES = [
    "<w> <b>",
    "w\\",
    "a&b",
    "fc:w",
    "50%",
    "权重",
    "</script>",
    "a]",
    "&amp;",
    "\\N",
    '"$x_#',
]
FUNCTIONS = {
    **{name: getattr(np, name) for name in dir(np) if isinstance(getattr(np, name), np.ufunc)},
    "sigmoid": scipy.special.expit,
    "softplus": lambda x: np.logaddexp(0, x),
    "relu": lambda x: max(x, 0),
    "relu_d": lambda x: float(x > 0) + (x == 0) / 2,
    "d1_maximum": lambda a, b: (np.sign(a - b) + 1) / 2,
    "d2_maximum": lambda a, b: (np.sign(b - a) + 1) / 2,
    "d1_minimum": lambda a, b: (np.sign(b - a) + 1) / 2,
    "d2_minimum": lambda a, b: (np.sign(a - b) + 1) / 2,
    "erf": scipy.special.erf,
    "gammaln": scipy.special.gammaln,
    "psi": scipy.special.psi,
}


def evaluate(formula, values):
    """Work out a printed formula as a reader would, with the usual order of operations."""
    code = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda raised: "^" + raised[0], formula)
    code = code.translate(str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹−·×[]", "0123456789-**()")).replace("^", "**")
    code = re.sub(r"∂(\d) ", r"d\1_", code).replace("′", "_d")
    code = re.sub(r"([\w.]+)\(", lambda m: m[0] if m[1] in FUNCTIONS else f"{m[1]}*(", code)
    return eval(code, {**FUNCTIONS, **values})


def texts(picture):
    """Return the pieces of text in a picture's SVG, and the ids of its nodes."""
    svg = ElementTree.fromstring(picture._repr_svg_())
    pieces = [text.text.replace("\xa0", " ") for text in svg.findall(".//{*}text")]
    return pieces, [node.get("id") for node in svg.findall(".//{*}g[@class='node']")]


class Array:
    """An array as the docs tell a reader to take it: `@` stands for ·, and `*` for ⊙."""

    def __init__(self, value):
        self.value = np.asarray(value.value if isinstance(value, Array) else value, float)

    def __matmul__(self, other):
        a, b = self.value, Array(other).value
        if not a.ndim or not b.ndim:
            return Array(a * b)
        return Array(np.outer(a, b) if a.ndim == 1 and getattr(other, "is_row", False) else a @ b)

    def __rmatmul__(self, other):
        return Array(other) @ self

    def __neg__(self):
        return Array(-self.value)

    def __getitem__(self, index):
        return Array(self.value[index])

    @property
    def T(self):
        result = Array(np.atleast_2d(self.value) if self.value.ndim == 1 else self.value.mT)
        result.is_row = self.value.ndim == 1
        return result


for _name in "add", "sub", "mul", "truediv", "pow":
    for _method in f"__{_name}__", f"__r{_name}__":
        setattr(
            Array,
            _method,
            lambda a, b, m=_method: Array(getattr(np.asarray(a.value), m)(Array(b).value)),
        )


def _total(x, axis=None):
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis)
    leading = next((k for k in range(x.ndim) if k not in axes), x.ndim)
    return x.sum(axis, keepdims=True)[(0,) * leading]


ARRAY_FUNCTIONS = {
    **FUNCTIONS,
    "Σ": _total,
    "σ": scipy.special.expit,
    "σ_d": lambda z: scipy.special.expit(z) * scipy.special.expit(-z),
    "tanh_d": lambda z: np.cosh(z) ** -2,
    "relu": lambda z: np.maximum(z, 0),
    "relu_d": lambda z: z > 0,
    "softplus_d": scipy.special.expit,
    "softmax": lambda z, axis=-1: scipy.special.softmax(z, axis),
    "reshape": np.reshape,
    "ravel": np.ravel,
    "flatten": lambda x: x.reshape(len(x), -1),
    "transpose": np.transpose,
}


def evaluate_arrays(formula, values, functions=ARRAY_FUNCTIONS):
    """Work out a formula in matrix form."""
    code = re.sub(r"∂\w+/∂(\w+)", r"grad_\1", formula).replace("convᵀ", "convT")
    code = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda raised: "^" + raised[0], code.replace("ᵀ", " .T"))
    code = code.translate(str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹−·⊙", "0123456789-@*")).replace("^", "**")
    code = re.sub(
        r"([\w.]+)\(", lambda m: m[0] if m[1] in functions else f"{m[1]}*(", code.replace("′", "_d")
    )

    def wrapped(f):
        return lambda *args, **options: Array(
            f(*(x.value if isinstance(x, Array) else x for x in args), **options)
        )

    names = {name: wrapped(f) for name, f in functions.items()}
    return Array(eval(code, names | {name: Array(x) for name, x in values.items()})).value


def matrix_equations(derivation):
    """Return each equation's left sides, formula or None, numbers or None, and shape."""
    found = []
    for line in filter(None, re.sub(r"\n +", " ", str(derivation)).splitlines()):
        if remark := re.search(r" {3,}(\([\d, ]+\)) +norm \S+$", line):
            sides, numbers, shape = line[: remark.start()].split(" = "), None, eval(remark[1])
        else:
            *sides, printed = line.split(" = ")
            numbers = np.array(eval(printed.replace("−", "-").removesuffix("ᵀ")), float)
            numbers = numbers[:, None] if printed.endswith("ᵀ") else numbers
            shape = numbers.shape
        lefts = sides[: 2 if sides[0].startswith("δ") else 1]
        found.append((lefts, next(iter(sides[len(lefts) :]), None), numbers, shape))
    return found
