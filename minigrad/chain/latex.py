"""Writing a formula in LaTeX, and breaking it into lines that fit a page."""

import math
import re
import unicodedata
from collections.abc import Iterator

from minigrad.chain.notation import GREEK, RAISED, Binds, Typeset
from minigrad.chain.terms import TRANSPOSED, Term

LINE = 345  # points, in an A4 article
NEXT_LINE = " \\\\\n&\\quad "
_WIDEST_FRACTION = 200
_TOKEN = re.compile(r" \\times 10(?=\^)|\\(?:left|right)[][()]|\\[A-Za-z]+|\\?.", re.DOTALL)
# Where a line may break, with how bad a place that is.
_BREAKS = {"=": 0, r"\qquad": 0, "+": 1, "-": 1, r"\cdot": 2, r"\times": 2, r"\odot": 2}
_WIDTHS = {  # points, in a font of 10
    **dict.fromkeys([" ", "_", "^", r"\mathrm", r"\text", r"\hat", r"\bar", r"\tilde"], 0),
    r"\boldsymbol": 2,
    **dict.fromkeys([*_BREAKS, r"\gets", r"\dots", r"\sum"], 13),
    **{r"\cdot": 8, r"\qquad": 20, r" \times 10": 23, "W": 11, "M": 11, "m": 9, "w": 7.5},
}

_SPACE = r"\text{ }"  # MathJax refuses "\ " in a formula of over 5 kB
# Each is safe in LaTeX's math mode, in MathJax and KaTeX, and inside Markdown.
_SYMBOLS = {
    **{character: "\\" + character for character in "#$%&_{}"},
    " ": _SPACE,
    **{"\\": r"\backslash ", "^": r"\hat{\;}", "~": r"{\sim}", "*": r"{\ast}", "|": r"\vert "},
    **{"`": r"\grave{\;}", "'": "{}'", "′": "{}'", "-": r"\text{-}", "∂": r"\partial "},
    **{"∞": r"\infty ", "×": r"\times ", "…": r"\dots ", "−": "-", "‖": r"\Vert ", "←": r"\gets "},
    **{raised: f"{{}}^{{{plain}}}" for plain, raised in RAISED.items()},
    **{letter: f"\\{name} " for name, letter in GREEK.items()},
    "ᵀ": r"{}^{\top}",
}
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar"}


def _escape(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if not character.isascii():
        return rf"\text{{{character}}}"
    return character if character.isalnum() else f"{{{character}}}"


class Latex(Typeset):
    """`Latex()(term)` is the formula for LaTeX's math mode."""

    minus, dot, dots = "-", r" \cdot ", r"\dots "
    fraction_binds = Binds.PRODUCT
    room: float = LINE

    def number(self, size: float) -> str:
        text = super().number(size)
        if not math.isfinite(size):
            return self.words(text)
        return re.sub(r"e(.*)", r" \\times 10^{\1}", text)

    def stem(self, text: str) -> str:
        letters = unicodedata.normalize("NFD", text)
        if accent := _ACCENTS.get(letters[1:]):
            return rf"\{accent}{{{_escape(letters[0])}}}"
        return _escape(text) if len(text) == 1 else self.words(text)

    def lowered(self, base: str, subscript: str) -> str:
        return f"{base}_{{{subscript}}}"

    def array(self, name: str) -> str:
        """Bold tells the vector z1 from the entry z[1]."""
        return rf"\boldsymbol{{{name}}}"

    def words(self, text: str) -> str:
        return rf"\mathrm{{{''.join(map(_escape, text))}}}"

    def sign(self, sign: str) -> str:
        return {"·": self.dot, "×": r" \times ", "⊙": r" \odot "}[sign.strip()]

    def bracket(self, text: str, square: bool = False) -> str:
        return rf"\left[{text}\right]" if square else rf"\left({text}\right)"

    def exponent(self, term: Term) -> str:
        return r"\top " if term == TRANSPOSED else self(term)

    def raised(self, base: str, exponent: str) -> str:
        return f"{base}^{{{exponent}}}"

    def partial(self, of: str, by: str) -> str:
        return rf"\frac{{\partial {of}}}{{\partial {by}}}"

    def total(self, term: Term, axes: tuple[int, ...] | None) -> tuple[str, Binds]:
        along = "" if axes is None else rf"_{{\mathrm{{axis}}{_SPACE}{','.join(map(str, axes))}}}"
        return rf"\sum{along} {self.inside(term, Binds.POWER)}", Binds.FRACTION

    def matrix(self, rows: list[list[str]], is_vector: bool) -> str:
        """Columns that have no room go on in the next line."""
        widest = max(width(entry.lstrip("-")) for row in rows for entry in row) + 18
        step, blocks = max(1, int((self.room - 45) // widest)), []
        for k in range(0, len(rows[0]), step):
            blocks.append(r" \\ ".join(" & ".join(row[k : k + step]) for row in rows))
        if not blocks[1:]:
            return rf"\begin{{bmatrix}} {blocks[0]} \end{{bmatrix}}"
        between = rf" \end{{matrix}}\cdots\right.{NEXT_LINE}\left.\cdots\begin{{matrix}} "
        return rf"\left[\begin{{matrix}} {between.join(blocks)} \end{{matrix}}\right]"

    def fraction(self, top: list[Term], bottom: list[Term]) -> str:
        above, below = (self.factors(side) if side[1:] else self(side[0]) for side in (top, bottom))
        if max(width(above), width(below)) > min(_WIDEST_FRACTION, self.room - 30):
            return f"{self.bracket(above)}/{self.bracket(below)}"  # these can be broken
        return rf"\frac{{{above}}}{{{below}}}"


def width(latex: str) -> float:
    """Estimate a formula's width in points, and rather too high."""
    groups: list[list[float]] = [[]]
    for token in _TOKEN.findall(latex.replace(_SPACE, ".")):
        if token == "{":
            groups.append([])
        elif token == "}":
            inner = sum(groups.pop())
            groups[-1].append(inner)
            if groups[-1][-3:-2] == [-1]:
                groups[-1][-3:] = [max(groups[-1][-2:]) + 3]
        elif token == r"\frac":
            groups[-1].append(-1)  # waits for its two halves
        else:
            is_wide = token.isupper() or not token.isascii()
            usual = 5 if token.isdigit() else 3 if token == "." else 9 if is_wide else 6
            groups[-1].append(_WIDTHS.get(token, usual))
    return sum(groups[0])


def broken(latex: str, room: float) -> str:
    """Break a formula before signs, outside brackets if it can, into lines no wider than `room`."""
    tokens = _TOKEN.findall(latex)
    cuts, passed, start = [], list[tuple[int, int, list[int]]](), 0

    def used(end: int) -> float:
        return width("".join(tokens[start:end])) + 10 * bool(start)

    for place in [*_places(tokens), (len(tokens), 0, [])]:
        while passed and used(place[0]) > room:
            best = min(passed[::-1], key=lambda x: (used(x[0]) < room / 3, x[1]))
            start, passed = best[0], passed[passed.index(best) + 1 :]
            cuts.append(best)
        passed.append(place)
    for at, _, brackets in cuts:
        for i in brackets:  # \left and \right cannot span lines
            tokens[i] = tokens[i].replace(r"\left", r"\Bigl").replace(r"\right", r"\Bigr")
        tokens[at] = NEXT_LINE + tokens[at]
    return "".join(tokens)


def _places(tokens: list[str]) -> Iterator[tuple[int, int, list[int]]]:
    """Yield each place for a break, its cost, and the places of the brackets around it."""
    depth, last, opened, closing, found = 0, "=", list[int](), dict[int, int](), []
    for i, token in enumerate(tokens):
        depth += (token == "{") - (token == "}")
        if token.startswith(r"\left"):
            opened.append(i)
        elif token.startswith(r"\right"):
            closing[opened.pop()] = i
        is_sign = token in _BREAKS and last not in _BREAKS and not last.startswith(r"\left")
        if not depth and token != " " and (is_sign or last == ","):
            found.append((i, 3 * len(opened) + _BREAKS.get(token, 0), opened[:]))
        last = last if token == " " else token
    for i, cost, around in found:
        yield i, cost, [*around, *(closing[k] for k in around)]
