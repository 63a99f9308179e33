"""Tables as users have them give the clean table's result, or an error that names the column."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import scale

from minigrad.estimators import BPClassifier, BPRegressor

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "mass": rng.uniform(1, 9, 40).round(1),
        "city": rng.choice(["Oslo", "Rome", "São Paulo"], 40),
        "member": rng.random(40) > 0.5,
    }
)
TABLE.loc[3, "mass"], TABLE.loc[5, "city"] = np.nan, None
Y = TABLE["mass"].fillna(5) + 9 * (TABLE["city"] == "Rome")
ODD = np.arange(40) % 2 == 1


def fitted(X=TABLE, y=Y, kind=BPRegressor):
    return kind(alpha=0.01, max_iter=30, random_state=0).fit(X, y)


SAME = {
    "case and spaces": lambda t: t.assign(
        city=t["city"].mask(ODD, " " + t["city"].str.upper() + "\xa0")
    ),
    "accents and inner spaces": lambda t: t.assign(
        city=t["city"].mask(ODD, t["city"].replace("São Paulo", "Sa\u0303o\xa0 Paulo"))
    ),
    "blank for missing": lambda t: t.assign(city=t["city"].fillna(" ")),
    "numbers as text": lambda t: t.assign(mass=t["mass"].map(" {} ".format, "ignore")),
    "nullable types": lambda t: t.convert_dtypes(),
    "categorical": lambda t: t.astype({"city": "category"}),
    "objects": lambda t: t.astype(object),
    "an array": lambda t: t.to_numpy(),
    "lists": lambda t: t.to_numpy().tolist(),
    "another index": lambda t: t.set_axis(t.index[::-1] + 100),
    "constant and empty columns": lambda t: t.assign(year=2020, land="here", note=np.nan),
    "other units": lambda t: t.assign(mass=t["mass"] * 1e200),
    "through a file": lambda t: pd.read_csv(io.StringIO(t.to_csv(index=False))),
}


@pytest.mark.parametrize("name", SAME)
def test_another_form_gives_the_same_inputs(name):
    table = SAME[name](TABLE)
    np.testing.assert_allclose(fitted(table).encode(table), fitted().encode(TABLE), atol=1e-12)


def test_new_rows_are_read_by_what_training_showed():
    model = fitted(TABLE.assign(year=2020))
    expected = model.predict(TABLE.assign(year=2020))
    assert np.array_equal(model.predict(TABLE.assign(year=1, other="x").iloc[:, ::-1]), expected)
    row = TABLE.assign(year=2020).iloc[[5]].assign(city=np.nan)
    assert model.predict(row) == pytest.approx(expected[5])
    unseen = dict(zip(model.input_names_, model.encode(row.assign(city="Lima"))[0], strict=True))
    assert [x for name, x in unseen.items() if name.startswith("city")] == [0, 0, 0, 0]
    with pytest.raises(ValueError, match=r"lacks the columns \['year'\]"):
        model.predict(TABLE)
    with pytest.raises(ValueError, match="'mass' holds numbers, but has '3 kg' in row 0"):
        model.predict(row.assign(mass="3 kg"))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,5", "2,5"] * 20, "has '1,5' in row 0"),
        (["12 kg", "3 kg"] * 20, "has '12 kg'"),
        (["$1,200", "45%"] * 20, "has '.1,200'"),
        (["1\xa0234,5", "2\u202f345,5"] * 20, "holds numbers"),
        *(([cell] * 40, "holds numbers") for cell in ("R$ 5", "Rs. 5", "kr 5", "12 m2", "3/4")),
        *(([cell] * 40, "holds numbers") for cell in ("1h 30m", "3.5 ± 0.1", "5 May 2024")),
        (["1", "2", "3", "?"] * 10, r"has '\?' in row 3"),
        (["?"] * 36 + [1, 2, 3, 4], r"has '\?'"),
        (["2024-01-31", "2024-02-01"] * 20, "has '2024-01-31'"),
        (pd.date_range("2024", periods=40), "datetime"),
        (["01234", "99999"] * 20, "codes"),
        ([f"P-{k}" for k in range(40)], "identifier"),
        (range(40), "identifier"),
        ([np.nan, *range(39)], "identifier"),
        ([7, *range(39)], "identifier"),
        ([str(k) for k in range(40)], "identifier"),
        ([np.inf] * 40, "infinity in row 0"),
    ],
)
def test_a_column_that_would_be_misread_is_refused_by_name(cells, message):
    with pytest.raises(ValueError, match=f"column 'item_id'.*{message}"):
        fitted(TABLE.assign(item_id=cells))


def test_bands_and_declared_categories_are_categories():
    table = pd.DataFrame({"age": ["18-25", "26-35"] * 20, "doors": pd.Categorical([2, 4] * 20)})
    assert fitted(table).input_names_ == ["age_18-25", "age_26-35", "doors_2", "doors_4"]
    table = pd.DataFrame({"age": ["18 to 22", "23 – 32"] * 20})
    assert fitted(table).input_names_ == ["age_18 to 22", "age_23 – 32"]


def test_labels_that_differ_in_case_or_spaces_are_one_class():
    y = pd.Series(np.where(Y > 9, "High", "Low"))
    messy = y.mask(np.arange(40) % 5 == 0, y.str.lower() + " ")
    model = fitted(y=messy, kind=BPClassifier)
    assert (model.classes_.tolist(), model.network_.sizes[-1]) == (["High", "Low"], 1)
    assert model.score(TABLE, messy) == model.score(TABLE, y) > 0.9


@pytest.mark.parametrize("kind", [BPClassifier, BPRegressor])
def test_a_missing_target_is_refused_and_the_old_fit_stays(kind):
    model = fitted(y=ODD, kind=kind)
    before = model.predict(TABLE)
    with pytest.raises(ValueError, match=r"y is missing .* row 2"):
        model.fit(TABLE[["mass"]], [0, 1, None, 1] * 10)
    assert np.array_equal(model.predict(TABLE), before)


def test_several_targets():
    y = pd.DataFrame({"big": Y > 9, "city": TABLE["city"].fillna("Oslo")})
    model = fitted(y=y, kind=BPClassifier)
    assert model.predict(TABLE).tolist() == y.to_numpy().tolist()
    assert [p.shape[1] for p in model.predict_proba(TABLE)] == [2, 3]
    y = np.c_[Y, 1e6 - 1e3 * Y, np.full(40, 7)]
    np.testing.assert_allclose(fitted(y=y).predict(TABLE), y, rtol=0.001, atol=0.5)


def test_missing_and_rare_categories_have_plain_names():
    assert fitted().input_names_[2:5] == ["mass is missing", "city is missing", "city_oslo"]
    many = pd.DataFrame({"shop": pd.Categorical(range(210))})
    assert fitted(many, np.arange(210)).input_names_[-1] == "shop is rare"


@pytest.mark.parametrize("name", ["id_client", "client-id", "ID Number", "RowNumber", "No.", "#"])
def test_row_numbers_are_refused_but_measurements_of_that_name_are_not(name):
    with pytest.raises(ValueError, match="is an identifier"):
        fitted(TABLE.assign(**{name: range(40)}))
    assert name in fitted(TABLE.assign(**{name: np.arange(40) / 7})).input_names_


def test_a_target_left_in_the_table_or_in_another_order_is_noticed():
    with pytest.raises(ValueError, match="column 'member' is the target itself"):
        fitted(y=TABLE["member"], kind=BPClassifier)
    with pytest.warns(UserWarning, match="same index in different orders"):
        fitted(TABLE.sort_values("mass"))


def test_a_column_that_is_coded_otherwise_than_in_training_is_noticed():
    model = fitted(TABLE.assign(zone=pd.Categorical(["01", "02"] * 20)))
    with pytest.warns(UserWarning, match="column 'zone'.* in 40 rows, such as '1'"):
        model.predict(TABLE.assign(zone=[1, 2] * 20))


def test_labels_as_pandas_makes_them():
    model = fitted(y=Y > 9, kind=BPClassifier)
    assert model.score(TABLE, (Y > 9).astype(int)) == model.score(TABLE, Y > 9) > 0.9
    with pytest.raises(ValueError, match=r"y is missing .* row 1"):
        model.score(TABLE, (Y > 9).mask(ODD))
    with pytest.raises(ValueError, match=r"y is missing .* row 3"):
        model.fit(TABLE, ["0", "1", "1", "?"] * 10)
    bands = pd.cut(Y, [0, 9, 20])
    assert model.fit(TABLE, bands).classes_.tolist() == ["(0, 9]", "(9, 20]"]
    assert model.score(TABLE, bands) > 0.9


def test_masks_mixed_names_and_dates():
    masked = np.ma.masked_equal(TABLE[["mass"]].fillna(-999), -999)
    assert np.array_equal(fitted(masked).predict(masked), fitted(TABLE[["mass"]]).predict(TABLE))
    with pytest.raises(ValueError, match=r"y is missing .* row 3"):
        fitted(y=masked)
    mixed = TABLE.rename(columns={"mass": 0})
    assert np.array_equal(fitted(mixed).predict(mixed), fitted().predict(TABLE))
    with pytest.raises(ValueError, match="column 'mass' holds dates"):
        fitted().predict(TABLE.assign(mass=pd.Timestamp("2024")))


@pytest.mark.parametrize(("rows", "wild"), [([5], 1e6), (slice(0, 200, 20), -999)])
def test_a_few_wild_cells_do_not_silence_their_column(rows, wild):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = 2 * X[:, 0] + X[:, 1]
    X[rows, 0] = wild
    model = BPRegressor(random_state=0).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > 0.95
    np.testing.assert_allclose(model.encode(X[:200])[:, 1], scale(X[:200, 1]))


def test_a_target_that_would_rule_the_fit_is_pointed_out():
    with pytest.warns(UserWarning, match="y has 999 in row 7"):
        fitted(y=Y.mask(Y.index == 7, 999))
