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
