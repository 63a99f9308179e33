"""Every layer, with drawn settings. A row gives the settings, arguments and call options."""

import numpy as np
from hypothesis import strategies as st

from minigrad.check import strategies as draws

LAYERS = {}
SMALL = st.integers(1, 3)
PAIRS = SMALL | st.tuples(SMALL, SMALL)


def layer(*names):
    def add(build):
        for name in names:
            LAYERS[name] = st.composite(build)(name)

    return add


def batch(draw):
    return draw(draws.shapes(0, 1, 1, 2))


@layer("Conv2d")
def convolution(draw, name):
    kernel, padding = draw(PAIRS), draw(st.sampled_from([0, 1, (2, 0), "same", "valid"]))
    settings = {
        "in_channels": draw(st.integers(1, 2)),
        "out_channels": 2,
        "kernel_size": kernel,
        "stride": 1 if padding == "same" else draw(PAIRS),
        "padding": padding,
        "dilation": draw(st.sampled_from([1, (2, 1)])),
        "bias": draw(st.booleans()),
    }
    return settings, [draw(draws.arrays((*batch(draw), settings["in_channels"], 5, 4)))], {}


@layer("Conv1d")
def convolution_of_signals(draw, name):
    padding = draw(st.sampled_from([0, 1, (2,), "same", "valid"]))
    settings = {
        "in_channels": draw(st.integers(1, 2)),
        "out_channels": 2,
        "kernel_size": draw(SMALL | st.tuples(SMALL)),
        "stride": 1 if padding == "same" else draw(SMALL),
        "padding": padding,
        "dilation": draw(st.integers(1, 2)),
        "bias": draw(st.booleans()),
    }
    return settings, [draw(draws.arrays((*batch(draw), settings["in_channels"], 6)))], {}


@layer("BatchNorm1d", "BatchNorm2d")
def batch_norm(draw, name):
    shapes = [(3, 2), (1, 2, 3), (2, 2, 2)] if name == "BatchNorm1d" else [(2, 2, 1, 2)]
    settings = {"num_features": 2, "eps": 0.01, "momentum": draw(st.sampled_from([0.1, None]))}
    settings |= {"affine": draw(st.booleans()), "track_running_stats": draw(st.booleans())}
    return settings, [draw(draws.arrays(draw(st.sampled_from(shapes))))], {}


@layer("GELU")
def gelu(draw, name):
    settings = {"approximate": draw(st.sampled_from(["none", "tanh"]))}
    return settings, [draw(draws.arrays((*batch(draw), 3)))], {}


@layer("LeakyReLU")
def leaky_relu(draw, name):
    settings = {"negative_slope": draw(st.sampled_from([0.01, 0, -0.5, 2]))}
    return settings, [draw(draws.arrays((*batch(draw), 3)))], {}


@layer("MaxPool2d", "AvgPool2d")
def pooling(draw, name):
    kernel = draw(PAIRS)
    settings = {"kernel_size": kernel, "stride": draw(st.none() | PAIRS)}
    settings["padding"] = draw(st.integers(0, int(np.min(kernel)) // 2))
    return settings, [draw(draws.arrays((*batch(draw), 2, 3, 4)))], {}


@layer("Flatten")
def flatten(draw, name):
    settings = {"start_dim": draw(st.integers(0, 1)), "end_dim": draw(st.sampled_from([1, -1]))}
    return settings, [draw(draws.arrays(draws.shapes(2, 3, 1, 2)))], {}


@layer("Dropout")
def dropout(draw, name):
    return {"p": draw(st.sampled_from([0.0, 1.0]))}, [draw(draws.arrays((2, 3)))], {}


@layer("Linear")
def linear(draw, name):
    settings = {"in_features": 3, "out_features": 2, "bias": draw(st.booleans())}
    return settings, [draw(draws.arrays((*draw(draws.shapes(0, 2, 1, 2)), 3)))], {}


@layer("Embedding")
def embedding(draw, name):
    settings = {
        "num_embeddings": 3,
        "embedding_dim": 2,
        "padding_idx": draw(st.sampled_from([None, -1])),
    }
    return (
        settings,
        [np.reshape(draw(st.lists(st.integers(0, 2), min_size=4, max_size=4)), (2, 2))],
        {},
    )


@layer("LayerNorm")
def layer_norm(draw, name):
    shape = draw(st.sampled_from([(3,), (2, 2)]))
    flags = {"elementwise_affine": draw(st.booleans()), "bias": draw(st.booleans())}
    return {"normalized_shape": shape, **flags}, [draw(draws.arrays((*batch(draw), *shape)))], {}


@layer("RNNCell", "LSTMCell", "GRUCell")
def cell(draw, name):
    settings, rows = {"input_size": 3, "hidden_size": 2, "bias": draw(st.booleans())}, batch(draw)
    x, h, c = draw(draws.operands([(*rows, 3), (*rows, 2), (*rows, 2)]))
    if name == "RNNCell":
        settings["nonlinearity"] = draw(st.sampled_from(["tanh", "relu"]))
    return settings, [x, draw(st.sampled_from([None, (h, c) if name == "LSTMCell" else h]))], {}


@layer("RNN", "LSTM", "GRU")
def sequence(draw, name):
    settings = {"input_size": 2, "hidden_size": draw(st.integers(1, 2))}
    settings |= {key: draw(st.booleans()) for key in ("bias", "batch_first", "bidirectional")}
    settings |= draw(st.sampled_from([{}, {"num_layers": 2}, {"num_layers": 2, "dropout": 1.0}]))
    if name == "RNN" and "dropout" not in settings:  # zeros would lie on relu's kink
        settings["nonlinearity"] = draw(st.sampled_from(["tanh", "relu"]))
    rows, times = batch(draw), draw(SMALL)
    shape = (*rows, times, 2) if settings["batch_first"] else (times, *rows, 2)
    cells = settings.get("num_layers", 1) * (1 + settings["bidirectional"])
    x, h, c = draw(draws.operands([shape, *[(cells, *rows, settings["hidden_size"])] * 2]))
    return settings, [x, draw(st.sampled_from([None, (h, c) if name == "LSTM" else h]))], {}


@layer("MultiheadAttention")
def attention(draw, name):
    heads, rows = draw(st.integers(1, 2)), batch(draw)
    settings = {
        "embed_dim": 2,
        "num_heads": heads,
        "bias": draw(st.booleans()),
        "batch_first": True,
    }
    options, as_floats = {"average_attn_weights": draw(st.booleans())}, draw(st.booleans())
    each = draw(st.sampled_from([(), (heads * int(np.prod(rows)),)]))
    for key, shape in {"attn_mask": (*each, 2, 3), "key_padding_mask": (*rows, 3)}.items():
        if draw(st.booleans()):
            values = draw(draws.arrays(shape))
            forbidden = (values > 0) & [False, True, True]
            options[key] = np.where(forbidden, -np.inf, values) if as_floats else forbidden
    return settings, draw(draws.operands([(*rows, 2, 2), (*rows, 3, 2), (*rows, 3, 2)])), options


def build(library, name, settings):
    """Return the layer in float64. minigrad's gets weights with no zeros or ones."""
    made = getattr(library.nn, name)(**settings)
    if library.__name__ == "torch":
        return made.double()
    rng = np.random.default_rng(0)
    for p in made.parameters():
        p.data = rng.uniform(-1, 1, p.shape)
    return made
