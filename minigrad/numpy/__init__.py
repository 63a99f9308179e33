"""NumPy, for code that builds arrays from tensors: `import minigrad.numpy as np`.

>>> import minigrad as mg
>>> import minigrad.numpy as np
>>> def growth(rate):
...     size = np.ones(3)
...     for i in range(2):
...         size[i + 1] = size[i] * rate
...     return np.sum(size)
>>> print(mg.grad(growth)(2.0))
5.0
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy import *  # noqa: F403
else:
    from minigrad.numpy.mirrors import mirror as _mirror

    _mirror(globals())
