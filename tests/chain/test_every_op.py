import re

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import minigrad as mg
from tests.op_table import FIXED, OPS


@pytest.mark.parametrize("name", OPS)
def test_every_op_can_be_shown(name):
    @given(OPS[name])
    @settings(max_examples=1 if name in FIXED else 3, phases=[Phase.generate])
    def passes(case):
        f, _, args = case
        tensors = [mg.Tensor(x, requires_grad=True, name=f"v{i}") for i, x in enumerate(args)]
        out = np.sum(np.sin(f(*(x.copy() for x in tensors))))
        if not getattr(out, "requires_grad", False):
            return
        derivation = mg.explain(out)
        assert not re.search("broadcast", str(derivation))
        assert derivation.to_latex().count("{") == derivation.to_latex().count("}")
        mg.draw(out)
        out.backward()
        for x in tensors:
            if x.grad is not None:
                np.testing.assert_allclose(derivation.value[x.name], x.grad)
                if x.size:
                    entry = mg.explain(out, x[(-1,) * x.ndim]).value
                    np.testing.assert_allclose(entry, x.grad[(-1,) * x.ndim])

    passes()
