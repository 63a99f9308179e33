"""SciPy, with the functions that it cannot hand over replaced by ones that take tensors."""

import sys

from minigrad.extras import extra

with extra("scipy", "scipy"):
    import scipy  # noqa: F401

from minigrad.scipy.swap import Finder, passing_on

sys.meta_path.insert(0, Finder())
__getattr__, __dir__ = passing_on(__name__)
