"""The kinds of primitive."""

from enum import Enum, auto


class Kind(Enum):
    """How a result follows from its inputs. Whatever is no derivative is written once for each."""

    MAP = auto()  # entry by entry, after broadcasting
    SELECT = auto()  # the same, but each entry is picked from among the inputs
    REDUCE = auto()  # adds up or picks along axes, as `sum`, `cumsum`, `max` and `sort` do
    MIX = auto()  # any other arithmetic along axes, as in `softmax`
    MATMUL = auto()  # rows times columns
    MATRIX = auto()  # matrix by matrix of a stack, as in `solve`
    VIEW = auto()  # moves the first input's entries, and may share its memory
    COPY = auto()  # moves entries into new memory
    SCATTER = auto()  # adds entries into new memory
    RANDOM = auto()  # draws from the generator that is its first input
    CHECK = auto()  # tells whether all is well
    OPAQUE = auto()  # anything else. It alone may let values decide its shape
