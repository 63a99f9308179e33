import numpy as np
import pytest
from scipy.special import expit, huber

import minigrad as mg
from minigrad import nn
from tests.checks import check_forward, check_jacobian, gradient

bce = nn.binary_cross_entropy_with_logits
FORMULAS = {
    nn.squared_error: lambda o, d: ((d - o) ** 2).sum() / 2,
    nn.mse_loss: lambda o, d: ((d - o) ** 2).mean(),
    nn.l1_loss: lambda o, d: abs(d - o).mean(),
    nn.huber_loss: lambda o, d: huber(1, d - o).mean(),
    bce: lambda z, d: -(d * np.log(expit(z)) + (1 - d) * np.log(1 - expit(z))).mean(),
}


@pytest.mark.parametrize("loss", FORMULAS)
def test_formula(loss):
    args = [np.array([[0.0, -2.0], [1.5, 3.0]]), np.array([[0.3, 0.9], [0.1, 0.5]])]
    check_forward(loss, FORMULAS[loss], args)
    check_jacobian(loss, FORMULAS[loss], args)


@pytest.mark.parametrize("loss", FORMULAS)
def test_a_column_is_matched_row_by_row(loss):
    out, target = np.array([0.2, 0.7, -1.0]), np.array([0, 1, 1])
    expected = loss(out, target).item()
    assert loss(out[:, None], target).item() == loss(out, target[:, None]).item() == expected


@pytest.mark.parametrize("loss", FORMULAS)
@pytest.mark.parametrize("shapes", [((3, 2), (2,)), ((3, 1), (1, 3)), ((3,), ()), ((3, 3), (3,))])
def test_other_mismatches_are_errors(loss, shapes):
    with pytest.raises(ValueError, match="do not match"):
        loss(*map(np.zeros, shapes))


def test_unsigned_targets_do_not_wrap():
    assert nn.mse_loss(np.uint8([0]), np.uint8([200])).item() == 40_000


def test_binary_cross_entropy_far_out():
    assert bce([40.0], [1]).item() == pytest.approx(np.exp(-40), rel=1e-12, abs=0)
    assert gradient(lambda z: bce(z, [1, 0]), [-1e4, 1e4]).tolist() == [-0.5, 0.5]
    with pytest.raises(ValueError, match=r"target -1\.0 \(at position 1\)"):
        bce([0.0, 0.0], [1, -1])


@pytest.mark.parametrize(
    "labels", [[1.0, 0.0], [[1], [0]], [True, False], np.uint64([1, 0]), mg.Tensor([1, 0])]
)
def test_labels_as_users_have_them(labels):
    logits = [[0.0, 1.0], [2.0, 0.5]]
    assert nn.cross_entropy(logits, labels).item() == nn.cross_entropy(logits, [1, 0]).item()


@pytest.mark.parametrize("label", [-1, 1.5, 3, np.nan])
def test_a_bad_label_is_named(label):
    with pytest.raises(ValueError, match=rf"label {label} \(at position 1\).* 0 to 2"):
        nn.cross_entropy(np.zeros((2, 3)), [0, label])


@pytest.mark.parametrize(
    ("shape", "labels", "cause"),
    [((2, 3), np.eye(3)[:2], "argmax"), ((2, 1), [0, 0], "binary"), ((0, 3), [], "one sample")],
)
def test_bad_shapes_for_cross_entropy(shape, labels, cause):
    with pytest.raises(ValueError, match=cause):
        nn.cross_entropy(np.zeros(shape), labels)


@pytest.mark.parametrize("output", ["softmax", "sigmoid"])
@pytest.mark.parametrize("recording", [lambda f: f, mg.no_grad()])
def test_probabilities_are_not_logits(output, recording):
    net, X = nn.BPNetwork([2, 2], output=output), np.eye(2)
    for misuse in (
        lambda: nn.cross_entropy(net(X), [0, 1]),
        lambda: bce(net(X)[:, 0].reshape(2, 1), [0, 1]),
    ):
        with pytest.raises(ValueError, match=f"takes logits, but got the result of {output}"):
            recording(misuse)()


@pytest.mark.parametrize("tracked", [True, False])
def test_squashed_outputs_are_recognised_after_they_are_moved(tracked):
    z = mg.Tensor([0.5, 1.0], requires_grad=tracked)
    p = mg.sigmoid(z)
    for moved in [p[0], p[1]], np.concatenate([p[:1], p[1:]]), p.astype(np.float32):
        with pytest.raises(ValueError, match="result of sigmoid"):
            nn.cross_entropy(moved, 0)
    assert nn.cross_entropy([p[0], z[1]], 0) > 0


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        (nn.squared_error, np.eye(3)),
        (nn.mse_loss, np.eye(3)),
        (nn.l1_loss, np.eye(3)),
        (nn.huber_loss, np.eye(3)),
        (nn.binary_cross_entropy_with_logits, np.eye(3)),
        (nn.cross_entropy, np.array([2, 0, 1])),
    ],
)
def test_a_rows_weight_counts_like_repeating_it(loss, target):
    out, rows = np.sin(np.arange(9.0)).reshape(3, 3), [0, 0, 0, 2]
    weighted = loss(out, target, sample_weight=[3, 0, 1])
    assert weighted.item() == pytest.approx(loss(out[rows], target[rows]).item())
    mg.gradcheck(lambda out: loss(out, target, sample_weight=[3, 0, 1]), out, order=2)
    for bad, message in (
        ([1, 1], "3 numbers"),
        ([1, -1, 1], "at least 0"),
        ([1, np.nan, 1], "finite"),
    ):
        with pytest.raises(ValueError, match=message):
            loss(out, target, sample_weight=bad)


@pytest.mark.parametrize("weights", [[1, 3], {1: 3}])
def test_a_class_weight_is_a_weight_for_each_of_its_rows(weights):
    logits, labels = np.sin(np.arange(6.0)).reshape(3, 2), [1, 0, 1]
    expected = nn.cross_entropy(logits, labels, sample_weight=[3, 2, 3]).item()
    options = {"class_weight": weights, "sample_weight": [1, 2, 1]}
    assert nn.cross_entropy(logits, labels, **options).item() == pytest.approx(expected)
    binary = nn.binary_cross_entropy_with_logits(np.diff(logits), labels, **options)
    assert binary.item() == pytest.approx(expected)


def test_a_series_of_class_weights_is_read_by_its_index():
    weights = pytest.importorskip("pandas").Series({1: 9, 0: 1})  # as value_counts() orders them
    loss = nn.cross_entropy([[0, 0], [0, 800]], [0, 1], class_weight=weights)
    assert loss.item() == pytest.approx(np.log(2) / 10)


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        (nn.squared_error, [[0, 1], [np.nan, 0]]),
        (nn.mse_loss, [[0, 1], [np.nan, 0]]),
        (nn.l1_loss, [[0, 1], [np.nan, 0]]),
        (nn.huber_loss, [[0, 1], [np.nan, 0]]),
        (nn.cross_entropy, [0, 1]),
        (nn.binary_cross_entropy_with_logits, [[0, 1], [0, 1]]),
    ],
)
def test_a_row_with_the_weight_0_does_not_count(loss, target):
    out, alone = nn.Parameter([[1, 2], [0, np.nan]]), nn.Parameter([[1, 2]])
    with np.errstate(invalid="ignore"):
        (actual := loss(out, target, sample_weight=[1, 0])).backward()
    (expected := loss(alone, target[:1])).backward()
    assert actual.item() == pytest.approx(expected.item())
    np.testing.assert_allclose(out.grad, [*alone.grad, [0, 0]])


@pytest.mark.parametrize("weights", [{}, {"sample_weight": [1, 1, 1]}, {"class_weight": [2, 2]}])
def test_a_masked_logit_costs_nothing_for_its_own_label(weights):
    z = mg.Tensor([-np.inf, np.inf, 0], requires_grad=True)
    loss = nn.binary_cross_entropy_with_logits(z, [0, 1, 1], **weights)
    loss.backward()
    assert loss.item() == pytest.approx(np.log(2) / 3)
    np.testing.assert_allclose(z.grad, [0, 0, -1 / 6])
    assert nn.binary_cross_entropy_with_logits(z, [1, 1, 1], **weights).item() == np.inf
