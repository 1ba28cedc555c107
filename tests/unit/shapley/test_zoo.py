"""Every model in the zoo gets its exact Shapley values, from its trees or as a black box."""

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
import zoo
from oracles import coalition_values, shapley_of_game
from sklearn.ensemble import RandomForestRegressor

import whyfit as wf
from whyfit._predictor.predictor import bind

ON_TREES = [name for name in zoo.NAMES if name not in zoo.NOT_TREES]
GROWN = [name for name in ON_TREES if not name.startswith("add")]  # and so have training counts


def predictors(case):
    """A predictor for each label, with that label's part of the library's additive output."""
    p = wf.Predictor(case.model, case.X)
    if getattr(case.model, "loss", None) == "exponential":  # whose margin is half the log-odds
        p = p.replace(units="raw")
    for at, label in enumerate(p.labels or [None]):

        def raw(rows, at=at):
            answer = np.asarray(case.raw(rows), float)
            return (
                answer[:, at]
                if answer.ndim == 2
                else answer * (-1 if at < len(p.labels) - 1 else 1)
            )

        yield p.replace(label=label), raw


def assert_close(ours, theirs, case):
    single = isinstance(case.model, xgboost.XGBModel | xgboost.Booster)
    # A linear start is computed in float32, and on some CPUs rounds by the row's place in a batch.
    single |= hasattr(getattr(case.model, "init_", None), "coef_")
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 if single else 1e-10)


def assert_interventional(case, algorithm):
    for p, raw in predictors(case):
        why = wf.shapley(p, case.rows, background=case.background)
        game = coalition_values(raw, case.rows, case.background)
        assert why.provenance.algorithm == algorithm
        assert_close(why.values, shapley_of_game(game), case)
        assert_close(why.baseline, game[:, 0], case)
        assert_close(why.prediction, game[:, -1], case)
    return why


def tree_path_game(structure, values):
    """Every coalition's value [rows, 2**columns]: a row follows a known column's splits, and is
    shared by cover at the others. No share goes anywhere from a node that no training row reached.
    """
    trees, inputs = structure.trees, structure.inputs.of(values)
    masks = np.arange(2 ** values.shape[1])

    def goes_left(node, cell):
        if np.isnan(cell):
            return trees.missing_left[node]
        if trees.bitset[node] < 0:
            return cell <= trees.threshold[node]
        return trees.words[trees.bitset[node] + int(cell) // 32] >> int(cell) % 32 & 1

    def below(node):
        tested = trees.feature[node]
        if tested < 0:
            return trees.value[node]
        left, right = node + 1, trees.right[node]
        low, high, cover = below(left), below(right), trees.cover
        side = np.array([bool(goes_left(node, cell)) for cell in inputs[:, tested]])[:, None]
        mean = (cover[left] * low + cover[right] * high) / (cover[left] + cover[right] or 1)
        return np.where(
            masks >> structure.inputs.owner[tested] & 1, np.where(side, low, high), mean
        )

    return trees.base[0] + sum(below(root) for root in trees.starts[:-1])


def test_the_zoo_has_63_models_and_all_but_two_are_trees():
    fitted = {name for prefix in zoo.FAMILIES for name in zoo.family(prefix)}
    assert fitted | set(zoo.NEED_NEWEST) == set(zoo.NAMES)
    assert (len(zoo.NAMES), len(ON_TREES)) == (63, 61)


@pytest.mark.parametrize("name", ON_TREES)
def test_interventional_values_equal_brute_force_through_the_library(name):
    assert assert_interventional(zoo.case(name), "tree").provenance.notes == ()


@pytest.mark.parametrize("name", GROWN)
def test_tree_path_values_equal_their_definition(name):
    case = zoo.case(name)
    for p, raw in predictors(case):
        why = wf.shapley(p, case.rows, removal="tree_path")
        model = bind(p)
        game = tree_path_game(model.read_structure("tree"), model.data[: zoo.N_EXPLAIN])
        np.testing.assert_allclose(why.values, shapley_of_game(game), rtol=0, atol=1e-10)
        np.testing.assert_allclose(why.baseline, game[:, 0], rtol=0, atol=1e-10)
        assert_close(game[:, -1], raw(case.rows), case)


def own_contributions(model, rows):
    """[rows, labels, columns + 1], the last being the baseline."""
    if isinstance(model, xgboost.XGBModel):
        types = model.feature_types
        matrix = xgboost.DMatrix(
            rows, missing=model.missing, feature_types=types, enable_categorical=True
        )
        booster = model.get_booster()
        if hasattr(model, "best_iteration"):
            booster = booster[: model.best_iteration + 1]
        found = booster.predict(matrix, pred_contribs=True)
    elif isinstance(model, lightgbm.LGBMModel):
        trees_averaged = zoo.TREES if model.boosting_type == "rf" else 1
        found = model.predict(rows, pred_contrib=True) / trees_averaged
    else:
        pool = catboost.Pool(rows, cat_features=model.get_cat_feature_indices())
        found = model.get_feature_importance(pool, type="ShapValues", thread_count=1)
    return np.reshape(found, (len(rows), -1, zoo.D + 1))


# CatBoost refuses a scale, and its values for a depthwise model do not add up.
WITHOUT_OWN_VALUES = ("cat-scale-bias", "cat-depthwise")


@pytest.mark.parametrize(
    "name", [n for n in GROWN if not n.startswith("sk") and n not in WITHOUT_OWN_VALUES]
)
def test_tree_path_values_equal_the_library_s_own(name):
    case = zoo.case(name)
    if name == "xgb-vector-leaf" and tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 3):
        pytest.skip("this XGBoost has no contributions for vector leaves")
    theirs = own_contributions(case.model, case.rows)
    p = wf.Predictor(case.model, case.X)
    for at, label in enumerate(p.labels if theirs.shape[1] > 1 else [None]):
        why = wf.shapley(p.replace(label=label), case.rows, removal="tree_path")
        assert_close(np.c_[why.values, why.baseline], theirs[:, at], case)


def test_a_forest_s_tree_path_baseline_is_the_mean_of_what_it_drew():
    _, X, y, *_ = zoo.tables()
    forest = RandomForestRegressor(3, random_state=0).fit(X, y)
    why = wf.shapley(wf.Predictor(forest, X), X[:1], removal="tree_path")
    assert why.baseline[0] == pytest.approx(
        y[np.array(forest.estimators_samples_)].mean(), abs=1e-12
    )


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("sk-gb-linear-init", "start from a LinearRegression"),
        ("lgb-linear-tree", "leaves hold linear models"),
    ],
)
def test_what_is_not_a_sum_of_trees_is_a_black_box_or_refused(name, reason):
    case = zoo.case(name)
    (note,) = assert_interventional(case, "exact").provenance.notes
    assert "black box" in note and reason in note
    for demand in ({"method": "tree"}, {"removal": "tree_path"}):
        with pytest.raises(ValueError, match=reason):
            wf.shapley(wf.Predictor(case.model, case.X), case.rows, **demand)


def native(name, folder):
    """The zoo's model as a native booster that was loaded from a file."""
    model, X, _ = zoo.case(name)
    path = str(folder / "model.json")
    if name.startswith("xgb"):
        model.get_booster().save_model(path)
        booster = xgboost.Booster(model_file=path)
        return zoo.Case(
            booster,
            X,
            lambda rows: booster.predict(
                xgboost.DMatrix(rows, enable_categorical=True), output_margin=True
            ),
        )
    if name.startswith("lgb"):
        model.booster_.save_model(path)
        booster = lightgbm.Booster(model_file=path)
        return zoo.Case(booster, X, lambda rows: booster.predict(rows, raw_score=True))
    model.save_model(path)
    booster = catboost.CatBoost().load_model(path)
    return zoo.Case(booster, X, booster.predict)


@pytest.mark.parametrize(
    "name",
    [
        *(
            "xgb-binary-nan",
            "xgb-3class",
            "xgb-poisson",
            "xgb-dart",
            "xgb-early-stop",
            "xgb-cat-recoded",
        ),
        *("lgb-binary-nan", "lgb-3class", "lgb-early-stop", "lgb-cat-recoded"),
        *("cat-binary-nan-min", "cat-3class", "cat-depthwise", "cat-ctr"),
    ],
)
def test_native_boosters_equal_brute_force(name, tmp_path):
    assert_interventional(native(name, tmp_path), "tree")


@pytest.mark.parametrize("name", ["sk-hgb-cat-frame", "xgb-cat-frame", "lgb-cat-frame", "cat-ctr"])
def test_reordered_columns_get_the_same_values_by_name(name):
    case = zoo.case(name)
    backwards = case.X[case.X.columns[::-1]]
    why = wf.shapley(wf.Predictor(case.model, backwards), backwards[:5])
    expected = wf.shapley(wf.Predictor(case.model, case.X), case.X[:5])
    assert why.features == expected.features
    np.testing.assert_array_equal(why.values, expected.values)
