"""Tables as users have them give the clean table's result, or an error that names the column."""

import io

import numpy as np
import pandas as pd
import polars as pl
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


def polars(table):
    return pl.DataFrame(table.astype(object).where(table.notna(), None).to_dict("list"))


SAME = {
    "spaces": lambda t: t.assign(city=t["city"].mask(ODD, " " + t["city"] + "\xa0")),
    "full-width digits": lambda t: t.assign(
        mass=t["mass"].map(lambda x: "".join(chr(ord(c) + 0xFEE0) for c in str(x)), "ignore")
    ),
    "Polars": lambda t: polars(t),
    "a dict": lambda t: t.to_dict("list"),
    "records": lambda t: t.to_dict("records"),
    "a structured array": lambda t: t.to_records(index=False),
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
        *(([cell] * 40, "holds numbers") for cell in ("USD1", "RMB100.5", "-€5", "人民币5", "10²")),
        *(([cell] * 40, "holds numbers") for cell in ("约50", "大约 50", "ca. 5", "about 5", "≈5")),
        *(
            ([cell] * 40, "dates")
            for cell in ("2024-01", "2024年1月", "Jan-24", "2024Q1", "01-2024")
        ),
        *(([cell] * 40, "dates") for cell in ("May 5, 2024", "2024-W05", "Q3 2024", "12:30")),
        (["1 kg", "2 kg", "3 kg", "4-5 kg"] * 10, "holds numbers"),
        (["1e-3", "2e-3", "?", "1e-3"] * 10, "holds numbers"),
        (["?"] * 36 + [1, 2, 3, 4], r"has '\?'"),
        (["2024-01-31", "2024-02-01"] * 20, "has '2024-01-31'"),
        (pd.date_range("2024", periods=40), "datetime"),
        (["01234", "99999"] * 20, "codes"),
        ([f"P-{k}" for k in range(40)], "identifier"),
        (range(40), "identifier"),
        ([np.nan, *range(39)], "identifier"),
        ([7, *range(39)], "identifier"),
        ([str(k) for k in range(40)], "identifier"),
        ([*range(20)] * 2, "identifier"),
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
    with pytest.warns(UserWarning, match=r"y has the spellings .*\['Low', 'low'\]"):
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


@pytest.mark.parametrize(
    "name",
    [
        *(
            "id_client",
            "client-id",
            "ID Number",
            "RowNumber",
            "No.",
            "#",
            "PassengerId",
            "Unnamed: 0",
        ),
        *(
            "序号",
            "学号",
            "样本ID",
            "样品编号",
            "番号",
            "번호",
            "ＩＤ",
            "Lfd. Nr.",
            "№",
            "№ п/п",
            "N°",
        ),
        *("S/N", "Sl. No.", "sample", "Patient No", "Número", "obs", "userid", "STT"),
    ],
)
def test_row_numbers_are_refused_but_measurements_of_that_name_are_not(name):
    with pytest.raises(ValueError, match="is an identifier"):
        fitted(TABLE.assign(**{name: range(40)}))
    assert name in fitted(TABLE.assign(**{name: np.arange(40) / 7})).input_names_


def test_a_target_left_in_the_table_or_in_another_order_is_noticed():
    with pytest.raises(ValueError, match="column 'member' is the target itself"):
        fitted(y=TABLE["member"], kind=BPClassifier)
    with pytest.raises(ValueError, match="column 'member' is the target itself"):
        fitted(polars(TABLE), polars(TABLE)["member"], BPClassifier)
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
    plain = BPRegressor((), alpha=1).fit(X[:200], y[:200])
    np.testing.assert_allclose(plain.encode(X[:200])[:, 1], scale(X[:200, 1]))


def test_a_target_that_would_rule_the_fit_is_pointed_out():
    with pytest.warns(UserWarning, match="y has 999 in row 7"):
        fitted(y=Y.mask(Y.index == 7, 999))


@pytest.mark.parametrize(
    "name",
    ["year", "Dose", "dose (mg)", "年份", "剂量", "信号", "atomic number", "NO", "acid", "x"],
)
def test_whole_numbers_that_measure_something_are_inputs(name):
    table = TABLE.assign(**{name: np.arange(40) * (7 if name == "NO" else 1)})
    assert name in fitted(table).input_names_


@pytest.mark.parametrize("name", ["Dose", "conc_mM", "NaCl (g)", "剂量", "day"])
def test_a_dose_may_decide_the_class(name):
    table = TABLE.assign(**{name: range(40)})
    assert name in fitted(table, table[name] > 20, BPClassifier).input_names_


def test_a_row_number_of_any_name_is_noticed_where_it_gives_the_target_away():
    table, classes = TABLE.assign(rivi=range(1, 41)), pd.Series(np.arange(40) // 14)
    rows = np.random.default_rng(0).permutation(40)[:35]
    for X in table.iloc[rows], table.iloc[rows].to_numpy():
        with pytest.warns(UserWarning, match="column ('rivi'|3) counts up"):
            fitted(X, classes[rows], BPClassifier)
    with pytest.warns(UserWarning, match="column 'rivi' counts up"):
        fitted(table, np.sort(np.random.default_rng(0).normal(size=40)))
    fitted(table, ODD, BPClassifier)
    fitted(table, table["rivi"] ** 2 / 3)
    fitted(table.assign(rivi=range(1980, 2020)), classes, BPClassifier)


@pytest.mark.parametrize(
    "bands",
    [
        ["18~25", "26~35"],
        ["18～25岁", "26至35岁", "60岁以上"],
        ["<18", "18-64", "65+"],
        ["$10-$20", "$20-$50"],
        ["(0, 9]", "(9, 20]"],
        ["2000-2010", "2011-2020"],
        ["1.5 - 2.5 kg", "2.5 - 4 kg"],
        ["May", "June"],
        ["A1", "B2", "Grade 3"],
    ],
)
def test_bands_and_codes_are_categories(bands):
    assert len(fitted(pd.DataFrame({"a": np.resize(bands, 40)})).input_names_) == len(bands)


def test_only_the_category_type_keeps_spellings_apart():
    genes = pd.Series(np.resize(["AA", "Aa", "aa"], 40), name="gene")
    declared, y = genes.astype("category"), np.resize([1, 5, 9], 40)
    model = fitted(declared.to_frame(), y)
    assert model.input_names_ == ["gene_AA", "gene_Aa", "gene_aa"]
    np.testing.assert_allclose(model.predict(genes.to_frame()), y, atol=0.1)
    as_enum = polars(genes.to_frame()).cast(pl.Enum(["aa", "Aa", "AA"]))
    assert fitted(as_enum, y).input_names_ == model.input_names_
    for labels in declared, declared.array, as_enum["gene"]:
        model = fitted(np.c_[y], labels, BPClassifier)
        assert model.classes_.tolist() == ["AA", "Aa", "aa"]
        assert (model.score(np.c_[y], labels), model.score(np.c_[y], ["aa"] * 40)) == (1, 13 / 40)

    with pytest.raises(ValueError, match=r"'gene' has the spellings \['AA', 'Aa', 'aa'\].*one cat"):
        fitted(TABLE.assign(gene=genes))
    with pytest.raises(ValueError, match=r"y has the spellings \['AA', 'Aa', 'aa'\]"):
        fitted(y=genes, kind=BPClassifier)
    with pytest.warns(UserWarning, match=r"'city' has the spellings .*\['ROME', 'Rome'\]"):
        model = fitted(TABLE.assign(city=TABLE["city"].mask(ODD, TABLE["city"].str.upper())))
    assert np.array_equal(model.encode(TABLE), fitted().encode(TABLE))


def test_spellings_that_may_be_slips_are_pointed_out():
    with pytest.warns(UserWarning, match=r"y has \['high', 'high.'\]"):
        fitted(y=np.resize(["high", "low", "high."], 40), kind=BPClassifier)
    with pytest.warns(UserWarning, match="'city' has .*'sãopaulo'"):
        fitted(TABLE.assign(city=TABLE["city"].mask(ODD, "SãoPaulo")))
    fitted(TABLE.assign(blood=np.resize(["A+", "A-", "A"], 40)))


def test_booleans_may_come_back_as_text():
    as_text = TABLE.assign(member=np.where(TABLE["member"], " TRUE", "false"))
    assert np.array_equal(fitted().predict(as_text), fitted().predict(TABLE))


def test_columns_are_found_by_name_in_any_frame_and_spelling():
    table = TABLE.rename(columns={"mass": "Mass (kg)", "city": "home city"})
    expected = fitted(table).predict(table)
    respelt = table.set_axis(["ＭＡＳＳ（kg）", " Home_City", "\ufeffmember"], axis=1)
    for model in fitted(table), fitted(polars(table), pl.Series(Y.tolist())):
        for other in polars(table.iloc[:, ::-1]), respelt.iloc[:, ::-1]:
            assert np.array_equal(model.predict(other), expected)
    with pytest.raises(ValueError, match="could each be 'home city'"):
        model.predict(respelt.assign(homecity="Oslo"))
    with pytest.raises(ValueError, match="is 'members' meant for 'member'"):
        model.predict(table.rename(columns={"member": "members"}))
    twins = pd.DataFrame({"t": Y, "T": ODD})
    with pytest.raises(ValueError, match=r"lacks the columns \['T'\]"):
        fitted(twins).predict(twins[["t"]])


def test_score_pairs_rows_and_targets_as_fit_does():
    y = pd.DataFrame({"a": Y, "b": -Y})
    model = fitted(y=y)
    assert model.score(TABLE, y[["b", "a"]]) == model.score(TABLE, y) > 0.99
    with pytest.warns(UserWarning, match="same index in different orders"):
        model.score(TABLE, y[::-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mass": np.nan}, "'mass' is empty"),
        ({"city": " "}, "'city' is empty"),
        ({"city": TABLE["city"].replace("Rome", "Roma")}, "'city' has categories .* 'roma'"),
        ({"member": None}, "'member' is empty"),
        ({"mass": TABLE["mass"] * 1000}, "'mass' has .* far from"),
        ({"mass": TABLE["mass"].mask(Y.index == 7, -999)}, "'mass' has -999 in row 7"),
    ],
)
def test_a_column_that_has_changed_since_training_is_named(change, message):
    with pytest.warns(UserWarning, match=message):
        fitted().predict(TABLE.assign(**change))


def test_ordinary_new_rows_get_no_warning():
    fitted().predict(TABLE.assign(mass=TABLE["mass"] * 3))
    fitted().predict(TABLE.iloc[[3]])
    fitted().predict(TABLE.assign(city=TABLE["city"].mask(Y.index < 2, "Lima")))
    sparse = TABLE.assign(visits=[1] + [0] * 39)
    fitted(sparse).predict(sparse.assign(visits=8))


@pytest.mark.parametrize("word", ["Total", "合计", "Grand total:", "平均", "Summe", "All"])
def test_a_total_row_is_refused(word):
    last = Y.index == 39
    with pytest.raises(ValueError, match=f"column 'city' has '{word}' in row 39"):
        fitted(TABLE.assign(city=TABLE["city"].mask(last, word)))
    with pytest.raises(ValueError, match=f"y has '{word}' in row 39"):
        fitted(y=np.where(last, word, np.where(ODD, "a", "b")), kind=BPClassifier)
    with pytest.raises(ValueError, match=f"the index has '{word}' in row 39"):
        fitted(TABLE.rename(index={39: word}), Y.to_numpy())
    fitted(TABLE.assign(kind=np.where(ODD, word, "partial")))


def test_a_total_row_may_have_a_note():
    with pytest.raises(ValueError, match="looks like a total"):
        fitted(TABLE.rename(index={39: "Total (n=39)"}), Y.to_numpy())


@pytest.mark.parametrize("name", ["uuid", "pid", "学籍", "Matrikelnummer"])
def test_more_names_of_identifiers(name):
    with pytest.raises(ValueError, match="is an identifier"):
        fitted(TABLE.assign(**{name: np.arange(40) + 1001}))


def test_a_total_row_without_a_name_is_refused_wherever_it_is():
    X = np.random.default_rng(0).uniform(1, 9, (40, 2)).round(1)
    X[7] += X.sum(axis=0) - 2 * X[7]
    with pytest.raises(ValueError, match="row 7 is the total"):
        fitted(X)
    fitted(np.c_[2.0 ** np.arange(12), 3 * 2.0 ** np.arange(12)], Y[:12])


def test_class_weights_find_their_labels():
    def weighted(y, class_weight):
        model = BPClassifier(alpha=1, max_iter=20, class_weight=class_weight, random_state=0)
        return model.fit(TABLE, y).predict_proba(TABLE)

    expected = weighted(ODD, {True: 9})
    assert expected[:, 1].mean() > 0.7
    bands = pd.cut(ODD * 1, [-1, 0, 1])
    for y, key in (
        (np.where(ODD, "1", "0"), "1"),
        (np.where(ODD, "Yes", "No"), "yes"),
        (bands, bands[1]),
    ):
        assert np.array_equal(weighted(y, {key: 9}), expected)
    for bad in {"maybe": 9}, {True: -1}, "balance", [1, 9]:
        with pytest.raises(ValueError, match=r"class.weight"):
            weighted(ODD, bad)


def test_inputs_past_the_limit_are_refused(monkeypatch):
    model = fitted()
    monkeypatch.setattr("minigrad.limits.MOST_ENTRIES", 40 * 7)
    model.predict(TABLE)
    with pytest.raises(ValueError, match=r"80 rows of 7 inputs .* 560 entries"):
        fitted(pd.concat([TABLE, TABLE]), [*Y, *Y])
