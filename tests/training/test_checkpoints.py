import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim

X = np.sin(np.arange(20.0)).reshape(10, 2)


def fresh(seed=0, sizes=(2, 3, 1), kind=optim.Adam, lr=0.1):
    model = nn.BPNetwork(sizes, rng=seed)
    return model, kind(model.parameters(), lr)


def train(model, optimizer, epochs):
    options = {"epochs": epochs, "batch_size": 4, "shuffle": False}
    mg.fit(model, X, X[:, 0] > 0, loss=nn.mse_loss, optimizer=optimizer, **options)
    return model, optimizer


def everything(model, optimizer):
    states = [(key, x.tolist()) for state in optimizer.state for key, x in sorted(state.items())]
    return [p.tolist() for p in model.parameters()], states, optimizer.lr


@pytest.fixture
def path(tmp_path):
    mg.save(tmp_path / "model.npz", *train(*fresh(), 3))
    return tmp_path / "model.npz"


def test_training_resumes_exactly(path):
    resumed = fresh(seed=1, lr=9)
    mg.load(path, *resumed)
    assert everything(*train(*resumed, 3)) == everything(*train(*fresh(), 6))


def test_a_version_1_file_opens_whole():
    line = nn.Linear(2, 1)
    optimizer = optim.Adam(line.parameters())
    mg.load(Path(__file__).with_name("version-1.npz"), line, optimizer)
    assert (line.weight.tolist(), line.bias.tolist()) == ([[1.5, -2.0]], [0.25])
    assert (optimizer.lr, optimizer.betas, optimizer.weight_decay) == (0.125, (0.5, 0.75), 0.5)
    assert {key: x.tolist() for key, x in optimizer.state[1].items()} == {
        "step": 7,
        "exp_avg": [3.0],
        "exp_avg_sq": [4.0],
    }


def test_damage_anywhere_gives_an_error_or_the_saved_values(path):
    content, expected, before = (
        path.read_bytes(),
        everything(*train(*fresh(), 3)),
        everything(*fresh(1)),
    )
    flips = [
        content[:k] + bytes([content[k] ^ 1 << k % 8]) + content[k + 1 :]
        for k in range(0, len(content), 7)
    ]
    refused = 0
    for damaged in [*flips, *(content[:k] for k in range(0, len(content), 301))]:
        path.write_bytes(damaged)
        target = fresh(1)
        try:
            mg.load(path, *target)
            assert everything(*target) == expected  # such as a flipped time stamp
        except ValueError:
            refused += 1
            assert everything(*target) == before
    assert refused > len(flips) / 2


@pytest.mark.parametrize(
    ("target", "changes", "message"),
    [
        ({"sizes": (2, 3, 2)}, {}, r"layers.1.weight'\] has shape \(1, 3\), but .* \(2, 3\)"),
        ({"sizes": (2, 3)}, {}, r"unexpected \['layers.1.weight"),
        ({"sizes": (2, 3, 1, 1)}, {}, r"missing \['layers.2.weight"),
        ({"kind": optim.AdamW}, {}, "state of Adam, not of AdamW"),
        ({}, {"format_version": 4}, "format version 4"),
        ({}, {"optimizer/groups/0/lr": -1.0}, "lr must be"),
        ({}, {"model/layers.1.bias": np.array([print])}, "object"),
        ({}, {"model/layers.1.bias": np.broadcast_to(0.0, 5_000_000)}, "5000000"),
    ],
)
def test_a_file_that_does_not_fit_changes_nothing_and_is_not_read(path, target, changes, message):
    with np.load(path) as entries:
        entries = dict(entries) | changes
    np.savez_compressed(path, **entries)
    pair = fresh(1, **target)
    tracemalloc.start()
    with pytest.raises(ValueError, match=message):
        mg.load(path, *pair)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert everything(*pair) == everything(*fresh(1, **target))
    assert peak < 2_000_000


def test_a_failed_save_keeps_the_old_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space left")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        mg.save(path, *fresh(1))
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_weights_alone(path):
    model, optimizer = fresh(1)
    mg.load(path, model.astype(np.float32))
    mg.save(path, model)
    with pytest.raises(ValueError, match="without an optimizer"):
        mg.load(path, model, optimizer)


class Own(nn.Module):
    def __init__(self, f):
        self.line, self.f = nn.Linear(2, 2), f

    def forward(self, x):
        return self.f(self.line(x))


def after_a_line(*layers):
    return nn.Sequential(nn.Linear(2, 2), *layers)


@pytest.mark.parametrize(
    ("build", "saved", "other"),
    [
        (lambda f: nn.BPNetwork([2, 3, 1], f), "relu", "sigmoid"),
        (lambda f: nn.BPNetwork([2, 1], output=f), "linear", "softmax"),
        (after_a_line, nn.ReLU(), nn.Tanh()),
        (after_a_line, np.sin, np.cos),
        (after_a_line, lambda x: np.sin(x), lambda x: np.cos(x)),
        (after_a_line, lambda x: np.maximum(x, 0.1 * x), lambda x: np.maximum(x, 0.2 * x)),
        (after_a_line, nn.Softmax(0), nn.Softmax(1)),
        (after_a_line, nn.MaxPool2d(2), nn.AvgPool2d(2)),
        (lambda more: after_a_line(*more), [], [nn.Sigmoid()]),
        (lambda n: nn.Conv2d(1, 1, 3, stride=n), 1, 2),
        (lambda n: nn.Conv2d(1, 1, 3, padding=n), "same", 0),
        (lambda n: nn.MultiheadAttention(4, n), 1, 2),
        (lambda n: nn.Embedding(4, 2, n), None, 0),
        (lambda f: nn.RNNCell(2, 2, nonlinearity=f), "tanh", "relu"),
        (lambda eps: nn.LayerNorm(2, eps), 1e-5, 1e-2),
        (Own, mg.relu, mg.sigmoid),
    ],
)
def test_another_architecture_of_the_same_sizes_is_refused(build, saved, other, path):
    mg.save(path, model := build(saved))
    mg.load(path, build(saved))
    with pytest.raises(ValueError, match="another architecture"):
        mg.load(path, build(other))
    mg.load(path, taker := build(other), strict=False)
    assert taker.parameters()[0].tolist() == model.parameters()[0].tolist()


def test_another_spelling_or_dropout_is_the_same_architecture(path):
    mg.save(path, after_a_line(nn.Tanh(), nn.Dropout(0.5, rng=0)))
    mg.load(path, other := after_a_line(np.tanh, nn.Dropout(0.1)))
    assert other[2].p == 0.1


def test_resuming_with_other_layers_frozen_is_pointed_out(path):
    model, optimizer = fresh()
    model.layers[0].requires_grad_(False)
    mg.load(path, model)
    with pytest.warns(RuntimeWarning, match="layers.0.weight.* frozen in only one"):
        mg.load(path, model, optimizer)


def test_a_version_1_file_says_what_it_lacks():
    line = nn.Linear(2, 1)
    line.register_buffer("mean", 3.0)
    with pytest.warns(RuntimeWarning, match=r"did not store \['mean'\]"):
        mg.load(Path(__file__).with_name("version-1.npz"), line)
    assert (line.bias.tolist(), line.mean) == ([0.25], 3)


def test_an_entry_of_free_shape_must_not_outgrow_the_file(path):
    with np.load(path) as entries:
        entries = dict(entries) | {"notes": np.zeros(5_000_000, np.uint8)}
    np.savez_compressed(path, **entries)
    with pytest.raises(ValueError, match="far larger than the file"):
        mg.load(path, *fresh())


def test_a_compressed_file_may_hold_all_that_the_model_needs(path):
    saved = nn.Linear(500, 500)
    saved.weight.data = np.ones((500, 500))
    mg.save(path, saved)
    with np.load(path) as entries:
        entries = dict(entries)
    np.savez_compressed(path, **entries)
    mg.load(path, other := nn.Linear(500, 500))
    assert (other.weight.data == 1).all()


def test_the_next_save_clears_up_after_a_killed_one(path):
    code = (
        "import os, sys, minigrad as mg; os.fsync = lambda _: os._exit(9);"
        "mg.save(sys.argv[1], mg.nn.Linear(1, 1))"
    )
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode == 9
    assert len(list(path.parent.iterdir())) == 2
    mg.save(other := path.with_name("other.npz"), *fresh())
    assert set(path.parent.iterdir()) == {path, other}


def test_a_save_leaves_alone_one_that_is_under_way(path, monkeypatch):
    def save_meanwhile(descriptor):
        monkeypatch.undo()
        mg.save(path, *fresh(2))

    monkeypatch.setattr(os, "fsync", save_meanwhile)
    mg.save(path, *fresh(1))
    mg.load(path, *(pair := fresh()))
    assert everything(*pair) == everything(*fresh(1))
