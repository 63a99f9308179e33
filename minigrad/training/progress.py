"""A progress bar for those who are watching."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from minigrad.extras import extra

_LONG = 2.0  # seconds; a shorter run shows no bar unless it is asked for


@contextmanager
def progress_bar(steps: int, wanted: bool | None) -> Iterator[Any]:
    """Yield a tqdm bar or None. By default there is one in a terminal or notebook, given tqdm."""
    delay = 0 if wanted else _LONG
    if wanted is None:
        in_terminal = all(stream and stream.isatty() for stream in (sys.stdout, sys.stderr))
        wanted = (in_terminal or "ipykernel" in sys.modules) and bool(find_spec("tqdm"))
    if not wanted:
        yield None
        return
    with extra("plot", "tqdm"):
        from tqdm import tqdm
    layout = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(total=steps, delay=delay, bar_format=layout) as bar:
        yield bar
