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


@pytest.mark.parametrize("name", ["BatchNorm1d", "BatchNorm2d"])
def test_running_statistics_and_eval_mode(name):
    @given(LAYERS[name])
    def passes(case):
        settings, [x], _ = case
        ours, theirs = getattr(mg.nn, name)(**settings), build(torch, name, settings)
        for k, is_training in enumerate([True, True, False, True, False], 1):
            found = run(ours.train(is_training), mg.Tensor, [k * x + k], {})
            expected = run(theirs.train(is_training), torch.tensor, [k * x + k], {})
            found += ours.state_dict().values()
            expected += [value.numpy() for value in theirs.state_dict().values()]
            for a, b in zip(found, expected, strict=True):
                np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-11, strict=True)

    passes()


@pytest.mark.parametrize(
    ("name", "options"), [("l1_loss", {}), ("huber_loss", {}), ("huber_loss", {"delta": 0.25})]
)
def test_losses(name, options):
    found, args = [], [np.array([-3, -1, -0.25, 0, 0.1, 0.5, 1, 2]), np.zeros(8)]
    for functions, tensor in (mg.nn, mg.Tensor), (torch.nn.functional, torch.tensor):
        out, target = (tensor(x, requires_grad=True) for x in args)
        (loss := getattr(functions, name)(out, target, **options)).backward()
        found.append([loss.item(), *out.grad.tolist(), *target.grad.tolist()])
    np.testing.assert_allclose(*found, rtol=1e-12)


def test_a_module_list_has_the_same_keys():
    def keys(nn):
        layers = nn.ModuleList(nn.Linear(1, 1) for _ in range(2))
        layers += [nn.GRU(1, 1)]
        layers.append(nn.BatchNorm1d(1)).extend([nn.ReLU()]).insert(1, nn.Conv1d(1, 1, 1))
        return list(layers.state_dict()), list(layers[2:].state_dict()), len(layers)

    assert keys(mg.nn) == keys(torch.nn)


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
