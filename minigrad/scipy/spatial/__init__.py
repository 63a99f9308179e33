"""scipy.spatial, of which `distance` takes tensors."""

from minigrad.scipy.swap import passing_on

__getattr__, __dir__ = passing_on(__name__)
