"""Every method reads an additive model exactly: against brute force through its own predict."""

import functools
import itertools
import math

import numpy as np
import pandas as pd
import pytest
from oracles import brute_force_shapley, coalition_values
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyfit as wf
from whyfit._additive.model import AdditiveRegressor
from whyfit._predictor.predictor import bind
from whyfit._predictor.routing import choose_route

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")

OPTIONS = {"special": {"months": [-7, 12]}, "pairs": [("months", "job"), ("income", "months")]}


@functools.cache
def table(rows=600):
    """Gaps, a code outside and a code among the amounts, rare levels, and dates with cycles."""
    rng = np.random.default_rng(0)
    months = np.where(rng.random(rows) < 0.1, -7.0, rng.integers(0, 25, rows))
    months[rng.random(rows) < 0.1], months[rng.random(rows) < 0.08] = 12, np.nan
    job = rng.choice(["clerk", "cook", "nurse", None], rows, p=[0.4, 0.3, 0.2, 0.1])
    job[-12:] = [f"odd {at}" for at in range(12)]
    day = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D")
    X = pd.DataFrame({"months": months, "job": job, "income": rng.lognormal(3, 0.5, rows)})
    X["day"], X["years"] = day, rng.uniform(0.5, 2, rows)
    score = np.select([months == -7, months == 12], [1.0, -2.0], np.nan_to_num(-months / 20))
    score = score * (1 + (job == "cook")) - np.log(X["income"] / 20) + (day.day_of_week > 4)
    return X, (score + (day - day.min()).days.to_numpy() / 600).to_numpy()


@functools.cache
def fitted(name="gaussian"):
    """A model, its table, and the score that its terms add up to."""
    (X, score), rng = table(), np.random.default_rng(1)
    noisy = score + rng.normal(0, 0.4, len(X))
    if name == "poisson":
        counts = rng.poisson(X["years"] * np.exp(score))
        model = wf.fit_additive(X, counts, exposure="years", **OPTIONS)
        return model, X, lambda rows: np.log(model.predict(rows))
    X = X.drop(columns="years")
    if name == "binomial":
        model = wf.fit_additive(X, np.where(noisy > 0.3, "bad", "ok"), **OPTIONS)
        return model, X, lambda rows: -model.decision_function(rows)
    if name == "multinomial":
        classes = np.array(["ok", "so", "bad"])[np.digitize(noisy, [-0.5, 0.7])]
        model = wf.fit_additive(X, classes, **OPTIONS)
        return model, X, lambda rows: model.decision_function(rows)[:, 0]
    model = AdditiveRegressor(**OPTIONS)
    if name == "text dates":
        X = X.assign(day=X["day"].dt.strftime("%Y-%m-%d"))
    elif name == "search":
        model = GridSearchCV(model, {"random_state": [0]}, cv=2)
    elif name == "pipeline":
        steps = [("scaled", StandardScaler(), ["income"])]
        first = ColumnTransformer(steps, remainder="passthrough", verbose_feature_names_out=False)
        model = make_pipeline(first.set_output(transform="pandas"), model)
    return model.fit(X, noisy), X, model.predict


NAMES = ["gaussian", "binomial", "multinomial", "poisson", "text dates", "search", "pipeline"]


def predictor(name="gaussian", rows=None):
    model, X, _ = fitted(name)
    options = {"label": "bad", "units": "raw"} if name.endswith("nomial") else {}
    return wf.Predictor(model, X[:rows], **options)


def awkward_rows(X):
    """A gap, each code, a pooled and an unseen level, and amounts beyond the data."""
    return X[:6].assign(
        months=[np.nan, -7, 12, 11, 13, 500],
        job=["cook", None, "odd 3", "pilot", "clerk", "cook"],
        income=[1e9, -5, np.nan, 20, 30, 40],
    )


@pytest.mark.parametrize("name", NAMES)
def test_shapley_values(name):
    _, X, score = fitted(name)
    rows, background = awkward_rows(X), X[-20:]
    why = wf.shapley(predictor(name), rows, background=background)
    assert why.provenance.algorithm == "tree" and why.provenance.exact
    np.testing.assert_allclose(why.values, brute_force_shapley(score, rows, background), atol=1e-10)


def test_the_trees_agree_on_and_beside_every_cut_and_code():
    model, X, score = fitted()
    rows = X.sample(2000, replace=True, random_state=0)
    rng, fit = np.random.default_rng(0), model._fitted()
    for name in ("months", "income"):
        cuts = next(axis.cuts for axis in fit.axes if fit.schema.names[axis.position] == name)
        cuts = np.append(cuts, [-7, 12])
        cells = np.concatenate([cuts, *(np.nextafter(cuts, end) for end in (-np.inf, np.inf))])
        rows[name] = rng.choice(np.append(cells, [np.nan, 1e150, -1e150] * 5), len(rows))
    bound, read = bind(predictor()).read(rows)
    structure = choose_route(bound).require()
    np.testing.assert_allclose(structure.predict(read.values), score(rows), atol=1e-12)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fractional_code_among_the_amounts(dtype):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": np.append(rng.uniform(0, 9, 300), [4.1] * 50).astype(dtype)})
    y = np.append(X["x"][:300], [20] * 50) + rng.normal(0, 0.1, 350)
    p = wf.Predictor(wf.fit_additive(X, y, special={"x": [4.1]}), X)
    rows = pd.DataFrame({"x": [4.1, np.float32(4.1), 4.09999, 4.10001]}, dtype=dtype)
    why = wf.shapley(p, rows, method="tree")
    assert (why.prediction > 15).tolist() == [True, True, False, False]
    np.testing.assert_allclose(why.values[:, 0], why.prediction - p.model.predict(X).mean())
    assert wf.counterfactuals(p, X[:1], goal=(15, None)).reason == "impossible"


def test_trees_are_balanced_and_equal_steps_are_merged():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (2000, 1))
    model = wf.fit_additive(
        X, X[:, 0] + 3 * np.sin(X[:, 0]) + rng.normal(size=2000), monotone={0: 1}
    )
    trees = choose_route(bind(wf.Predictor(model, X))).require().trees
    leaves = trees.value[trees.feature < 0][:-1]  # the last is for a gap
    assert (np.diff(leaves) > 0).all()

    def depth(node):
        return 0 if trees.feature[node] < 0 else 1 + max(depth(node + 1), depth(trees.right[node]))

    assert depth(0) == math.ceil(math.log2(len(leaves) + 1))


def test_a_model_with_no_terms_explains_nothing():
    X = np.random.default_rng(0).normal(size=(50, 2))
    X = np.vstack([X, X])  # each row has both targets
    p = wf.Predictor(wf.fit_additive(X, np.repeat([2.5, 3.5], 50)), X)
    assert p.model.selected_columns_ == []
    why = wf.shapley(p, X[:2])
    assert why.provenance.algorithm == "tree" and not why.values.any()
    assert not wf.model_importance(p).values.any()
    assert not wf.partial_dependence(p, 0).std_error.any()
    assert wf.counterfactuals(p, X[0], goal=(4, np.inf)).reason == "impossible"


@pytest.mark.parametrize("name", ["gaussian", "poisson"])
def test_interactions_and_the_decomposition(name):
    _, X, score = fitted(name)
    rows, background = awkward_rows(X), X[-20:]
    game = coalition_values(score, rows, background)
    pairs = wf.interactions(predictor(name), rows, background=background).values
    parts = wf.decompose(predictor(name), rows, background=background)
    for i, j in itertools.combinations(range(X.shape[1]), 2):
        # With no term of three columns, every coalition gives the same second difference.
        both = game[:, 1 << i | 1 << j] - game[:, 1 << i] - game[:, 1 << j] + game[:, 0]
        np.testing.assert_allclose(2 * pairs[:, i, j], both, atol=1e-10)
    assert np.abs(pairs[:, 0, 1]).max() > 0.05
    alone = game[:, 1 << np.arange(X.shape[1])] - game[:, :1]
    np.testing.assert_allclose(parts.main_effects, alone, atol=1e-10)
    np.testing.assert_allclose(parts.remainder, 0, atol=1e-10)


def test_tree_path_is_refused():
    with pytest.raises(ValueError, match=r"no branches to count\. Leave removal out"):
        wf.shapley(predictor(), fitted()[1][:1], removal="tree_path")


@pytest.mark.parametrize("column", ["months", "job", "day"])
def test_partial_dependence_and_accumulated_effects(column):
    _, X, score = fitted()
    p, called = predictor(rows=100), wf.Predictor(score, X[:100])
    found = wf.partial_dependence(p, column, grid=[-7, 5, 12, None] if column == "months" else 5)
    assert "tree" in found.provenance.algorithm
    points = pd.Series(found.grid).astype(X[column].dtype)
    expected = [score(X[:100].assign(**{column: point})).mean() for point in points]
    np.testing.assert_allclose(found.values, expected, atol=1e-10)
    np.testing.assert_allclose(wf.ale(p, column).values, wf.ale(called, column).values, atol=1e-10)
    if column == "months":
        assert found.to_frame()["is_code"].tolist() == [True, False, True, False]


def test_permutation_importance_and_lime():
    _, X, score = fitted()
    p, called, y = predictor(), wf.Predictor(lambda rows: score(rows), X), table()[1]
    ours, theirs = (wf.permutation_importance(one, X[:200], y[:200]) for one in (p, called))
    assert ours.provenance.evaluations < theirs.provenance.evaluations / 2
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-10)
    exact, sampled = wf.lime(p, X[:2], method="exact"), wf.lime(called, X[:2], n_samples=20_000)
    assert (np.abs(exact.values - sampled.values) < 4 * sampled.std_error).all()


def cheapest_by_brute_force(model, X, row, meets):
    """Over every whole number of months, every common job and both sides of every cut of income."""
    fit, amounts = model._fitted(), X["months"].where(~X["months"].isin([-7, 12]))
    cuts = next(axis.cuts for axis in fit.axes if axis.position == 2 and axis.factor is None)
    months, job, income = row.iloc[0, :3]
    options = (
        [months, *(m for m in range(25) if m != 12)],
        [job, "clerk", "cook", "nurse"],
        [income, *cuts, *(cuts + 1e-9)],
    )
    at = np.indices(list(map(len, options))).reshape(3, -1)
    rows = row.iloc[np.zeros(at.shape[1], int)].assign(
        **{name: np.array(own)[i] for name, own, i in zip(X, options, at, strict=False)}
    )
    is_amount = months in amounts.to_numpy()
    moved = np.abs(rows["months"] - (months if is_amount else amounts.median())) + (not is_amount)
    cost = np.where(at[0] > 0, moved, 0) + 3 * (at[1] > 0) + np.abs(rows["income"] - income) / 2
    return cost[meets(rows)].min()


@pytest.mark.parametrize("name", ["gaussian", "binomial", "multinomial", "search"])
@pytest.mark.parametrize("months", [11.0, 3.0])
def test_counterfactuals_are_proved_cheapest_and_never_land_on_a_code(name, months):
    model, X, score = fitted(name)
    row = X[:1].assign(months=months, job="cook", income=9.0, day=pd.Timestamp("2023-03-04"))
    limits = wf.Constraints(fixed=["day"], costs={"months": 1, "job": 3, "income": 0.5})
    if name.endswith("nomial"):
        assert model.predict(row) == "bad"
        goal, meets = None, lambda rows: model.predict(rows) != "bad"
    else:
        top = score(row)[0] - 1.2
        goal, meets = (-np.inf, top), lambda rows: score(rows) <= top
    found = wf.counterfactuals(predictor(name), row, goal=goal, constraints=limits, n=1)
    assert found.optimal.all() and found.provenance.algorithm == "branch and bound"
    assert meets(found.rows).all() and found.rows["months"].iloc[0] not in (-7, 12)
    expected = cheapest_by_brute_force(getattr(model, "best_estimator_", model), X, row, meets)
    assert found.scores[0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_every_column_may_move_and_the_answer_is_still_proved(name):
    _, X, score = fitted(name)
    for _, row in awkward_rows(X).assign(income=15.0)[:4].groupby(level=0):
        goal = (-np.inf, score(row)[0] - 0.8)
        found = wf.counterfactuals(predictor(name), row, goal=goal, n=1)
        assert found.optimal.tolist() == [True] and score(found.rows)[0] <= goal[1]
        assert "12" not in [after for column, _, after in found.changes[0] if column == "months"]


@pytest.mark.parametrize("name", ["gaussian", "pipeline"])
def test_a_reason_does_not_compare_a_code_with_amounts(name):
    rows = fitted(name)[1][:3].assign(months=[-7.0, 12.0, 23.0])
    said = wf.reasons(wf.shapley(predictor(name), rows)).to_frame().query("feature == 'months'")
    assert ["typical" in text for text in said["sentence"]] == [False, False, True]


def test_its_own_importance_is_the_spread_of_a_columns_curve_and_half_its_pairs():
    X = pd.DataFrame(itertools.product(range(6), range(5), range(4)), columns=list("abc"))
    y = np.sin(X["a"]) + X["a"] * X["b"] / 4 + np.random.default_rng(0).normal(0, 0.1, len(X))
    model = wf.fit_additive(X, y)
    # On a full grid that is the spread of the column's Shapley values.
    expected = brute_force_shapley(model.predict, X, X).std(axis=0)
    assert ("a", "b") in model.pairs_
    np.testing.assert_allclose(
        wf.model_importance(wf.Predictor(model, X)).values, expected, atol=1e-9
    )


def test_methods_that_refit_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 6, (150, 3)), columns=["wave", "slope", "noise"])
    X.loc[:20, "wave"] = -7
    y = 2 * np.sin(X["wave"]) + X["slope"] / 2 + rng.normal(0, 0.3, len(X))
    options = {"monotone": {"slope": 1}, "special": {"wave": [-7]}, "pairs": [("wave", "noise")]}
    p = wf.Predictor(wf.fit_additive(X, y, **options), X)
    wave, slope, noise = wf.loco(p, X, y, cv=2).values
    assert wave > slope > 0.4 and noise < 0.05
    chances = wf.pimp(p, X, y, n_refits=19).to_frame().set_index("feature")["p_value"]
    assert chances["wave"] == chances["slope"] == 0.05 < chances["noise"]
    found = wf.influence(p, X, y, on=X[30:31], positions=[30])
    without = wf.fit_additive(X.drop(30), y.drop(30), **options).predict(X[30:31])
    assert abs(found.scores[0]) == pytest.approx(abs(without - p.model.predict(X[30:31]))[0])
