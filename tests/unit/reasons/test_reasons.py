import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import orders
from sklearn.ensemble import HistGradientBoostingClassifier

import whyfit as wf
from whyfit._results.examples import Examples
from whyfit._results.wording import TEMPLATES

PEOPLE = pd.DataFrame(
    {
        "income": [1000.0, 2000.0, 30500.0, np.nan],
        "home": ["own", "own", "own", "rent"],
        "arrears": [False, False, False, True],
        "since": pd.to_datetime(["2020-01-01", "2021-01-01", "2022-01-01", "2024-05-06"]),
        "wait": pd.to_timedelta([1, 2, 3, 9], "D"),
    },
    index=list("abcd"),
)


def risk(t):
    money = 40 * t["income"].isna() - t["income"].fillna(0) / 1000
    time = t["since"].dt.year - 2020 - 0.1 * t["wait"].dt.days
    return money + 20 * (t["home"] == "rent") + 10 * t["arrears"] + time


@pytest.fixture(scope="module")
def why():
    return wf.shapley(wf.Predictor(risk, PEOPLE), PEOPLE)


def option(why, row, **cells):
    """A counterfactual of that row, with the given cells of its matrix changed."""
    table, changes = why._rows.take(np.array([row])), []
    for name, cell in cells.items():
        at = table.schema.position(name)
        column = table.schema.columns[at]
        changes.append((name, column.show(table.values[0, at]), column.show(cell, 8)))
        table.values[0, at] = cell
    one = np.ones(1)
    return Examples(table, one, one, one > 0, why.provenance, "cost", (tuple(changes),))


def test_each_kind_of_column_has_its_wording(why):
    told = wf.reasons(why, top=9)
    assert [s.partition(". This ")[0] for s in told.sentences[3]] == [
        "No income was given",
        "The home is “rent”, while the most common is “own”",
        "The arrears is yes, while the most common is no",
        "The since is 2024-05-06, later than the typical 2021-01-01",
        "The wait is 9 days, above the typical 2 days",
    ]
    assert told.sentences[3][0].endswith("This raises the model's prediction.")
    assert told.sentences[3][4].endswith("This lowers the model's prediction.")
    assert "The income is 2000 rather than another value" in " ".join(told.sentences[1])
    assert "The income is 1000, below the typical 2000" in " ".join(told.sentences[0])


def test_labels_units_levels_and_codes(why):
    wording = {
        "labels": {"income": "pay {a}"},
        "units": {"income": "£{value}"},
        "levels": {"home": {"rent": "rented", "own": "owned"}},
        "codes": {"home": 7, "income": {"lowers": "I-", "missing": "I0"}},
    }
    told = wf.reasons(why, top=3, wording=wording)
    assert told.sentences[2][0].startswith("The pay {a} is £30,500, above the typical £2000.")
    assert "is rented, while the most common is owned" in told.sentences[3][1]
    assert told.codes[3] == ("I0", "7", "arrears")
    assert told.codes[2][0] == "I-"


def test_groups_list_their_members_and_carry_protection():
    groups = {"finances": ["income", "arrears"]}
    why = wf.shapley(wf.Predictor(risk, PEOPLE), PEOPLE, groups=groups)
    with pytest.warns(wf.ReliabilityWarning, match="protected 'finances'"):
        told = wf.reasons(why, top=1, protected="arrears")
    assert told.sentences[3][0].startswith(
        "For finances, the details are income: not given; arrears: yes."
    )
    assert told.protected[3] == ("finances",)
    assert wf.reasons(why, top=1, protected=["wait"]).protected == ((),) * 4


def test_noise_is_left_out_and_no_typical_row_is_needed(why):
    errors = np.zeros(why.values.shape)
    errors[:, 0] = 100
    told = wf.reasons(replace(why, std_error=errors, _typical=None), top=1)
    assert told.sentences[3] == ("The home is “rent”. This raises the model's prediction.",)
    assert "within sampling noise" in told.provenance.notes[-1]
    silent = wf.reasons(replace(why, std_error=errors + 100)[0])
    assert silent.sentences == ((),) and "No factor stands out" in repr(silent)
    assert silent.to_frame().empty and silent.plot() is not None


@given(
    st.lists(st.integers(-3, 3), min_size=20, max_size=20),
    st.integers(1, 6),
    st.sampled_from(["both", "raises", "lowers"]),
)
def test_the_reasons_are_the_largest_effects_in_that_direction(why, cells, top, direction):
    values = np.reshape(cells, (4, 5)).astype(float)
    with wf.settings(memory=500):
        told = wf.reasons(replace(why, values=values), top=top, direction=direction)
    size = {"both": abs, "raises": float, "lowers": lambda value: -value}[direction]
    for row, found in zip(values, told.features, strict=True):
        ranked = sorted(zip(why.features, row, strict=True), key=lambda pair: -size(pair[1]))
        assert found == tuple(name for name, value in ranked if size(value) > 0)[:top]


@pytest.mark.parametrize(
    ("word", "digits"), [("শব্দ", "০১২৩৪৫৬৭৮৯"), ("词", "〇一二三四五六七八九")]
)
def test_no_english_survives_a_full_translation(why, word, digits):
    templates = {
        key: word + "".join(f"{{{name}}}" for name in names)
        for key, (_, names) in TEMPLATES.items()
    }
    wording = {
        "templates": templates | {"digits": digits, "outcome": word},
        "labels": dict.fromkeys(PEOPLE, word),
        "levels": {"home": {"own": word, "rent": word}},
    }
    steps = [
        None,
        option(why, 1, income=np.nan),
        None,
        option(why, 3, income=5.5, arrears=0, wait=0),
    ]
    told = wf.reasons(why, top=5, wording=wording, recourse=steps)
    text = "".join(sum(told.sentences + told.next_steps, ()))
    assert len(text) > 100 and not re.search("[A-Za-z0-9]", text)


def test_bengali_and_chinese_sentences(why):
    bengali = {
        "above": "{label} {value}, যা সাধারণ {typical}-এর চেয়ে বেশি",
        "lowers": "{fact}। এতে {outcome} কমে।",
        "outcome": "মডেলের স্কোর",
        "digits": "০১২৩৪৫৬৭৮৯",
    }
    told = wf.reasons(why[2], wording={"templates": bengali, "labels": {"income": "আয়"}})
    assert told.sentences[0][0] == "আয় ৩০,৫০০, যা সাধারণ ২০০০-এর চেয়ে বেশি। এতে মডেলের স্কোর কমে।"
    chinese = {"missing": "未提供{label}", "raises": "{fact}，这提高了模型的评分。"}
    told = wf.reasons(why[3], wording={"templates": chinese, "labels": {"income": "收入"}})
    assert told.sentences[0][0] == "未提供收入，这提高了模型的评分。"


@pytest.mark.parametrize(
    "text", ["{label.upper}", "{label[0]}", "{}", "{0}", "{value}", "{label!r}", "{label:>9}", "{"]
)
def test_a_template_takes_only_its_own_bare_placeholders(why, text):
    with pytest.raises(ValueError, match=r"template 'missing' (has the unknown|cannot be read)"):
        wf.reasons(why, wording={"templates": {"missing": text}})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wording": {"label": {}}}, "Did you mean 'labels'"),
        ({"wording": {"labels": {"incme": "pay"}}}, "Did you mean 'income'"),
        ({"wording": {"labels": {"income": 3}}}, "must be text"),
        ({"wording": {"units": {"income": "{value.real}"}}}, "unknown placeholder"),
        ({"wording": {"templates": {"digits": "01"}}}, "ten digits"),
        ({"protected": ["sex"]}, "no column 'sex'"),
        ({"direction": "up"}, "direction must be"),
        ({"top": 0}, "at least 1"),
        ({"recourse": 3}, "recourse must be"),
    ],
)
def test_bad_options_are_refused(why, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        wf.reasons(why, **options)


def test_next_steps_come_from_the_row_s_own_counterfactual(why):
    found = option(why, 3, income=1234.56, home=0)
    assert wf.reasons(why[3], recourse=found).next_steps[0] == (
        "The model's answer would change if the income were given as 1234.56 and the home were "
        "“own” instead of “rent”.",
    )
    (step,) = wf.reasons(why[0], recourse=option(why, 0, income=1500)).next_steps[0]
    assert "the income rose from 1000 to 1500" in step
    with pytest.raises(ValueError, match="another row"):
        wf.reasons(why[0], recourse=found)
    with pytest.raises(ValueError, match="for 1 row, but the attribution has 4"):
        wf.reasons(why, recourse=found)


def test_the_result_prints_plots_and_saves(why, tmp_path):
    told = wf.reasons(why, top=2)
    told.save(tmp_path / "reasons.json")
    again = wf.load(tmp_path / "reasons.json")
    assert again.sentences == told.sentences and repr(again) == repr(told)
    assert again.to_frame().index.tolist() == list("aabbccdd")
    assert "% of rows" in told.plot().get_xlabel()
    widths = [bar.get_width() for bar in wf.reasons(why[3], top=2).plot().patches]
    np.testing.assert_allclose(widths, why.values[3, :2])


def test_the_held_order_is_described_by_what_the_model_does():
    table = orders()[:3200]
    X, y = table.iloc[:, :5], table.iloc[:, -1]
    model = HistGradientBoostingClassifier(
        max_iter=80, max_leaf_nodes=4, min_samples_leaf=50, random_state=0
    )
    p = wf.Predictor(model.fit(X, y), X)
    order = {"amount": 9600, "items": 10, "acct_days": 6, "past_orders": 0, "night": 1}
    told = wf.reasons(wf.shapley(p, order), top=5, direction="raises")
    assert set(told.features[0]) == {"amount", "acct_days", "night", "items"}
    assert all("raises the model's score" in sentence for sentence in told.sentences[0])
    checks = wf.audit(p, X).checks
    pairs = {frozenset(pair[:2]) for pair in checks["correlation"].figures["pairs"]}
    assert pairs == {frozenset({"amount", "items"}), frozenset({"acct_days", "past_orders"})}
    assert (checks["off_manifold"].status, checks["manipulation"].status) == ("warn", "pass")


def test_a_number_reads_as_it_would_alone_though_sentences_are_shared():
    generator = np.random.default_rng(0)
    spread = generator.normal(size=3000) * 10.0 ** generator.integers(-6, 7, 3000)
    X = pd.DataFrame({"x": [*spread, 0, 0.12345, 1.0005, 2.5, 1234.5, 1235.5, 999.96, 1e20]})
    why = wf.shapley(wf.Predictor(lambda t: np.sign(t["x"]) + 0.5, X), X)
    templates = dict.fromkeys(("above", "below", "plain", "typical"), "{value}")
    told = wf.reasons(why, wording={"templates": templates})
    shown = [row[0].partition(". This")[0] for row in told.sentences]
    alone = map(why._rows.schema.columns[0].show, X["x"])
    assert shown == list(alone)


def test_an_exposure_below_the_typical_one_is_never_said_to_raise_the_prediction():
    book = pd.DataFrame({"age": 40.0, "years": np.linspace(0.01, 1, 100)})
    p = wf.Predictor(lambda t: t["age"] / 100, book, exposure="years", units="prediction")
    told = wf.reasons(wf.shapley(p.replace(units="raw"), book))
    for (sentence,), effect in zip(told.sentences, told.values[:, 0], strict=True):
        assert ("above" if effect > 0 else "below") in sentence
