"""Optional libraries, imported when they are first needed."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def extra(name: str, libraries: str) -> Iterator[None]:
    """Around imports: if one fails, say which of minigrad's extras brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, which comes with minigrad's extra `{name}`: run "
            f'`pip install ".[{name}]"` in the clone, or `pip install {libraries}`',
            name=error.name,
        ) from error
