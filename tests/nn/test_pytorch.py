"""With the same weights, minigrad and PyTorch compute the same numbers."""

import numpy as np
import pytest
from hypothesis import given

import minigrad as mg
from minigrad.engine.trees import leaves, walk
from tests.checks import probe
from tests.nn.layer_table import LAYERS, build

torch = pytest.importorskip("torch", reason="the comparison needs PyTorch, which is not installed")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def run(layer, tensor, args, call):
    """Return the outputs, and the gradients at the inputs and parameters."""
    args = walk(lambda path, x: tensor(x, requires_grad=x.dtype.kind == "f"), args)
    call = {key: tensor(x) if np.ndim(x) else x for key, x in call.items()}
    outs = leaves(layer(*args, **call))
    sum((y * tensor(probe(tuple(y.shape), 0))).sum() for y in outs).backward()
    grads = [x.grad for x in (*leaves(args), *layer.parameters()) if x.requires_grad]
    return [np.asarray(x) for x in (*(y.detach() for y in outs), *grads)]


@pytest.mark.parametrize("name", LAYERS)
def test_outputs_gradients_and_weights_both_ways(name):
    @given(LAYERS[name])
    def passes(case):
        settings, args, call = case
        ours, theirs = build(mg, name, settings), build(torch, name, settings)
        theirs.load_state_dict({key: torch.tensor(x) for key, x in ours.state_dict().items()})
        back = getattr(mg.nn, name)(**settings)
        back.load_state_dict({key: x.numpy() for key, x in theirs.state_dict().items()})
        assert list(back.state_dict()) == list(theirs.state_dict())
        pairs = zip(
            run(back, mg.Tensor, args, call), run(theirs, torch.tensor, args, call), strict=True
        )
        for actual, expected in pairs:
            np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-12, strict=True)

    passes()


@pytest.mark.parametrize(
    ("name", "options"),
    [("SGD", {"momentum": 0.9, "nesterov": True}), ("Adam", {}), ("AdamW", {})],
)
def test_optimizers(name, options):
    ends = []
    for library, tensor in (mg, mg.Tensor), (torch, torch.tensor):
        w = tensor(probe((3,), 0), requires_grad=True)
        optimizer = getattr(library.optim, name)([w], lr=0.1, weight_decay=0.2, **options)
        for _ in range(9):
            optimizer.zero_grad()
            w.sin().sum().backward()
            optimizer.step()
        ends.append(w.tolist())
    np.testing.assert_allclose(*ends, rtol=1e-12)
