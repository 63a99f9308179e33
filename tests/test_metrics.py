import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn import metrics as peer

import minigrad as mg
from minigrad import metrics

ROWS = 12


def labels(classes):
    return arrays(int, ROWS, elements=st.integers(0, classes - 1), fill=st.nothing())


@given(
    st.sampled_from([(ROWS,), (ROWS, 2)]).flatmap(
        lambda s: arrays("u1", (2, *s), elements=st.integers(1, 200), fill=st.nothing())
    )
)
def test_errors(pair):
    y, p = pair.astype(float)
    assume(np.ptp(y, axis=0).all())
    ours = [f(*pair) for f in (metrics.mae, metrics.mse, metrics.rmse, metrics.mape, metrics.r2)]
    mse, mape = peer.mean_squared_error(y, p), peer.mean_absolute_percentage_error(y, p)
    assert ours == pytest.approx(
        [peer.mean_absolute_error(y, p), mse, mse**0.5, 100 * mape, peer.r2_score(y, p)]
    )


@given(labels(3), labels(4), st.booleans())
def test_labels(y, p, as_text):
    assume(len({*y, *p}) > 1)
    y, p = (np.array(["b", "a", "dd", "c"], object)[x] if as_text else x for x in (y, p))
    assert metrics.accuracy(y, p) == peer.accuracy_score(y, p)
    assert np.array_equal(metrics.confusion_matrix(y, p), peer.confusion_matrix(y, p))
    order = sorted({*y, *p}, reverse=True)
    assert np.array_equal(
        metrics.confusion_matrix(y, p, order), peer.confusion_matrix(y, p, labels=order)
    )


@given(labels(2), labels(5))
def test_roc_with_ties(y, scores):
    assume(np.ptp(y))
    expected = peer.roc_curve(y, scores, drop_intermediate=False)
    np.testing.assert_allclose(metrics.roc_curve(y, scores), expected)
    for given_scores in scores, np.c_[scores], np.c_[-scores, scores]:
        assert metrics.roc_auc(y, given_scores) == pytest.approx(peer.roc_auc_score(y, scores))


@given(labels(3), st.tuples(labels(3), labels(3), labels(3)))
def test_auc_of_each_class_against_the_rest(y, columns):
    assume(len(set(y)) == 3)
    scores = mg.softmax(np.column_stack(columns))
    assert metrics.roc_auc(y, scores) == pytest.approx(
        peer.roc_auc_score(y, scores, multi_class="ovr")
    )


def test_a_column_of_tracked_outputs_is_matched_row_by_row():
    assert metrics.mae(pd.Series([1, 2], [5, 3]), mg.Tensor([[1.0], [2.0]], True)) == 0


@pytest.mark.parametrize(
    ("score", "y", "p", "message"),
    [
        (metrics.mape, [1, 0], [1, 1], "divides by the true values.*row 1"),
        (metrics.r2, [0.1] * 3, [1, 2, 3], "all equal"),
        (metrics.roc_auc, [1, 1], [0.2, 0.4], "need samples of both"),
        (metrics.roc_auc, [0, 1], np.eye(3)[:2], "for 3 classes, but there are 2"),
        (metrics.roc_curve, [0, 1, 2], [1, 2, 3], "positive="),
        (metrics.mse, [1, 2], [1, np.nan], "y_pred has nan in row 1"),
        (metrics.mse, [1, 2], [1, 2, 3], "shape"),
        (metrics.mse, [], [], "row for each sample"),
        (metrics.accuracy, [0, 1], [0.2, 0.9], "probabilities"),
        (metrics.accuracy, [0, 1], ["0", "1"], "never be equal"),
        (metrics.accuracy, pd.Series(["a", None]), ["a", "a"], "among its text, in row 1"),
    ],
)
def test_an_undefined_score_says_why(score, y, p, message):
    with pytest.raises(ValueError, match=message):
        score(y, p)
