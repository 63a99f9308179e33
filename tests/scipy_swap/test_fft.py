import numpy as np
import scipy.fft

import minigrad as mg
from minigrad.scipy import fft


def test_one_number_may_stand_for_the_sizes_or_axes():
    x = np.arange(6.0).reshape(3, 2)
    found = fft.irfftn(fft.rfftn(mg.Tensor(x, requires_grad=True), 4, 0), axes=0)
    np.testing.assert_allclose(
        found.data, scipy.fft.irfftn(scipy.fft.rfftn(x, 4, 0), axes=0), atol=1e-12
    )
