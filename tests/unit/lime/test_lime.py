"""LIME against a weighted regression on every possible neighbour, and against closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import orders
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, SplineTransformer
from sklearn.tree import DecisionTreeRegressor

import whyfit as wf

pytestmark = pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")


def neighbours_of(column, own):
    """A column's possible cells, the chance of each, and whether it is in the bin of `own`."""
    table = column.astype(object).value_counts(dropna=False, normalize=True).reset_index()
    table.columns = ["cell", "chance"]
    table["match"] = table["cell"].isna() if pd.isna(own) else table["cell"] == own
    present = column.dropna()
    if column.dtype == float and present.nunique() > 1:
        cuts = np.unique(np.percentile(present, [25, 50, 75], method="inverted_cdf"))
        for number, part in present.groupby(np.searchsorted(cuts, present)):
            if part.nunique() > 1:
                ends = np.array([cuts[number - 1] if number else part.min(), part.max()])
                mean, spread, values = part.mean(), part.std(ddof=0), np.unique(part)
                bell = stats.truncnorm(*(ends - mean) / spread, mean, spread)
                nearest = np.diff([0, *bell.cdf((values[1:] + values[:-1]) / 2), 1])
                rows = [table["cell"].tolist().index(value) for value in values]
                table.loc[rows, "chance"] = nearest * len(part) / len(column)
                table.loc[rows, "match"] = not pd.isna(own) and np.searchsorted(cuts, own) == number
    if not table["match"].any():
        table["chance"] *= 0.999
        table.loc[len(table)] = own, 0.001, True
    return table["cell"].astype(column.dtype), table["chance"].to_numpy(), table["match"]


def endless_lime(predict, data, row, width):
    """The values, intercept and fidelity of the fit to all neighbours at once."""
    parts = [neighbours_of(data[name], row[name]) for name in data]
    picks = np.indices([len(part[0]) for part in parts]).reshape(len(parts), -1)
    pairs = list(zip(parts, picks, strict=True))
    rows = {name: part[0].array[pick] for name, (part, pick) in zip(data, pairs, strict=True)}
    matches = np.column_stack([part[2].to_numpy(float)[pick] for part, pick in pairs])
    weights = np.prod([part[1][pick] for part, pick in pairs], axis=0)
    weights *= np.exp(-(1 - matches).sum(axis=1) / (2 * width**2))
    answers, root = np.asarray(predict(pd.DataFrame(rows)), float), np.sqrt(weights)
    design = np.column_stack([matches * (np.ptp(matches, axis=0) > 0), np.ones(len(matches))])
    fit = np.linalg.lstsq(design * root[:, None], answers * root, rcond=None)[0]
    variance = np.cov(answers, aweights=weights, ddof=0)
    left = np.average((answers - design @ fit) ** 2, weights=weights)
    return fit[:-1], fit[-1], 1 - left / variance if variance else 1.0


def mixed_table(size, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(size, 3)).round(3), columns=["a", "b", "c"])
    table["town"] = pd.Categorical(rng.choice(list("pqrs"), size), list("pqrs"))
    table.loc[::7, "b"] = np.nan
    return table


def tangled(t):
    return t["a"] * t["b"].fillna(2) * (t["town"] == "q") + np.sin(3 * t["c"]) * t["a"] + t["c"]


def after_steps(step, final):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), step)
    columns = [(numbers, [name]) for name in "abc"]
    return make_pipeline(make_column_transformer(*columns, (OneHotEncoder(), ["town"])), final)


def booster(library, name, **options):
    return getattr(pytest.importorskip(library), name)(n_estimators=10, n_jobs=1, **options)


TRAIN = mixed_table(600, 0)
DATA = TRAIN[:15][lambda t: t["town"] != "s"].reset_index(drop=True)
# The last row has a gap and a level that the data lack.
ROWS = pd.concat([DATA[:3], DATA[3:4].assign(a=np.nan, town="s")])
ROWS = ROWS.astype(DATA.dtypes)
MODELS = {
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=10, min_samples_leaf=3),
    "waves": lambda: after_steps(
        FunctionTransformer(np.cos), RandomForestRegressor(3, random_state=0)
    ),
    "splines": lambda: after_steps(SplineTransformer(), Ridge()),
    "xgboost": lambda: booster("xgboost", "XGBRegressor", enable_categorical=True),
    "lightgbm": lambda: booster("lightgbm", "LGBMRegressor", verbose=-1, min_data_per_group=5),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_exact_route_is_the_fit_to_every_neighbour(name):
    model = MODELS[name]().fit(TRAIN, tangled(TRAIN))
    p, precision = wf.Predictor(model, DATA), 1e-5 if name == "xgboost" else 1e-9
    fit = wf.lime(p, ROWS, kernel_width=0.9, method="exact")
    assert fit.provenance.exact and not fit.std_error.any()
    for at, (_, row) in enumerate(ROWS.iterrows()):
        values, intercept, fidelity = endless_lime(model.predict, DATA, row, 0.9)
        assert fit.values[at] == pytest.approx(values, abs=precision)
        assert fit.intercept[at] == pytest.approx(intercept, abs=precision)
        assert fit.fidelity[at] == pytest.approx(fidelity, abs=1e-9 if name == "splines" else 0.05)
    narrow = endless_lime(model.predict, DATA, ROWS.iloc[-1], 0.3)[0]
    assert fit._by_width[-1, 0, 0] == pytest.approx(narrow, abs=precision)


@settings(max_examples=12)
@given(st.integers(0, 10_000), st.floats(0.25, 5))
def test_any_deep_tree_is_explained_exactly(seed, width):
    rng = np.random.default_rng(seed)
    train = pd.DataFrame(rng.normal(size=(300, 3)).round(2), columns=list("abc"))
    train = train.mask(rng.random(train.shape) < 0.1)
    tree = DecisionTreeRegressor(random_state=0).fit(train, rng.normal(size=300))
    data = train[:20].assign(c=train["c"][:20] if seed % 3 else 0.5)
    fit = wf.lime(wf.Predictor(tree, data), data[:1], kernel_width=width, n_samples=50)
    values, intercept, _ = endless_lime(tree.predict, data, data.iloc[0], width)
    assert [*fit.values[0], *fit.intercept] == pytest.approx([*values, intercept], abs=1e-8)


@pytest.mark.parametrize("width", [0.35, 1.5])
def test_sampled_values_are_centred_on_the_endless_fit_and_their_errors_cover_it(width):
    def model(t):
        return tangled(t.fillna({"a": 1.0})) + (t["town"] == "s")

    p = wf.Predictor(model, DATA)
    truth = [endless_lime(model, DATA, row, width) for _, row in ROWS.iterrows()]
    values, intercepts, fidelities = map(np.array, zip(*truth, strict=True))
    fits = [wf.lime(p, ROWS, kernel_width=width, random_state=seed) for seed in range(25)]
    scores = np.array([(fit.values - values) / fit.std_error for fit in fits])
    assert 0.90 <= (abs(scores) < 1.96).mean() <= 0.99
    assert abs(scores.mean(axis=0)).max() < 3.5 / np.sqrt(len(fits))
    assert np.mean([fit.intercept for fit in fits], axis=0) == pytest.approx(intercepts, abs=0.05)
    assert np.mean([fit.fidelity for fit in fits], axis=0) == pytest.approx(fidelities, abs=0.02)
    wider = np.array([endless_lime(model, DATA, row, width * 2)[0] for _, row in ROWS.iterrows()])
    scores = np.array([(fit._by_width[:, 0, 3] - wider) / fit._by_width[:, 1, 3] for fit in fits])
    assert 0.88 <= (abs(scores) < 1.96).mean() <= 0.99


def test_continuous_slopes_of_a_linear_model_are_its_weights_per_standard_deviation():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.normal(0, 50, 300), "n": rng.integers(0, 9, 300), "t": ["u", "v"] * 150}
    )
    p = wf.Predictor(lambda t: 2 * t["x"] - 3 * t["n"] + 7 * (t["t"] == "v"), data)
    for width in (0.05, None):
        fit = wf.lime(p, data[1:2], discretize=False, kernel_width=width)
        assert fit.values[0] == pytest.approx(
            [2 * data["x"].std(ddof=0), -3 * data["n"].std(ddof=0), 7]
        )
        assert fit.local_prediction == pytest.approx(fit.prediction)
        assert fit.fidelity == pytest.approx(1)


def test_continuous_slopes_are_the_gradient_smoothed_by_the_kernel():
    data = np.random.default_rng(0).normal(size=(4000, 3))
    data[:2] = [[-9], [9]]
    p = wf.Predictor(lambda x: np.sin(x[:, 0]) + x[:, 0] * x[:, 1] * x[:, 2], data)
    row, spread = np.array([0.4, -0.5, 0.8]), data.std(axis=0)
    fits = [wf.lime(p, row, discretize=False, random_state=seed) for seed in range(60)]
    scores = []
    for at, width in enumerate(fits[0]._widths):
        variance = spread[0] ** 2 * width**2 / (1 + width**2)
        slopes = row.prod() / row + [np.cos(row[0]) * np.exp(-variance / 2), 0, 0]
        scores.append(
            [(f._by_width[0, 0, at] - slopes * spread) / f._by_width[0, 1, at] for f in fits]
        )
    covered = (np.abs(scores) < 1.96).mean(axis=(1, 2))
    assert covered.min() >= 0.90 and covered.max() <= 0.99


@pytest.mark.parametrize("method", ["exact", "sampled"])
def test_the_lasso_keeps_the_features_that_explain_most_and_does_not_shrink_them(method):
    data = np.random.default_rng(0).normal(size=(2000, 8))
    weights = np.array([0.1, 5, 0, -3, 0.2, 0, 2, 0.3])
    p = wf.Predictor(Ridge(1e-9).fit(data, data @ weights), data)
    whole, cut = (wf.lime(p, np.full(8, 2.0), max_features=k, method=method) for k in (None, 3))
    assert np.flatnonzero(cut.values).tolist() == [1, 3, 6]
    assert cut.values[0, [1, 3, 6]] == pytest.approx(whole.values[0, [1, 3, 6]], rel=0.02)
    assert cut.fidelity < whole.fidelity


def test_the_worked_example():
    train = orders()[:3200]
    X, order = train.drop(columns="fraud"), [9600, 10, 6, 0, 1]
    model = HistGradientBoostingClassifier(
        max_iter=80, max_leaf_nodes=4, min_samples_leaf=50, random_state=0
    )
    p = wf.Predictor(model.fit(X, train["fraud"]), X, units="probability")
    fit = wf.lime(p, order, n_samples=20_000)
    wanted = "amount > 2640", "items > 3", "acct_days <= 85", "past_orders <= 2", "night = 1"
    assert fit.conditions == (wanted,)
    if round(fit.prediction[0], 3) == 0.709:  # only scikit-learn 1.8 fits the published model
        assert fit.values[0] == pytest.approx([0.125, 0.011, 0.073, -0.016, 0.088], abs=0.01)
    assert np.argsort(-fit.values[0]).tolist() == [0, 4, 2, 1, 3]
    for seed in range(10):
        slopes = abs(wf.lime(p, order, discretize=False, random_state=seed).values[0])
        assert slopes.argmax() == 2 and slopes[0] < 0.1 * slopes[2]
    with pytest.warns(wf.ReliabilityWarning, match="effective sample is tiny"):
        wf.lime(p, order, discretize=False, kernel_width=0.5, n_samples=200)


@pytest.mark.filterwarnings("ignore::whyfit.ReliabilityWarning")
def test_errors_cover_the_slopes_of_an_exponential_that_varies_only_far_from_the_row():
    """By Stein's lemma the slopes of exp(a.z) are a exp(reach^2 |a|^2 / 2)."""
    data = np.random.default_rng(0).standard_t(3, size=(5000, 6))
    data[:2] = [[-60], [60]]  # so that no step meets the end of a column's range
    rates, width = np.array([3, -2, 2, 1, 0.5, 0]), 0.75 * np.sqrt(6)
    p = wf.Predictor(lambda x: 1e-11 * np.exp(x / data.std(axis=0) @ rates), data)
    truth = 1e-11 * rates * np.exp(width**2 / (1 + width**2) * (rates @ rates) / 2)
    fits = [
        wf.lime(p, np.zeros(6), discretize=False, n_samples=1000, random_state=seed)
        for seed in range(40)
    ]
    assert 0.9 <= np.mean([abs(f.values - truth) <= 1.96 * f.std_error for f in fits]) <= 0.99
    assert np.mean([f.values[0] for f in fits], axis=0) == pytest.approx(truth, abs=0.05 * truth[0])


@pytest.mark.parametrize("name", ["histogram", "splines"])
def test_weights_give_the_endless_fit_of_repeated_rows_at_any_scale(name):
    model, copies = MODELS[name]().fit(TRAIN, tangled(TRAIN)), np.arange(len(DATA)) ** 2 % 5
    repeated = DATA.loc[DATA.index.repeat(copies)].reset_index(drop=True)
    fit = wf.lime(wf.Predictor(model, DATA, sample_weight=copies / 7), ROWS, method="exact")
    for at, (_, row) in enumerate(ROWS.iterrows()):
        values, intercept, _ = endless_lime(model.predict, repeated, row, fit.kernel_width)
        assert [*fit.values[at], fit.intercept[at]] == pytest.approx([*values, intercept], abs=1e-9)


@pytest.mark.parametrize("discretize", [True, False])
def test_weights_draw_the_neighbours_that_repeated_rows_do(discretize):
    copies = np.arange(40) % 4
    weighted, repeated = (
        wf.lime(p, TRAIN[1:3], discretize=discretize, n_samples=500)
        for p in (
            wf.Predictor(tangled, TRAIN[:40], sample_weight=0.3 * copies),
            wf.Predictor(tangled, TRAIN.loc[np.repeat(np.arange(40), copies)]),
        )
    )
    assert weighted.conditions == repeated.conditions
    assert weighted.values == pytest.approx(repeated.values)


def test_a_booster_with_an_exposure_is_exact_and_speaks_in_factors():
    rates = np.exp(TRAIN["a"] * (TRAIN["town"] == "q") / 2)
    model = HistGradientBoostingRegressor(loss="poisson", max_iter=8).fit(TRAIN, rates)
    data = DATA[:9].assign(years=np.linspace(0.1, 1, 9))
    fit = wf.lime(wf.Predictor(model, data, exposure="years"), data[:1], method="exact")

    def logs(t):
        return np.log(model.predict(t[list(TRAIN)]) * t["years"])

    values, intercept, fidelity = endless_lime(logs, data, data.iloc[0], fit.kernel_width)
    assert [*fit.values[0], *fit.intercept] == pytest.approx([*values, intercept], abs=1e-9)
    assert fit.fidelity[0] == pytest.approx(fidelity, abs=0.05)
    assert f"×{np.exp(values[-1]):.3g}" in repr(fit)
    assert f"prediction = {np.exp(logs(data[:1]))[0]:.3g}" in repr(fit)
    assert fit.plot().xaxis.get_major_formatter()(np.log(2)) == "×2"
    assert fit.plot(kind="widths").yaxis.get_major_formatter()(np.log(2)) == "×2"
