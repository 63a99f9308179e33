"""A progress bar for those who are watching."""

import sys
from contextlib import nullcontext
from importlib.util import find_spec
from typing import Any

from minigrad.extras import extra
from minigrad.training.history import History

_LONG = 2.0  # seconds; a shorter run shows no bar unless it is asked for


def progress_bar(steps: int, wanted: bool | None) -> Any:
    """Return a context that gives a tqdm bar or None. A terminal or notebook gets one unasked."""
    delay = 0 if wanted else _LONG
    ipython: Any = sys.modules.get("IPython")
    in_notebook = bool(ipython) and hasattr(ipython.get_ipython(), "kernel")
    if wanted is None:
        in_terminal = all(stream and stream.isatty() for stream in (sys.stdout, sys.stderr))
        wanted = (in_terminal or in_notebook) and bool(find_spec("tqdm"))
    if not wanted:
        return nullcontext()
    with extra("plot", "tqdm"):
        from tqdm import tqdm
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    has_cells = in_notebook and "spyder_kernels" not in sys.modules  # Spyder's is a console
    file = _Line(ipython.display.DisplayHandle()) if has_cells else None
    return tqdm(total=steps, delay=delay, bar_format=layout, file=file)


class _Line:
    """A file that is one output of a notebook's cell. Of a stream, exports show every redraw."""

    encoding = "utf-8"

    def __init__(self, handle: Any) -> None:
        self.handle, self.show = handle, handle.display

    def write(self, text: str) -> None:
        if text := text.strip():
            self.show({"text/plain": text}, raw=True)
            self.show = self.handle.update


def caption(history: History) -> str:
    text = f"epoch {history.epochs}, loss {history.loss[-1]:.4g}"
    return f"{text}, validation {history.val_loss[-1]:.4g}" if history.val_loss else text
