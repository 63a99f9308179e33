"""Chinese text in matplotlib's figures, with its global settings left as they are."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, findSystemFonts, fontManager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

# Parts of the names of sans-serif fonts with the mainland's forms. Any other will do after these.
_PREFERRED = "Sans CJK SC", "Sans SC", "YaHei", "PingFang SC", "Sans GB", "Hei", "Sans"
_REGULAR, _BOLD = 400, 700


def show_chinese(figure: Any) -> None:
    """Let each text in a figure fall back on an installed CJK font, where its own has no glyph."""
    # DejaVu Sans comes with matplotlib, and has the minus sign that Chinese fonts often lack.
    fallbacks = ["DejaVu Sans", *_chinese_family()]
    for text in figure.findobj(Text):
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *fallbacks])))


class ChineseFigure(Figure):
    """A figure that shows Chinese in whatever is added to it later, too."""

    def draw(self, renderer: Any) -> None:
        show_chinese(self)
        super().draw(renderer)


@cache
def _chinese_family() -> list[str]:
    """Return the name of the best font for Chinese, if there is any."""
    if not _fonts_with("汉"):  # matplotlib's list is as old as its first use on this machine
        for path in findSystemFonts():
            if _has_glyph(path, "中"):
                fontManager.addfont(path)
    if not (fonts := _fonts_with("汉") or _fonts_with("中")):
        return []
    best = min(fonts, key=lambda font: ([part not in font.name for part in _PREFERRED], font.name))
    # Where a font has one weight only, matplotlib would complain even of English text.
    lacking = {_REGULAR, _BOLD} - {font.weight for font in fonts if font.name == best.name}
    fontManager.ttflist += [replace(best, weight=weight) for weight in lacking]
    return [best.name]


def _fonts_with(character: str) -> list[FontEntry]:
    return [font for font in fontManager.ttflist if _has_glyph(font.fname, character)]


def _has_glyph(path: str, character: str) -> bool:
    with suppress(OSError, RuntimeError):  # a font that is gone or damaged
        font = FT2Font(path)
        is_boxes = font.family_name.replace(" ", "").lstrip(".").startswith("LastResort")
        return font.scalable and not is_boxes and font.get_char_index(ord(character)) != 0
    return False
