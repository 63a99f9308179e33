import numpy as np
import pytest
from hypothesis import given, settings
from scipy.special import ndtr

import minigrad as mg
from minigrad import nn, optim
from minigrad.engine.trees import leaves
from minigrad.rules.normal import BLOCK, FEW
from tests.checks import probe
from tests.nn.layer_table import LAYERS, build


@pytest.mark.parametrize("name", LAYERS)
def test_gradients_to_second_order(name):
    order = 1 if name in ("RNN", "LSTM", "GRU") else 2  # many weights, and the steps of the cells

    @given(LAYERS[name])
    @settings(max_examples=settings().max_examples // 6)
    def passes(case):
        options, args, call = case
        options.pop("padding_idx", None)  # that row is frozen on purpose

        def loss(layer, *args):
            return sum(np.sin(y * probe(y.shape, 0)).sum() for y in leaves(layer(*args, **call)))

        mg.gradcheck(loss, build(mg, name, options), *args, order=order)

    passes()


@pytest.mark.parametrize("name", LAYERS)
def test_float32_stays_float32(name):
    @given(LAYERS[name])
    def passes(case):
        options, args, call = case
        args = [np.float32(x) if np.asarray(x).dtype.kind == "f" else x for x in args]
        args = [
            tuple(x) if name.startswith("LSTM") and k and x is not None else x
            for k, x in enumerate(args)
        ]
        outs = build(mg, name, options).astype(np.float32)(*args, **call)
        assert {y.dtype.name for y in leaves(outs)} == {"float32"}

    passes()


def test_dropout_keeps_the_mean_and_passes_gradients_through_its_mask():
    x, drop = mg.Tensor(np.ones(10_000), requires_grad=True), nn.Dropout(0.2)
    (y := drop(x)).sum().backward()
    assert (set(y.tolist()), y.data.mean()) == ({0, 1.25}, pytest.approx(1, abs=0.02))
    assert np.array_equal(x.grad, y.data)
    assert not np.array_equal(drop(x).data, y.data)
    assert drop.eval()(x) is x
    mg.gradcheck(lambda x: nn.Dropout(rng=0)(x) ** 2, np.arange(6.0), order=2)


@pytest.mark.parametrize(
    "mask", [[[True, True], [False, True]], [[-np.inf, -np.inf], [0, -np.inf]]]
)
def test_a_fully_masked_row_gives_zeros(mask):
    attend, x = nn.MultiheadAttention(4, 2), probe((1, 2, 4), 0)
    out, weights = attend(x, x, x, attn_mask=np.array(mask))
    assert (weights.tolist(), out[0, 0].tolist()) == ([[[0, 0], [1, 0]]], [0, 0, 0, 0])
    mg.gradcheck(lambda x: attend(x, x, x, attn_mask=np.array(mask))[0], x)


def test_a_causal_output_does_not_depend_on_the_future():
    attend = nn.MultiheadAttention(2, 1)
    slopes = mg.jacobian(lambda x: attend(x, x, x, is_causal=True)[0])(probe((3, 2), 0)).data
    assert np.array_equal(slopes.any(axis=(1, 3)), np.tri(3))


def test_a_sequence_layer_drops_only_between_layers_and_only_in_training():
    x, plain, dropping = (
        probe((5, 3, 2), 0),
        nn.GRU(2, 4, 2, rng=0),
        nn.GRU(2, 4, 2, dropout=0.5, rng=0),
    )
    (out, last), (expected_out, expected_last) = dropping(x), plain(x)
    assert np.array_equal(last[0].data, expected_last[0].data)
    assert out.data.all()
    assert not np.allclose(out.data, expected_out.data)
    assert np.array_equal(dropping.eval()(x)[0].data, expected_out.data)
    with pytest.warns(RuntimeWarning, match="num_layers=1 it does nothing"):
        nn.GRU(2, 4, dropout=0.5)


@pytest.mark.parametrize("count", [FEW, FEW + 1, BLOCK, BLOCK + 1])
@pytest.mark.parametrize(("dtype", "far", "rtol"), [(float, 37, 1e-12), (np.float32, 12, 2e-5)])
def test_gelu_keeps_its_digits_far_into_the_tail(count, dtype, far, rtol):
    x = np.linspace(-far, far, count, dtype=dtype)
    exact = x * ndtr(x.astype(float))
    np.testing.assert_allclose(nn.GELU()(x), exact.astype(dtype), rtol, strict=True)


def test_gelus_slope_at_and_next_to_zero():
    for x in 0, 5e-324, 1e-29:
        assert mg.grad(lambda x: nn.GELU()(x).sum())(np.full(2, float(x))).tolist() == [0.5, 0.5]


@pytest.mark.parametrize("kind", [np.array, nn.Parameter])
def test_batch_norm_of_a_long_float32_batch_does_not_drift(kind):
    norm = nn.BatchNorm1d(2, momentum=1).astype(np.float32)
    norm(kind(np.full((10**6, 2), 1.1, np.float32)))
    np.testing.assert_allclose(norm.running_mean, 1.1, 1e-5)


def test_ties_in_a_pool_share_evenly():
    assert mg.grad(lambda x: nn.MaxPool2d(2)(x).sum())(np.ones((1, 2, 2))).tolist() == [
        [[0.25] * 2] * 2
    ]


def test_frozen_parameters_stay_and_printing_counts_them():
    net = nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=1, bias=False), nn.Flatten(), nn.BPNetwork([800, 2])
    )
    optimizer, before = optim.AdamW(net.parameters()), net.state_dict()
    net[0].requires_grad_(False)
    net(np.ones((1, 1, 20, 20))).sum().backward()
    optimizer.step()
    assert [np.array_equal(x, before[key]) for key, x in net.state_dict().items()] == [1, 0, 0]
    assert [" ".join(line.split()) for line in str(net).splitlines()] == [
        "Sequential() 1,620 parameters, 18 frozen",
        "0: Conv2d(1, 2, (3, 3), padding=(1, 1), bias=False) 18 parameters, 18 frozen",
        "1: Flatten()",
        "2: BPNetwork([800, 2], hidden=[], output='sigmoid') 1,602 parameters",
        "layers.0: Linear(800, 2) 1,602 parameters",
    ]


X = np.ones((2, 3, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: nn.Conv2d(1, 8, 2)(X[None]),
            r"Conv2d\(1, 8, .*\(N, 1, H, W\), but got \(1, 2, 3, 4\)",
        ),
        (lambda: nn.Conv2d(2, 8, 4)(X), r"Conv2d.*room for one window.*got \(2, 3, 4\)"),
        (lambda: nn.MaxPool2d(2)(X[0]), r"MaxPool2d.*\(N, C, H, W\), but got \(3, 4\)"),
        (lambda: nn.Flatten()(X[0, 0]), r"Flatten.*got \(4,\)"),
        (lambda: nn.LayerNorm(3)(X), r"LayerNorm.*\(\.\.\., 3\), but got \(2, 3, 4\)"),
        (lambda: nn.Embedding(3, 2)([0, -1]), r"Embedding\(3, 2\).*0 to 2, but got -1"),
        (lambda: nn.Embedding(3, 2)([0.5]), "Embedding.*integer"),
        (lambda: nn.RNNCell(4, 5)(X), r"RNNCell\(4, 5\).*one time step"),
        (lambda: nn.RNNCell(4, 4)(X[0], X[0, :1]), r"state of shape \(3, 4\), but got \(1, 4\)"),
        (lambda: nn.LSTMCell(4, 4)(X[:, 0], X[:, 0]), r"LSTMCell.*pair \(h, c\)"),
        (lambda: nn.MultiheadAttention(2, 1)(X, X, X), r"Attention\(2, 1\).*query.*\(N, L, 2\)"),
        (lambda: nn.MultiheadAttention(4, 1)(X, X[:1], X[:1]), r"key of shape \(2, S, 4\)"),
        (lambda: nn.MultiheadAttention(4, 1)(X, X, X, X[0, :, 0]), r"key_padding_mask.*\(2, 3\)"),
        (
            lambda: nn.MultiheadAttention(4, 1)(X, X, X, attn_mask=np.tri(3, dtype=int)),
            "True forbids",
        ),
        (lambda: nn.Softmax(3)(X), r"Softmax\(dim=3\).*axis 3.*got \(2, 3, 4\)"),
        (lambda: nn.MultiheadAttention(4, 3), "evenly"),
        (lambda: nn.Conv2d(1, 1, 3, stride=0), "stride"),
        (lambda: nn.Dropout(1.5), "probability"),
        (lambda: nn.Conv1d(2, 8, 2)(X), r"Conv1d\(2, 8, .*\(N, 2, L\), but got \(2, 3, 4\)"),
        (lambda: nn.Conv1d(3, 8, 5)(X), "Conv1d.*room for one window in L"),
        (lambda: nn.Conv1d(3, 8, (2, 2)), "kernel_size"),
        (lambda: nn.BatchNorm1d(4)(X), r"\(N, 4\) or \(N, 4, L\), but got \(2, 3, 4\)"),
        (lambda: nn.BatchNorm2d(3)(X), r"BatchNorm2d\(3\).*\(N, 3, H, W\)"),
        (lambda: nn.BatchNorm1d(4)(X[0, :1]), r"more than one value per channel.*\.eval\(\)"),
        (lambda: nn.BatchNorm1d(4, eps=-1), "eps must be a finite number above 0"),
        (lambda: nn.GRU(3, 2)(X), r"GRU\(3, 2\).*\(L, N, 3\) or \(L, 3\)"),
        (lambda: nn.RNN(4, 2, batch_first=True)(X[:, :0]), r"\(N, L, 4\).*L ≥ 1"),
        (lambda: nn.GRU(4, 4)(X, X[0]), r"state of shape \(1, 3, 4\), but got \(3, 4\)"),
        (lambda: nn.LSTM(4, 4, 2)(X, X), r"LSTM.*pair \(h, c\)"),
        (lambda: nn.LSTM(1, 1, 10**8), "limit is 100,000"),
        (lambda: nn.GRU(1, 10**4, 2, bidirectional=True), "2,400,300,000 entries"),
        (lambda: nn.GELU("erf"), "'none' or 'tanh', not 'erf'"),
        (lambda: nn.LeakyReLU(np.nan), "negative_slope"),
        (lambda: nn.huber_loss(X, X, delta=0), "delta must be a finite number above 0"),
    ],
)
def test_an_error_names_the_layer_what_it_expected_and_what_it_got(call, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        call()


@pytest.mark.parametrize("mask", [[False, False, True], [0, 0, -np.inf]])
def test_what_padding_holds_does_not_count(mask):
    attend, x = nn.MultiheadAttention(4, 2), probe((2, 4), 0)
    padded, results = np.vstack([x, [np.nan] * 4]), []
    for args in (x, x, x), (x, padded, padded, mask), (padded, padded, padded, mask):
        attend.zero_grad()
        (out := attend(*args)[0][:2]).sum().backward()
        results.append(
            np.hstack([a.ravel() for a in (out.data, *(p.grad for p in attend.parameters()))])
        )
    np.testing.assert_allclose(results[1:], results[:1] * 2, atol=1e-12)


def test_a_mask_below_the_range_of_float32_forbids():
    attend, x = nn.MultiheadAttention(2, 1).astype(np.float32), np.ones((2, 2), np.float32)
    mask = np.array([[1, 1], [0, 1]]) * np.finfo(np.float64).min
    assert attend(x, x, x, attn_mask=mask)[1].tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize(
    "layer", [nn.Linear(2, 1), nn.Dropout(), nn.LayerNorm(2), nn.Flatten(), nn.LSTMCell(2, 2)]
)
def test_the_pair_from_an_lstm_is_not_taken_for_a_batch(layer):
    with pytest.raises(TypeError, match=f"{type(layer).__name__}.*one array.*tuple of 2"):
        nn.Sequential(nn.LSTMCell(2, 2), layer)(np.ones(2))
