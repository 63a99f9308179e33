"""Elementary functions of one variable."""

import numpy as np

from minigrad.rules.primitive import ufunc

exp = ufunc(np.exp, lambda g, out, x: g * out)
log = ufunc(np.log, lambda g, out, x: g / x)
sqrt = ufunc(np.sqrt, lambda g, out, x: g / (2 * out))
absolute = ufunc(np.absolute, lambda g, out, x: g * np.sign(x))
sin = ufunc(np.sin, lambda g, out, x: g * np.cos(x))
cos = ufunc(np.cos, lambda g, out, x: -g * np.sin(x))
tanh = ufunc(np.tanh, lambda g, out, x: g * (1 - out**2))
