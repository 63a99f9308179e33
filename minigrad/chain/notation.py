"""Writing a formula down, as plain text, for a picture or as HTML."""

import html
import math
import re
import unicodedata
from enum import IntEnum
from typing import Any

import numpy as np

from minigrad.chain.terms import Term, base_and_exponent, number, power, split

RAISED = dict(zip("0123456789T()", "⁰¹²³⁴⁵⁶⁷⁸⁹ᵀ⁽⁾", strict=True))
_LOWERED = dict(zip("0123456789aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True))
SUB, END_SUB = "\x0e", "\x0f"  # no name holds these, since names are made printable
GREEK = {
    (str.title if c.isupper() else str.lower)(unicodedata.name(c).split()[-1]): c
    for c in "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"
} | {"lambda": "λ", "Lambda": "Λ"}
_ACCENTS = {None: "", "hat": "\u0302", "tilde": "\u0303", "bar": "\u0304"}
_NAME = re.compile(
    r"(?P<stem>[^\W\d_]+?)(?P<number>[0-9]*)(?:_(?P<accent>hat|tilde|bar)(?P<later>[0-9]*))?"
    r"(?:_(?P<subscript>[A-Za-z]{0,3}[0-9]*(?:,[0-9]+)?)(?<!_))?(?P<rest>(?:⁽.+⁾)?(?:\[.*\])?)"
)
ENTRY = re.compile(r"(.+)\[([0-9]+(?:, *[0-9]+)*)\]")


def parse_name(text: str) -> tuple[str, str, str]:
    """Return a name's stem, its subscript and what follows. Any other text is all stem.

    >>> [parse_name(name) for name in ("net_o1", "delta2", "y_hat", "W1[key]", "50%")]
    [('net', 'o1', ''), ('δ', '2', ''), ('ŷ', '', ''), ('W', '1', '[key]'), ('50%', '', '')]
    """
    if not (parts := _NAME.fullmatch(text)):
        return text, "", ""
    stem = GREEK.get(parts["stem"], parts["stem"])
    if parts["accent"] and len(stem) > 1:
        return text, "", ""
    subscript = ",".join(filter(None, parts.group("number", "later", "subscript")))
    return unicodedata.normalize("NFC", stem + _ACCENTS[parts["accent"]]), subscript, parts["rest"]


class Binds(IntEnum):
    """How tightly a piece of notation holds together. A looser piece needs brackets."""

    SUM = 0
    FRACTION = 1
    PRODUCT = 2
    POWER = 3
    ATOM = 4


class Text:
    """`Text()(term)` is the formula as one line of Unicode."""

    minus, dot, dots = "−", "·", "…"
    fraction_binds = Binds.FRACTION

    def __init__(self, digits: int = 6) -> None:
        self.digits = digits

    def __call__(self, term: Term) -> str:
        return self._write(term)[0]

    def _write(self, term: Term) -> tuple[str, Binds]:
        value, parts = term.value, term.parts
        match term.kind:
            case "number":
                text = self.number(abs(value))
                binds = Binds.PRODUCT if re.search(r"e[-−\d]|times", text) else Binds.ATOM
                return (self.minus + text, Binds.PRODUCT) if value < 0 else (text, binds)
            case "name":
                text = self.array(self.name(value.text)) if term.shape else self.name(value.text)
                if re.search(r"[-+*^−·×]|[\w)] ?/", value.text):  # (a+b)² is not a+b²
                    text = self.bracket(text)
                if value.copy:
                    return self.raised(text, f"({value.copy})"), Binds.POWER
                return text, Binds.ATOM
            case "words":
                return self.words(value), Binds.ATOM
            case "dots":
                return self.dots, Binds.ATOM
            case "call":
                return self.words(value) + self.bracket(", ".join(map(self, parts))), Binds.ATOM
            case "index":
                return self._indexed(parts[0]) + self.words(f"[{value}]"), Binds.ATOM
            case "write":
                array, written = self._indexed(parts[0]), self(parts[1])
                return f"{array}[{self.words(value)}{written}]", Binds.ATOM
            case "partial":
                return self.partial(*map(self, parts)), Binds.PRODUCT
            case "total":
                return self.total(parts[0], value)
            case "matmul":
                left = self.inside(parts[0], Binds.PRODUCT, True)
                left = self(parts[0]) if parts[0].kind == "matmul" else left
                return left + self.dot + self.inside(parts[1], Binds.POWER), Binds.FRACTION
            case "matrix":
                rows = [[self(number(x)) for x in row] for row in value]
                return self.matrix(rows, len(term.shape) == 1), Binds.ATOM
            case "sum":
                return self._sum(parts), Binds.SUM
            case "infix":
                return self._infix(value, parts), Binds.FRACTION
            case "power" if base_and_exponent(term)[1] > 0:
                base = self.inside(parts[0], Binds.ATOM)
                return self.raised(base, self.exponent(parts[1])), Binds.POWER
        return self._product(term)

    def inside(self, term: Term, needed: Binds, is_first: bool = False) -> str:
        text, binds = self._write(term)
        if binds < needed or (text.startswith(self.minus) and not is_first):
            return self.bracket(text, square=any(part.kind == "infix" for part in term.parts))
        return text

    def _indexed(self, array: Term) -> str:
        return self(array) if array.kind == "name" else self.inside(array, Binds.ATOM)

    def _sum(self, terms: tuple[Term, ...]) -> str:
        is_mixed = terms[0].kind != "number" and any(x.kind == "number" for x in terms)
        gap = " " * (is_mixed or any(x.size > 2 or x.kind == "total" for x in terms))
        text, *rest = map(self, terms)
        for addend in rest:
            sign = self.minus if addend.startswith(self.minus) else "+"
            text += gap + sign + gap + addend.removeprefix(self.minus)
        return text

    def _infix(self, sign: str, operands: tuple[Term, ...]) -> str:
        gap = " " if any(x.kind in ("sum", "infix") and x.size > 5 for x in operands) else ""
        texts = []
        for i, x in enumerate(operands):  # each factor stays one, to match the lines beside it
            is_split = x.kind == "product" and self.dot in self(x) and sign == "·"
            texts.append(self.inside(x, Binds.POWER if is_split else Binds.PRODUCT, not i))
        return self.sign(gap + sign.strip() + gap if gap else sign).join(texts)

    def _product(self, term: Term) -> tuple[str, Binds]:
        coefficient, factors = split(term)
        powers = [base_and_exponent(factor) for factor in factors]
        top = [power(base, number(n)) for base, n in powers if n > 0]
        bottom = [power(base, number(-n)) for base, n in powers if n < 0]
        size = abs(coefficient)
        is_mean = any(x.kind == "total" or (x.kind == "sum" and x.shape) for x in top)
        if 1e-6 < size < 1 and (bottom or is_mean or round(size, 4) != size):
            for n in (n for n in (1, 2) if math.isclose(n / size, round(n / size), rel_tol=1e-14)):
                bottom.insert(0, number(round(n / size)))
                size = n
                break
        if size != 1 or not top:
            top.insert(0, number(size))
        sign = self.minus if coefficient < 0 else ""
        if not bottom:
            is_entrywise = sum(bool(factor.shape) for factor in top) > 1
            return sign + self.factors(top), Binds.FRACTION if is_entrywise else Binds.PRODUCT
        return sign + self.fraction(top or [number(1)], bottom), self.fraction_binds

    def factors(self, factors: list[Term]) -> str:
        text = ""
        for i, factor in enumerate(factors):
            touches = not i or (factor.kind == "sum" and factors[i - 1].kind in ("name", "number"))
            sign = self.sign(" ⊙ ") if i and factors[i - 1].shape else "" if touches else self.dot
            text += sign + self.inside(factor, Binds.PRODUCT)
        return text

    # What other notations write differently.

    def number(self, size: float) -> str:
        if not math.isfinite(size):
            return "NaN" if math.isnan(size) else "∞"
        text = f"{size:.{self.digits}g}"
        if not math.isclose(float(text), size, rel_tol=1e-14):  # rounded, so its zeros count
            text = f"{size:#.{self.digits}g}".removesuffix(".")
        return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", self.minus)

    def name(self, text: str) -> str:
        return text

    def array(self, name: str) -> str:
        return name

    def words(self, text: str) -> str:
        return text

    def sign(self, sign: str) -> str:
        return sign

    def bracket(self, text: str, square: bool = False) -> str:
        return f"[{text}]" if square and "(" in text + "(" * ("×" in text) else f"({text})"

    def exponent(self, term: Term) -> str:
        return self.inside(term, Binds.ATOM)

    def raised(self, base: str, exponent: str) -> str:
        if re.fullmatch(r"[0-9]+|T|\([0-9]+\)", exponent):
            return base + "".join(RAISED[c] for c in exponent)
        return f"{base}^{exponent}"

    def partial(self, of: str, by: str) -> str:
        return f"∂{of}/∂{by}"

    def total(self, term: Term, axes: tuple[int, ...] | None) -> tuple[str, Binds]:
        along = "" if axes is None else f", axis={axes if axes[1:] else axes[0]}"
        return f"Σ({self(term)}{along})", Binds.ATOM

    def matrix(self, rows: list[list[str]], is_vector: bool) -> str:
        if len(rows[0]) == 1:
            return f"[{', '.join(entry for (entry,) in rows)}]" + "ᵀ" * (not is_vector)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [f"[{', '.join(map(str.rjust, row, widths))}]" for row in rows]
        return "[" + ",\n ".join(lines) + "]"

    def fraction(self, top: list[Term], bottom: list[Term]) -> str:
        above, below = self.factors(top), self.inside(bottom[0], Binds.POWER)
        if top[-1].kind == "partial" or "⊙" in above.rpartition(")")[2]:
            above = self.bracket(above)
        return f"{above}/{self.bracket(self.factors(bottom)) if bottom[1:] else below}"


def summary(value: Any, digits: int = 4) -> tuple[str, str]:
    """Describe an array by its shape and norm, and a number by itself."""
    if not np.ndim(value):
        return "", Text(digits)(number(value))
    with np.errstate(all="ignore"):  # scaled, so that a tiny or huge norm does not square away
        scale = np.max(np.abs(value * 1.0), initial=0)
        norm = scale * np.linalg.norm(value / scale) if 0 < scale < math.inf else scale
    return str(value.shape), f"norm {Text(digits)(number(norm))}"


class Typeset(Text):
    """For pictures. Graphviz places Unicode's subscripts best; any other is put in SUB, END_SUB."""

    def name(self, text: str) -> str:
        if (entry := ENTRY.fullmatch(text)) and _NAME.fullmatch(text):
            array, is_bare = self.name(entry[1]), not any(parse_name(entry[1])[1:])
            return self.lowered(array if is_bare else self.bracket(array), entry[2])
        stem, subscript, rest = parse_name(text)
        name = self.lowered(self.stem(stem), subscript) if subscript else self.stem(stem)
        return name + self.words(rest) if rest else name

    def stem(self, text: str) -> str:
        return self.words(text)

    def lowered(self, base: str, subscript: str) -> str:
        if set(subscript) <= _LOWERED.keys():
            return base + "".join(_LOWERED[c] for c in subscript)
        return base + SUB + subscript + END_SUB


class Html(Typeset):
    """`Html()(term)` is the formula as markup, and `Html().name("w1")` is one name."""

    def words(self, text: str) -> str:
        return html.escape(text)

    def lowered(self, base: str, subscript: str) -> str:
        return f"{base}<sub>{subscript}</sub>"

    def raised(self, base: str, exponent: str) -> str:
        return f"{base}<sup>{exponent}</sup>"
