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
    if wanted is None:
        in_terminal = all(stream and stream.isatty() for stream in (sys.stdout, sys.stderr))
        wanted = (in_terminal or "ipykernel" in sys.modules) and bool(find_spec("tqdm"))
    if not wanted:
        return nullcontext()
    with extra("plot", "tqdm"):
        from tqdm import tqdm
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    return tqdm(total=steps, delay=delay, bar_format=layout)


def caption(history: History) -> str:
    text = f"epoch {history.epochs}, loss {history.loss[-1]:.4g}"
    return f"{text}, validation {history.val_loss[-1]:.4g}" if history.val_loss else text
