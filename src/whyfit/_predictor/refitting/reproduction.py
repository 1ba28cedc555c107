"""The check that a refit is the user's model, and not another with the same ``get_params``.

A model does not say which rows it was fitted to. Where those are known, a copy fitted to them must
predict as the model does, up to the learner's own randomness. Where they are not, the copy may
differ by as much as fitting to other rows explains, and no more; but forgotten weights move it in
the same way, so only if X is held out or the model shows that it had none.
"""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from whyfit._arrays import Array, Floats, Ints
from whyfit._predictor.adapter import model_name
from whyfit._predictor.bound import BoundModel
from whyfit._predictor.readers import lightgbm_trees, ubjson, xgboost_trees
from whyfit._predictor.refitting.clone import fitted_parts, is_loaded_xgboost
from whyfit._predictor.refitting.refit import on_refit_threads, refit
from whyfit._predictor.wrappers import booster_library, final_step, is_a
from whyfit._table import fingerprints

_ROWS_COMPARED = 2000
# Distances are root mean squares, as shares of the spread of the predictions.
_SAME, _NEAR = 1e-3, 0.1
_RESEEDINGS, _TIMES_CHANCE = 5, 3.0
_PARTS, _SHARE, _TIMES_SAMPLING = 8, 0.25, 2.5

_CAUSES = (
    "It was fitted to other rows, with sample weights or other fit parameters, or in several steps "
    "(warm_start, partial_fit), or its parameters were changed afterwards."
)
_CURE = (
    "Pass the rows that it was fitted to, with any weights as sample_weight=, or fit it again with "
    "fit(X, y) alone. permutation_importance and similar need no refit."
)


class FitRecord(NamedTuple):
    """What a fitted model still shows of the rows and weights that it was fitted with.

    Each field means something only beside that of a copy with the same settings.
    """

    rows: int | None = None  # how many it saw
    mark: Any = None  # a summary of those rows, the same whatever the settings
    weighted: bool = False  # whether its rows seem to have counted unequally
    given_more: bool = False  # a sign that fit had weights or offsets, which may have been idle


def read_record(model: Any) -> FitRecord:
    last = final_step(model)
    library = booster_library(last)
    if library == "lightgbm":
        return _lightgbm(lightgbm_trees.first_round(last))
    if library == "xgboost" and last.booster != "gblinear":
        return _xgboost(last.get_booster())
    if library == "catboost":
        return _catboost(last)
    if is_a(last, "BaseDecisionTree"):
        return _tree(last.tree_)
    if is_a(last, "BaseGradientBoosting"):
        return _tree(last.estimators_[0, 0].tree_)
    if is_a(last, "BaseForest"):
        return _forest(last)
    if is_a(last, "BaseHistGradientBoosting"):
        edges = [list(cuts[:1]) for cuts in last._bin_mapper.bin_thresholds_]
        rows = int(last._predictors[0][0].nodes["count"][0])
        return FitRecord(rows, edges, given_more=getattr(last, "_fitted_with_sw", False))
    return FitRecord()


def _is_uneven(weights: Floats, counts: Floats) -> bool:
    each = weights[counts > 0] / counts[counts > 0]
    return bool(len(each) and np.ptp(each) > 1e-3 * each.max())


def _of_weights(weights: Floats, total: float, mark: Any) -> FitRecord:
    """For a library that keeps the nodes' weights, but not their counts."""
    whole = np.allclose(weights, np.round(weights), rtol=1e-6, atol=1e-3)  # summed in float32
    return FitRecord(round(total) if whole else None, mark, not whole)


def _tree(tree: Any) -> FitRecord:
    counts = tree.n_node_samples
    weighted = _is_uneven(tree.weighted_n_node_samples, counts)
    return FitRecord(int(counts[0]), round(float(tree.impurity[0]), 9), weighted)


def _forest(forest: Any) -> FitRecord:
    tree = forest.estimators_[0].tree_
    if not forest.bootstrap:
        return _tree(tree)
    # A bootstrap's weights are whole counts. Newer releases draw it by the user's weights.
    given = getattr(forest, "_sample_weight", None)
    weights = tree.weighted_n_node_samples
    weighted = np.ptp(given) > 0 if given is not None else (weights % 1).any()
    return FitRecord(forest._n_samples, round(float(tree.impurity[0]), 9), bool(weighted))


def _lightgbm(fields: dict[str, str]) -> FitRecord:
    def line(name: str) -> list[str]:
        return fields.get(name, "").split()

    # In the first tree every row has the same curvature, so a leaf's weight follows its count.
    weights, counts = (np.array(line(name), np.float64) for name in ("leaf_weight", "leaf_count"))
    if len(counts) < 2:
        return FitRecord()
    return FitRecord(int(counts.sum()), line("feature_infos"), _is_uneven(weights, counts))


def _xgboost(booster: Any) -> FitRecord:
    learner = xgboost_trees.learner_of(booster[:1])
    first = xgboost_trees.fitted_part(learner)["trees"][0]
    covers = ubjson.array(first["sum_hessian"]).astype(np.float64)
    start = learner["learner_model_param"]["base_score"]
    if learner["objective"]["name"] == "binary:logistic":  # each row's curvature in the first tree
        chance = float(start.strip("[]").partition(",")[0])
        covers /= chance * (1 - chance)
    return _of_weights(covers, covers[0], start)


def _catboost(model: Any) -> FitRecord:
    try:
        weights = model.get_leaf_weights()[: model.get_tree_leaf_counts()[0]]
    except AssertionError:  # CatBoost miscounts the leaves of some models of several classes
        return FitRecord()
    record = _of_weights(weights, weights.sum(), model.get_scale_and_bias())
    # With a baseline it does not start from the target's average.
    return record._replace(given_more=not model.get_all_params().get("boost_from_average"))


def require_reproduced(
    model: BoundModel,
    values: Floats,
    y: Array,
    weights: Floats | None,
    seed: int,
    *,
    clusters: Ints | None = None,
    same_rows: bool = False,
) -> None:
    """Raise a ValueError unless refits measure this model. `same_rows` demands its very rows."""

    def check(_: None) -> str | None:
        found = _Trial(model, values, y, weights, clusters, seed).fault(same_rows)
        if found is None or same_rows or (weights is None and clusters is None):
            return found
        # Weights and groups may also be asked for in the refits of a model that had none.
        return _Trial(model, values, y, None, None, seed).fault(same_rows) and found

    if found := on_refit_threads(model, check, [None], "Checking a refit")[0]:
        name = model_name(model.adapter.model)
        raise ValueError(f"A refit does not reproduce the model ({name}). {found}")


@dataclass
class _Trial:
    model: BoundModel
    values: Floats
    y: Array
    weights: Floats | None
    clusters: Ints | None
    seed: int

    def fault(self, same_rows: bool) -> str | None:
        everyone = np.arange(len(self.values))
        whole = self._fit(everyone)
        answers = self._answers(whole)
        gap = self._distance(self._own, answers)
        record, copied = read_record(self.model.adapter.model), read_record(whole.adapter.model)
        # Balancing gives classes equal weights on some rows and unequal ones on others.
        by_class = getattr(final_step(self.model.adapter.model), "class_weight", None)
        weighted = record.weighted and not copied.weighted and by_class is None
        if weighted or (record.given_more and not copied.given_more and gap > _NEAR / 2):
            return f"Its trees show that it was fitted with sample weights or offsets. {_CURE}"
        if gap <= _SAME:
            return None
        loaded = any(map(is_loaded_xgboost, fitted_parts(self.model.adapter.model)))
        if same_rows or loaded or self._has_its_rows(record, copied):
            passes = gap <= (_SAME if same_rows or loaded else _NEAR / 2)
        else:
            excusable = not self._may_hide_weights(record)
            passes = gap <= _NEAR or (excusable and self._is_sampling(gap, answers, record))
        passes = passes or self._is_chance(gap, answers)
        if passes or (not same_rows and self._is_fitted_to_a_part(record)):
            if gap > _NEAR:
                self.model.notes.add(
                    f"A refit on X differs from the model by {gap:.0%} of the predictions' spread, "
                    "which other training rows or another seed would explain."
                )
            return None
        cause = _CAUSES
        if loaded:
            cause = (
                "It was loaded from a file, in which XGBoost keeps no training parameters: give "
                "them with set_params, or load a pickle."
            )
        return f"Their predictions differ by {gap:.1%} of their spread. {cause} {_CURE}"

    def _fit(self, rows: Ints, seed: int = 0) -> BoundModel:
        weights = None if self.weights is None else self.weights[rows]
        clusters = None if self.clusters is None else self.clusters[rows]
        given = (self.model, self.values[rows], self.y[rows])
        return refit(*given, sample_weight=weights, clusters=clusters, seed=self.seed + seed)

    @cached_property
    def _points(self) -> Floats:
        return self.values[np.random.default_rng(0).permutation(len(self.values))[:_ROWS_COMPARED]]

    @cached_property
    def _own(self) -> Floats:
        return self._answers(self.model)

    def _answers(self, fitted: BoundModel) -> Floats:
        """``[points, outputs]``, on a scale that has no extreme values."""
        adapter = fitted.adapter
        if adapter.classes and adapter.probability is not None:
            return fitted.probabilities(self._points)
        view = fitted.in_units(adapter.default_units, next(iter(adapter.labels), None))
        views = [view.in_units(view.units, label) for label in adapter.classes] or [view]
        return np.column_stack([each.predict(self._points) for each in views])

    def _distance(self, one: Floats, other: Floats) -> float:
        size = max(np.abs(self._own).max(), np.abs(one).max(), np.abs(other).max()) or 1.0
        # Rounding is the only yardstick for a model that predicts a constant.
        spread = np.sqrt((self._own / size).var(axis=0).mean()) + 1e-4
        return float(np.sqrt(np.square((one - other) / size).mean()) / spread)

    def _has_its_rows(self, record: FitRecord, copied: FitRecord) -> bool:
        """Whether X is the predictor's data, and agrees with what the model kept of its rows."""
        if record.rows is None or record[:2] != copied[:2]:
            return False
        ours, theirs = (np.sort(fingerprints(rows)) for rows in (self.values, self.model.data))
        return np.array_equal(ours, theirs)

    def _may_hide_weights(self, record: FitRecord) -> bool:
        """Whether weights that were not passed would look just like other training rows."""
        last = final_step(self.model.adapter.model)
        library = booster_library(last)
        if self.weights is not None or self._are_held_out():
            return False
        if record.rows is None and library != "lightgbm":  # which always shows them, if it splits
            taken = inspect.signature(last.fit).parameters.values()
            return any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in taken)
        # These keep only sums of weights, so whole weights show only as rows that nobody passed.
        known = max(len(self.y), len(self.model.data))
        return library in ("xgboost", "catboost") and (record.rows or 0) > known

    def _are_held_out(self) -> bool:
        """Whether X is mostly not in the predictor's data, which is unweighted and as large."""
        if self.model.weights is not None or len(self.y) > len(self.model.data):
            return False
        return bool(np.isin(fingerprints(self.values), fingerprints(self.model.data)).mean() < 0.5)

    def _is_chance(self, gap: float, whole: Floats) -> bool:
        """Whether another seed and order of the same rows moves a copy about as far."""
        rng = np.random.default_rng(self.seed)
        again = (self._fit(rng.permutation(len(self.y)), 1 + at) for at in range(_RESEEDINGS))
        return any(gap <= _TIMES_CHANCE * self._distance(whole, self._answers(f)) for f in again)

    def _is_sampling(self, gap: float, whole: Floats, record: FitRecord) -> bool:
        """Whether fitting to a part of the rows moves a copy about as far."""
        squares = []
        for at, rows in enumerate(self._parts(record)):
            with suppress(ValueError):  # a part may lack a class or a level
                squares.append(self._distance(whole, self._answers(self._fit(rows, 1 + at))) ** 2)
            # The first few count as a sum, so that one lucky part cannot excuse the model.
            if gap**2 <= _TIMES_SAMPLING**2 * sum(squares) / max(len(squares), 3):
                return True
        # If no part can be fitted, rows are repeated at random, which moves a copy half as far.
        farther = () if squares else self._resampled(whole)
        return any(gap <= 2 * _TIMES_SAMPLING * far for far in farther)

    def _parts(self, record: FitRecord) -> Iterator[Ints]:
        """Quarters of the rows, or less if the model seems to have seen fewer."""
        count = len(self.y)
        share = min(_SHARE, (record.rows or len(self.model.data)) / count)
        labels = np.arange(count) if self.clusters is None else self.clusters
        rng = np.random.default_rng(self.seed)
        for _ in range(_PARTS):
            yield np.flatnonzero(rng.permutation(labels.max() + 1)[labels] <= share * labels.max())

    def _resampled(self, whole: Floats) -> Iterator[float]:
        """Distances of copies that see every row, so every level, and some rows several times."""
        rng, count = np.random.default_rng(self.seed), len(self.y)
        for at in range(_PARTS):
            rows = np.repeat(np.arange(count), rng.geometric(0.5, count))
            yield self._distance(whole, self._answers(self._fit(rows, at)))

    def _is_fitted_to_a_part(self, record: FitRecord) -> bool:
        """Whether the predictor's data, or the first rows of X, give the model again."""
        ours, theirs = fingerprints(self.values), fingerprints(self.model.data)
        order = np.argsort(ours, kind="stable")
        found = order[np.searchsorted(ours[order], theirs).clip(max=len(ours) - 1)]
        shared = (
            found if len(np.unique(ours)) == len(ours) else np.flatnonzero(np.isin(ours, theirs))
        )
        candidates = [shared] if (ours[found] == theirs).all() else []
        for rows in [*candidates, np.arange(record.rows or 0)]:
            if 0 < len(rows) < len(ours):
                with suppress(ValueError):
                    if self._distance(self._own, self._answers(self._fit(rows))) <= _NEAR:
                        return True
        return False
